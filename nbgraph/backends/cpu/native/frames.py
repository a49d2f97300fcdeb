"""The arenas of one function. Each running call has one to itself."""

import contextlib
import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from nbgraph.backends.cpu.ir import BOOL, I32, I64, Code, Pointer, Vector
from nbgraph.backends.cpu.native.cpython import Array, List, Object, call_with_integer
from nbgraph.backends.cpu.native.routines import Flag, Routine
from nbgraph.backends.cpu.native.structs import Integer, Reference, Struct, Table
from nbgraph.errors import InternalError, OutOfMemoryError

ALIGNMENT = 64

Result = TypeVar("Result")

reclaimers: list[Callable[[], None]] = []
"""Each frees memory that is only kept for speed."""


def aligned_bytes(nbytes: int) -> np.ndarray:
    """Uninitialised `uint8`s that start on a cache line."""
    for _ in range(2):
        try:
            memory = np.empty(nbytes + ALIGNMENT, np.uint8)
            return np.ndarray(nbytes, np.uint8, memory, -memory.ctypes.data % ALIGNMENT)
        except (MemoryError, ValueError):  # the latter for a size that no address space has
            for reclaim in reclaimers:
                reclaim()
    raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes")


class Turns(Struct):
    """A lock is reached through its methods, as its layout changes even between patch releases of Python."""

    acquire = Reference(Object)
    without_blocking = Reference(Object)  # the arguments of `acquire`, which would otherwise be packed for each call
    unlock = Reference(Object)
    before_waiting = Reference(Object)
    thread = Integer()  # the one whose call holds the lock, or zero


class Frames:
    """As many arenas as calls have ever overlapped, each as large as the most that was asked of it.

    To lease one is to take it off `idle` under the GIL. So that needs no lock, and a forked child merely lacks the
    arenas that other threads were using.

    With `before_waiting`, calls take turns on a single arena, and each holds `lock` from before its first step until
    it ends. One that finds the lock taken first calls `before_waiting()`, which may refuse by raising.
    """

    def __init__(
        self, allocate: Callable[[int], np.ndarray] = aligned_bytes, *, before_waiting: Callable[[], None] | None = None
    ) -> None:
        self._allocate, self._before_waiting = allocate, before_waiting
        self.idle: list[np.ndarray] = []
        self.lock = threading.Lock()
        self.turns: Table | None = None
        self._only_arena: list[np.ndarray] = []  # of calls that take turns, whether it is idle or not
        self._nbytes = 0
        self._holder = ctypes.c_uint64()
        if before_waiting is not None:
            fields = {"acquire": self.lock.acquire, "without_blocking": (False,), "unlock": self.lock.release}
            fields["before_waiting"] = before_waiting
            self.turns = Table(Turns.row(**fields), source=fields)
            self._holder = Turns.thread.live(self.turns.address)
            _taking_turns.add(self)

    @property
    def nbytes(self) -> int:
        """The size of the largest arena so far."""
        return self._nbytes

    @property
    def holder(self) -> int:
        """The thread whose call has the turn, or 0."""
        return self._holder.value

    @property
    def in_call(self) -> bool:
        """Whether a call on this thread has the turn, in which case waiting for `lock` would never end."""
        return self.holder == threading.get_ident()

    def in_turn(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Takes a turn as a call does, for Python code. A context manager could lose the lock to Ctrl-C."""
        if self._before_waiting is None:
            return function(*arguments)
        if self.lock.locked():
            self._before_waiting()
        with self.lock:
            try:
                self._holder.value = threading.get_ident()
                return function(*arguments)
            finally:
                self._holder.value = 0

    def reserve(self, nbytes: int) -> None:
        """Have an arena of at least this size ready, with its pages in memory."""

        def touch() -> None:
            arena = self._lease(nbytes)
            arena[:: mmap.PAGESIZE] = arena[-1:] = 0
            self.idle.append(arena)

        self.in_turn(touch)

    def grow(self, nbytes: int) -> np.ndarray:
        """A new arena, in place of the next idle one if there is any."""
        with contextlib.suppress(IndexError):
            self.idle.pop()
        try:
            arena = self._new_arena(nbytes)
        except BaseException:
            self.idle += self._only_arena  # others may have reserved it
            raise
        if self.turns is not None:
            self._only_arena = [arena]
        self._nbytes = max(self._nbytes, arena.size)
        return arena

    def _new_arena(self, nbytes: int) -> np.ndarray:
        arena = self._allocate(nbytes)
        is_bytes = isinstance(arena, np.ndarray) and arena.dtype == np.uint8 and arena.ndim == 1 and arena.flags.carray
        if not (is_bytes and arena.size >= nbytes and (arena.size == 0 or arena.ctypes.data % ALIGNMENT == 0)):
            raise InternalError(f"an arena must be a writeable array of {nbytes:,} uint8s, aligned to {ALIGNMENT}")
        return arena

    def _lease(self, nbytes: int) -> np.ndarray:
        with contextlib.suppress(IndexError):
            if (arena := self.idle.pop()).size >= nbytes:
                return arena
            self.idle.append(arena)
        return self.grow(nbytes)

    def _forget_other_threads(self) -> None:
        if not self.in_call:
            self.lock._at_fork_reinit()  # type: ignore[attr-defined]
            self._holder.value = 0
            self.idle[:] = self._only_arena


_taking_turns: weakref.WeakSet[Frames] = weakref.WeakSet()


def _after_fork() -> None:
    for frames in _taking_turns:
        frames._forget_other_threads()


os.register_at_fork(after_in_child=_after_fork)


@Routine
def take_turn(code: Code, turns: Turns) -> Flag:
    """Whether the lock is now held. If not, an exception is set."""
    acquired = Object.returned_by(code, "PyObject_Call", turns.acquire, turns.without_blocking, code.null)
    code.finish_if(acquired.is_null, code.constant(False, BOOL))
    acquired.release()
    with code.when(~acquired.equals(Object.known(code, "True")), likely=False):
        for function in (turns.before_waiting, turns.acquire):  # Python code could be interrupted with the lock held
            outcome = function.call(code.null, 0)
            code.finish_if(outcome.is_null, code.constant(False, BOOL))
            outcome.release()
    turns.thread = code.call("PyThread_get_thread_ident", I64)
    return code.constant(True, BOOL)


@Routine
def end_turn(code: Code, turns: Turns) -> None:
    """The call's exception is set aside meanwhile, because nothing may be called while there is one."""
    exception: list[Pointer] = [code.stack_words(1) for _ in range(3)]
    code.call("PyErr_Fetch", None, *exception)
    turns.thread = 0
    turns.unlock.call(code.null, 0).release()
    code.call("PyErr_Restore", None, *(part.pointer() for part in exception))


@Routine
def lease_arena(code: Code, idle: List, grow: Object, nbytes: Vector) -> Object:
    last = idle.length - 1
    with code.when(last >= 0, likely=True):
        arena = Array.of(idle.items.item(last))
        with code.when(arena.shape[0] >= nbytes, likely=True):
            idle.length = last  # the list's reference becomes the caller's, and the list keeps its room
            code.finish(arena)
    return call_with_integer(code, grow, nbytes)


def return_arena(code: Code, idle: List, arena: Object) -> None:
    length = idle.length
    with code.branch(length < idle.room, likely=True) as (fits, grows):
        with fits:
            idle.items[length], idle.length = arena, length + 1
        with grows:
            code.call("PyList_Append", I32, idle, arena)
            arena.release()
