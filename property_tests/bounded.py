"""NumPy's answers, each with a bound on how far a right compiled answer may lie from it.

A bound of 0 demands the same bits. An infinite one marks an element at a discontinuity, which is left out.
"""

import itertools
from typing import NamedTuple

import numpy as np

FUNCTION_ULPS = 8  # 4 for the kernel, and as many for NumPy
SUM_ULPS = 16


class Bounded(NamedTuple):
    value: np.ndarray
    bound: np.ndarray


def exact(value):
    value = np.asarray(value)
    return Bounded(value, np.zeros(value.shape))


def _bounded(value, bound):
    value = np.asarray(value)
    bound = np.broadcast_to(bound, value.shape).astype(np.float64)
    is_lost = np.isnan(bound) | ((bound > 0) & ~(np.isfinite(value) & (value.dtype.kind == "f")))
    return Bounded(value, np.where(is_lost, np.inf, bound))


def _ulp(value):
    return np.spacing(np.abs(value)).astype(np.float64) if value.dtype.kind == "f" else np.zeros(value.shape)


def moved(function, *operands):
    """For a function that only moves elements."""
    return Bounded(np.asarray(function(*(x.value for x in operands))), function(*(x.bound for x in operands)))


def smooth(function, *operands, ulps=0):
    """For a function that is monotonic in each operand, between one's bounds that do not straddle zero."""
    value = np.asarray(function(*(x.value for x in operands)))
    is_inexact = sum(x.bound for x in operands) > 0
    rounding = np.where(np.isfinite(value), (ulps + 2 * is_inexact) * _ulp(value), 0)
    wide = [x.value.astype(np.longdouble) for x in operands]
    margins = [x.bound + (x.bound > 0) * _ulp(x.value) for x in operands]
    spread = 0
    for signs in itertools.product((-1, 1), repeat=len(operands)):
        corner = function(*(x + sign * margin for x, sign, margin in zip(wide, signs, margins, strict=True)))
        spread = np.maximum(spread, np.abs(corner - function(*wide)))
    if function is np.divide:
        spread = np.where(np.abs(wide[1]) <= margins[1], np.inf, spread)
    return _bounded(value, np.where(is_inexact, spread, 0) + rounding)


def contraction(function, x, ulps=0):
    """For a function whose slope is at most 1."""
    value = np.asarray(function(x.value))
    return _bounded(value, x.bound + np.where(np.isfinite(value), (ulps + 2 * (x.bound > 0)) * _ulp(value), 0))


def jumpy(function, *operands):
    """For a function with steps: only exact operands say anything about the result."""
    return _bounded(function(*(x.value for x in operands)), np.where(sum(x.bound for x in operands) > 0, np.inf, 0))


def extreme(function, *operands):
    """For a minimum or maximum, whose zero may have either sign."""
    value = np.asarray(function(*(x.value for x in operands)))
    bounds = np.maximum.reduce(np.broadcast_arrays(*(x.bound for x in operands)))
    return _bounded(value, bounds + (value == 0) * _ulp(value))


def chosen(condition, a, b):
    value = np.where(condition.value, a.value, b.value)
    bound = np.where(condition.value, a.bound, b.bound)
    return _bounded(value, np.where(condition.bound > 0, np.inf, bound + (bound > 0) * _ulp(value)))


def linear(function, *operands):
    """For a sum or a matmul. The reference is taken in higher precision, because NumPy's own may drift."""
    plain = np.asarray(function(*(x.value for x in operands)))
    if plain.dtype.kind != "f":
        return _bounded(plain, np.where(function(*(x.bound + 1 for x in operands)) < np.inf, 0, np.inf))
    wide = [x.value.astype(plain.dtype).astype(np.longdouble) for x in operands]
    scale = function(*map(np.abs, wide))
    spread = function(*(np.abs(each) + x.bound for each, x in zip(wide, operands, strict=True))) - scale
    rounding = SUM_ULPS * _ulp(np.asarray(scale + spread).astype(plain.dtype))
    return _bounded(np.asarray(function(*wide)).astype(plain.dtype), spread + rounding)


def reduced(name, x, axis, keepdims):
    def function(array):
        return getattr(np, name)(array, axis=axis, keepdims=keepdims)

    if name == "sum":
        return linear(function, x)
    value, worst = np.asarray(function(x.value)), np.max(x.bound, axis=axis, keepdims=keepdims, initial=0)
    if name in ("max", "min"):
        return _bounded(value, worst + (value == 0) * _ulp(value))
    return _bounded(value, np.where(worst > 0, np.inf, 0))


def assert_within(got, want):
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (want.value.shape, want.value.dtype)
    is_exact, is_bounded = want.bound == 0, (want.bound > 0) & (want.bound < np.inf)
    np.testing.assert_array_equal(got[is_exact], want.value[is_exact])
    if got.dtype.kind == "f":
        zeros = is_exact & (got == 0)
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want.value[zeros]), "sign of zero")
        error = np.abs(got[is_bounded].astype(np.longdouble) - want.value[is_bounded])
        assert (error <= want.bound[is_bounded]).all(), f"off by {np.max(error / want.bound[is_bounded])} bounds"
