"""A ufunc's `reduce` and `accumulate`, and the functions that are those under other names, or with NaN skipped."""

import functools
import math
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.composing import as_if_copied, slab
from nbgraph.frontend.numpy_rules.operands import axes_of, axis_of, broadcast, cast, dtype_named, handles
from nbgraph.frontend.numpy_rules.positions import guarded
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, Data, described, implements
from nbgraph.frontend.numpy_rules.shapes import along, atleast_1d, concatenate, copy, expand_dims, ravel
from nbgraph.frontend.numpy_rules.ufuncs import NEGATIVE_POWER, UFUNCS, elementwise
from nbgraph.loops.numbers import BOOL
from nbgraph.primitives import Cumulate, Reduce
from nbgraph.primitives.base import supported

_FOLDS = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_or: "sum",
    np.logical_and: "prod",
}
"""The ufuncs that kernels reduce in any order. The others go from left to right."""

_EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)


def reduced_axes(user: str, axis: Any, x: Handle) -> tuple[int, ...]:
    """NumPy lets axis 0 and -1 pass on a 0-d array."""
    return () if not x.ndim and axis in (0, -1) else tuple(sorted(axes_of(user, axis, x)))


def with_axes_kept(result: Handle, axes: tuple[int, ...], keepdims: Any) -> Data:
    return (expand_dims(result, axes) if keepdims and axes else result)._as_scalar()


def restricted(user: str, x: Data, where: Any, otherwise: Any) -> Data:
    """`x` where the `where=` of a reduction holds, and a neutral number elsewhere."""
    if where is True:
        return x
    mask: Data = handles(user, [x, where])[1]
    if mask.dtype != BOOL and isinstance(where, Handle | np.ndarray):
        raise DTypeError(f"{user}: where= must be made of bools, not {described([mask])}. Compare it with 0.")
    pairs = zip(broadcast(user, [mask, x])[0].shape[::-1], x.shape[::-1], strict=False)
    if mask.ndim > x.ndim or any(own == 1 and extent not in (1, None) for extent, own in pairs):
        raise ShapeError(f"{user}: where= of shape {mask.shape} does not broadcast to shape {x.shape}")
    return np.where(mask, x, slab(user, x, tuple(range(x.ndim)), otherwise))


@functools.cache
def _loop(ufunc: np.ufunc, given: np.dtype, wanted: np.dtype | None, out: np.dtype | None) -> tuple[np.dtype, ...]:
    return ufunc.resolve_dtypes((out, given, None), signature=(wanted, None, None), casting="unsafe", reduction=True)


def _in_its_loop(user: str, ufunc: np.ufunc, x: Handle, dtype: Any, out: Any) -> Handle:
    wanted = None if dtype is None else dtype_named(dtype, user)
    try:
        loop = _loop(ufunc, x.dtype, wanted, getattr(out, "dtype", None))
    except TypeError as error:
        raise DTypeError(f"{user}({described([x])}): {error}") from None
    if len(set(loop)) > 1 or not (ufunc in UFUNCS or ufunc is np.float_power):
        raise UnsupportedError(f"The ufunc {user}({described([x])}) cannot be compiled. {WAY_OUT}")
    return cast(x, supported(loop[0], user))


def _cumulated(ufunc: np.ufunc, x: Handle, axis: int) -> Handle:
    result = x._apply(Cumulate("power" if ufunc is np.float_power else ufunc.__name__, axis))
    if ufunc is np.power and x.dtype.kind == "i":
        result = guarded(result, along(x, axis, slice(1, None)) < 0, DomainError, NEGATIVE_POWER)
    return result


