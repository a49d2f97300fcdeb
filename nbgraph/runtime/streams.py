"""The streams of one call, each a thread, which wait for each other only where a value or an order crosses."""

import contextvars
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from queue import SimpleQueue


class _Stream(threading.Thread):
    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(target=contextvars.copy_context().run, args=(work,), name="nbgraph stream", daemon=True)
        self.callers = waiting_threads()

    def start(self) -> None:
        try:
            super().start()
        except RuntimeError as error:  # Ctrl-C can make it release a lock twice
            raise error.__context__ if isinstance(error.__context__, KeyboardInterrupt) else error from None


def waiting_threads() -> tuple[int, ...]:
    """This thread, and those whose calls cannot end before it does."""
    return (threading.get_ident(), *getattr(threading.current_thread(), "callers", ()))


class _AbandonedError(Exception):
    """Another stream has failed."""


class Streams:
    """The first error on any stream stops the others at their next step, and reaches the caller once all have ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bells: dict[int, SimpleQueue[None]] = {}  # by thread. Ctrl-C could leave a `Condition` locked
        self._done: set[int] = set()
        self._errors: list[BaseException] = []
        self._left = self._working = 0  # other streams that have not ended, and those of them that have begun

    def _ring(self) -> None:
        for bell in self._bells.copy().values():
            bell.put(None)

    def _wait_until(self, holds: Callable[[], object]) -> None:
        bell = self._bells.setdefault(threading.get_ident(), SimpleQueue())
        while not holds():
            bell.get()

    def wait_for(self, steps: Collection[int]) -> None:
        if steps:
            self._wait_until(lambda: self._errors or self._done.issuperset(steps))
        if self._errors:
            raise _AbandonedError

    def announce(self, step: int) -> None:
        self._done.add(step)
        self._ring()

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            self._errors.append(error)
        self._ring()

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            self._fail(error)

    def _follow(self, work: Callable[[], None]) -> None:
        """A stream that starts only after the call has failed must not touch the call's memory."""
        with self._lock:
            if self._errors:
                return
            self._working += 1
        self._guarded(work)
        with self._lock:
            self._working -= 1
            self._left -= 1
        self._ring()

    def _are_over(self) -> bool:
        return not (self._working if self._errors else self._left)

    def _await_others(self) -> None:
        """Not by `Thread.join`, after whose interruption a running thread may pass for ended."""
        self._wait_until(self._are_over)

    def run(self, first: Callable[[], None], others: Sequence[Callable[[], None]]) -> None:
        """The calling thread is the first stream."""
        self._left = len(others)
        try:
            for work in others:
                _Stream(partial(self._follow, work)).start()
            first()
            self._await_others()
        except BaseException as error:
            self._fail(error)
            while not self._are_over():  # even after another Ctrl-C, because their memory is about to go
                self._guarded(self._await_others)
        if self._errors:
            try:
                raise self._errors[0]
            finally:
                self._errors = [_AbandonedError()]  # the real one refers to this frame
