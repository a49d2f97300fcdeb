"""What a plugin is told. A plugin is any callable that takes an event, on the thread of the stream concerned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from nbgraph.memory import Plan
from nbgraph.schedule import Step, VarRecord


@dataclass(frozen=True)
class Event:
    run: int  # tells apart the calls that are under way at once


@dataclass(frozen=True)
class StaticMemAlloc(Event):
    """A new plan is about to run for the first time."""

    plan: Plan


@dataclass(frozen=True)
class RunStarted(Event):
    """A call has one run, and one more `stage` each time that it has had to wait for a shape."""

    sequence: tuple[Step, ...] = field(repr=False)
    shapes: tuple[tuple[int, ...], ...]  # of the inputs, then of the shared values
    record_level: int
    stage: int
    function: int  # tells apart the functions that share a plugin


@dataclass(frozen=True)
class RunFinished(Event):
    error: BaseException | None


@dataclass(frozen=True)
class StepEvent(Event):
    step: Step
    position: int  # in the sequence
    read: Callable[[VarRecord], np.ndarray | None] = field(repr=False)
    """Lends a read-only view of one of the step's vars, or gives `None` if that is not in memory.

    For a var on a GPU, it is a copy on the host.
    """


@dataclass(frozen=True)
class StepStarted(StepEvent):
    """Its inputs are ready, and it has overwritten none of them yet."""


@dataclass(frozen=True)
class StepFinished(StepEvent):
    """The times are `time.perf_counter_ns()` around the step alone. On a GPU, it ends when its work is done."""

    start_ns: int
    end_ns: int


Plugin = Callable[[Event], object]


class Timing(NamedTuple):
    calls: int = 0
    nanoseconds: int = 0  # of them all


@runtime_checkable
class Timer(Protocol):
    """A `Profiler`, as far as the runtime knows it."""

    def _timings(self) -> Mapping[Step, Timing]: ...
