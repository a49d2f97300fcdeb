"""Where an array's elements lie in a buffer, and how two such arrays meet."""

import enum
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nbgraph.errors import LayoutError

BasicIndex = tuple[int | slice | None, ...]
"""NumPy's basic indexing with no ellipsis: an integer or a slice for each axis, and `None` for a new one."""


_FARTHEST = 1 << 48
"""More bytes than any memory has. A longer step is never made, and its stride might overflow."""


class Span(NamedTuple):
    """A half-open range of bytes."""

    low: int
    high: int

    @property
    def is_empty(self) -> bool:
        return self.low == self.high


class Overlap(enum.Enum):
    """How the spans of two layouts in one buffer meet."""

    DISJOINT = "disjoint"
    IDENTICAL = "identical"
    OVERLAP = "overlap"


def native(dtype: np.dtype) -> np.dtype:
    """The dtype of the same numbers in this machine's byte order, in which all values are computed."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def contiguous_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """The strides of a C-ordered array."""
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(extent, 1)
    return tuple(reversed(strides))


@functools.lru_cache(maxsize=4096)
def coalesce(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and strides of the same elements in the same order, on as few axes as possible."""
    extents: list[int] = []
    steps: list[int] = []
    for extent, stride in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if extents and steps[-1] == extent * stride:
            extents[-1], steps[-1] = extents[-1] * extent, stride
        else:
            extents.append(extent)
            steps.append(stride)
    return tuple(extents), tuple(steps)


