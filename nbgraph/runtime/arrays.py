"""Which of a user's objects count as arrays, and how a call recognises the like of one."""

import numpy as np

from nbgraph.backends.cpu.native import ArrayPattern, ScalarPattern
from nbgraph.backends.cuda.arrays import DeviceArray, outline
from nbgraph.errors import UnsupportedError
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import dense
from nbgraph.memory.views import address_of
from nbgraph.primitives.base import supported

_PLAIN_TYPES = (np.ndarray, np.memmap)

AnyArray = np.ndarray | DeviceArray


def checked(array: np.ndarray | np.generic, user: str) -> np.ndarray:
    """A plain ndarray on the same memory. Subclasses such as masked arrays and matrices change what operators mean."""
    if isinstance(array, np.ndarray) and array.__class__ not in _PLAIN_TYPES:
        raise UnsupportedError(
            f"{user}: a {type(array).__name__} gives operators another meaning than an ndarray does. "
            "Convert it with np.asarray, if that loses nothing."
        )
    return np.asarray(array, supported(array.dtype, user))


def checked_anywhere(array: AnyArray | np.generic, user: str) -> AnyArray:
    if not isinstance(array, DeviceArray):
        return checked(array, user)
    supported(array.dtype, user)
    return array


def on_host(array: AnyArray) -> np.ndarray:
    return array.to_numpy() if isinstance(array, DeviceArray) else array


def gpu_of(array: object) -> int | None:
    return array.gpu.ordinal if isinstance(array, DeviceArray) else None


def start_of(array: AnyArray) -> int:
    """The address of its first element."""
    return array.address if isinstance(array, DeviceArray) else address_of(np.asarray(array))


def may_overlap(a: AnyArray, b: AnyArray) -> bool:
    """The host and the GPUs have one address space."""
    return np.may_share_memory(outline(a), outline(b))


def layout_of(array: AnyArray) -> Layout:
    """Strides that lead to no element do not count, so they cause no compilation."""
    plain = dense(array.shape, array.dtype, tuple(range(array.ndim)))
    if array.size == 0 or array.strides == plain.strides:
        return plain
    axes = zip(array.shape, array.strides, plain.strides, strict=True)
    return Layout(array.shape, [own if extent > 1 else usual for extent, own, usual in axes], array.dtype)


def pattern_of(array: AnyArray | np.generic) -> ArrayPattern | ScalarPattern:
    """The native entry must never be given the pattern of a `DeviceArray`, which it would read as an ndarray."""
    return ScalarPattern(type(array)) if isinstance(array, np.generic) else ArrayPattern(type(array), layout_of(array))
