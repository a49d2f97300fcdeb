"""Means, spreads and correlations."""

import math
from typing import Any

import numpy as np

from nbgraph.errors import DivisionError, DomainError, DTypeError, ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.composing import as_if_copied, inexact
from nbgraph.frontend.numpy_rules.operands import axes_of, broadcast, cast, dtype_named, known, pinned
from nbgraph.frontend.numpy_rules.positions import filled, guarded
from nbgraph.frontend.numpy_rules.reductions import reduce, reduced_axes, restricted
from nbgraph.frontend.numpy_rules.registry import Data, implements, sized
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape
from nbgraph.frontend.numpy_rules.shapes import at_least
from nbgraph.loops.numbers import BOOL, FLOAT64, INT64
from nbgraph.primitives import Count


def _count(user: str, x: Handle, axis: Any, keepdims: bool = False, where: Any = True) -> Data:
    axes = reduced_axes(user, axis, x)
    if where is not True:
        everywhere = broadcast(user, [filled(x, True, BOOL), x])[0]
        return reduce(user, np.add, restricted(user, everywhere, where, False), axes, keepdims=keepdims)
    extents = tuple(x.shape[each] for each in axes)
    if None in extents or x._note.is_elastic:
        return x._apply(Count(axes))
    return filled(x, math.prod(known(user, extents)), INT64)


def _divided(total: Data, count: Data) -> Data:
    """The quotient has the dtype of the total, even if that is an integer."""
    divisor: Data = cast(count, total.dtype if total.dtype.kind == "f" else FLOAT64)
    return cast(total / divisor, total.dtype)._as_scalar()


def _mean(user: str, a: Data, axis: Any, dtype: Any, out: Any, keepdims: bool, where: Any) -> Data:
    dtype = FLOAT64 if dtype is None and a.dtype.kind != "f" else dtype
    total = reduce(user, np.add, a, axis, dtype, out, keepdims, where=where)
    return _divided(total, _count(user, a, axis, keepdims, where))


def _present(user: str, a: Data, where: Any) -> Any:
    """The `where=` that also leaves out NaN."""
    return restricted(user, ~np.isnan(a), where, False) if a.dtype.kind == "f" else where


