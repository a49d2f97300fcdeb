"""A `Program` on a GPU: its memory there, and a CUDA graph for each stretch between callbacks."""

import itertools
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbgraph.backends.cpu.native import HostCall, Owners
from nbgraph.backends.cuda import strategy
from nbgraph.backends.cuda.arrays import HIDDEN_STREAM, DeviceArray
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Gpu
from nbgraph.backends.cuda.launches import Launches, Table
from nbgraph.backends.cuda.memory import Block
from nbgraph.backends.cuda.strategy.kernel import WIDEST_ACCESS
from nbgraph.errors import DeviceError
from nbgraph.graph import Device
from nbgraph.loops.nest import Nest
from nbgraph.loops.restructure import Chunks
from nbgraph.memory.views import address_of
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording, common_fields
from nbgraph.runtime.stepping import needs_stepping
from nbgraph.schedule import Program, Step

_FLOAT, _WORD = struct.Struct("d"), struct.Struct("Q")
_calls = itertools.count()


class _Stretch(NamedTuple):
    """Kernels, and the callback that follows them."""

    launches: Launches
    lent: Step | None


class _Frame(NamedTuple):
    arena: Block
    table: Table


class Replay:
    """Calls share a frame, because their work is queued on one stream. Only one that waits in a callback keeps it."""

    def __init__(self, gpu: Gpu, program: Program, fastmath: bool) -> None:
        self._gpu, self._program, self._fastmath = gpu, program, fastmath
        self._held: list[Any] = [
            DeviceArray.copy_of(array, gpu) if position in program.constants else array
            for position, array in enumerate(program.held)
        ]
        self._results = [(each.nbytes, (each.shape, each.strides, each.dtype)) for each in program.results]
        self._idle: list[_Frame] = []
        with gpu:
            self._stretches = {True: self._cut(is_aligned=True)}
        self.latest: tuple[int, Sequence[int] | None] = -1, None
        """When it last ran, counted in calls of any function, and on which bases."""

    def _cut(self, is_aligned: bool) -> list[_Stretch]:
        homes = [(buffer.base, buffer.offset) for buffer in self._program.buffers]
        stretches: list[_Stretch] = []
        nests: list[Nest] = []

        def end(lent: Step | None) -> None:
            stretches.append(_Stretch(Launches(self._gpu, nests, homes, self._fastmath, is_aligned), lent))
            nests.clear()

        for step in self._program.steps:
            nests += step.nests
            if step.action is not None:
                end(step)
        end(None)
        return stretches

    def _new_frame(self) -> _Frame:
        count = 1 + self._program.inputs + len(self._held) + len(self._results)
        return _Frame(self._gpu.memory.allocate(self._program.plan.arena_bytes), Table(self._gpu, count))

    def run(self, inputs: Sequence[Any]) -> list[DeviceArray]:
        """Queues the work, and gives its results. An input is an array, on the device or the host, or a number."""
        gpu = self._gpu
        with gpu:
            frame = self._idle.pop() if self._idle else self._new_frame()
            arena, table = frame
            bases, copies, streams, low_bits = [arena.address], [], set(), 0
            numbers: list[bytes] = []
            for given in (*inputs, *self._held):
                kind = type(given)
                if kind is float or kind is int:
                    bases.append(table.cell(len(numbers)))
                    numbers.append(_FLOAT.pack(given) if kind is float else _WORD.pack(given % (1 << 64)))
                    continue
                if kind is not DeviceArray:
                    copies.append(given := DeviceArray.copy_of(np.asarray(given), gpu))
                elif given.stream != DEFAULT_STREAM:
                    streams.add(given.stream)
                bases.append(given.address)
                low_bits |= given.address
            results = []
            for nbytes, form in self._results:
                block = gpu.memory.allocate(nbytes)
                bases.append(block.address)
                results.append(DeviceArray(gpu, block.address, *form, block))

            is_aligned = not low_bits % WIDEST_ACCESS
            if is_aligned not in self._stretches:
                self._stretches[is_aligned] = self._cut(is_aligned)
            stretches = self._stretches[is_aligned]
            self.latest = next(_calls), bases
            table.write(bases, numbers)
            if len(stretches) == 1 and not streams:
                stretches[0].launches.replay(table)
                self._idle.append(frame)
                return results
        try:
            self._run_with_waits(stretches, table, streams)
        finally:
            self._idle.append(frame)
        return results

    def _run_with_waits(self, stretches: list[_Stretch], table: Table, streams: set[int]) -> None:
        """The inputs' streams wait for us in turn, or their owners could reuse the memory while we still read it."""
        gpu, named = self._gpu, streams - {HIDDEN_STREAM}
        with gpu:
            for stream in named:
                gpu.order(stream, DEFAULT_STREAM)
        for launches, lent in stretches:
            with gpu:
                launches.replay(table)
            if lent is not None and lent.action is not None:  # other threads may use the device meanwhile
                copies = []
                for buffer, layout in lent.operands:
                    start = table.bases[buffer.base] + buffer.offset + layout.offset
                    copies.append(DeviceArray(gpu, start, layout.shape, layout.strides, layout.dtype, None).to_numpy())
                    copies[-1].flags.writeable = False
                lent.action.run(copies, [])
        with gpu:
            for stream in named:
                gpu.order(DEFAULT_STREAM, stream)
            if HIDDEN_STREAM in streams:
                gpu.synchronise()

    def run_for_host(self, owners: Owners) -> None:
        """Fills the results that the native entry has allocated."""
        inputs = self._program.inputs
        results = self.run(owners[1 : 1 + inputs])
        with self._gpu:
            for result, destination in zip(results, owners[1 + inputs + len(self._held) :], strict=True):
                if result.size:
                    self._gpu.download(address_of(destination), result.address, result.nbytes)


@dataclass(frozen=True, eq=False)
class CudaRecording(ProgramRecording):
    """To the native entry, one host step. A call with an array on the device goes round that entry."""

    replay: Replay

    def run_on_device(self, inputs: Sequence[Any]) -> Any:
        results, returns = self.replay.run(inputs), self.returns
        if callable(returns):
            return returns((None, *inputs, *self.held, *results))
        return results[0] if returns == "single" else tuple(results)


def chunks_on(device: Device) -> Chunks:
    return partial(strategy.chunks, open_gpu(device.number).target)


def record(program: Program, options: Options) -> CudaRecording:
    makes_values = any(step.action and step.outputs for step in program.steps)
    if needs_stepping(program, options) or program.updated or makes_values or set(program.streams) - {options.home}:
        raise DeviceError(
            "On a GPU, a function runs on the one device that it is compiled for, with no updates, dynamic storage, "
            "plugins or host steps that give values. Compile it with device='cpu'."
        )
    replay = Replay(open_gpu(options.home.number), program, bool(options.fastmath))
    return CudaRecording(
        steps=(HostCall(replay.run_for_host),),
        arena_bytes=0,
        threads=1,
        releases_gil=False,
        libraries=(),
        replay=replay,
        **common_fields(program),
    )
