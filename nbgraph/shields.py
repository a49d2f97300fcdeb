"""Work that must not be cut in two: by Ctrl-C, by a fork on another thread, or by the end of the process.

Python may raise a signal's exception after any call, even in a `finally`. That would leave NumPy patched, Numba half
imported, or one of llvmlite's locks taken for ever. A fork copies such a state without the thread that would have
ended it, and exiting destroys LLVM under a thread that is still inside. So all three wait for work behind a *shield*.
That work must be short, and must not wait for a thread that may be about to raise a shield of its own.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes ten times as long, to make enums of the handlers
import atexit
import concurrent.futures.thread  # noqa: F401  # a fork takes its lock and `logging`'s: so after it has waited for us
import contextlib
import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

Result = TypeVar("Result")

_SIGNALS = (_signal.SIGTERM, _signal.SIGALRM, _signal.SIGINT)
"""Those whose handlers usually raise."""

_Action = ctypes.c_int64 * 32  # room for a `struct sigaction` on any system
_sigaction = ctypes.PyDLL(None).sigaction


def _set_handler(number: int, handler: object) -> None:
    """Python's alone. By itself, `signal` would also remove one that C code has set, as `faulthandler` does."""
    _sigaction(number, None, action := _Action())
    try:
        _signal.signal(number, handler)
    finally:
        _sigaction(number, action, None)


class _Shield:
    """It stands in for Python's handlers of those signals, which only the main thread runs."""

    def __init__(self) -> None:
        self.is_up, self.thread = True, threading.get_ident()
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._pending: list[int] = []

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.is_up:
            self._pending.append(number)
        else:
            self._handlers[number](number, frame)

    def replace_handlers(self) -> None:
        if self.thread != threading.main_thread().ident:
            return
        with contextlib.suppress(ValueError):  # in an embedded Python, `threading` may be wrong about that
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _set_handler(number, self)

    def restore_handlers(self) -> None:
        with contextlib.suppress(ValueError):
            for number, handler in self._handlers.items():
                if _signal.getsignal(number) is self:  # or else a traced function has set its own
                    _set_handler(number, handler)

    def deliver(self) -> None:
        if self._pending:
            number = self._pending.pop(0)
            try:
                self._handlers[number](number, sys._getframe())
            finally:
                self.deliver()


_shields: dict[int, _Shield] = {}  # those that are up, by thread
_gate: Any = threading.RLock()  # whoever holds it keeps other threads from raising one
_exiting: list[bool] = []


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """Signals that come meanwhile are handled when the outermost of these ends."""
    if (thread := threading.get_ident()) in _shields:
        yield
        return
    shield = _Shield()
    try:
        shield.replace_handlers()
        with _gate:
            _shields[thread] = shield
        checkpoint()
        yield
    finally:
        try:
            _shields.pop(thread, None)
            shield.restore_handlers()
        except BaseException:  # from one that is back already
            shield.restore_handlers()
            raise
        finally:
            shield.is_up = False
            shield.deliver()


def checkpoint() -> None:
    """A place where long work behind a shield can stop: for a signal, or because Python is exiting without it."""
    if shield := _shields.get(threading.get_ident()):
        shield.deliver()
    if _exiting and threading.current_thread().daemon:
        raise SystemExit


def unshielded(function: Callable[..., Result], *arguments: object) -> Result:
    """Lowers this thread's shield for a call that may take any time. No signal can come between that and its rise."""
    shield = _shields.pop(thread := threading.get_ident())
    try:
        shield.is_up = False
        shield.deliver()
        return function(*arguments)
    finally:
        shield.is_up = True
        with _gate:
            _shields[thread] = shield


def _close_gate() -> None:
    _gate.acquire()
    while _shields.keys() - {threading.get_ident()}:
        time.sleep(0.001)


def _after_fork() -> None:
    """The main thread may have been waiting at the gate, with its shield in place. Here it will never lower that."""
    _gate._at_fork_reinit()
    for thread in _shields.keys() - {threading.get_ident()}:  # Ctrl-C can end the wait for them
        del _shields[thread]
    for number in _SIGNALS:
        while isinstance(shield := _signal.getsignal(number), _Shield) and shield.thread != threading.get_ident():
            _set_handler(number, shield._handlers[number])


def _before_exit() -> None:
    _exiting.append(True)
    _close_gate()
    _gate.release()


os.register_at_fork(before=_close_gate, after_in_parent=_gate.release, after_in_child=_after_fork)
atexit.register(_before_exit)
