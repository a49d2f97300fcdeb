"""A `Program` on the default stream of one GPU: its memory there, and a CUDA graph for each stretch of kernels."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.backends.cuda.arrays import DeviceArray, assign, borrowed
from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Gpu
from nbgraph.backends.cuda.launches import Table
from nbgraph.backends.cuda.memory import Block
from nbgraph.backends.cuda.strategy.kernel import WIDEST_ACCESS
from nbgraph.runtime.cuda.actions import act
from nbgraph.runtime.cuda.history import Call, call_numbers
from nbgraph.runtime.cuda.routine import Routine, Stretch
from nbgraph.runtime.options import Options
from nbgraph.schedule import Program

_FLOAT, _WORD = struct.Struct("d"), struct.Struct("Q")


class _Frame(NamedTuple):
    arena: Block | None  # none if it is an `Arena`'s
    table: Table


class Replay:
    """Calls share a frame, because their work is queued on one stream. One that lets go of the device keeps it."""

    def __init__(self, gpu: Gpu, program: Program, options: Options) -> None:
        self._gpu, self._program, self._options, self._arena = gpu, program, options, options.arena
        self._held: list[Any] = [
            DeviceArray.copy_of(array, gpu) if position in program.constants else array
            for position, array in enumerate(program.held)
        ]
        self._results = [(each.nbytes, (each.shape, each.strides, each.dtype)) for each in program.results]
        self._idle: list[_Frame] = []
        with gpu:
            self._routines = {True: self._compiled(is_aligned=True)}
        self._number, self._bases = -1, list[int]()

    @property
    def latest(self) -> Call:
        return Call(self._number, self._bases, {self._gpu.ordinal: self._bases[0]}) if self._bases else Call()

    def _compiled(self, is_aligned: bool) -> Routine:
        return Routine(self._gpu, self._program, self._program.steps, self._options, is_aligned)

    def _new_frame(self) -> _Frame:
        count = 1 + self._program.inputs + len(self._held) + len(self._results)
        arena = None if self._arena else self._gpu.memory.allocate(self._program.plan.arena_bytes)
        return _Frame(arena, Table(self._gpu, count))

    def run(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Sequence[Any]:
        """Queues the work, and gives its results. An input is an array, on the device or the host, or a number."""
        gpu = self._gpu
        with gpu:
            frame = self._idle.pop() if self._idle else self._new_frame()
            arena, table = frame
            if arena is None:
                assert self._arena is not None
                arena = self._arena._on(gpu, self._program.plan.arena_bytes)
            bases, low_bits, waits = [arena.address], 0, False
            copies: dict[int, DeviceArray] = {}
            numbers: list[bytes] = []
            for given in (*inputs, *self._held):
                kind = type(given)
                if kind is float or kind is int:
                    bases.append(table.cell(len(numbers)))
                    numbers.append(_FLOAT.pack(given) if kind is float else _WORD.pack(given % (1 << 64)))
                    continue
                if kind is not DeviceArray:
                    copies[len(bases)] = given = DeviceArray.copy_of(np.asarray(given), gpu)
                    waits |= len(bases) in self._program.updated
                elif given.stream != DEFAULT_STREAM:
                    waits = True
                bases.append(given.address)
                low_bits |= given.address
            results: list[DeviceArray] = []
            for nbytes, form in self._results:
                if outs is not None and type(out := outs[len(results)]) is DeviceArray:
                    waits |= out.stream != DEFAULT_STREAM
                    low_bits |= out.address
                else:
                    block = gpu.memory.allocate(nbytes)
                    out = DeviceArray(gpu, block.address, *form, block)
                    waits |= outs is not None
                bases.append(out.address)
                results.append(out)

            is_aligned = not low_bits % WIDEST_ACCESS
            if is_aligned not in self._routines:
                self._routines[is_aligned] = self._compiled(is_aligned)
            routine = self._routines[is_aligned]
            self._number, self._bases = next(call_numbers), bases
            table.write(bases, numbers)
            if routine.sole and not waits:
                routine.sole.replay(table)
                self._idle.append(frame)
                return results
        try:
            with borrowed(gpu, (*inputs, *results)):
                self._run_with_waits(routine, table, inputs, copies)
        finally:
            self._idle.append(frame)
        for out, result in zip(outs or (), results, strict=False):
            if out is not result:
                assign(out, result)
        return results if outs is None else outs

    def _run_with_waits(
        self, routine: Routine, table: Table, inputs: Sequence[Any], copies: Mapping[int, DeviceArray]
    ) -> None:
        """Host arrays get their new contents before any Python code can look, and at the end."""
        changed: set[int] = set()

        def copy_back() -> None:
            for base in copies.keys() & changed:
                assign(inputs[base - 1], copies[base])
            changed.clear()

        for event in routine.run(table):
            if isinstance(event, Stretch):
                changed.update(event.updates)
            elif event is not None:
                copy_back()
                act(self._gpu, event, table.bases)
        copy_back()
