"""Elementwise functions that are no ufuncs, and comparisons of whole arrays."""

import functools
import math
from typing import Any

import numpy as np

from nbgraph.errors import DTypeError, ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.composing import in_order
from nbgraph.frontend.numpy_rules.operands import broadcast, cast, common_dtype, converted, gather, handles
from nbgraph.frontend.numpy_rules.registry import Data, Sized, described, implements
from nbgraph.frontend.numpy_rules.writing import assign
from nbgraph.loops.numbers import BOOL


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Data:
    tests, choices = list(condlist), [*choicelist, default]
    if not tests or len(choices) != len(tests) + 1:
        raise ShapeError(f"select needs one choice for each condition, not {len(choices) - 1} for {len(tests)}")
    builder, operands = gather("select", [*tests, *choices])
    if any(common_dtype([test]) != BOOL for test in operands[: len(tests)]):
        raise DTypeError(f"select: the conditions ({described(tests)}) must be made of bools. Compare them with 0.")
    dtype = common_dtype(operands[len(tests) :])
    *values, result = (converted(builder, x, dtype, "select") for x in operands[len(tests) :])
    for test, value in reversed(list(zip(operands, values, strict=False))):
        result = np.where(test, value, result)  # type: ignore[call-overload]
    return in_order(result)


@implements(np.piecewise)
def piecewise(x: Data, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Data:
    is_one = np.isscalar(condlist) or (x.ndim and not isinstance(condlist[0], list | np.ndarray))
    tests: list[Data] = [
        cast(test, BOOL) for test in handles("piecewise", [x, *([condlist] if is_one else condlist)])[1:]
    ]
    if len(funclist) == len(tests) + 1:
        tests.append(~functools.reduce(np.logical_or, tests))
    if len(funclist) != len(tests):
        raise ShapeError(f"piecewise: {len(tests)} conditions need as many functions, or one more, not {len(funclist)}")
    result: Data = np.zeros_like(x)
    for test, function in zip(tests, funclist, strict=True):
        result[test] = function(x[test], *args, **kw) if callable(function) else function
    return result


@implements(np.nan_to_num)
def nan_to_num(x: Data, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Data:
    result = x
    if x.dtype.kind == "f":
        largest = np.finfo(x.dtype).max
        replacements = [
            (np.isnan(x), nan),
            (x == math.inf, largest if posinf is None else posinf),
            (x == -math.inf, -largest if neginf is None else neginf),
        ]
        for is_special, number in replacements:
            result = cast(np.where(is_special, number, result), x.dtype)
    if copy or x._is_scalar:
        return np.copy(result)._laid_out_as(x)._as_scalar()  # type: ignore[attr-defined]
    if result is not x:
        assign("nan_to_num", x, result)
    return x._as_scalar()


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Data:
    operands: list[Any] = gather("isclose", [a, b, rtol, atol])[1]
    x, y, rtol, atol = operands
    is_array = isinstance(y, Handle)
    given: Data = y * 1.0 if not is_array else y if y.dtype.kind == "f" else np.astype(y, np.float64)
    is_close = (abs(x - given) <= atol + rtol * abs(given)) & np.isfinite(given) | (x == given)
    return is_close | ((x != x) & (given != given)) if equal_nan else is_close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Data:
    return isclose(a, b, rtol, atol, equal_nan).all()._as_python()


@implements(np.array_equal)
def array_equal(a1: Sized, a2: Sized, equal_nan: bool = False) -> Any:
    if a1.shape != a2.shape:
        return False
    return ((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2).all()._as_python()


@implements(np.array_equiv)
def array_equiv(a1: Sized, a2: Sized) -> Any:
    try:
        broadcast("array_equiv", [a1, a2])
    except ShapeError:
        return False
    return (a1 == a2).all()._as_python()


@implements(np.sinc)
def sinc(x: Data) -> Data:
    """The sine of so small an angle is the angle."""
    angle = math.pi * x
    angle = np.where(angle == 0, np.finfo(angle.dtype).eps, angle)
    return np.sin(angle) / angle


@implements(np.fix)
def fix(x: Data, out: Any = None) -> Data:
    return np.trunc(x)


@implements(np.isposinf)
def isposinf(x: Data, out: Any = None) -> Data:
    return x == math.inf


@implements(np.isneginf)
def isneginf(x: Data, out: Any = None) -> Data:
    return x == -math.inf


@implements(np.real)
def real(val: Data) -> Data:
    return val


@implements(np.real_if_close)
def real_if_close(a: Data, tol: Any = 100) -> Data:
    return a[...] if a._is_scalar else a


@implements(np.imag)
def imag(val: Data) -> Data:
    zeros: Data = np.zeros_like(val, order="A")
    return zeros._as_scalar() if val._is_scalar else zeros._read_only()


@implements(np.isreal)
def isreal(x: Data) -> Data:
    return imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Data) -> Data:
    return np.zeros_like(x, BOOL, order="C")[()]


@implements(np.angle)
def angle(z: Data, deg: bool = False) -> Data:
    radians = np.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians
