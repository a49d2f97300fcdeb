"""Functions that find and count elements. The lengths of most of their results follow from the data."""

from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, IndexingError, ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import ALL, index
from nbgraph.frontend.numpy_rules.composing import in_c_order
from nbgraph.frontend.numpy_rules.masks import coordinates, flattened, masked
from nbgraph.frontend.numpy_rules.operands import axis_of, broadcast, cast, handles, integer
from nbgraph.frontend.numpy_rules.places import take
from nbgraph.frontend.numpy_rules.positions import extent_of, filled, guarded, iota, surely_lies_in
from nbgraph.frontend.numpy_rules.registry import Data, implements
from nbgraph.frontend.numpy_rules.shapes import stack, transpose
from nbgraph.loops.numbers import BOOL, FLOAT64, INT64
from nbgraph.primitives import Cumulate, Put


@implements(np.nonzero)
def nonzero(a: Handle) -> tuple[Handle, ...]:
    if not a.ndim:
        raise ShapeError(f"nonzero: {a!r} has no axis. Give it one with np.atleast_1d.")
    mask = cast(a, BOOL)
    return tuple(masked(coordinates(mask, axis), mask) for axis in range(a.ndim))


@implements(np.flatnonzero)
def flatnonzero(a: Handle) -> Handle:
    return nonzero(flattened(a))[0]


@implements(np.argwhere)
def argwhere(a: Handle) -> Handle:
    return transpose(index(stack(nonzero(a if a.ndim else flattened(a))), slice(a.ndim)))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: None = None) -> Handle:
    """The condition may be shorter than the axis, and longer if it chooses nothing there."""
    mask, x = handles("compress", [condition, a])
    if mask.ndim != 1:
        raise ShapeError(f"compress: the condition must have one axis, not be {mask!r}. Use np.extract.")
    x, axis = (flattened(x), 0) if axis is None or not x.ndim else (x, axis_of("compress", axis, x))
    mask, extent, length = cast(mask, BOOL), extent_of(x, axis), extent_of(mask, 0)
    if not (isinstance(extent, int) and isinstance(length, int) and length <= extent):
        message = f"compress: the condition chooses a position past the end of axis {axis} of shape {x.shape}"
        mask = guarded(index(mask, slice(extent)), index(mask, slice(extent, None)), IndexingError, message)
    selection = masked(in_c_order(index(x, (*[ALL] * axis, slice(length), ...))), mask, axis)
    return in_c_order(selection) if axis else selection


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Handle:
    mask, x = handles("extract", [condition, arr])
    return compress(flattened(mask), x)


def tallied(bins: Data, weights: Handle | None, length: int | Handle) -> Data:
    amounts, bins = broadcast("bincount", [bins._builder._number(1) if weights is None else weights, bins])
    return filled(bins, 0, amounts.dtype, length)._apply(Put(1, function="add"), amounts, bins)


def as_int64(user: str, x: Handle) -> Any:
    if x.dtype.kind == "f":
        raise DTypeError(f"{user} takes integers here, not {x!r}. Convert them with astype.")
    return cast(x, INT64)


def _natural(user: str, what: str, x: Handle) -> Any:
    whole = as_int64(user, x)
    if surely_lies_in(whole, 0, np.inf):
        return whole
    return guarded(whole, whole < 0, DomainError, f"{user}: {what} must not be negative")


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Data:
    """In a body, where no length can be decided, `minlength` has to be it."""
    x, *given = handles("bincount", [x] if weights is None else [x, weights])
    if x.ndim != 1 or any(each.ndim != 1 or len({each.shape[0], x.shape[0]} - {None}) > 1 for each in given):
        raise ShapeError(f"bincount: {x!r} must have one axis, and any weights its shape")
    length: Any = integer("bincount", "minlength", minlength)
    if length < 0:
        raise DomainError(f"bincount: minlength must not be negative, but is {length}")
    bins = _natural("bincount", "the elements", x)
    may_exceed = x.shape != (0,) and not surely_lies_in(bins, -np.inf, length - 1)
    if may_exceed and length and x._builder._is_in_body:
        message = f"bincount: inside a loop or a branch every element must be below minlength={length}. Raise that."
        bins = guarded(bins, bins >= length, ShapeError, message)
    elif may_exceed:
        padded = bins if x._has_fixed_shape else np.concatenate([bins, [-1]])
        length = x._builder._decided("bincount", np.maximum(padded.max() + 1, length))
    return tallied(bins, cast(given[0], FLOAT64) if given and x.shape != (0,) else None, length)


def repeated(x: Handle, counts: Handle, axis: int) -> Handle:
    """`np.repeat` by counts that are data. Each item's end is marked, and the marks so far tell whose turn it is."""
    extent = extent_of(x, axis)
    if counts.ndim > 1 or (
        None not in (*counts.shape, x.shape[axis]) and counts.shape not in ((), (1,), (x.shape[axis],))
    ):
        raise ShapeError(f"repeat: {counts!r} must be one count, or one for each item along axis {axis} of {x!r}")
    each: Any = broadcast("repeat", [_natural("repeat", "the counts", counts), iota(x, extent)])[0]
    total: Any = x._builder._decided("repeat", each.sum())
    marks = tallied(each._apply(Cumulate("add", 0)), None, total + 1)
    return in_c_order(take(x, index(marks, slice(-1))._apply(Cumulate("add", 0)), axis, check=False))
