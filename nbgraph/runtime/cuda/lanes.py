"""A GPU as a memory domain, and its streams as lanes.

The pool and all copies keep the order of the default stream alone. So a lane on any other stream gets its memory
before it forks from that one, holds on to all that it has used until it has joined it, and waits for each copy.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nbgraph.backends.cuda.arrays import DeviceArray, borrowed, outline
from nbgraph.backends.cuda.foreign import adopted
from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Gpu
from nbgraph.backends.cuda.launches import Table
from nbgraph.backends.cuda.strategy.kernel import WIDEST_ACCESS
from nbgraph.memory.layout import Layout
from nbgraph.runtime.arrays import on_host
from nbgraph.runtime.cuda.actions import act
from nbgraph.runtime.cuda.routine import Routine
from nbgraph.runtime.domains import Keep, Mark
from nbgraph.runtime.options import Options
from nbgraph.schedule import Program, Step


def in_bytes(nbytes: int) -> Layout:
    return Layout((nbytes,), None, np.uint8)


class GpuDomain:
    def __init__(self, gpu: Gpu, program: Program, options: Options) -> None:
        self.gpu, self.program, self.options = gpu, program, options

    def compile(self, steps: Sequence[Step]) -> "_Kernels":
        return _Kernels(self, steps)


class _Kernels:
    def __init__(self, domain: GpuDomain, steps: Sequence[Step]) -> None:
        self._domain, self._steps = domain, steps
        self.bases = {x.base for step in steps for x in (*step.reads, *(place.buffer for place in step.outputs))}
        with domain.gpu:
            self._routines = {True: self._compiled(is_aligned=True)}

    def _compiled(self, is_aligned: bool) -> Routine:
        return Routine(self._domain.gpu, self._domain.program, self._steps, self._domain.options, is_aligned)

    def routine_for(self, table: Table) -> Routine:
        is_aligned = not any(table.bases[base] % WIDEST_ACCESS for base in self.bases)
        if is_aligned not in self._routines:
            self._routines[is_aligned] = self._compiled(is_aligned)
        return self._routines[is_aligned]


def _addresses(table: Sequence[Any]) -> list[int]:
    return [each.address if type(each) is DeviceArray else 0 for each in table]


class GpuLane:
    """It serves one run at a time, from `fork` to `join`. `blocks` has the sizes of its blocks from the pool."""

    def __init__(self, gpu: Gpu, number: int, base_count: int, blocks: Mapping[int, int]) -> None:
        self.gpu, self._card, self._blocks = gpu.ordinal, gpu, blocks
        with gpu:
            self._stream = gpu.stream(number)
            self._table = Table(gpu, base_count, self._stream)
        self._is_aside = self._stream != DEFAULT_STREAM
        self._reserved: dict[int, DeviceArray] = {}
        self._used: list[Any] = []

    def fork(self) -> None:
        if self._is_aside:
            with self._card:
                self._reserved = {base: DeviceArray.empty(in_bytes(x), self._card) for base, x in self._blocks.items()}
                self._card.order(DEFAULT_STREAM, self._stream)

    def join(self) -> None:
        if self._is_aside:
            with self._card:
                self._card.order(self._stream, DEFAULT_STREAM)
            self._reserved, self._used = {}, []

    def allocate(self, base: int, nbytes: int) -> DeviceArray:
        return self._reserved[base] if self._is_aside else DeviceArray.empty(in_bytes(nbytes), self._card)

    def bytes_of(self, block: Any) -> DeviceArray | None:
        array = adopted(block, self._card)
        if array is None or not outline(array).flags.forc or array.address % WIDEST_ACCESS:
            return None
        with borrowed(self._card, [array]):
            self._finish_copies()
        return DeviceArray(self._card, array.address, (array.nbytes,), (1,), np.dtype(np.uint8), array)

    def take(self, array: Any) -> DeviceArray:
        copy = DeviceArray.copy_of(np.asarray(on_host(array)), self._card)
        self._finish_copies()
        return copy

    def run(self, kernels: _Kernels, table: Sequence[Any], poll: Callable[[], None]) -> None:
        if self._is_aside:
            self._used += map(table.__getitem__, kernels.bases)
        with self._card:
            self._table.write(_addresses(table))
            routine = kernels.routine_for(self._table)
        for event in routine.run(self._table):
            if event is None:
                poll()
            elif isinstance(event, Step):
                self._act(event, self._table.bases)

    def act(self, step: Step, table: Sequence[Any], keep: Keep) -> np.ndarray | None:
        """What an action keeps is a copy, which holds no block."""
        return self._act(step, _addresses(table))

    def _act(self, step: Step, bases: Sequence[int]) -> np.ndarray | None:
        self.finish()
        adopted_array = act(self._card, step, bases)
        if self._is_aside:
            self._finish_copies()
        return adopted_array

    def mark(self) -> Mark:
        with self._card:
            return Mark(self._card, self._card.mark(self._stream))

    def wait(self, mark: Mark | None) -> None:
        """What another GPU wrote comes by way of the host, which must then be the one to wait."""
        if mark is not None:
            mark.wait(self._stream if mark.gpu is self._card else None)

    def finish(self) -> None:
        with self._card:
            self._card.synchronise(self._stream)

    def _finish_copies(self) -> None:
        with self._card:
            self._card.synchronise()
