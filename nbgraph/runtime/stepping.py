"""A `Program` driven from Python, as streams, dynamic storage and plugins need. Static stretches still replay natively.

To the native entry this is one host step, so it still matches arguments, leases the arena and allocates the results.
"""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbgraph.backends.cpu.kernels import Kernels
from nbgraph.backends.cpu.native import Entry, HostCall, KernelCall, Owners, Recording
from nbgraph.errors import InternalError
from nbgraph.graph import Device
from nbgraph.memory.views import address_of
from nbgraph.runtime import events
from nbgraph.runtime.dynamic import ABSENT, DynamicStorage
from nbgraph.runtime.options import Options
from nbgraph.runtime.ownership import owning_only_its_outputs
from nbgraph.runtime.recording import ProgramRecording, array_at, common_fields, operands_of
from nbgraph.runtime.streams import Streams
from nbgraph.schedule import Program, Step, VarRecord

_run_numbers = itertools.count()


class _Stretch(NamedTuple):
    """Steps of one stream that need nothing from Python between them. Only a lone step may need anything around it."""

    positions: list[int]
    recording: Recording | None


def _no_call(*arguments: object) -> None:
    raise InternalError("Stretches are run, and never matched")


class Stepper:
    def __init__(self, program: Program, options: Options, stage: int) -> None:
        self.program, self.options, self.stage, self.entry = program, options, stage, Entry(_no_call)
        self.uses = Counter(base for step in program.steps for base in step.blocks)
        self.awaited = {position for step in program.steps for position in step.waits}
        self.addresses = dict.fromkeys(program.blocks, 0)  # in the latest run
        self.has_run, self.is_checked = False, not options.check_first_run

        # All bases are the inputs of a stretch, after an arena that it does not use.
        self._kernels = Kernels([(1 + each.base, each.offset) for each in program.buffers], bool(options.fastmath))
        self._calls = [tuple(map(self._kernels.call, step.nests)) for step in program.steps]
        is_stepped = options.record_level == 0 or bool(options.plugins)
        self.singly = [self._stretch([at]) for at in range(len(program.steps))] if options.check_first_run else []
        self.stretches: dict[Device, list[_Stretch]] = {}
        for stream in sorted({step.stream for step in program.steps}):
            own = [at for at, step in enumerate(program.steps) if step.stream == stream]
            groups = itertools.groupby(own, lambda at: at if is_stepped or self._is_lone(at) else None)
            self.stretches[stream] = [self._stretch(list(positions)) for _, positions in groups]

    def _is_lone(self, position: int) -> bool:
        step = self.program.steps[position]
        return bool(step.action or step.blocks or step.waits) or position in self.awaited

    def _stretch(self, positions: list[int]) -> _Stretch:
        calls: tuple[KernelCall, ...] = tuple(call for position in positions for call in self._calls[position])
        threads, kernels = int(self.options.threads), self._kernels
        recording = Recording(calls, 0, (), (), "tuple", threads, kernels.is_long, (kernels,)) if calls else None
        return _Stretch(positions, recording)

    def __call__(self, owners: Owners) -> None:
        _Run(self, owners).go()


