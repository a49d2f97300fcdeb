"""Sorting, which is a host step, and the order statistics, which are kernels after one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, ShapeError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.composing import as_if_copied, asked, in_order, inexact, on_host, picked
from nbgraph.frontend.numpy_rules.operands import axes_of, axis_of, cast, handles, integers, sample
from nbgraph.frontend.numpy_rules.positions import guarded, iota
from nbgraph.frontend.numpy_rules.reductions import with_axes_kept
from nbgraph.frontend.numpy_rules.registry import Data, Sized, implements
from nbgraph.frontend.numpy_rules.shapes import at_least, moveaxis
from nbgraph.loops.numbers import FLOAT64, INT64

_SORTING = "sorting"


def _arranged(function: Any, a: Data, axis: Any, **options: Any) -> Data:
    user = function.__name__
    x, axis = (a.ravel(), 0) if axis is None else (a, axis_of(user, axis, a))
    (result,) = on_host(user, x, **options, axis=axis)
    if not user.startswith("arg"):
        return result._laid_out_as(x)
    if x._has_fixed_shape:
        x._builder._facts.promise(result._value, 0, max(x.shape[axis] - 1, 0))
    return result


def _register_sort(function: Any) -> None:
    @implements(function, host_step=_SORTING)
    def sort(a: Data, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Data:
        asked(function.__name__, function, [0], kind=kind, order=order, stable=stable)
        x = at_least(1, a) if function is np.argsort else a
        return _arranged(function, x, axis, kind="stable" if stable else kind)


def _register_partition(function: Any) -> None:
    @implements(function, host_step=_SORTING)
    def partition(a: Data, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Data:
        asked(function.__name__, function, [0], 0, kind=kind, order=order)
        return _arranged(function, a, axis, kth=integers(function.__name__, "kth", kth))


_register_sort(np.sort)
_register_sort(np.argsort)
_register_partition(np.partition)
_register_partition(np.argpartition)


@implements(np.lexsort, host_step=_SORTING)
def lexsort(keys: Any, axis: Any = -1) -> Data:
    columns = handles("lexsort", list(keys))
    return on_host("lexsort", *columns, axis=axis_of("lexsort", axis, columns[0]))[0]


class _Ranked:
    """An array whose reduced axes are one, which is the last and is sorted."""

    def __init__(self, user: str, a: Data, axis: Any) -> None:
        self.axes = tuple(sorted(axes_of(user, axis, a)))
        kept = [each for each in range(a.ndim) if each not in self.axes]
        self.shape, self.length = [a.shape[each] for each in kept], math.prod(a.shape[each] for each in self.axes)
        self.rows: Data = np.sort(a.transpose([*kept, *self.axes]).reshape(*self.shape, self.length))
        self.skips_nan = user.startswith("nan") and a.dtype.kind == "f"
        self.count: Any = (~np.isnan(self.rows)).sum(-1) if self.skips_nan else self.length

    def at(self, rank: Any) -> Data:
        """The ranks broadcast against the rows. In a row of NaN alone, every rank finds one."""
        if isinstance(rank, int):
            return self.rows[..., rank]
        starts = iota(self.rows, math.prod(self.shape)).reshape(self.shape) * self.length
        return picked(self.rows.ravel(), starts + cast(np.maximum(rank, 0), INT64))

    def or_nan(self, statistic: Data) -> Data:
        """Unless NaN is skipped, one of it spoils its row."""
        if self.skips_nan or self.rows.dtype.kind != "f":
            return statistic
        return np.where(np.isnan(self.rows[..., -1]), math.nan, statistic)


def _register_median(function: Any) -> None:
    @implements(function, host_step=_SORTING)
    def median(
        a: Sized, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
    ) -> Data:
        ranked = _Ranked(function.__name__, a, axis)
        if not ranked.length:
            return np.mean(a, axis, keepdims=keepdims)
        low, high = (inexact(ranked.at(rank)) for rank in ((ranked.count - 1) // 2, ranked.count // 2))
        middle = ranked.or_nan(np.where(ranked.count % 2 == 1, low + 0.0, (low + 0.0 + high) / 2))
        return with_axes_kept(middle._laid_out_as(as_if_copied(a).sum(ranked.axes)), ranked.axes, keepdims)


def _plotted(alpha: float, beta: float) -> Callable[[Any, Any], Any]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


_PICKING: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}
_BLENDING: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (np.floor(n * q) + np.ceil(n * q - 1)) / 2,
    "interpolated_inverted_cdf": _plotted(0, 1),
    "hazen": _plotted(0.5, 0.5),
    "weibull": _plotted(0, 0),
    "median_unbiased": _plotted(1 / 3, 1 / 3),
    "normal_unbiased": _plotted(3 / 8, 3 / 8),
}
"""The rank of quantile `q` among `n` values, by each method. Those that blend may fall between two ranks."""


def _blended(ranked: _Ranked, rank: Data, dtype: np.dtype) -> Data:
    """From the nearer neighbour, so that the result never leaves the interval."""
    below = np.floor(rank)
    low, high, share = ranked.at(below), ranked.at(np.minimum(below + 1, ranked.count - 1)), rank - below
    gap = high - low
    is_nearer_below = (share < 0.5) & (ranked.count > 1)
    return np.where(is_nearer_below, low + gap * cast(share, dtype), high - gap * cast(1 - share, dtype))


def _register_quantile(function: Any, whole: int) -> None:
    user = function.__name__

    @implements(function, host_step=_SORTING)
    def quantile(
        a: Sized,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: Any = False,
        method: str = "linear",
        keepdims: Any = False,
    ) -> Data:
        given: Data = handles(user, [a, q])[1]
        ranked = _Ranked(user, a, axis)
        is_traced = isinstance(q, Handle | Deferred)
        like = np.zeros((1,) * given.ndim, given.dtype) if is_traced else q
        like = type(sample(q))(0) if isinstance(q, Deferred) else like
        dtype = asked(user, function, np.ones(1, a.dtype), like, method=method).dtype
        if user.startswith("nan") and not a.size:
            return np.nanmean(a, axis, keepdims=keepdims)
        if not ranked.length:
            raise ShapeError(f"{user}: shape {a.shape} is empty along axes {ranked.axes}, so there is no answer")
        share = inexact(given)[(..., *[None] * len(ranked.shape))] / whole
        count = cast(ranked.count, share.dtype) if ranked.skips_nan else ranked.count  # a rank is rounded as `q` is
        rank: Data = cast((_PICKING | _BLENDING)[method](count, share), FLOAT64)
        rank = np.minimum(np.maximum(rank, 0), ranked.count - 1)
        picks = method in _PICKING or (method == "linear" and whole == 1 and given.dtype.kind != "f")
        result = in_order(cast(ranked.or_nan(ranked.at(rank) if picks else _blended(ranked, rank, dtype)), dtype))
        if user.startswith("nan"):  # NumPy does these row by row, so the quantiles of a row lie together
            front, back = range(given.ndim), range(-given.ndim, 0)
            result = moveaxis(in_order(moveaxis(result, front, back)), back, front)
        if is_traced:
            result = guarded(
                result, ~((share >= 0) & (share <= 1)), DomainError, f"{user}: q must lie between 0 and {whole}"
            )
        return with_axes_kept(result, tuple(given.ndim + each for each in ranked.axes), keepdims)


_register_median(np.median)
_register_median(np.nanmedian)
_register_quantile(np.quantile, 1)
_register_quantile(np.nanquantile, 1)
_register_quantile(np.percentile, 100)
_register_quantile(np.nanpercentile, 100)
