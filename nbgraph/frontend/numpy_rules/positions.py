"""From what a user gives as an index to integers that are known to lie in their axis."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import Error, IndexingError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import cast
from nbgraph.frontend.numpy_rules.registry import Data
from nbgraph.frontend.numpy_rules.shape_values import to_shape
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc, elementwise
from nbgraph.loops.numbers import INT64
from nbgraph.primitives import Broadcast, Copy, Count, Cumulate, Full, Iota


def extent_of(x: Handle, axis: int) -> int | Handle:
    extent = x.shape[axis]
    is_fixed = x._has_fixed_shape or not x._note.is_elastic
    return extent if extent is not None and is_fixed else x._apply(Count((axis,)))


def guarded(x: Handle, is_bad: Handle, error: type[Error], message: str) -> Handle:
    """`x`, but the call raises the error if any element of `is_bad` holds. A graph checks only if it needs `x`."""
    token = x._builder._check(is_bad, error, message)
    if x._is_var:
        x = x._apply(Copy(x.dtype))
        x._builder._depend(x._value, [token])
    return x


def surely_lies_in(x: Handle, low: Any, high: Any) -> bool:
    """The tools may replace any var of a graph, so nothing is taken for granted of one."""
    return not x._is_var and x._builder._facts.interval(x._value).lies_in(low, high)


def _out_of_bounds(what: object, x: Handle, axis: int) -> str:
    extent = x.shape[axis]
    rule = "" if extent is None else f": it must lie in range({-extent}, {extent})"
    return f"{what} is out of bounds for axis {axis} of shape {x.shape}{rule}"


def checked(indices: Handle, x: Handle, axis: int) -> Handle:
    """These integers as int64, for an axis of `x`. NumPy lets an array of uint64 wrap around, but not a scalar."""
    extent: Any = extent_of(x, axis)
    whole = cast(indices, INT64)
    tested = indices if indices.dtype == np.uint64 and not indices.ndim else whole
    if 0 in indices.shape or (isinstance(extent, int) and surely_lies_in(tested, -extent, extent - 1)):
        return whole
    tests = apply_ufunc(np.less, [tested, -extent]), apply_ufunc(np.greater_equal, [tested, extent])
    return guarded(whole, elementwise("logical_or", *tests), IndexingError, _out_of_bounds("An index", x, axis))


def position(item: Any, x: Handle, axis: int) -> int | Handle:
    """One integer of any kind."""
    extent = x.shape[axis]
    if type(item) is not int:
        item = item._as_index(extent) if isinstance(item, Deferred) else item
        if isinstance(item, Handle):
            return checked(item, x, axis)
    number = operator.index(item)
    if extent is not None and not -extent <= number < extent:
        raise IndexingError(_out_of_bounds(f"index {number}", x, axis))
    return number


def positions(item: Handle | np.ndarray | int, x: Handle, axis: int, *, is_used: bool = True) -> Handle:
    """An array of integers. A plain one is checked now, and on each call too, since its owner may change it."""
    if isinstance(item, int):
        item = x._builder._number(item)
    elif not isinstance(item, Handle):
        whole = np.array(item, INT64)
        for end in (whole.min(), whole.max()) if whole.size and is_used else ():
            position(end, x, axis)
        item = x._builder._capture(item)
    return checked(item, x, axis) if is_used else cast(item, INT64)


def filled(beside: Handle, number: Any, dtype: np.dtype, *extents: int | Handle) -> Data:
    """`np.full(extents, number, dtype)`, with the builder of another value."""
    if any(isinstance(extent, Handle) for extent in extents):
        return to_shape(Broadcast, "a length", filled(beside, number, dtype), extents)
    return beside._builder._apply(Full.of(np.asarray(number, dtype), tuple(map(operator.index, extents))))  # type: ignore[arg-type]


def iota(beside: Handle, length: int | Handle) -> Data:
    """`np.arange(length)`, likewise."""
    if isinstance(length, Handle):
        return apply_ufunc(np.subtract, [filled(beside, 1, INT64, length)._apply(Cumulate("add", 0)), 1])
    return beside._builder._apply(Iota(length))


def on_axis(row: Data, axis: int, rank: int) -> Data:
    """So that it broadcasts along this axis of so many."""
    return row[tuple(slice(None) if each == axis else None for each in range(rank))]


def unravelled(numbers: Any, extents: Sequence[int | Handle]) -> list[Handle]:
    """The indices along each axis of the elements that have these numbers in C order."""
    indices = []
    for extent in extents[:0:-1]:
        numbers, last = divmod(numbers, extent)
        indices.append(last)
    return [numbers, *reversed(indices)]
