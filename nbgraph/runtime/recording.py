"""A `Program` as the table of calls that the native loop replays."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbgraph.backends.cpu.kernels import Kernels, is_long
from nbgraph.backends.cpu.native import HostCall, Jump, KernelCall, Owners, Recording, Result, Row
from nbgraph.backends.cpu.strategy.minor import Minor
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import view_from
from nbgraph.runtime.options import Options
from nbgraph.schedule import Place, Program, Step


class SharedSpan(NamedTuple):
    """Layouts count from the first element of the first member."""

    span: Layout
    members: Mapping[int, Layout]  # by their positions among the inputs
    written: frozenset[int]


@dataclass(frozen=True, eq=False)
class ProgramRecording(Recording):
    program: Program

    def latest_bases(self, native: Sequence[int]) -> Sequence[int]:
        """The addresses of the latest run's bases, given those that the native entry saw."""
        return native

    def sharing(self, spans: Sequence[SharedSpan]) -> "ProgramRecording":
        """For calls whose arguments overlap like this. The CPU works on them where they lie."""
        return self


def common_fields(program: Program) -> dict[str, Any]:
    """What a recording takes from its program, whoever runs the steps."""
    return {
        "program": program,
        "held": program.held,
        "results": tuple(map(Result, program.results)),
        "returns": "tuple",
    }


def array_at(place: Place, bases: Sequence[Any], *, writeable: bool) -> np.ndarray:
    buffer, layout = place
    shifted = Layout(layout.shape, layout.strides, layout.dtype, buffer.offset + layout.offset)
    return view_from(np.asarray(bases[buffer.base]), shifted, writeable)


def operands_of(step: Step, bases: Sequence[Any]) -> list[np.ndarray]:
    """Persistent memory may change later, so an action that keeps its operands gets copies of those that lie there."""
    assert step.action is not None
    arrays = [array_at(place, bases, writeable=step.action.writes_operands) for place in step.operands]
    for position, place in enumerate(step.operands if step.action.keeps else ()):
        if place.buffer.home != "dynamic":
            arrays[position] = arrays[position].copy("K")
            arrays[position].flags.writeable = False
    return arrays


def _act(step: Step, first_base: int, owners: Owners) -> None:
    assert step.action is not None
    bases = owners[first_base:]
    step.action.run(operands_of(step, bases), [array_at(place, bases, writeable=True) for place in step.outputs])


class Recorder:
    """Writes steps of the CPU as rows of the native table, whose bases may start later than the program's."""

    def __init__(self, program: Program, options: Options, first_base: int = 0) -> None:
        self._first_base, self.threads = first_base, options.running_threads
        homes = [(first_base + x.base, x.offset) for x in program.buffers]
        fixed = {1 + program.inputs + at: program.held[at] for at in program.constants}
        constants = {number: fixed[x.base] for number, x in enumerate(program.buffers) if x.base in fixed}
        has_bodies = any(step.bodies for step in program.steps)  # which may take any share of the time
        minor = Minor([] if has_bodies else [nest for step in program.steps for nest in step.nests])
        self.kernels = Kernels(homes, constants, minor, bool(options.fastmath), self.threads)

    def rows(self, steps: Sequence[Step]) -> list[Row]:
        calls = iter(self.kernels.calls([nest for step in steps for nest in step.nests]))
        rows: list[Row] = []
        for step in steps:
            rows += itertools.islice(calls, len(step.nests))
            rows += self._control(step) if step.bodies else self._hosted(step) if step.action else ()
        return rows

    def _jump(self, step: Step, if_zero: bool, distance: int, work: float = 0, count: float = 1) -> Jump:
        buffer, layout = step.operands[0]
        return Jump(self._first_base + buffer.base, buffer.offset + layout.offset, if_zero, distance, work, count)

    def _hosted(self, step: Step) -> list[Row]:
        call = HostCall(partial(_act, step, self._first_base))
        return [self._jump(step, True, 2), call] if step.action and step.action.is_conditional else [call]

    def _control(self, step: Step) -> list[Row]:
        first, *others = map(self.rows, step.bodies)
        skip = self._jump(step, True, len(first) + 2)
        if step.kind == "branch":
            return [skip, *first, self._jump(step, False, len(others[0]) + 1), *others[0]]
        work = sum(row.work for row in first if isinstance(row, KernelCall))
        count = math.inf if step.count is None else step.count
        return [skip, *first, self._jump(step, False, -len(first), work, count)]


def record(program: Program, options: Options) -> ProgramRecording:
    """For a program on one stream of the CPU, with no dynamic storage."""
    recorder = Recorder(program, options)
    rows = recorder.rows(program.steps)
    return ProgramRecording(
        steps=tuple(rows),
        arena_bytes=program.plan.arena_bytes,
        threads=recorder.threads,
        has_default_threads=options.threads is None,
        releases_gil=is_long(rows),
        libraries=(recorder.kernels,),
        **common_fields(program),
    )
