"""What both dump plugins share: one shape for a recorded function, one event at a time, and an end."""

from abc import ABC, abstractmethod
from typing import Generic, Self, TypeVar

from nbgraph.errors import ShapeError
from nbgraph.events import Event, RunFinished, RunStarted, StepFinished, StepStarted
from nbgraph.locks import new_lock

Run = TypeVar("Run")


class Dump(ABC, Generic[Run]):
    """A `Run` is what a dump remembers of a run that is under way."""

    def __init__(self) -> None:
        self._lock, self._is_closed = new_lock(), False
        self._runs: dict[int, Run] = {}
        self._recorded_shapes: dict[int, tuple[tuple[int, ...], ...]] = {}  # by function

    @abstractmethod
    def _begin(self, event: RunStarted) -> Run: ...

    @abstractmethod
    def _before(self, run: Run, event: StepStarted) -> None: ...

    @abstractmethod
    def _after(self, run: Run, event: StepFinished) -> None: ...

    @abstractmethod
    def _end(self, run: Run) -> None: ...

    def __call__(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, RunStarted) and not self._is_closed:
                self._require_recorded_shapes(event)
                self._runs[event.run] = self._begin(event)
            elif event.run not in self._runs:  # it was refused, or the dump is closed
                return
            elif isinstance(event, StepStarted):
                self._before(self._runs[event.run], event)
            elif isinstance(event, StepFinished):
                self._after(self._runs[event.run], event)
            elif isinstance(event, RunFinished):
                self._end(self._runs.pop(event.run))

    def _require_recorded_shapes(self, event: RunStarted) -> None:
        """The shapes of a later stage follow from data, so they are free."""
        if event.record_level == 0 or event.stage > 0:
            return
        recorded = self._recorded_shapes.setdefault(event.function, event.shapes)
        if event.shapes != recorded:
            old, new = (", ".join(map(str, shapes)) for shapes in (recorded, event.shapes))
            raise ShapeError(
                f"{type(self).__name__} has recorded this function for inputs of shape {old}, not {new}. "
                "Compile with record_level=0 to dump calls of several shapes, or close the dump."
            )

    def close(self) -> None:
        """Nothing more is written. The functions that it is attached to go on working."""
        with self._lock:
            self._is_closed = True
            self._runs.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
