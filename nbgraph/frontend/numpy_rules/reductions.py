"""Sums and their kin."""

import math
from typing import Any

import numpy as np

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import axes_of, axis_of, cast, dtype_named, known, pinned
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, implements
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.primitives import Count, Full, Index, Reduce

_FLOAT64: np.dtype = np.dtype(np.float64)


def _axes(user: str, axis: Any, x: Handle) -> tuple[int, ...]:
    """NumPy lets axis 0 and -1 pass on a 0-d array."""
    return () if not x.ndim and axis in (0, -1) else tuple(sorted(axes_of(user, axis, x)))


def _reduce(reduction: str, x: Handle, axis: Any, keepdims: bool) -> Handle:
    axes = _axes(reduction, axis, x)
    result = x._apply(Reduce(reduction, axes))
    if keepdims and axes:
        result = result._apply(Index.of(tuple(None if each in axes else slice(None) for each in range(x.ndim))))
    return result._as_scalar()


def _widened(user: str, x: Handle, dtype: Any) -> Handle:
    if dtype is not None:
        return cast(x, dtype_named(dtype, user))
    return x if x.dtype.kind == "f" else cast(x, np.dtype(np.uint64) if x.dtype.kind == "u" else INT64)


def _count(user: str, x: Handle, axis: Any) -> Handle:
    axes = _axes(user, axis, x)
    extents = tuple(x.shape[each] for each in axes)
    if None in extents or x._note.is_elastic:
        return x._apply(Count(axes))
    return x._builder._apply(Full.of(np.int64(math.prod(known(user, extents)))))


def _divided(total: Handle, count: Handle) -> Handle:
    """The quotient has the dtype of the total, even if that is an integer."""
    divisor = cast(count, total.dtype if total.dtype.kind == "f" else _FLOAT64)
    return cast(apply_ufunc(np.divide, [total, divisor]), total.dtype)._as_scalar()


@implements(np.sum)
def sum_(a: Handle, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    return _reduce("sum", _widened("sum", a, dtype), axis, keepdims)


@implements(np.prod)
def prod(a: Handle, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    return _reduce("prod", _widened("prod", a, dtype), axis, keepdims)


@implements(np.max, np.amax)
def max_(a: Handle, axis: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    return _reduce("max", a, axis, keepdims)


@implements(np.min, np.amin)
def min_(a: Handle, axis: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    return _reduce("min", a, axis, keepdims)


@implements(np.ptp)
def ptp(a: Handle, axis: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    return apply_ufunc(np.subtract, [max_(a, axis, out, keepdims), min_(a, axis, out, keepdims)])


@implements(np.any)
def any_(a: Handle, axis: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    return _reduce("sum", cast(a, BOOL), axis, keepdims)


@implements(np.all)
def all_(a: Handle, axis: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    return _reduce("prod", cast(a, BOOL), axis, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Handle, axis: Any = None, *, keepdims: bool = False) -> Handle:
    return sum_(cast(a, BOOL), axis, keepdims=keepdims)


def _search(reduction: str, x: Handle, axis: Any, keepdims: bool) -> Handle:
    return _reduce(reduction, x, axis if axis is None or not x.ndim else axis_of(reduction, axis, x), keepdims)


@implements(np.argmax)
def argmax(a: Handle, axis: Any = None, out: None = None, *, keepdims: bool = False) -> Handle:
    return _search("argmax", a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Handle, axis: Any = None, out: None = None, *, keepdims: bool = False) -> Handle:
    return _search("argmin", a, axis, keepdims)


@implements(np.mean)
def mean(a: Handle, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False) -> Handle:
    dtype = _FLOAT64 if dtype is None and a.dtype.kind != "f" else dtype
    count = _count("mean", a, axis)
    return _divided(sum_(a, axis, dtype, keepdims=keepdims), count)


@implements(np.var)
def var(
    a: Handle, axis: Any = None, dtype: Any = None, out: None = None, ddof: float = 0, keepdims: bool = False
) -> Handle:
    freedom = apply_ufunc(np.maximum, [apply_ufunc(np.subtract, [_count("var", a, axis), pinned(ddof)]), 0])
    deviations = apply_ufunc(np.subtract, [a, mean(a, axis, dtype, keepdims=True)])
    return _divided(sum_(apply_ufunc(np.square, [deviations]), axis, dtype, keepdims=keepdims), freedom)


@implements(np.std)
def std(
    a: Handle, axis: Any = None, dtype: Any = None, out: None = None, ddof: float = 0, keepdims: bool = False
) -> Handle:
    variance = var(a, axis, dtype, out, ddof, keepdims)
    return cast(apply_ufunc(np.sqrt, [variance]), variance.dtype)._as_scalar()


@implements(np.linalg.norm)
def norm(x: Handle, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Handle:
    """The norms that need no factorisation: of vectors, and Frobenius's."""
    x, ord, rank = x if x.dtype.kind == "f" else cast(x, _FLOAT64), pinned(ord), len(_axes("norm", axis, x))
    if (ord is None and (axis is None or rank in (1, 2))) or (ord, rank) in ((2, 1), ("fro", 2)):
        return apply_ufunc(np.sqrt, [sum_(apply_ufunc(np.square, [x]), axis, keepdims=keepdims)])
    if rank != 1 or ord not in (1, math.inf, -math.inf):
        raise UnsupportedError(f"linalg.norm with ord={ord!r} over {rank} axes cannot be compiled. {WAY_OUT}")
    reduction = "sum" if ord == 1 else "max" if ord > 0 else "min"
    return _reduce(reduction, apply_ufunc(np.absolute, [x]), axis, keepdims)
