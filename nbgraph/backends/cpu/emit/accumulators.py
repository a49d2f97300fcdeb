"""The running states of reductions, in registers."""

from collections.abc import Sequence

import numpy as np

from nbgraph.backends.cpu.emit.instructions import VectorMachine
from nbgraph.backends.cpu.ir import Variable, Vector, select
from nbgraph.loops.reductions import CompensatedSum, Reduction, State


class Accumulator:
    """One state in each lane."""

    def __init__(self, machine: VectorMachine, reduction: Reduction, start: State, lanes: int) -> None:
        self.machine, self.reduction, self.lanes = machine, reduction, lanes
        self.cells = [Variable(number.raw.spread(lanes)) for number in start]

    @property
    def state(self) -> State:
        return tuple(self.machine.number(cell.value) for cell in self.cells)

    def with_room(self, result: np.dtype) -> State:
        """The state, which for a narrowed sum is twice as wide, so that a few of them can be merged."""
        total, *_ = state = self.state
        if self.reduction.finds_index or total.dtype == result:
            return state
        return (total.astype(np.dtype(f"i{2 * total.dtype.itemsize}")),)

    def _become(self, state: State, mask: Vector | None = None) -> None:
        for cell, number in zip(self.cells, state, strict=True):
            cell.value = number.raw.spread(self.lanes) if mask is None else select(mask, number.raw, cell.value)

    def step(self, operands: State, mask: Vector | None) -> None:
        self._become(self.reduction.step(self.state, operands), mask)

    def merge(self, state: State) -> None:
        self._become(self.reduction.merge(self.state, state))


class CompensatedAccumulator(Accumulator):
    """Merges the totals of a float sum's blocks without losing their low bits."""

    def __init__(self, machine: VectorMachine, reduction: Reduction, start: State, lanes: int) -> None:
        super().__init__(machine, reduction, start * 2, lanes)

    @property
    def state(self) -> State:
        return (CompensatedSum(*super().state).result(),)

    def merge(self, state: State) -> None:
        total = CompensatedSum(*super().state).plus(state[0])
        self._become((total.total, total.error))


def fold_lanes(machine: VectorMachine, reduction: Reduction, state: State, lanes: int) -> State:
    """Merges the upper half of the lanes into the lower, until this many are left."""

    def part(indices: Sequence[int]) -> State:
        return tuple(machine.number(number.raw.shuffle(indices)) for number in state)

    while (count := state[0].raw.lanes) > lanes:
        state = reduction.merge(part(range(count // 2)), part(range(count // 2, count)))
    return state
