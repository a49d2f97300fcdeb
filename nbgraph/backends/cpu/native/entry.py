"""The front door of a compiled function."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nbgraph.backends.cpu.ir.pointer import WORD
from nbgraph.backends.cpu.native import dispatch
from nbgraph.backends.cpu.native.frames import Frames
from nbgraph.backends.cpu.native.library import native_library
from nbgraph.backends.cpu.native.records import Binding, KernelCall, Recording, Variant
from nbgraph.backends.cpu.native.structs import Table
from nbgraph.backends.cpu.native.tables import (
    EntryRow,
    VariantRow,
    bindings_table,
    recording_table,
    step_threads,
    variant_table,
)
from nbgraph.errors import InternalError


class Entry:
    """Runs the installed variant that a call fits, and leaves any other call to `miss`.

    Native code reads the lists and cells below under the GIL, and each method changes them in one atomic step. So
    any of them may be called at any time: from another thread, or from inside a call.
    """

    def __init__(self, miss: Callable[..., Any], frames: Frames | None = None) -> None:
        self.frames = Frames() if frames is None else frames
        self._variants: list[Table] = []  # most recently hit first
        self._bindings = types.CellType(bindings_table(()))
        self._latest_recording = types.CellType(None)
        self._latest_bases = bytearray()
        fields = {
            "miss": miss,
            "variants": self._variants,
            "bindings": self._bindings,
            "idle_arenas": self.frames.idle,
            "grow_arena": self.frames.grow,
            "turns": self.frames.turns or 0,
            "latest_recording": self._latest_recording,
            "latest_bases": self._latest_bases,
        }
        self._table = Table(EntryRow.row(**fields), source=fields)

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        """The builtin to call. It works for as long as it is held, with or without this object."""
        return native_library().builtin(dispatch.enter, self._table)

    @functools.cached_property
    def _run(self) -> Callable[..., Any]:
        return native_library().builtin(dispatch.run, self._table)

    @property
    def latest(self) -> tuple[Recording, tuple[int, ...]] | None:
        """The run that started last, and the addresses of its bases. Removing its variant forgets it."""
        recording, words = self._latest_recording.cell_contents, memoryview(self._latest_bases[:]).cast("Q")
        return (recording, tuple(words[1 : 1 + words[0]])) if isinstance(recording, Recording) else None

    def install(self, variant: Variant) -> None:
        table, recording = variant_table(variant), variant.recording
        inputs = table[VariantRow.input_count.offset // WORD]
        # Room for `latest`, so that not even a first call has to allocate it.
        words = 2 + inputs + len(recording.held) + len(recording.results)
        self._latest_bases.extend(bytes(max(0, words * WORD - len(self._latest_bases))))
        self._variants.insert(0, table)

    def prepare(self, recording: Recording) -> None:
        """Link the entry, build the table and start the threads now, which `recording`'s first call otherwise does."""
        recording_table(recording, allocates=False)
        _ = self.function, self._run
        kernels = (step for step in recording.steps if isinstance(step, KernelCall))
        native_library().start_workers(max((step_threads(step, recording.threads) for step in kernels), default=1) - 1)

    def remove(self, variant: Variant) -> None:
        """Calls that are running it finish undisturbed. Nothing happens if it is not installed."""
        for table in self._variants.copy():
            if table.source is variant:
                with contextlib.suppress(ValueError):
                    self._variants.remove(table)
        if self._latest_recording.cell_contents is variant.recording:
            self._latest_recording.cell_contents = None

    def clear(self) -> None:
        """Remove every variant."""
        self._variants.clear()
        self._latest_recording.cell_contents = None

    def watch(self, bindings: Iterable[Binding]) -> None:
        """From now on, every call misses while one of these is broken."""
        self._bindings.cell_contents = bindings_table(tuple(bindings))

    def run(self, recording: Recording, inputs: Iterable[object], results: Iterable[np.ndarray] | None = None) -> Any:
        """Run `recording` unchecked on arrays, NumPy scalars and numbers, which are in the order of its bases.

        It writes to `results` if they are given, and allocates its own if not.
        """
        if results is not None:
            results = tuple(results)
            if len(results) != len(recording.results) or not all(isinstance(each, np.ndarray) for each in results):
                raise InternalError(f"a recording must be given {len(recording.results)} arrays as its results")
        return self._run(recording_table(recording, allocates=results is None), results, *inputs)