class _Fields(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    offset: int


class Layout(_Fields):
    """Element `i` lies at byte `offset + sum(i * strides)` of a buffer. Strides default to C order."""

    __slots__ = ()

    def __new__(
        cls, shape: Iterable[int], strides: Iterable[int] | None = None, dtype: DTypeLike = "float64", offset: int = 0
    ) -> "Layout":
        try:
            dtype = np.dtype(dtype)
            shape = tuple(map(operator.index, shape))
            steps = contiguous_strides(shape, dtype.itemsize) if strides is None else strides
            strides = tuple(map(operator.index, steps))
            offset = operator.index(offset)
        except (TypeError, ValueError) as error:
            raise LayoutError(f"Layout takes integer extents, strides and offset, and a dtype: {error}") from None
        if len(strides) != len(shape) or min(shape, default=0) < 0:
            raise LayoutError(f"Layout needs extents of 0 or more and a stride for each: got {shape} and {strides}")
        if dtype.shape:
            raise LayoutError(f"Layout takes no dtype with axes of its own: move those of {dtype} into the shape")
        return tuple.__new__(cls, (shape, strides, dtype, offset))

    def _with(self, shape: Iterable[int], strides: Iterable[int], offset: int) -> "Layout":
        """One that follows from this one needs no checks, and compiling makes a great many."""
        return tuple.__new__(Layout, (tuple(shape), tuple(strides), self.dtype, offset))

    def _native(self) -> "Layout":
        return self if self.dtype.isnative else self._replace(dtype=native(self.dtype))

    @classmethod
    def of(cls, array: np.ndarray) -> "Layout":
        """The layout of an array, counted from its first element."""
        return cls(array.shape, array.strides, array.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements lie in C order with no gaps. As in NumPy, axes of extent 1 do not count."""
        shape, strides, dtype, _ = self
        return 0 in shape or coalesce(shape, strides)[1] in ((), (dtype.itemsize,))

    @property
    def may_repeat(self) -> bool:
        """Its elements are surely distinct if each axis steps past all that the finer ones reach."""
        reach = self.dtype.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < reach:
                return self.size > 0
            reach += stride * (extent - 1)
        return False

    def span(self) -> Span:
        """The smallest range of bytes that holds every element."""
        if 0 in self.shape:
            return Span(self.offset, self.offset)
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        return Span(
            self.offset + sum(reach for reach in reaches if reach < 0),
            self.offset + sum(reach for reach in reaches if reach > 0) + self.dtype.itemsize,
        )

    def _lies_in(self, room: tuple[int, int]) -> bool:
        """Whether every element lies within these half-open bytes."""
        low, high = self.span()
        return low == high or (room[0] <= low and high <= room[1])

    def view(self, buffer: np.ndarray) -> np.ndarray:
        """The array that this layout describes in a contiguous buffer."""
        if not (isinstance(buffer, np.ndarray) and buffer.flags.forc):
            raise LayoutError("Layout.view needs a contiguous ndarray as its buffer: use np.ascontiguousarray")
        if self.dtype.hasobject or buffer.dtype.hasobject:
            raise LayoutError(
                f"Layout.view cannot see a buffer of {buffer.dtype} as {self.dtype}: Python objects are not plain bytes"
            )
        span = self.span()
        if not span.is_empty and (span.low < 0 or span.high > buffer.nbytes):
            raise LayoutError(
                f"Layout.view: shape {self.shape} with strides {self.strides} at offset {self.offset} reaches bytes "
                f"{span.low} to {span.high}, outside a buffer of {buffer.nbytes}. "
                "Change the offset or the strides, or use a larger buffer."
            )
        try:
            return np.ndarray(self.shape, self.dtype, buffer, 0 if span.is_empty else self.offset, self.strides)
        except ValueError as error:
            raise LayoutError(
                f"Layout.view: no ndarray has shape {self.shape} and strides {self.strides}: {error}"
            ) from None

    def select_axes(self, axes: Iterable[int]) -> "Layout":
        """These axes in this order, at index 0 of the others: a transpose, if all are named."""
        axes = tuple(axes)
        if axes == tuple(range(len(self.shape))):
            return self
        return self._with([self.shape[a] for a in axes], [self.strides[a] for a in axes], self.offset)

    def broadcast(self, shape: Sequence[int]) -> "Layout":
        """The same elements, repeated along new leading axes and along axes of extent 1."""
        if shape == self.shape:
            return self
        added = len(shape) - len(self.shape)
        kept = zip(self.shape, shape[added:], self.strides, strict=False)
        strides = [stride if old == new else 0 for old, new, stride in kept if old in (1, new)]
        if added < 0 or len(strides) < len(self.shape) or min(shape or (0,)) < 0:
            raise LayoutError(f"Layout.broadcast cannot stretch shape {self.shape} to {tuple(shape)}")
        return self._with(shape, [0] * added + strides, self.offset)

    def indexed(self, key: BasicIndex) -> "Layout":
        """The view that basic indexing selects."""
        if sum(item is not None for item in key) != len(self.shape):
            raise LayoutError(f"Layout.indexed needs an integer or a slice for each axis of {self.shape}: got {key}")
        axes = iter(zip(self.shape, self.strides, strict=True))
        shape, strides, offset = [], [], self.offset
        for item in key:
            extent, stride = (1, 0) if item is None else next(axes)
            try:
                picked = range(extent)[slice(None) if item is None else item]
            except (IndexError, TypeError, ValueError):
                raise LayoutError(f"Layout.indexed: {item!r} does not fit its axis of shape {self.shape}") from None
            if isinstance(picked, int):
                offset += picked * stride
                continue
            shape.append(len(picked))
            is_absurd = len(picked) < 2 and abs(picked.step * stride) > _FARTHEST
            strides.append(stride if is_absurd or not picked else picked.step * stride)  # as NumPy has an empty slice
            offset += picked.start * stride if picked else 0
        return self._with(shape, strides, offset)

    def coalesced(self) -> "Layout":
        return self._with(*coalesce(self.shape, self.strides), self.offset)

    def reshaped(self, shape: Sequence[int]) -> "Layout | None":
        """The same elements in the same order under another shape, or `None` where that takes a copy."""
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise LayoutError(f"Layout.reshaped cannot arrange the elements of shape {self.shape} as {tuple(shape)}")
        if self.size <= 1:
            return self if tuple(shape) == self.shape else Layout(shape, None, self.dtype, self.offset)
        flat = self.coalesced()
        runs = list(zip(flat.shape, flat.strides, strict=True))
        strides, left, stride = [], 1, self.dtype.itemsize
        for extent in reversed(shape):
            if left == 1 and extent > 1:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return Layout(shape, reversed(strides), self.dtype, self.offset)


def overlap(a: Layout, b: Layout) -> Overlap:
    """How two layouts in one buffer meet, judged by their spans alone."""
    if not (isinstance(a, Layout) and isinstance(b, Layout)):
        raise LayoutError("overlap takes two Layouts in one buffer. For arrays, see np.shares_memory.")
    first, second = a.span(), b.span()
    if max(first.low, second.low) >= min(first.high, second.high):
        return Overlap.DISJOINT
    return Overlap.IDENTICAL if first == second else Overlap.OVERLAP
