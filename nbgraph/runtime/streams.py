"""The streams of one call, each a thread, which wait for each other only where a value or an order crosses."""

import contextvars
import threading
from collections.abc import Callable, Iterable, Sequence


class _Stream(threading.Thread):
    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(target=contextvars.copy_context().run, args=(work,), name="nbgraph stream", daemon=True)
        self.callers = waiting_threads()


def waiting_threads() -> tuple[int, ...]:
    """This thread, and those whose calls cannot end before it does."""
    return (threading.get_ident(), *getattr(threading.current_thread(), "callers", ()))


class _AbandonedError(Exception):
    """Another stream has failed."""


class Streams:
    """The first error on any stream stops the others at their next step, and reaches the caller once all have ended."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._done: set[int] = set()
        self._errors: list[BaseException] = []

    def wait_for(self, steps: Iterable[int]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._errors or self._done.issuperset(steps))
            if self._errors:
                raise _AbandonedError

    def announce(self, step: int) -> None:
        with self._changed:
            self._done.add(step)
            self._changed.notify_all()

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            with self._changed:
                self._errors.append(error)
                self._changed.notify_all()

    def run(self, first: Callable[[], None], others: Sequence[Callable[[], None]]) -> None:
        """The calling thread is the first stream."""
        started: list[_Stream] = []

        def lead() -> None:
            for work in others:
                thread = _Stream(lambda work=work: self._guarded(work))  # type: ignore[misc]
                thread.start()
                started.append(thread)
            first()

        self._guarded(lead)
        for thread in started:
            while thread.is_alive():  # even after Ctrl-C, because the memory that it works on is about to go
                self._guarded(thread.join)
        if self._errors:
            try:
                raise self._errors[0]
            finally:
                self._errors.clear()
