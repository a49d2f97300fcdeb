"""`Profiler`: the time of each step, as a table and as a Chrome trace."""

import json
import os
import threading
import weakref
from collections import Counter, deque
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TextIO

import numpy as np

from nbgraph.errors import OptionError, SourceLine, UnsupportedError
from nbgraph.events import Event, RunFinished, RunStarted, StepFinished
from nbgraph.locks import new_lock
from nbgraph.plugins.formats import naming_os_errors
from nbgraph.plugins.notation import one_line
from nbgraph.runtime.events import Timing
from nbgraph.schedule import Step


class _Row(NamedTuple):
    """A step, whatever shapes it ran on."""

    function: int
    stage: int
    position: int
    name: str
    device: str
    line: SourceLine | None


class _Span(NamedTuple):
    row: _Row
    caller: str
    run: int
    start_ns: int
    end_ns: int


class Profiler:
    """Times each step that runs something. The table covers every call, and the trace the latest `max_events` steps."""

    def __init__(self, *, max_events: int = 100_000) -> None:
        if not isinstance(max_events, int | np.integer) or max_events < 0:
            raise OptionError(f"Profiler: max_events must be a whole number of 0 or more, not {max_events!r}")
        self._lock = new_lock()
        self._runs: dict[int, tuple[RunStarted, str]] = {}  # with the name of the calling thread
        self._calls, self._nanoseconds = Counter[_Row](), Counter[_Row]()
        self._spans = deque[_Span](maxlen=int(max_events))
        self._by_step = weakref.WeakKeyDictionary[Step, Timing]()  # a page shows one plan, and only its times

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._runs[event.run] = event, threading.current_thread().name
        elif isinstance(event, RunFinished):
            self._runs.pop(event.run, None)
        elif isinstance(event, StepFinished) and event.step.kind not in ("source", "view"):
            (started, caller), step = self._runs[event.run], event.step
            row = _Row(started.function, started.stage, event.position, step.name, step.device, step.oprs[-1].line)
            with self._lock:
                self._calls[row] += 1
                self._nanoseconds[row] += event.end_ns - event.start_ns
                self._spans.append(_Span(row, caller, event.run, event.start_ns, event.end_ns))
                calls, nanoseconds = self._by_step.get(step, Timing())
                self._by_step[step] = Timing(calls + 1, nanoseconds + event.end_ns - event.start_ns)

    def _timings(self) -> dict[Step, Timing]:
        with self._lock:
            return dict(self._by_step)

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError(
            "A Profiler cannot be pickled, since its copy's times would never come back. Make one in the worker."
        )

    def clear(self) -> None:
        """Forgets the calls so far, such as those that warmed up."""
        with self._lock:
            self._calls.clear()
            self._nanoseconds.clear()
            self._spans.clear()
            self._by_step.clear()

    def __str__(self) -> str:
        with self._lock:
            calls, times = self._calls.copy(), self._nanoseconds.copy()
        names = {row: one_line(row.name) + ("" if row.device == "cpu" else f" on {row.device}") for row in times}
        width, whole = max(map(len, ["name", *names.values()])), times.total() or 1
        lines = [f"step  {'name':{width}}  {'calls':>7}  {'total ms':>10}  {'mean us':>10}  {'share':>6}  line"]
        lines += (
            f"{row.position:4}  {names[row]:{width}}  {calls[row]:7}  {time / 1e6:10.3f}  "
            f"{time / calls[row] / 1e3:10.1f}  {time / whole:6.1%}  {row.line.brief if row.line else ''}"
            for row, time in times.most_common()
        )
        return "\n".join(lines)

    def print_table(self, file: TextIO | None = None) -> None:
        """Prints `str(self)`: a row for each step, the longest first."""
        print(self, file=file)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes Chrome's trace format. Each calling thread is a process there, with a track for each stream."""
        with self._lock:
            spans = sorted(self._spans, key=lambda span: span.start_ns)
        callers: dict[str, int] = {}
        tracks: dict[tuple[int, str], int] = {}
        events: list[dict[str, Any]] = []
        for row, caller, run, start, end in spans:
            pid = callers.setdefault(caller, len(callers) + 1)
            tid = tracks.setdefault((pid, row.device), len(tracks) + 1)
            times = {"ts": (start - spans[0].start_ns) / 1e3, "dur": (end - start) / 1e3}
            details = {"run": run, "step": row.position, "line": row.line and str(row.line)}
            events.append({"ph": "X", "name": row.name, "pid": pid, "tid": tid, **times, "args": details})
        labels = [
            *({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}} for name, pid in callers.items()),
            *(
                {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": device}}
                for (pid, device), tid in tracks.items()
            ),
        ]
        with naming_os_errors(path):
            Path(path).write_text(json.dumps({"traceEvents": [*labels, *events]}), encoding="ascii")
