"""A call of the stepper in which GPUs take part: where each base is at home, and how the results get to the caller."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from nbgraph.backends.cpu.native import aligned_bytes
from nbgraph.backends.cuda.arrays import DeviceArray, assign, borrowed
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.graph import Device
from nbgraph.memory.layout import Layout
from nbgraph.runtime.arrays import AnyArray, gpu_of, start_of
from nbgraph.runtime.bases import ABSENT, Bases
from nbgraph.runtime.cuda.history import Call, call_numbers
from nbgraph.runtime.cuda.lanes import GpuDomain, GpuLane, in_bytes
from nbgraph.runtime.domains import Lane, bases_read
from nbgraph.runtime.options import Options
from nbgraph.runtime.stepping import Stepper
from nbgraph.schedule import Program


class _Frame(NamedTuple):
    """What a call has to itself, and leaves to the next."""

    arenas: dict[int | None, AnyArray]
    lanes: dict[Device, GpuLane]


class Stepped:
    """Arguments and results lie on the host or on `gpu`. When a call returns, the default streams have all its work."""

    def __init__(self, gpu: Gpu, program: Program, options: Options, stage: int) -> None:
        self._gpu, self._program, self._options = gpu, program, options
        ordinals = {gpu.ordinal, *(step.stream.gpu for step in program.steps)}
        self._gpus = {ordinal: open_gpu(ordinal) for ordinal in ordinals if ordinal is not None}
        domains = {ordinal: GpuDomain(each, program, options) for ordinal, each in self._gpus.items()}
        self._stepper = Stepper(program, options, stage, domains)

        self._first_result = first = 1 + program.inputs + len(program.held)
        self._base_count = first + len(program.results) + len(program.blocks)
        writers = {x.buffer.base: step.stream for step in program.steps if step.kind != "view" for x in step.outputs}
        self._result_homes = [
            writers.get(base, options.home).gpu for base in range(first, first + len(program.results))
        ]
        self._blank_tables = {ordinal: self._blank_table(ordinal) for ordinal in (None, *self._gpus)}
        self._idle: list[_Frame] = []
        self.latest = Call()

    def _blank_table(self, ordinal: int | None) -> list[Any]:
        """Constants are mirrored once for all calls."""
        program, table = self._program, list[Any]([ABSENT] * self._base_count)
        for base in bases_read([step for step in program.steps if step.stream.gpu == ordinal]):
            if ordinal is not None and (position := base - 1 - program.inputs) in program.constants:
                table[base] = DeviceArray.copy_of(program.held[position], self._gpus[ordinal])
        return table

    def _empty(self, layout: Layout, ordinal: int | None) -> AnyArray:
        if ordinal is None:
            return layout.view(aligned_bytes(layout.nbytes))
        return DeviceArray.empty(layout, self._gpus[ordinal])

    def _new_lane(self, stream: Device) -> GpuLane:
        blocks = {} if self._options.allocator is not None else self._program.blocks
        sizes = {base: block.nbytes for base, block in blocks.items() if block.device == stream}
        return GpuLane(self._gpus[stream.number], stream.stream, self._base_count, sizes)

    def _arena(self, frame: _Frame, ordinal: int | None) -> AnyArray:
        layout, shared = in_bytes(self._program.arenas.get(ordinal, 0)), self._options.arena
        if shared is not None and ordinal is not None:
            with (gpu := self._gpus[ordinal]):
                block = shared._on(gpu, layout.nbytes)
            return DeviceArray(gpu, block.address, layout.shape, layout.strides, layout.dtype, block)
        if ordinal not in frame.arenas:
            frame.arenas[ordinal] = self._empty(layout, ordinal)
        return frame.arenas[ordinal]

    def _bases(self, frame: _Frame, arrays: Sequence[Any]) -> Bases:
        tables = {gpu: [self._arena(frame, gpu), *table[1:]] for gpu, table in self._blank_tables.items()}
        homes = [None, *map(gpu_of, arrays), *(block.device.gpu for block in self._program.blocks.values())]
        for base, array in enumerate(arrays, 1):
            tables[homes[base]][base] = array
        return Bases(tables, homes)

    def run(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Sequence[Any]:
        """A result is made where its step runs, and then copied if it is wanted elsewhere."""
        program, stepper = self._program, self._stepper
        if outs is None:
            outs = [self._empty(layout, self._gpu.ordinal) for layout in program.results]
        made = zip(outs, program.results, self._result_homes, strict=True)
        results = [out if gpu_of(out) == home else self._empty(layout, home) for out, layout, home in made]
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = _Frame(
                {}, {stream: self._new_lane(stream) for stream in stepper.stretches if stream.gpu is not None}
            )
        with contextlib.ExitStack() as stack:
            stack.callback(self._idle.append, frame)
            bases = self._bases(frame, [*inputs, *program.held, *results])
            stack.callback(self._remember, bases)
            stack.enter_context(borrowed(self._gpu, (*inputs, *results)))
            for lane in frame.lanes.values():
                stack.callback(lane.join)
                lane.fork()
            lanes: dict[Device, Lane] = {stream: frame.lanes.get(stream, stepper.host) for stream in stepper.stretches}
            stepper.run(bases, lanes)
        for out, result in zip(outs, results, strict=True):
            if out is not result:
                assign(out, result)
        return outs

    def _remember(self, bases: Bases) -> None:
        """An array of the caller's counts as lying where the GPU read it."""
        mirrors, addresses = bases.tables[self._gpu.ordinal], []
        for base in range(self._base_count - len(self._program.blocks)):
            is_mirrored = 0 < base < self._first_result and mirrors[base] is not ABSENT
            addresses.append(start_of(mirrors[base] if is_mirrored else bases.at_home(base)))
        arenas = {ordinal: start_of(table[0]) for ordinal, table in bases.tables.items()}
        self.latest = Call(next(call_numbers), [*addresses, *self._stepper.addresses.values()], arenas)
