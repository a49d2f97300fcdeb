"""What every compiled function tells about itself."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from nbgraph.backends.cpu.native import NativeCallable
from nbgraph.errors import GraphError
from nbgraph.graph import Type
from nbgraph.memory import Overlap, Plan, overlap
from nbgraph.primitives import Value
from nbgraph.runtime import report
from nbgraph.runtime.events import Timer
from nbgraph.runtime.options import Options
from nbgraph.schedule import Place, Program, Step
from nbgraph.schedule.program import Storage

if TYPE_CHECKING:
    from nbgraph.runtime.state import Shared


@runtime_checkable
class Handle(Protocol):
    """A `Var`, as far as the runtime knows it."""

    _value: Value


class Latest(NamedTuple):
    """One stage of the latest call."""

    program: Program
    bases: Sequence[int] | None  # none before the program has run
    then: tuple[Step, ...] = ()  # what ran between it and the next stage
    arenas: Mapping[int | None, int] = {}  # the addresses that stand for the first base on each GPU


class _Found(NamedTuple):
    place: Place
    storage: Storage
    stage: Latest


def distinct(names: Iterable[str]) -> list[str]:
    """A name that is taken gets a number."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name = f"{name}_{len(found)}"
        found[name] = None
    return list(found)


class Submittable(NativeCallable):
    def submit(self, /, *positional: Any, **keywords: Any) -> Future[Any]:
        """Calls it in the background, after the calls that were submitted before. The arguments are not copied."""
        workers = vars(self).setdefault("_workers", {})  # by process, because a forked child has none of the threads
        worker: ThreadPoolExecutor = workers.setdefault(os.getpid(), ThreadPoolExecutor(1, "nbgraph submit"))
        return worker.submit(self, *positional, **keywords)


class Executable(Submittable, ABC):
    """A compiled function. All that it reports is for the shapes and strides of its latest call."""

    _options: Options  # as the user gave them

    @abstractmethod
    def _latest(self) -> list[Latest]: ...

    @property
    def sequence(self) -> tuple[Step, ...]:
        """The steps in order. Each has a `name`, a `kind`, a `device` and its `oprs`."""
        return tuple(step for stage in self._latest() for step in (*stage.program.steps, *stage.then))

    @property
    def plan(self) -> Plan:
        """`arena_bytes`, `lower_bound_bytes` and `unshared_bytes`. Of several stages, those of the largest."""
        return max((stage.program.plan for stage in self._latest()), key=lambda plan: plan.arena_bytes)

    def explain(self) -> str:
        """The sequence and the plan as text, with the source lines of each step."""
        return "\n".join(report.explain(stage.program, stage.then) for stage in self._latest())

    def to_json(self) -> str:
        """The sequence, the vars and the plan, as a JSON object."""
        return report.to_json(self.sequence, [stage.program for stage in self._latest()], self.plan)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The arena and the steps as one self-contained page, which is also written to `path` if there is one.

        It has the steps' times once a `Profiler` among the function's plugins has seen a call.
        """
        from nbgraph.runtime import page

        timers = [plugin for plugin in list[object](self._options.plugins) if isinstance(plugin, Timer)]
        timings = timers[0]._timings() if timers else {}
        text = page.page(self._title(), [page.timeline(x.program, x.then, timings) for x in self._latest()])
        if path is not None:
            Path(path).write_text(text, "ascii")
        return text

    def _repr_html_(self) -> str | None:
        """A notebook shows the `repr` for as long as nothing is planned."""
        from nbgraph.runtime import page

        try:
            return page.framed(self.to_html())
        except GraphError:
            return None

    def _title(self) -> str:
        return repr(self).removeprefix("<nbgraph.").removesuffix(">")

    @property
    def inputs(self) -> dict[str, Type]:
        """The `shape` and the `dtype` of each input, by the name under which a call may pass it."""
        from nbgraph import saving

        return saving.inputs_of(self)

    @property
    def shared(self) -> "dict[str, Shared]":
        """The shared values that it reads or updates, by the names of their vars."""
        return {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file for `ng.load`, with the constants and the shared values as they are now, and with no code.

        If it fails, the old file stays whole.
        """
        from nbgraph import saving

        saving.save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from nbgraph import saving

        return saving.pickled(self)

    def address(self, var: Handle) -> int:
        """Where the var's first element lay in the latest run."""
        (buffer, layout), _, stage = self._find(var, "address")
        if stage.bases is None:
            raise GraphError("address: the function has not run yet. Call it first.")
        base = stage.bases[buffer.base] if buffer.gpu is None else stage.arenas[buffer.gpu]
        return base + buffer.offset + layout.offset

    def storage(self, var: Handle) -> Storage:
        """`"static"` in the arena, `"persistent"` if it outlives the call, or `"dynamic"`."""
        return self._find(var, "storage").storage

    def overlap(self, a: Handle, b: Handle) -> Overlap:
        """How two vars meet. Those of different buffers are disjoint, even if they take turns on the same bytes."""
        first, second = self._find(a, "overlap").place, self._find(b, "overlap").place
        return overlap(first.layout, second.layout) if first.buffer is second.buffer else Overlap.DISJOINT

    def _find(self, var: Handle, user: str) -> _Found:
        key = var._value.key if isinstance(var, Handle) else None
        records = [(stage.program.vars[key], stage) for stage in self._latest() if key in stage.program.vars]
        if not records:
            raise GraphError(f"{user}: {var!r} is not a var that this function computes or reads")
        for record, stage in records:
            if record.place is not None and record.storage is not None:
                return _Found(record.place, record.storage, stage)
        raise GraphError(
            f"{user}: {var!r} was fused away, and never lies in memory. Compile with opt_level=0, "
            "or list it among the outputs as (var, callback)."
        )
