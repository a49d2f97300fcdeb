"""NumPy's memory in a pure graph. A cell is one block of it, and each write gives the cell a new value."""

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nbgraph.errors import Error, UnsupportedError
from nbgraph.graph.node import next_id
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, common_order
from nbgraph.primitives import Primitive, Put, Span, Take, Transpose, Value, Window

Emit = Callable[..., Value]
"""Adds a node, given its primitive and the values of its operands."""


class Shift(NamedTuple):
    """A part of a view's place that only a call decides: `value` elements further on, from 0 to `reach`."""

    value: Value
    reach: int


class Sure(enum.IntEnum):
    """What always holds of how an array lies in Python, where a loop's turns or a branch's sides may differ."""

    NOTHING = 0
    ORDER = 1  # of its axes, though it may be strided
    LAYOUT = 2


class Cell:
    """`value` has the contents, as NumPy would have them at `layout`. Views count bytes as that layout does."""

    __slots__ = ("birth", "doubt", "layout", "refusal", "sure", "value", "version")

    def __init__(self, value: Value, layout: Layout) -> None:
        self.value, self.layout, self.version = value, layout, 0
        self.refusal: Callable[[], Error] | None = None  # why it cannot be written to
        self.doubt: Callable[[], Error] | None = None  # why it cannot be read
        self.sure = Sure.LAYOUT
        self.birth = next_id()

    @property
    def order(self) -> Order:
        return common_order([self.layout])

    @property
    def pitch(self) -> int:
        """The bytes from one element to the next."""
        return self.layout.dtype.itemsize

    @property
    def has_gaps(self) -> bool:
        return False

    def become(self, value: Value, layout: Layout) -> None:
        """Every view reads this value from now on."""
        self.value, self.layout, self.version = value, layout, self.version + 1

    def spoil(self, error: Callable[[], Error]) -> None:
        """Its value is not what NumPy would have there, so no view may be used any more."""
        self.doubt, self.refusal, self.version = error, error, self.version + 1

    def contents(self, emit: Emit) -> tuple[Value, Layout]:
        """A value that has the elements in the order of their addresses, and its layout."""
        if self.layout.is_contiguous:
            return self.value, self.layout
        return emit(Transpose(self.order), self.value), self.layout.select_axes(self.order)

    def _window(self, whole: Layout, part: Layout, shift: Shift | None) -> Window:
        pitch = self.pitch
        start = (part.offset - whole.offset) // pitch
        if shift is None and not part.shape:
            return _element(start)
        steps = tuple([stride // pitch if n > 1 else 0 for n, stride in zip(part.shape, part.strides, strict=True)])
        if shift is None:
            return Window(part.shape, steps, start)
        return Window((shift.reach + 1, *part.shape), (1, *steps), start)

    def read(self, emit: Emit, layout: Layout, shift: Shift | None) -> Value:
        if self.doubt is not None:
            raise self.doubt()
        if shift is None and layout == self.layout:
            return self.value
        value, whole = self.contents(emit)
        window = self._window(whole, layout, shift)
        return emit(window, value) if shift is None else emit(Take(1, window), value, shift.value)

    def write(
        self,
        emit: Emit,
        layout: Layout,
        shift: Shift | None,
        operands: Sequence[Value],
        indices: int = 0,
        function: str | None = None,
    ) -> None:
        """The operands are those of a `Put` after its first. With a shift, that is the first of the indices."""
        if not indices and function is None and self._is_all(layout):
            self.become(operands[0], layout)
            return
        value, whole = self.contents(emit)
        put: Primitive = Put(indices, self._window(whole, layout, shift), function, self.has_gaps)
        self.become(emit(put, value, *operands), whole)

    def _is_all(self, layout: Layout) -> bool:
        return layout.size == self.layout.size and not layout.offset and min(layout.strides, default=0) >= 0


@functools.lru_cache(maxsize=256)
def _element(number: int) -> Window:
    """A loop over elements reads and writes each several times in a row."""
    return Window((), (), number)


def _bytes_shared() -> Error:
    return UnsupportedError(
        "The function writes to an argument that shares bytes with another, but not whole elements of one dtype. "
        "Pass a copy of one of the two."
    )


class Member(NamedTuple):
    """An argument, and where it lies, counted from the first element of its cell's first."""

    position: int
    value: Value
    layout: Layout


class ArgumentCell(Cell):
    """The memory of one argument, or of several that share elements.

    Until the first write each reads its own input, so a function that writes nothing does not depend on how they lie.
    """

    __slots__ = ("__dict__", "members")

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__(members[0].value, members[0].layout._native())
        self.members = members
        itemsize = self.layout.dtype.itemsize
        if len(members) > 1 and (self.pitch < itemsize or len({member.layout.dtype for member in members}) > 1):
            self.refusal = _bytes_shared

    @functools.cached_property
    def pitch(self) -> int:
        layouts = [member.layout for member in self.members]
        steps = (stride for each in layouts for n, stride in zip(each.shape, each.strides, strict=True) if n > 1)
        return math.gcd(*steps, *(each.offset for each in layouts)) or self.layout.dtype.itemsize

    @functools.cached_property
    def span(self) -> Layout:
        """Every position between the lowest and the highest element of any member, at which one could lie."""
        spans, dtype = [member.layout.span() for member in self.members], self.layout.dtype
        low, high = min(span.low for span in spans), max(span.high for span in spans)
        return Layout((max((high - low - dtype.itemsize) // self.pitch + 1, 0),), (self.pitch,), dtype, low)

    @property
    def has_gaps(self) -> bool:
        return any(member.layout.size < self.span.size for member in self.members)

    def contents(self, emit: Emit) -> tuple[Value, Layout]:
        if self.value == self.members[0].value:
            self.value, self.layout = emit(Span(self.span), self.value), self.span
        return self.value, self.layout

    def read(self, emit: Emit, layout: Layout, shift: Shift | None) -> Value:
        """Even all of it is read as a window, by which a later pass can tell that a write was read as a whole."""
        if shift is None and self.version:
            value, whole = self.contents(emit)
            return emit(self._window(whole, layout, None), value)
        return super().read(emit, layout, shift)

    def dtype_of(self, position: int | None) -> np.dtype:
        """That of a member's memory, with its byte order. A plain array has no position."""
        return next(x.layout.dtype for x in self.members if position in (None, x.position))

    def window_of(self, member: Member) -> Window:
        return self._window(self.span, member.layout, None)

    def _is_all(self, layout: Layout) -> bool:
        """The caller's memory is the best place for the new contents."""
        return False
