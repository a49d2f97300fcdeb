"""The arenas of one function. Each running call has one to itself."""

import contextlib
from collections.abc import Callable

import numpy as np

from nbgraph.backends.cpu.ir import I32, Code, Vector
from nbgraph.backends.cpu.native.cpython import Array, List, Object, call_with_integer
from nbgraph.backends.cpu.native.routines import Routine
from nbgraph.errors import InternalError, OutOfMemoryError

ALIGNMENT = 64


def aligned_bytes(nbytes: int) -> np.ndarray:
    """Uninitialised `uint8`s that start on a cache line."""
    try:
        memory = np.empty(nbytes + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):  # the latter for a size that no address space has
        raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes") from None
    return np.ndarray(nbytes, np.uint8, memory, -memory.ctypes.data % ALIGNMENT)


class Frames:
    """As many arenas as calls have ever overlapped, each as large as the most that was asked of it.

    To lease one is to take it off `idle` under the GIL. So there is no lock, and a forked child merely lacks the
    arenas that other threads were using.
    """

    def __init__(self, allocate: Callable[[int], np.ndarray] = aligned_bytes) -> None:
        self._allocate = allocate
        self.idle: list[np.ndarray] = []

    def grow(self, nbytes: int) -> np.ndarray:
        """A new arena, in place of the next idle one if there is any."""
        with contextlib.suppress(IndexError):
            self.idle.pop()
        arena = self._allocate(nbytes)
        is_bytes = isinstance(arena, np.ndarray) and arena.dtype == np.uint8 and arena.ndim == 1 and arena.flags.carray
        if not (is_bytes and arena.size >= nbytes and (arena.size == 0 or arena.ctypes.data % ALIGNMENT == 0)):
            raise InternalError(f"an arena must be a writeable array of {nbytes:,} uint8s, aligned to {ALIGNMENT}")
        return arena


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
    code.call("PyList_Append", I32, idle, arena)
    arena.release()
