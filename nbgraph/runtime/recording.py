"""A `Program` as the table of calls that the native loop replays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nbgraph.backends.cpu.kernels import Kernels
from nbgraph.backends.cpu.native import HostCall, KernelCall, Recording, Result
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import view_from
from nbgraph.runtime.options import Options
from nbgraph.schedule import Place, Program, Step


@dataclass(frozen=True, eq=False)
class ProgramRecording(Recording):
    program: Program

    def latest_bases(self, native: Sequence[int]) -> Sequence[int]:
        """The addresses of the latest run's bases, given those that the native entry saw."""
        return native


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


def _act(step: Step, bases: Sequence[Any]) -> None:
    assert step.action is not None
    step.action.run(operands_of(step, bases), [array_at(place, bases, writeable=True) for place in step.outputs])


def record(program: Program, options: Options) -> ProgramRecording:
    """For a program on one stream of the CPU, with no dynamic storage."""
    kernels = Kernels([(buffer.base, buffer.offset) for buffer in program.buffers], bool(options.fastmath))
    calls: list[KernelCall | HostCall] = []
    for step in program.steps:
        calls += map(kernels.call, step.nests)
        if step.action is not None:
            calls.append(HostCall(partial(_act, step)))
    return ProgramRecording(
        steps=tuple(calls),
        arena_bytes=program.plan.arena_bytes,
        threads=int(options.threads),
        releases_gil=kernels.is_long,
        libraries=(kernels,),
        **common_fields(program),
    )
