"""A `Program` driven from Python, as streams, dynamic storage and plugins need. Static stretches still replay natively.

To the native entry this is one host step, so it still matches arguments, leases the arena and allocates the results.
"""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbgraph.backends.cpu.native import HostCall, Owners
from nbgraph.graph import Device
from nbgraph.runtime import events
from nbgraph.runtime.arrays import start_of
from nbgraph.runtime.bases import ABSENT, Bases
from nbgraph.runtime.domains import Domain, Lane, Mark, bases_read, bases_updated
from nbgraph.runtime.dynamic import DynamicStorage
from nbgraph.runtime.host import Host
from nbgraph.runtime.options import Options
from nbgraph.runtime.ownership import owning_only_its_outputs
from nbgraph.runtime.recording import ProgramRecording, common_fields
from nbgraph.runtime.streams import Streams
from nbgraph.schedule import Program, Step, VarRecord

_run_numbers = itertools.count()


class _Stretch(NamedTuple):
    """Steps of one stream that need nothing from Python between them. Only a lone step may need anything around it."""

    position: int  # of the first
    kernels: object | None
    reads: tuple[int, ...]
    updates: tuple[int, ...]


class Stepper:
    def __init__(self, program: Program, options: Options, stage: int, gpus: Mapping[int, Domain]) -> None:
        self.program, self.options, self.stage, self.host = program, options, stage, Host(program, options)
        self.uses = Counter(base for step in program.steps for base in step.blocks)
        self.awaited = {position for step in program.steps for position in step.waits}
        self.addresses = dict.fromkeys(program.blocks, 0)  # in the latest run
        self.has_run, self.is_checked = False, not options.check_first_run

        self._gpus = gpus
        is_stepped = options.record_level == 0 or bool(options.plugins)
        self.singly = [self._stretch([at]) for at in range(len(program.steps))] if options.check_first_run else []
        self.stretches: dict[Device, list[_Stretch]] = {}
        for stream in sorted({step.stream for step in program.steps}):
            own = [at for at, step in enumerate(program.steps) if step.stream == stream]
            groups = itertools.groupby(own, lambda at: at if is_stepped or self._is_lone(at) else None)
            self.stretches[stream] = [self._stretch(list(positions)) for _, positions in groups]
        self._host_lanes = dict.fromkeys(self.stretches, self.host)

    def _is_lone(self, position: int) -> bool:
        step = self.program.steps[position]
        return bool(step.action or step.blocks or step.waits) or position in self.awaited

    def _stretch(self, positions: list[int]) -> _Stretch:
        steps = [self.program.steps[position] for position in positions]
        domain = self.host if (gpu := steps[0].stream.gpu) is None else self._gpus[gpu]
        kernels = domain.compile(steps) if any(step.nests or step.bodies for step in steps) else None
        crossing = (bases_read(steps), bases_updated(steps)) if self._gpus else ((), ())
        return _Stretch(positions[0], kernels, *crossing)

    def run(self, bases: Bases, lanes: Mapping[Device, Lane]) -> None:
        _Run(self, bases, lanes).go()

    def __call__(self, owners: Owners) -> None:
        """For a program that stays on the host."""
        table = [*owners, *[ABSENT] * len(self.program.blocks)]
        self.run(Bases({None: table}, [None] * len(table)), self._host_lanes)


