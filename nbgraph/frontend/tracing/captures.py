"""Plain arrays that a trace meets. Only when it ends is it known which of them the function made for itself.

One whose memory is still alive then belongs to the user, and is read where it lies on every call. One whose memory
has died was made inside, and its contents at the time of each use become constants.
"""

import gc
import weakref

import numpy as np
from numpy.typing import ArrayLike

from nbgraph.errors import UnsupportedError, users_line
from nbgraph.frontend.numpy_rules.operands import array_of
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import dense, own_order
from nbgraph.memory.views import address_of, view_from
from nbgraph.primitives import Constant, Full, Held
from nbgraph.primitives.base import DTYPES
from nbgraph.runtime.arrays import in_native_order


def constant(array: ArrayLike) -> np.ndarray:
    """A copy that nothing can change. Where a compiled function reads it, it may be folded into what follows."""
    plain = array_of(array, "constant")
    order = own_order(Layout.of(plain))
    frozen = np.frombuffer(plain.transpose(order).tobytes(), plain.dtype)
    return dense(plain.shape, plain.dtype, order).view(frozen)


def owner_of(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_constant(array: np.ndarray) -> bool:
    """An unpickled array lies in a `bytes` too, but can be written to."""
    owner = owner_of(array)
    return isinstance(owner.base, bytes) and not owner.flags.writeable


def place_in(owner: np.ndarray, array: np.ndarray) -> Layout:
    return Layout(array.shape, array.strides, array.dtype, address_of(array) - address_of(owner))


def _distinct(array: np.ndarray) -> np.ndarray:
    """Without what broadcasting repeats, which may be more than memory holds."""
    return array[(..., *(slice(None if stride else 1) for stride in array.strides))]


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"u{array.itemsize}")


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    return bool((_bits(_distinct(a)) == _bits(_distinct(b))).all())


def snapshot_of(array: np.ndarray) -> np.ndarray:
    """Its present contents. One number throughout takes no memory."""
    distinct = _distinct(array)
    if array.size > 1 and array.dtype in DTYPES:
        bits = _bits(distinct)
        if bits.flat[0] == bits.flat[-1] == bits.min() == bits.max():
            return np.broadcast_to(array.flat[0], array.shape)
    copy = np.array(distinct, order="K")
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)


def literal(snapshot: np.ndarray) -> Full | Constant:
    is_uniform = snapshot.size == 1 or (snapshot.size > 1 and not any(snapshot.strides))
    return Full.of(snapshot.flat[0], snapshot.shape) if is_uniform else Constant(in_native_order(snapshot))


class Memory:
    """Refers to an owner without keeping it alive, unless others may reach its memory without it."""

    def __init__(self, owner: np.ndarray) -> None:
        self._owner = weakref.ref(owner)
        self._kept = None if owner.flags.owndata else owner

    def alive(self, *, surely: bool = False) -> np.ndarray | None:
        """The owner. It may be alive only in a cycle of garbage, unless `surely`."""
        if surely and self._owner() is not None:
            gc.collect()
        return self._owner()


class Capture:
    def __init__(self, array: np.ndarray) -> None:
        owner = owner_of(array)
        self.memory, self.layout, self._line = Memory(owner), place_in(owner, array), users_line()
        self._is_constant = is_constant(owner)
        may_change = not (self._is_constant or isinstance(owner, np.memmap))
        self._snapshot = snapshot_of(array) if may_change else None

    def is_current(self, owner: np.ndarray) -> bool:
        return self.memory.alive() is owner and (
            self._snapshot is None or same_bits(self._snapshot, view_from(owner, self.layout))
        )

    def contents(self) -> np.ndarray:
        """What the function saw."""
        if self._snapshot is not None:
            return in_native_order(self._snapshot)
        return self.settle().evaluate()

    def settle(self) -> Held | Full:
        owner = self.memory.alive()
        if owner is not None and self.is_current(owner):
            array = view_from(owner, self.layout)
            return Constant(in_native_order(array)) if self._is_constant else Held(array)
        del owner
        if self._snapshot is None or self.memory.alive(surely=True) is not None:
            raise UnsupportedError(
                f"The function changes an array of shape {self.layout.shape} that outlives the call, after reading it "
                "here. Later calls would not repeat the change. Pass the array in, and return its new value.",
                self._line,
            )
        return literal(self._snapshot)
