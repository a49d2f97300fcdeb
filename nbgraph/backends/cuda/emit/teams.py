"""How the threads that share a row merge their states. The order is fixed, so results are the same on every run."""

import functools

import numpy as np

from nbgraph.backends.cuda.emit.instructions import type_name
from nbgraph.backends.cuda.emit.scope import Scope
from nbgraph.backends.cuda.strategy.kernel import WARP, RowKernel
from nbgraph.loops.numbers import Number
from nbgraph.loops.reductions import Reduction, State


class Team:
    """This thread is number `member` of the team that works in `slot` of its block."""

    def __init__(self, kernel: RowKernel, scope: Scope) -> None:
        self._kernel, self._code, self._machine = kernel, scope.code, scope.machine
        inner = kernel.team if kernel.is_along else kernel.slots
        low = scope.code.let(f"{scope.thread} & {inner - 1}")
        high = scope.code.let(f"{scope.thread} >> {inner.bit_length() - 1}")
        self.member, self.slot = (low, high) if kernel.is_along else (high, low)
        self._spacing = 1 if kernel.is_along else kernel.slots
        self._in_warp = min(kernel.team, max(WARP // self._spacing, 1))
        self._warps = kernel.team // self._in_warp
        self._shelves: dict[tuple[int, np.dtype], str] = {}

    def merged(self, reduction: Reduction, state: State) -> State:
        """The whole team's state, in every member."""
        state = self._butterfly(reduction, state, self._in_warp)
        if self._warps == 1:
            return state
        code, slots, readers = self._code, self._kernel.slots, min(self._in_warp, self._warps)
        shelves = self._claim(state)
        with code.when(f"({self.member} & {self._in_warp - 1}) == 0"):
            for shelf, number in zip(shelves, state, strict=True):
                warp = f"({self.member} >> {self._in_warp.bit_length() - 1})"
                code.line(f"{shelf}[{warp} * {slots} + {self.slot}] = {number.raw}")
        code.barrier()
        first = code.let(f"({self.member} & {readers - 1}) * {slots} + {self.slot}")

        def read(warp: int) -> State:
            names = (code.fresh(f"{shelf}[{first} + {warp * slots}]") for shelf in shelves)
            return tuple(Number(self._machine, name, number.dtype) for name, number in zip(names, state, strict=True))

        own = functools.reduce(reduction.merge, map(read, range(0, self._warps, readers)))
        return self._butterfly(reduction, own, readers)

    def _butterfly(self, reduction: Reduction, state: State, members: int) -> State:
        for level in range(members.bit_length() - 1):
            partner = tuple(self._machine.shuffled(number, self._spacing << level) for number in state)
            state = reduction.merge(state, partner)
        return state

    def _claim(self, state: State) -> list[str]:
        """Shared memory for one state of each warp. Reductions take turns on it, so its size is bounded."""
        keys = [(position, number.dtype) for position, number in enumerate(state)]
        if any(key in self._shelves for key in keys):
            self._code.barrier()
        for key in keys:
            if key not in self._shelves:
                self._shelves[key] = self._code.shared(self._warps * self._kernel.slots, type_name(key[1]))
        return [self._shelves[key] for key in keys]
