"""What a whole nest costs with its lanes along each axis."""

from collections import Counter

from nbgraph.backends.cpu.strategy.prices import prices_of
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Nest, cost
from nbgraph.loops.phases import Phase
from nbgraph.loops.template import Template

_LOOP_COST = 6
_FOLDING_LANES_COST = 12


class Model:
    """Estimates, in vector instructions."""

    def __init__(self, nest: Nest, template: Template, rereads: bool, target: Target) -> None:
        self.nest, self.template, self.target = nest, template, target
        self.rereads = rereads  # whether a load may touch memory that a store does
        self.lanes = min(target.vector_bytes // _busiest_itemsize(nest), 64 if target.has("avx512bw") else 32)
        self.prices = prices_of(nest, template, self.lanes, target)

    def _vectorised(self, volume: int, axis: int, turn: float) -> float:
        extent = self.nest.extents[axis]
        return volume / extent * (-(-extent // self.lanes) * turn + _LOOP_COST)

    def _along(self, phase: Phase, axis: int) -> float:
        return self._vectorised(self.nest.volume(phase.axes), axis, self.prices.turn(phase, axis))

    def lane_axis(self, phase: Phase) -> int:
        """A search must meet its elements in order, so it keeps the order of its axes."""
        if len(phase.axes) == 1 or self.prices.searches(phase):
            return phase.axes[-1]
        return min(reversed(phase.axes), key=lambda axis: self._along(phase, axis))

    def instructions(self, across: int | None) -> float:
        nest, loops = self.nest, [phase for phase in self.prices.phases if phase.axes]
        row = self.prices.row(across)
        if across is None:
            row += sum(self._along(phase, self.lane_axis(phase)) for phase in loops)
            return nest.row_count * (row + _FOLDING_LANES_COST * len(nest.reductions))
        row += sum(nest.volume(phase.axes) * self.prices.turn(phase, across) for phase in loops)
        return self._vectorised(nest.row_count, across, row)


def _busiest_itemsize(nest: Nest) -> int:
    if len(sizes := {op.dtype.itemsize for op in nest.body if op.dtype.kind != "b"}) < 2:
        return max(sizes, default=1)
    weights: Counter[int] = Counter()
    for op, axes in zip(nest.body, nest.dependence, strict=True):
        if op.dtype.kind != "b":
            weights[op.dtype.itemsize] += cost(op) * nest.volume(axes)
    return max(sizes, key=lambda size: (weights[size], size))
