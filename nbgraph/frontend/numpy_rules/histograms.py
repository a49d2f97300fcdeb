"""Histograms: a binary search among the edges, and a tally of what it finds."""

from typing import Any

import numpy as np

from nbgraph.errors import DomainError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import index
from nbgraph.frontend.numpy_rules.counting import tallied
from nbgraph.frontend.numpy_rules.masks import flattened
from nbgraph.frontend.numpy_rules.operands import cast, handles, integer, pinned
from nbgraph.frontend.numpy_rules.positions import guarded, iota
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, implements
from nbgraph.loops.numbers import BOOL, FLOAT64, INT64
from nbgraph.primitives import Copy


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
    wide = cast(flattened(amounts[0]), FLOAT64 if dtype.kind == "f" else INT64) if amounts else None
    totals: Any = index(tallied(chosen, wide, count + 1), slice(count))._apply(Copy(dtype))
    return totals / np.diff(edges).astype(FLOAT64) / totals.sum() if density else totals, edges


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
    steps: Any = iota(samples, count + 1)
    edges = np.where(steps == count, last, steps.astype(working) * ((last - first) / count) + first)
    edges = edges.astype(wanted if wanted.kind == "f" else FLOAT64)
    message = f"histogram: the range must be finite, ascending, and wide enough for {count} bins. Give range= or edges."
    return guarded(edges, ~((edges[:-1] < edges[1:]) & np.isfinite(last - first)), DomainError, message)
