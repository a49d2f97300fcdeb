"""`TextIODump`: the vars of each step, with what they were computed from, as text."""

import os
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple, TextIO

import numpy as np

from nbgraph.errors import ArgumentError, OptionError
from nbgraph.events import RunStarted, StepFinished, StepStarted
from nbgraph.plugins import notation
from nbgraph.plugins.dump import Dump
from nbgraph.plugins.formats import naming_os_errors
from nbgraph.plugins.steps import can_read, writes
from nbgraph.schedule import Dependency, OprRecord, Step, VarRecord

_LAZY, _FUSED = "<see lazy value below>", "<fused away>"


class _Seen(NamedTuple):
    """A var as it was at one moment."""

    values: str
    statistics: str = ""
    address: str = ""


@dataclass
class _Run:
    started: RunStarted
    operands: dict[tuple[int, int], _Seen] = field(default_factory=dict)  # by the ids of the reader and the var
    recorded: list[tuple[int, str]] = field(default_factory=list)  # each operator's lazy values, with its position
    listed: set[int] = field(default_factory=set)  # the ids of the vars among those


class TextIODump(Dump[_Run]):
    """Writes each var that a step produces to a file or a text stream, with its first `max_size` elements.

    At record levels 1 and 2 it writes the structure once, and the latest run's values on `flush()` and `close()`.
    """

    def __init__(
        self, destination: str | os.PathLike[str] | TextIO, print_addr: bool = True, max_size: int = 5
    ) -> None:
        super().__init__()
        if not isinstance(max_size, int | np.integer) or max_size < 0:
            raise OptionError(f"TextIODump: max_size must be a whole number of 0 or more, not {max_size!r}")
        self._print_addr, self._max_size = print_addr, int(max_size)
        self._described = weakref.WeakSet[Step]()
        self._latest: dict[int, list[str]] = {}  # each recorded function's operators, with their values
        self._stream: TextIO
        if isinstance(destination, str | os.PathLike):
            with naming_os_errors(destination):
                self._stream = open(destination, "w", encoding="utf-8")  # noqa: SIM115
            weakref.finalize(self, self._stream.close)
        else:
            self._stream = _text_stream(destination)
        self._owns_stream = self._stream is not destination

    def flush(self) -> None:
        """Writes the values of the latest run of each recorded function."""
        with self._lock:
            for oprs in self._latest.values():
                self._write(["==== recorded values", *(f"#{number}: {opr}" for number, opr in enumerate(oprs))])

    def close(self) -> None:
        """Flushes, and writes nothing afterwards. A stream that the caller gave stays open."""
        with self._lock:
            super().close()
            try:
                self.flush()
            finally:
                self._latest.clear()
                if self._owns_stream:
                    self._stream.close()

    def _write(self, lines: list[str]) -> None:
        """Nothing waits in a buffer, since the next step may be the one that brings the process down."""
        self._stream.write("".join(f"{line}\n" for line in lines))
        if hasattr(self._stream, "flush"):
            self._stream.flush()

    def _begin(self, event: RunStarted) -> _Run:
        if event.record_level and not any(step in self._described for step in event.sequence):
            self._write(["==== begin lazy value recording"])
        return _Run(event)

    def _before(self, run: _Run, event: StepStarted) -> None:
        for opr in event.step.oprs:
            for role, var, _ in opr.inputs:
                if role == "data" and can_read(event.step, var):
                    is_listed_here = bool(run.started.record_level) and var.id not in run.listed
                    run.operands[opr.id, var.id] = self._look(event, var, with_statistics=is_listed_here)

    def _after(self, run: _Run, event: StepFinished) -> None:
        step, is_lazy, lines = event.step, run.started.record_level > 0, []
        for opr in step.oprs:
            made = [var for var in opr.outputs if var.place is None or writes(step, var)]
            outputs = [(var, self._look(event, var, with_statistics=True)) for var in made]
            for var, seen in outputs:
                lines += [
                    f"var{var.id} produced: name={notation.one_line(var.name)} layout={notation.layout(var)} "
                    f"owner_opr={notation.owner(opr)} opr{opr.id}",
                    " deps:",
                    *(f"  [i{at}]var{x.var.id}: {_dependency(run, opr, x)}" for at, x in enumerate(opr.inputs)),
                    f" val: {_entry(run, var, seen)}",
                ]
            if is_lazy and outputs:
                run.recorded.append((event.position, _recorded(run, opr, outputs)))
        if not (is_lazy and step in self._described):
            self._described.add(step)
            self._write(lines)

    def _end(self, run: _Run) -> None:
        if run.recorded:
            earlier = self._latest.get(run.started.function, []) if run.started.stage else []
            in_order = sorted(run.recorded, key=lambda entry: entry[0])
            self._latest[run.started.function] = [*earlier, *(text for _, text in in_order)]

    def _look(self, event: StepStarted | StepFinished, var: VarRecord, *, with_statistics: bool) -> _Seen:
        if event.step.action is not None and var is event.step.oprs[-1].outputs[-1]:
            return _Seen("<token>")
        if (array := event.read(var)) is None:
            return _Seen(_FUSED)
        statistics = notation.statistics(array) if with_statistics else ""
        has_address = self._print_addr and var.place is not None and array.size
        return _Seen(
            notation.values(array, self._max_size), statistics, f" @{array.ctypes.data:#x}" if has_address else ""
        )


def _text_stream(stream: TextIO) -> TextIO:
    try:
        stream.write("")
    except (AttributeError, TypeError, ValueError) as error:
        raise ArgumentError(f"TextIODump takes a path or a text stream open for writing, not {stream!r}") from error
    return stream


def _entry(run: _Run, var: VarRecord, seen: _Seen) -> str:
    """What is not in memory, such as a literal, is the same in every run, and so part of the structure."""
    value = _LAZY if run.started.record_level and var.place is not None else seen.values + seen.statistics
    return f"{value} {_storage(var)}{seen.address}"


def _storage(var: VarRecord) -> str:
    return "d" if var.storage == "dynamic" else "s"


def _dependency(run: _Run, opr: OprRecord, dependency: Dependency) -> str:
    role, var, numbers = dependency
    if role == "data":
        return _entry(run, var, run.operands.get((opr.id, var.id), _Seen(_FUSED))._replace(statistics=""))
    needs = {
        "value": f"<host value[s]> [{', '.join(map(str, numbers))}]",
        "shape": f"<shape dep[s]> {{{','.join(map(str, numbers))}}}",
        "order": "<dev comp order>",
    }
    return f"{needs[role]} {_storage(var)}"


def _recorded(run: _Run, opr: OprRecord, outputs: list[tuple[VarRecord, _Seen]]) -> str:
    """With fusion, inputs and views have no steps of their own, so they are listed with their first reader."""
    lines = [f"opr{opr.id} {notation.owner(opr)}"]
    for at, (_, var, _) in enumerate(opr.inputs):
        if var.place is not None and var.id not in run.listed and (seen := run.operands.get((opr.id, var.id))):
            run.listed.add(var.id)
            lines.append(f"  [i{at}]var{var.id}: name={notation.one_line(var.name)} {seen.values}{seen.statistics}")
    for var, seen in outputs:
        run.listed.add(var.id)
        lines.append(f"  var{var.id}: name={notation.one_line(var.name)} {seen.values}{seen.statistics}")
    return "\n".join(lines)
