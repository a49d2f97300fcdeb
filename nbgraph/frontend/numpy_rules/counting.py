"""Functions that find and count elements. The lengths of most of their results follow from the data."""

from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, IndexingError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import ALL, index
from nbgraph.frontend.numpy_rules.masks import coordinates, flattened, masked
from nbgraph.frontend.numpy_rules.operands import axis_of, broadcast, cast, handles, integer, pinned
from nbgraph.frontend.numpy_rules.places import take
from nbgraph.frontend.numpy_rules.positions import counting, extent_of, filled, guarded, surely_lies_in
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, implements
from nbgraph.frontend.numpy_rules.shapes import stack, transpose
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.memory.order import c_order
from nbgraph.primitives import Copy, Cumulate, Put

_FLOAT64: np.dtype = np.dtype(np.float64)


def in_c_order(x: Handle) -> Handle:
    return x if x.ndim < 2 else x._apply(Copy(x.dtype, c_order(x.shape)))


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


def _tallied(bins: Handle, weights: Handle | None, length: int | Handle) -> Handle:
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
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Handle:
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
    return _tallied(bins, cast(given[0], _FLOAT64) if given and x.shape != (0,) else None, length)


def repeated(x: Handle, counts: Handle, axis: int) -> Handle:
    """`np.repeat` by counts that are data. Each item's end is marked, and the marks so far tell whose turn it is."""
    extent = extent_of(x, axis)
    if counts.ndim > 1 or (
        None not in (*counts.shape, x.shape[axis]) and counts.shape not in ((), (1,), (x.shape[axis],))
    ):
        raise ShapeError(f"repeat: {counts!r} must be one count, or one for each item along axis {axis} of {x!r}")
    each: Any = broadcast("repeat", [_natural("repeat", "the counts", counts), counting(x, extent)])[0]
    total: Any = x._builder._decided("repeat", each.sum())
    marks = _tallied(each._apply(Cumulate("add", 0)), None, total + 1)
    return in_c_order(take(x, index(marks, slice(-1))._apply(Cumulate("add", 0)), axis, check=False))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Handle, Handle]:
    """What lies outside the edges goes to one more bin, which is dropped."""
    like = next(each for each in (a, weights, bins) if isinstance(each, Handle))
    _, x, *amounts = handles("histogram", [like, a] if weights is None else [like, a, weights])
    if amounts and amounts[0].shape != x.shape:
        raise ShapeError(f"histogram: the weights, {amounts[0]!r}, must have the shape of {x!r}")
    samples: Any = flattened(cast(x, np.dtype(np.uint8)) if x.dtype == BOOL else x)
    edges = _edges(samples, bins, range)
    count, after = len(edges) - 1, np.searchsorted(edges[:-1], samples, "right")
    chosen: Any = np.where((after > 0) & (samples <= edges[-1]), after - 1, count)
    dtype = amounts[0].dtype if amounts else INT64
    wide = cast(flattened(amounts[0]), _FLOAT64 if dtype.kind == "f" else INT64) if amounts else None
    totals: Any = index(_tallied(chosen, wide, count + 1), slice(count))._apply(Copy(dtype))
    return totals / np.diff(edges).astype(_FLOAT64) / totals.sum() if density else totals, edges


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Handle, bins: Any = 10, range: Any = None) -> Any:
    return _edges(flattened(a), bins, range)


def _edges(samples: Any, bins: Any, limits: Any) -> Any:
    if isinstance(bins, str):
        raise UnsupportedError(f"histogram: bins={bins!r} is not supported, only a number or the edges. {WAY_OUT}")
    if isinstance(bins, list | tuple) or np.ndim(pinned(bins)):
        edges: Any = handles("histogram", [samples, bins])[1]
        if edges.ndim != 1 or not len(edges):
            raise ShapeError(f"histogram: the edges must be a row, not {edges!r}")
        edges = edges if isinstance(bins, Handle) else edges.copy()
        return guarded(edges, edges[:-1] > edges[1:], DomainError, "histogram: the edges must not decrease")
    if (count := integer("histogram", "bins", bins)) < 1:
        raise DomainError(f"histogram: bins must be positive, not {count}")
    if limits is None:
        limits = (0, 1) if samples.shape == (0,) else (samples.min(), samples.max())
    return _even_edges(samples, count, *limits)


def _even_edges(samples: Any, count: int, low: Any, high: Any) -> Any:
    """They are computed in the precision of the limits, and then take that of the samples too."""
    wanted = np.result_type(low, high, samples.dtype)
    working = np.result_type(low, high, 1.0)
    ends: list[Any] = [cast(end, working) for end in handles("histogram", [samples, low, high])[1:]]
    first, last = (
        np.where(ends[0] == ends[1], end + margin, end) for end, margin in zip(ends, (-0.5, 0.5), strict=True)
    )
    steps: Any = counting(samples, count + 1)
    edges = np.where(steps == count, last, steps.astype(working) * ((last - first) / count) + first)
    edges = edges.astype(wanted if wanted.kind == "f" else _FLOAT64)
    message = f"histogram: the range must be finite, ascending, and wide enough for {count} bins. Give range= or edges."
    return guarded(edges, ~((edges[:-1] < edges[1:]) & np.isfinite(last - first)), DomainError, message)