class _Run:
    def __init__(self, stepper: Stepper, bases: Bases, lanes: Mapping[Device, Lane]) -> None:
        self.stepper, self.program, self.plugins = stepper, stepper.program, stepper.options.plugins
        self.number, self.bases, self.lanes = next(_run_numbers), bases, lanes
        self.storage = DynamicStorage(self.program.blocks, stepper.uses, stepper.options.allocator, self.bases)
        self.streams: Streams | None = None
        self.marks: dict[int, Mark | None] = {}  # of the steps that other streams wait for

    def _tell(self, event: events.Event) -> None:
        for plugin in self.plugins:
            plugin(event)

    def go(self) -> None:
        stepper, program, failure = self.stepper, self.program, None
        try:
            if self.plugins:
                shapes = tuple(np.shape(self.bases.at_home(1 + at)) for at in range(program.inputs))
                level, function = stepper.options.record_level, stepper.options.function_number
                self._tell(events.RunStarted(self.number, program.steps, shapes, level, stepper.stage, function))
                if not stepper.has_run:
                    stepper.has_run = True
                    self._tell(events.StaticMemAlloc(self.number, program.plan))
            self._all_streams()
        except BaseException as error:
            failure = error
            for lane in self.lanes.values():  # their blocks are about to go back
                lane.finish()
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
        is_watched, lends = checks or bool(self.plugins), self.stepper.options.allocator is not None
        for position, kernels, reads, updates in stretches:
            step = self.program.steps[position]
            lane, blocks = self.lanes[step.stream], step.blocks
            if self.streams:
                self.streams.wait_for(step.waits)
                for awaited in step.waits:
                    lane.wait(self.marks[awaited])
            table = self.bases.mirrored(reads, lane)
            if blocks and step.kind != "view" and not (step.action and step.action.adopts):
                for base in (place.buffer.base for place in step.outputs if place.buffer.base in blocks):
                    if table[base] is ABSENT:  # or else the step works in place
                        self._fill(table, base, self.storage.allocate(base, lane))
            if self.plugins:
                lane.finish()
                self._tell(events.StepStarted(self.number, step, position, self._read))
            with owning_only_its_outputs(step, table) if checks else contextlib.nullcontext():
                start = time.perf_counter_ns()
                if kernels:
                    lane.run(kernels, table, self._poll)
                elif step.action:
                    self._act(step, lane, table)
                if is_watched or (lends and blocks):  # a user's allocator knows nothing of our streams
                    lane.finish()
                end = time.perf_counter_ns()
            for base in updates:
                self.bases.updated(base, lane)
            if self.plugins:
                self._tell(events.StepFinished(self.number, step, position, self._read, start, end))
            if blocks:
                self.storage.used(blocks)
            if self.streams and position in self.stepper.awaited:
                self.marks[position] = lane.mark()
                self.streams.announce(position)

    def _poll(self) -> None:
        if self.streams:
            self.streams.wait_for(())

    def _fill(self, table: list[Any], base: int, memory: Any) -> None:
        table[base], self.stepper.addresses[base] = memory, start_of(memory)

    def _act(self, step: Step, lane: Lane, table: list[Any]) -> None:
        if (adopted := lane.act(step, table, self.storage.keep)) is not None:
            self._fill(table, step.outputs[0].buffer.base, lane.take(np.asarray(adopted, order="C")))

    def _read(self, var: VarRecord) -> np.ndarray | None:
        if var.number is not None or 0 in var.type.shape:
            return np.broadcast_to(np.zeros((), var.type.dtype) if var.number is None else var.number, var.type.extents)
        return None if var.place is None else self.bases.read(var.place)


@dataclass(frozen=True, eq=False)
class SteppedRecording(ProgramRecording):
    stepper: Stepper

    def latest_bases(self, native: Sequence[int]) -> Sequence[int]:
        return [*native, *self.stepper.addresses.values()]


def needs_stepping(program: Program, options: Options) -> bool:
    is_watched = options.record_level == 0 or bool(options.plugins) or options.check_first_run
    return is_watched or bool(program.blocks) or len(program.streams) > 1


def record_stepped(program: Program, options: Options, stage: int) -> SteppedRecording:
    stepper = Stepper(program, options, stage, {})
    return SteppedRecording(
        steps=(HostCall(stepper),),
        arena_bytes=program.plan.arena_bytes,
        threads=1,
        releases_gil=False,
        libraries=(),
        stepper=stepper,
        **common_fields(program),
    )
