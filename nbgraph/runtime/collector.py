"""Holds back the cyclic garbage collector while a function is compiled.

Compiling makes many objects that live until its end. The collector would walk them again and again, which takes a
third of the time for a long graph, and would make that time grow faster than the graph.
"""

import contextlib
import gc
import os
import threading
from collections.abc import Iterator

_holders: dict[object, int] = {}  # with their threads. Changed under the lock
_lock = threading.Lock()


@contextlib.contextmanager
def paused_collector() -> Iterator[None]:
    """It runs again when the last compilation ends, unless the user had turned it off."""
    holder = object()
    with _lock:
        if _holders or gc.isenabled():
            _holders[holder] = threading.get_ident()
            gc.disable()
    try:
        yield
    finally:
        _release([holder])


def _release(holders: list[object]) -> None:
    with _lock:
        if [_holders.pop(holder) for holder in holders if holder in _holders] and not _holders:
            gc.enable()


def _after_fork() -> None:
    _lock._at_fork_reinit()  # type: ignore[attr-defined]
    _release([holder for holder, thread in _holders.items() if thread != threading.get_ident()])


os.register_at_fork(after_in_child=_after_fork)
