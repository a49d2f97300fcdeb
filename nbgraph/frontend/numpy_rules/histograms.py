"""Histograms: a binary search among the edges of each axis, and a tally of the bins that it finds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.counting import tallied
from nbgraph.frontend.numpy_rules.creation import linspace
from nbgraph.frontend.numpy_rules.masks import flattened
from nbgraph.frontend.numpy_rules.operands import cast, common_dtype, handles, integer, is_several
from nbgraph.frontend.numpy_rules.positions import extent_of, guarded
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, Data, described, implements, sized
from nbgraph.loops.numbers import BOOL, FLOAT64, INT64
from nbgraph.primitives import Copy


def _given_edges(user: str, samples: Data, bins: Any) -> Data:
    edges = sized(user, handles(user, [samples, bins])[1])
    if edges.ndim != 1 or not len(edges):
        raise ShapeError(f"{user}: the edges must be a row, not {edges!r}")
    edges = edges if isinstance(bins, Handle) else edges.copy()
    return guarded(edges, edges[:-1] > edges[1:], DomainError, f"{user}: the edges must not decrease")


def _limits(user: str, samples: Data, given: Any) -> tuple[Any, Any]:
    if given is None and samples._has_fixed_shape:
        return (samples.min(), samples.max()) if len(samples) else (0, 1)
    if given is None:  # only a call tells whether there are any
        first = np.concatenate([samples, np.zeros(1, samples.dtype)])[0]
        return samples.min(initial=first), np.where(extent_of(samples, 0) == 0, 1, samples.max(initial=first))
    if not is_several(given) or len(given) != 2:
        raise ShapeError(f"{user}: a range is a pair (lowest, highest), not {given!r}")
    return given[0], given[1]


def _even_edges(user: str, samples: Data, bins: Any, limits: tuple[Any, Any]) -> Data:
    """In the precision of the limits. Equal limits are moved half a unit apart."""
    if isinstance(bins, str):
        raise UnsupportedError(f"{user}: bins={bins!r} is not supported, only a number or the edges. {WAY_OUT}")
    if (count := integer(user, "bins", bins)) < 1:
        raise DomainError(f"{user}: bins must be positive, not {count}")
    ends: list[Data] = [cast(end, np.result_type(*limits, 1.0)) for end in handles(user, [samples, *limits])[1:]]
    low, high = ends
    first, last = np.where(low == high, low - 0.5, low), np.where(low == high, high + 0.5, high)
    message = f"{user}: the range must be finite and ascending. Give range= or edges."
    return guarded(linspace(first, last, count + 1), (low > high) | ~np.isfinite(last - first), DomainError, message)


def _totals(columns: Sequence[Data], edges: Sequence[Data], weights: Handle | None) -> Data:
    """The last bin of an axis has both of its edges. What lies in none goes to a spare one, which is dropped."""
    shape = [len(each) - 1 for each in edges]
    number: Data = 0
    is_inside: Data = True
    for samples, each in zip(columns, edges, strict=True):
        passed = np.searchsorted(each[:-1], samples, "right")
        number, is_inside = number * (len(each) - 1) + (passed - 1), is_inside & (passed > 0) & (samples <= each[-1])
    spare = math.prod(shape)
    return tallied(np.where(is_inside, number, spare), weights, spare + 1)[:spare].reshape(shape)


def _as_samples(x: Handle) -> Data:
    return flattened(cast(x, np.dtype(np.uint8)) if x.dtype == BOOL else x)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Data, bins: Any = 10, range: Any = None) -> Data:
    """Even edges take the precision of the samples too, and must stay apart in it."""
    samples = _as_samples(a)
    if is_several(bins):
        return _given_edges("histogram", samples, bins)
    limits = _limits("histogram", samples, range)
    wanted = np.result_type(*limits, samples.dtype)
    edges = _even_edges("histogram", samples, bins, limits).astype(wanted if wanted.kind == "f" else FLOAT64)
    message = f"histogram: the range is too narrow for {len(edges) - 1} bins. Give range= or edges."
    return guarded(edges, ~(edges[:-1] < edges[1:]), DomainError, message)


@implements(np.histogram)
def histogram(a: Data, bins: Any = 10, range: Any = None, density: Any = None, weights: Data = None) -> Any:
    if weights is not None and weights.shape != a.shape:
        raise ShapeError(f"histogram: the weights, {weights!r}, must have the shape of {a!r}")
    samples, dtype = _as_samples(a), INT64 if weights is None else weights.dtype
    edges = histogram_bin_edges(samples, bins, range)
    wide = None if weights is None else cast(flattened(weights), FLOAT64 if dtype.kind == "f" else INT64)
    totals = _totals([samples], [edges], wide)._apply(Copy(dtype))
    return totals / np.diff(edges).astype(FLOAT64) / totals.sum() if density else totals, edges


@implements(np.histogram2d)
def histogram2d(
    x: Data, y: Data, bins: Any = 10, range: Any = None, density: Any = None, weights: Data = None
) -> tuple[Data, Data, Data]:
    """Two `bins` are one for each axis. Any other number of them are the edges of both."""
    user = "histogram2d"
    for other in (y,) if weights is None else (y, weights):
        message = f"{user} takes rows of one length, not ({described([x, other])}). Use ravel."
        differs: Data = (x.ndim, other.ndim) != (1, 1) or extent_of(x, 0) != extent_of(other, 0)
        if differs is True:
            raise ShapeError(message)
        x = x if differs is False else guarded(x, differs, ShapeError, message)
    choices = bins if is_several(bins) and len(bins) < 3 else (bins, bins)
    ranges = (None, None) if range is None else range
    if len(choices) != 2 or not is_several(ranges) or len(ranges) != 2:
        raise ShapeError(f"{user}: bins={bins!r} and range={range!r} must say something of each of the two axes")
    columns = [cast(each, common_dtype([x, y])) for each in (x, y)]
    edges = [
        _given_edges(user, samples, each)
        if is_several(each)
        else _even_edges(user, samples, each, _limits(user, samples, limits))
        for samples, each, limits in zip(columns, choices, ranges, strict=True)
    ]
    totals = _totals(columns, edges, None if weights is None else cast(weights, FLOAT64)).astype(FLOAT64)
    return totals / np.diff(edges[0])[:, None] / np.diff(edges[1]) / totals.sum() if density else totals, *edges