def _identity(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    return None if ufunc.identity is None else np.asarray(ufunc.identity).astype(dtype)[()]


def _folded(ufunc: np.ufunc, x: Data, axes: tuple[int, ...]) -> Data:
    if ufunc in _FOLDS:
        return x._apply(Reduce(_FOLDS[ufunc], axes))
    plain, worst = (np.maximum, -math.inf) if ufunc is np.fmax else (np.minimum, math.inf)
    if x.dtype.kind != "f":
        return _folded(plain, x, axes)
    best = _folded(plain, np.where(np.isnan(x), worst, x), axes)
    return np.where(_folded(np.logical_and, np.isnan(x), axes), math.nan, best)


def _chained(user: str, ufunc: np.ufunc, x: Handle, axes: tuple[int, ...], initial: Any) -> Handle:
    """The last of the running results. Only the outermost axis begins with `initial`."""
    result = x
    for axis in reversed(axes):
        first = initial if axis == axes[0] else _identity(ufunc, x.dtype)
        terms = result if first is None else concatenate([slab(user, result, (axis,), first), result], axis)
        if terms.shape[axis] == 0:
            raise ShapeError(f"{user}: shape {x.shape} is empty along axis {axis}. Give it an initial= value.")
        result = along(_cumulated(ufunc, terms, axis), axis, -1)
    if not axes and initial is not None:
        result = ufunc(slab(user, x, (), initial), x)
    return copy(result)._laid_out_as(x._apply(Reduce("sum", axes)))


def reduce(
    user: str,
    ufunc: np.ufunc,
    array: Data,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Data:
    axes, x = reduced_axes(user, axis, array), _in_its_loop(user, ufunc, array, dtype, out)
    if ufunc.identity is None and ufunc not in _EXTREMES and len(axes) > 1:
        raise DomainError(f"{user}: the order of the terms matters, so it takes one axis at most, not {axes}")
    if where is not True:
        if ufunc.identity is None and (initial is None or ufunc not in _EXTREMES):
            raise DomainError(f"{user}: where= needs a ufunc with an identity, or an extremum with initial=")
        x = restricted(user, x, where, initial if ufunc.identity is None else _identity(ufunc, x.dtype))
    if ufunc not in _FOLDS and ufunc not in _EXTREMES:
        result = _chained(user, ufunc, x, axes, _identity(ufunc, x.dtype) if initial is None else initial)
    elif initial is None:
        result = _folded(ufunc, x, axes)
    elif ufunc in _EXTREMES and axes and not (x._has_fixed_shape and all(x.shape)):  # there may be no element
        for each in axes:
            x = concatenate([slab(user, x, (each,), initial), x], each)
        result = _folded(ufunc, x, axes)
    else:
        result = _folded(ufunc, x, axes)
        result = elementwise(ufunc.__name__, slab(user, result, tuple(range(result.ndim)), initial), result)
    return with_axes_kept(result, axes, keepdims)


def accumulate(user: str, ufunc: np.ufunc, array: Data, axis: Any = 0, dtype: Any = None, out: Any = None) -> Data:
    axes = axes_of(user, axis, array)
    if len(axes) != 1:
        raise DomainError(f"{user} takes one axis, not the axes {axes} of shape {array.shape}")
    return _cumulated(ufunc, _in_its_loop(user, ufunc, array, dtype, out), axes[0])


def _without_nan(user: str, a: Data, stand_in: Any) -> Data:
    """For the functions that skip NaN, with a number in its place that changes nothing."""
    if not (user.startswith("nan") and a.dtype.kind == "f"):
        return a
    a = as_if_copied(a)
    return np.where(np.isnan(a), stand_in, a)


def _register_total(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def total(
        a: Data,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Data:
        user = function.__name__
        return reduce(user, ufunc, _without_nan(user, a, ufunc.identity), axis, dtype, out, keepdims, initial, where)


def _register_extreme(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def extreme(
        a: Data, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Data:
        return reduce(function.__name__, ufunc, a, axis, None, out, keepdims, initial, where)


def _register_test(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def test(a: Data, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Data:
        return reduce(function.__name__, ufunc, a, axis, BOOL, out, keepdims, where=where)


def _register_running(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def running(a: Data, axis: Any = None, dtype: Any = None, out: Any = None) -> Data:
        a = _without_nan(function.__name__, a, ufunc.identity)
        x = ravel(a) if axis is None else atleast_1d(a)
        return accumulate(function.__name__, ufunc, x, 0 if axis is None else axis, dtype, out)


def _register_running_from_identity(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def running(x: Data, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = 0) -> Data:
        user = function.__name__
        result = accumulate(user, ufunc, atleast_1d(x), axis, dtype, out)
        (axis,) = axes_of(user, axis, result)
        if include_initial:
            return concatenate([np.full_like(slab(user, result, (axis,), 0), ufunc.identity), result], axis)
        return result


def _register_search(function: Any, worst: float) -> None:
    @implements(function)
    def search(a: Data, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Data:
        user = function.__name__
        axes = reduced_axes(user, axis if axis is None or not a.ndim else axis_of(user, axis, a), a)
        x = _without_nan(user, a, worst)
        found = with_axes_kept(x._apply(Reduce(user.removeprefix("nan"), axes)), axes, keepdims)
        message = f"{user}: an all-NaN slice has no answer. Fill it first with np.nan_to_num."
        return found if x is a else guarded(found, np.isnan(a).all(axes), DomainError, message)


_register_total(np.sum, np.add)
_register_total(np.nansum, np.add)
_register_total(np.prod, np.multiply)
_register_total(np.nanprod, np.multiply)
_register_extreme(np.max, np.maximum)
_register_extreme(np.amax, np.maximum)
_register_extreme(np.nanmax, np.fmax)
_register_extreme(np.min, np.minimum)
_register_extreme(np.amin, np.minimum)
_register_extreme(np.nanmin, np.fmin)
_register_test(np.any, np.logical_or)
_register_test(np.all, np.logical_and)
_register_running(np.cumsum, np.add)
_register_running(np.nancumsum, np.add)
_register_running(np.cumprod, np.multiply)
_register_running(np.nancumprod, np.multiply)
_register_running_from_identity(np.cumulative_sum, np.add)
_register_running_from_identity(np.cumulative_prod, np.multiply)
_register_search(np.argmax, -math.inf)
_register_search(np.nanargmax, -math.inf)
_register_search(np.argmin, math.inf)
_register_search(np.nanargmin, math.inf)


@implements(np.ptp)
def ptp(a: Data, axis: Any = None, out: Any = None, keepdims: bool = False) -> Data:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


@implements(np.count_nonzero)
def count_nonzero(a: Data, axis: Any = None, *, keepdims: bool = False) -> Handle:
    truths = a if a.dtype == BOOL else cast(as_if_copied(a), BOOL)
    count: Handle = reduce("count_nonzero", np.add, truths, axis, keepdims=keepdims)
    return count