@implements(np.mean)
def mean(
    a: Data, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Data:
    return _mean("mean", a, axis, dtype, out, keepdims, where)


@implements(np.nanmean)
def nanmean(
    a: Data, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Data:
    a = as_if_copied(a) if a.dtype.kind == "f" else a
    return _mean("nanmean", a, axis, dtype, out, keepdims, _present("nanmean", a, where))


def _register_spread(function: Any) -> None:
    user = function.__name__

    @implements(function)
    def spread(
        a: Data,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Data:
        if correction is not None and pinned(ddof) != 0:
            raise DomainError(f"{user}: ddof and correction are two names for one number. Give only one.")
        skips_nan = user.startswith("nan") and a.dtype.kind == "f"
        if skips_nan:
            where = _present(user, a := as_if_copied(a), where)
        dtype = FLOAT64 if dtype is None and a.dtype.kind != "f" else dtype
        deviations = a - (_mean(user, a, axis, dtype, None, True, where) if mean is None else mean)
        deviations = restricted(user, cast(deviations, a.dtype) if skips_nan else deviations, where, 0)
        freedom = _count(user, a, axis, keepdims, where) - pinned(ddof if correction is None else correction)
        squares = reduce(user, np.add, np.square(deviations), axis, dtype, out, keepdims)
        variance = _divided(squares, np.where(freedom > 0, freedom, math.nan) if skips_nan else np.maximum(freedom, 0))
        return cast(np.sqrt(variance), variance.dtype)._as_scalar() if user.endswith("std") else variance


for _function in (np.var, np.std, np.nanvar, np.nanstd):
    _register_spread(_function)


def _aligned(weights: Data, a: Data, axis: Any) -> Data:
    """Weights have the shape of `a`, or that of its reduced axes."""
    axes = tuple(range(a.ndim)) if weights.ndim == a.ndim and axis is None else axes_of("average", axis, a)
    for candidate in (tuple(range(a.ndim)), axes):
        pairs = zip(weights.shape, (a.shape[each] for each in candidate), strict=False)
        if weights.ndim == len(candidate) and all(None in pair or pair[0] == pair[1] for pair in pairs):
            others = [each for each in range(a.ndim) if each not in candidate]
            return np.expand_dims(weights.transpose(np.argsort(candidate)), others)
    raise (DTypeError if axis is None else ShapeError)(
        f"average: weights of shape {weights.shape} fit neither shape {a.shape} nor its axis={axis}"
    )


@implements(np.average)
def average(a: Data, axis: Any = None, weights: Data = None, returned: bool = False, *, keepdims: bool = False) -> Data:
    if weights is None:
        result = _mean("average", a, axis, None, None, keepdims, True)
        total = cast(_count("average", a, axis), result.dtype)
    else:
        dtype = np.result_type(inexact(a).dtype, weights.dtype)
        weights = cast(_aligned(weights, a, axis), dtype)
        total = weights.sum(axis, keepdims=keepdims)
        result = (a * weights).sum(axis, keepdims=keepdims) / total
        result = guarded(result, total == 0, DivisionError, "average: the weights sum to zero. Give some a weight.")
    return (result, np.full_like(result, total, order="C")[()]) if returned else result


def _variables(user: str, x: Data, rowvar: bool, dtype: np.dtype, *, keeps_one_row: bool) -> Data:
    if x.ndim > 2:
        raise ShapeError(f"{user}: shape {x.shape} has more than two axes. Reshape it to variables by observations.")
    rows = at_least(2, cast(x, dtype))
    if rowvar or x.ndim == 1:
        return rows
    return held_to_its_shape(user, rows) if keeps_one_row and rows.shape[0] == 1 else rows.T


@implements(np.cov)
def cov(
    m: Data,
    y: Data = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Data = None,
    aweights: Data = None,
    *,
    dtype: Any = None,
) -> Data:
    wanted = FLOAT64 if dtype is None else dtype_named(dtype, "cov")
    x = _variables("cov", m, rowvar, wanted, keeps_one_row=np.lib.NumpyVersion(np.__version__) < "2.2.0")
    if y is not None:
        x = np.concatenate([x, _variables("cov", y, rowvar, wanted, keeps_one_row=True)])
    if (ddof := int(not bias) if ddof is None else pinned(ddof)) != int(ddof):
        raise DomainError(f"cov: ddof must be an integer, not {ddof}")
    given = [each.astype(FLOAT64) for each in (fweights, aweights) if each is not None]
    if any(each.ndim != 1 for each in given):
        raise ShapeError("cov: fweights and aweights have one axis, with a weight for each observation")
    weights: Data = math.prod(given) if given else None
    centre = average(x, 1, weights, keepdims=True)
    total = weights.sum() if given else _count("cov", x, 1)
    freedom = total - (ddof if aweights is None or not ddof else ddof * (weights * aweights).sum() / total)
    x = (x - centre).astype(wanted)
    result = (x @ (x * weights if given else x).T).copy()
    result = (result * (1 / np.maximum(freedom, 0))).astype(result.dtype)
    for each in given:
        result = guarded(result, each < 0, DomainError, "cov: weights cannot be negative")
    if fweights is not None and fweights.dtype.kind == "f":
        result = guarded(result, fweights != np.rint(fweights), DTypeError, "cov: fweights must be whole numbers")
    return sized("cov", result)[0, 0, ...] if result.shape == (1, 1) else result


@implements(np.corrcoef)
def corrcoef(x: Data, y: Data = None, rowvar: bool = True, *, dtype: Any = None) -> Data:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)