class _Run:
    def __init__(self, stepper: Stepper, owners: Owners) -> None:
        self.stepper, self.program, self.plugins = stepper, stepper.program, stepper.options.plugins
        self.number = next(_run_numbers)
        self.bases: list[Any] = [*owners, *[ABSENT] * len(self.program.blocks)]
        self.storage = DynamicStorage(self.program.blocks, stepper.uses, stepper.options.allocator, self.bases)
        self.streams: Streams | None = None

    def _tell(self, event: events.Event) -> None:
        for plugin in self.plugins:
            plugin(event)

    def go(self) -> None:
        stepper, program, failure = self.stepper, self.program, None
        try:
            if self.plugins:
                shapes = tuple(np.shape(base) for base in self.bases[1 : 1 + program.inputs])
                level, function = stepper.options.record_level, stepper.options.function_number
                self._tell(events.RunStarted(self.number, program.steps, shapes, level, stepper.stage, function))
                if not stepper.has_run:
                    stepper.has_run = True
                    self._tell(events.StaticMemAlloc(self.number, program.plan))
            self._all_streams()
        except BaseException as error:
            failure = error
            raise
        finally:
            self.storage.close()
            if self.plugins:
                self._tell(events.RunFinished(self.number, failure))
            del failure

    def _all_streams(self) -> None:
        stepper = self.stepper
        if not stepper.is_checked:  # one step at a time, or nobody could say which one wrote
            self._stream(stepper.singly, checks=True)
            stepper.is_checked = True
        elif len(stepper.stretches) > 1:
            first, *others = (partial(self._stream, stretches) for stretches in stepper.stretches.values())
            self.streams = Streams()
            self.streams.run(first, others)
        else:
            self._stream(next(iter(stepper.stretches.values()), []))

    def _stream(self, stretches: Sequence[_Stretch], checks: bool = False) -> None:
        for (position, *_), recording in stretches:
            step = self.program.steps[position]
            if self.streams:
                self.streams.wait_for(step.waits)
            blocks = step.blocks
            for base in (place.buffer.base for place in step.outputs if blocks and step.kind != "view"):
                if base in blocks and not (step.action and step.action.adopts):
                    self.storage.allocate(base)
                    self.stepper.addresses[base] = address_of(self.bases[base])
            if self.plugins:
                self._tell(events.StepStarted(self.number, step, position, self._read))
            with owning_only_its_outputs(step, self.bases) if checks else contextlib.nullcontext():
                start = time.perf_counter_ns()
                if recording:
                    self.stepper.entry.run(recording, self.bases)
                elif step.action:
                    self._act(step)
                end = time.perf_counter_ns()
            if self.plugins:
                self._tell(events.StepFinished(self.number, step, position, self._read, start, end))
            self.storage.used(blocks)
            if self.streams and position in self.stepper.awaited:
                self.streams.announce(position)

    def _act(self, step: Step) -> None:
        action, operands = step.action, operands_of(step, self.bases)
        assert action is not None
        if action.adopts:
            base = step.outputs[0].buffer.base
            self.bases[base] = np.asarray(action.run(operands, []), order="C")
            self.stepper.addresses[base] = address_of(self.bases[base])
            return
        if action.keeps:
            for place, array in zip(step.operands, operands, strict=True):
                self.storage.keep(place.buffer.base, array)
        action.run(operands, [array_at(place, self.bases, writeable=True) for place in step.outputs])

    def _read(self, var: VarRecord) -> np.ndarray | None:
        if var.number is not None or 0 in var.type.shape:
            return np.broadcast_to(np.zeros((), var.type.dtype) if var.number is None else var.number, var.type.extents)
        if var.place is None or self.bases[var.place.buffer.base] is ABSENT:
            return None
        return array_at(var.place, self.bases, writeable=False)


@dataclass(frozen=True, eq=False)
class SteppedRecording(ProgramRecording):
    stepper: Stepper

    def latest_bases(self, native: Sequence[int]) -> Sequence[int]:
        return [*native, *self.stepper.addresses.values()]


def needs_stepping(program: Program, options: Options) -> bool:
    is_watched = options.record_level == 0 or bool(options.plugins) or options.check_first_run
    return is_watched or bool(program.blocks) or len(program.streams) > 1


def record_stepped(program: Program, options: Options, stage: int) -> SteppedRecording:
    stepper = Stepper(program, options, stage)
    return SteppedRecording(
        steps=(HostCall(stepper),),
        arena_bytes=program.plan.arena_bytes,
        threads=1,
        releases_gil=False,
        libraries=(),
        stepper=stepper,
        **common_fields(program),
    )
