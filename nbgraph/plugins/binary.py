"""`BinaryIODump`: the vars of the latest call, as a folder of files."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from nbgraph.errors import ArgumentError, OptionError
from nbgraph.events import RunStarted, StepFinished, StepStarted
from nbgraph.plugins.dump import Dump
from nbgraph.plugins.formats import DumpedVar, DumpError, naming_os_errors, require_megengine_type, write_file
from nbgraph.plugins.index import Entry, Index, read_index, write_index
from nbgraph.plugins.steps import operands, results
from nbgraph.schedule import VarRecord

_SUFFIXES = {"npy": ".npy", "megengine": ""}


class _Run(NamedTuple):
    stage: int
    vars: dict[int, tuple[int, DumpedVar]]  # by id, with the position of the step that first showed each


class BinaryIODump(Dump[_Run]):
    """Keeps in a folder the latest call's vars: one file for each that lay in memory, and an index.

    They are written when the call ends, even if it ends in an error.
    """

    def __init__(self, folder: str | os.PathLike[str], format: Literal["npy", "megengine"] = "npy") -> None:
        super().__init__()
        if not isinstance(folder, str | os.PathLike):
            raise ArgumentError(f"BinaryIODump takes the path of a folder, not {folder!r}")
        if not isinstance(format, str) or format not in _SUFFIXES:
            raise OptionError(f'BinaryIODump: format must be "npy" or "megengine", not {format!r}')
        self._folder, self._format = Path(folder).absolute(), format
        self._holds_this_call = False  # a call's first stages may have no var to write
        with naming_os_errors(folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        read_index(self._folder)  # refuses somebody else's

    def _begin(self, event: RunStarted) -> _Run:
        if self._format == "megengine":
            for var in (var for step in event.sequence for var in (*operands(step), *results(step))):
                require_megengine_type(var)
        return _Run(event.stage, {})

    def _before(self, run: _Run, event: StepStarted) -> None:
        _keep(run, event, operands(event.step))  # with fusion, inputs and views have no steps of their own

    def _after(self, run: _Run, event: StepFinished) -> None:
        _keep(run, event, results(event.step))

    def _end(self, run: _Run) -> None:
        self._holds_this_call &= run.stage > 0
        if not run.vars:
            return
        old = index.entries if (index := read_index(self._folder)) else []
        kept = {entry.id: entry for entry in old if self._holds_this_call}
        self._holds_this_call = True
        in_order = sorted(run.vars.items(), key=lambda item: item[1][0])
        new = {self._entry(number, var): var for number, (_, var) in in_order if number not in kept}
        entries = [*kept.values(), *new]
        old_files, files = ({entry.file for entry in each if entry.file} for each in (old, entries))
        with naming_os_errors(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            if taken := sorted((files - old_files).intersection(os.listdir(self._folder))):
                raise DumpError(
                    f"BinaryIODump would overwrite {self._folder / taken[0]}, which the folder's index does not list. "
                    "Remove it, or give the dump a folder of its own."
                )
            write_index(self._folder, Index([*old, *new], is_complete=False))
            for entry, var in new.items():
                if entry.file:
                    write_file(self._folder / entry.file, var)
            for stale in old_files - files:
                (self._folder / stale).unlink(missing_ok=True)
            write_index(self._folder, Index(entries))

    def _entry(self, number: int, var: DumpedVar) -> Entry:
        """MegEngine's header cannot tell an extent of 0 from its padding, so an empty var is only in the index."""
        has_file = self._format == "npy" or var.value.size
        file = f"{number:06x}{_SUFFIXES[self._format]}" if has_file else None
        return Entry(number, var.name, var.value.shape, var.value.dtype.name, file)


def _keep(run: _Run, event: StepStarted | StepFinished, records: list[VarRecord]) -> None:
    for var in records:
        if var.id not in run.vars and (array := event.read(var)) is not None:
            run.vars[var.id] = event.position, DumpedVar(var.id, var.name, array.copy())
