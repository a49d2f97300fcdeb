"""Which of a user's objects count as arrays, and how a call recognises the like of one."""

from collections.abc import Collection, Sequence

import numpy as np

from nbgraph.backends.cpu.native import ArrayPattern, ScalarPattern
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import ShapeError
from nbgraph.memory.layout import Layout, native
from nbgraph.memory.order import dense
from nbgraph.memory.views import address_of, meetings
from nbgraph.primitives.arrays import require_plain
from nbgraph.primitives.base import supported

AnyArray = np.ndarray | DeviceArray


def computed_as(dtype: np.dtype, user: str) -> np.dtype:
    """The dtype of the values in a user's array, which may lie in either byte order."""
    return supported(native(dtype), user)


def checked(thing: object, user: str) -> np.ndarray:
    """A plain ndarray: on the same memory if it is given one, and else as NumPy converts it."""
    require_plain(thing, user)
    try:
        array = np.asarray(thing)
    except ValueError as error:
        raise ShapeError(f"{user}: {error} Give each of the nested lists the same length.") from None
    dtype = computed_as(array.dtype, user)
    return np.asarray(array, dtype) if array.dtype.isnative else array


def in_native_order(array: np.ndarray) -> np.ndarray:
    """Itself, or else a copy."""
    return array.astype(native(array.dtype), copy=False)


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


def overlaps(arrays: Sequence[AnyArray], chosen: Collection[int]) -> list[tuple[int, int]]:
    """The positions of each chosen array and each other whose span it meets. Host and GPUs have one address space."""
    spans = [Layout(x.shape, x.strides, x.dtype, start_of(x)).span() for x in arrays] if chosen else []
    return sorted(meetings(spans, set(chosen)))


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
