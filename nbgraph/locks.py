"""Locks that are free in a forked child, which lacks the threads that held them."""

import functools
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def new_lock() -> AbstractContextManager[object]:
    """A reentrant one. What it guards must be usable at every moment, or else be changed behind a shield."""
    _locks.add(lock := threading.RLock())
    return lock


def _of_cached_properties() -> Iterator[Any]:
    """Until Python 3.12 each has a lock for all instances, which is held while one of them computes its value."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("nbgraph.")]
    for kind in {each for module in modules for each in list(vars(module).values()) if isinstance(each, type)}:
        yield from (vars(x)["lock"] for x in list(vars(kind).values()) if type(x) is functools.cached_property)


def _before_fork() -> None:
    if sys.version_info < (3, 12) and threading.active_count() > 1:
        _locks.update(_of_cached_properties())


def _after_fork() -> None:
    for lock in _locks:
        if not lock._is_owned():
            lock._at_fork_reinit()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
