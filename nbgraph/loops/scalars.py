"""The table of scalar functions. A row is all that tracing, `ng.ops`, the interpreter and the back ends need.

Saved files name the rows, so a name never changes.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nbgraph.loops import formulas
from nbgraph.loops.numbers import BOOL, Number, where

FLOATS, INTEGERS, BITS, NUMBERS, ALL = "f", "iu", "biu", "iuf", "biuf"


@dataclass(frozen=True)
class Function:
    """Its operands share one dtype, whose kind is among `kinds`. Only the condition of `where` is always a bool."""

    name: str
    arity: int
    kinds: str
    reference: Callable[..., Any]  # on NumPy's arrays
    formula: Callable[..., Number]  # in a kernel
    cost: int = 1  # roughly, in additions
    is_predicate: bool = False
    special: str | None = None  # the ufunc of `scipy.special` that it is

    def result_dtype(self, operands: np.dtype) -> np.dtype:
        return BOOL if self.is_predicate else operands


def _ufunc(ufunc: np.ufunc, kinds: str, formula: Callable[..., Number] | str, cost: int = 1) -> Function:
    """A formula given as text is one instruction, or one function of the math library."""
    formula = _instruction(formula) if isinstance(formula, str) else formula
    is_predicate = all(loop.endswith(("?", "O")) for loop in ufunc.types)
    return Function(ufunc.__name__, ufunc.nin, kinds, ufunc, formula, cost, is_predicate)


def _instruction(name: str) -> Callable[..., Number]:
    return lambda first, *others: first.apply(name, *others)


def _from_math(function: Callable[[float], float]) -> Function:
    def reference(x: np.ndarray) -> np.ndarray:
        return np.asarray(np.frompyfunc(function, 1, 1)(x), x.dtype)

    name = function.__name__
    return Function(name, 1, FLOATS, reference, _instruction(name), 30, special=name)


def _relu(x: np.ndarray) -> Any:
    return np.maximum(x, x.dtype.type(0))


def _sigmoid(x: np.ndarray) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _scale(x: np.ndarray, exponent: np.ndarray) -> Any:
    bounded = np.clip(np.nan_to_num(exponent), -formulas.LONGEST_SCALING, formulas.LONGEST_SCALING)
    return np.ldexp(x, bounded.astype(np.int32))


def _entropy(p: np.ndarray) -> Any:
    return np.where(p == 0, 0, np.where(p < 0, -np.inf, -p * np.log(p)))


def _entropy_in_kernel(p: Number) -> Number:
    return where(p == 0, 0, where(p < 0, -math.inf, -p * p.apply("log")))


def _mul_add3(a: Number, b: Number, c: Number) -> Number:
    return formulas.add(formulas.multiply(a, b), c)


def _mul_add4(a: Number, b: Number, c: Number, d: Number) -> Number:
    return _mul_add3(a, b, formulas.multiply(c, d))


def _degrees(a: Number) -> Number:
    return a * float(a.dtype.type(180) / a.dtype.type(math.pi))


def _radians(a: Number) -> Number:
    return a * float(a.dtype.type(math.pi) / a.dtype.type(180))


_ROWS = [
    _ufunc(np.add, ALL, formulas.add),
    _ufunc(np.subtract, NUMBERS, operator.sub),
    _ufunc(np.multiply, ALL, formulas.multiply),
    _ufunc(np.divide, FLOATS, operator.truediv, 8),
    _ufunc(np.floor_divide, NUMBERS, formulas.floor_divide, 80),
    _ufunc(np.remainder, NUMBERS, formulas.remainder, 80),
    _ufunc(np.fmod, NUMBERS, formulas.fmod, 80),
    _ufunc(np.power, NUMBERS, formulas.power, 80),
    _ufunc(np.negative, NUMBERS, operator.neg),
    _ufunc(np.positive, NUMBERS, lambda a: a, 0),
    _ufunc(np.conjugate, NUMBERS, lambda a: a, 0),
    _ufunc(np.absolute, ALL, formulas.absolute),
    _ufunc(np.fabs, FLOATS, "fabs"),
    _ufunc(np.sign, NUMBERS, formulas.sign, 4),
    _ufunc(np.copysign, FLOATS, "copysign", 2),
    _ufunc(np.signbit, FLOATS, lambda a: a.like(1).apply("copysign", a) < 0, 3),
    _ufunc(np.heaviside, FLOATS, lambda a, b: where(a == 0, b, where(a < 0, 0, where(a > 0, 1, a))), 6),
    _ufunc(np.square, NUMBERS, lambda a: a * a),
    _ufunc(np.reciprocal, NUMBERS, formulas.reciprocal, 8),
    _ufunc(np.sqrt, FLOATS, "sqrt", 12),
    _ufunc(np.maximum, ALL, formulas.maximum, 2),
    _ufunc(np.minimum, ALL, formulas.minimum, 2),
    _ufunc(np.fmax, ALL, lambda a, b: where((b > a) | formulas.is_nan(a), b, a), 3),
    _ufunc(np.fmin, ALL, lambda a, b: where((b < a) | formulas.is_nan(a), b, a), 3),
    _ufunc(np.floor, ALL, partial(formulas.rounded, "floor")),
    _ufunc(np.ceil, ALL, partial(formulas.rounded, "ceil")),
    _ufunc(np.trunc, ALL, partial(formulas.rounded, "trunc")),
    _ufunc(np.rint, FLOATS, "rint"),
    _ufunc(np.equal, ALL, operator.eq),
    _ufunc(np.not_equal, ALL, operator.ne),
    _ufunc(np.less, ALL, operator.lt),
    _ufunc(np.less_equal, ALL, operator.le),
    _ufunc(np.greater, ALL, operator.gt),
    _ufunc(np.greater_equal, ALL, operator.ge),
    _ufunc(np.isnan, ALL, formulas.is_nan),
    _ufunc(np.isinf, ALL, formulas.is_infinite, 2),
    _ufunc(np.isfinite, ALL, formulas.is_finite, 2),
    _ufunc(np.logical_and, ALL, lambda a, b: formulas.truth(a) & formulas.truth(b)),
    _ufunc(np.logical_or, ALL, lambda a, b: formulas.truth(a) | formulas.truth(b)),
    _ufunc(np.logical_xor, ALL, lambda a, b: formulas.truth(a) ^ formulas.truth(b)),
    _ufunc(np.logical_not, ALL, lambda a: ~formulas.truth(a)),
    _ufunc(np.bitwise_and, BITS, operator.and_),
    _ufunc(np.bitwise_or, BITS, operator.or_),
    _ufunc(np.bitwise_xor, BITS, operator.xor),
    _ufunc(np.invert, BITS, operator.invert),
    _ufunc(np.left_shift, INTEGERS, partial(formulas.shift, "shift_left"), 3),
    _ufunc(np.right_shift, INTEGERS, partial(formulas.shift, "shift_right"), 3),
    _ufunc(np.gcd, INTEGERS, formulas.gcd, 200),
    _ufunc(np.lcm, INTEGERS, formulas.lcm, 240),
    _ufunc(np.nextafter, FLOATS, formulas.next_after, 12),
    _ufunc(np.exp, FLOATS, "exp", 16),
    _ufunc(np.exp2, FLOATS, "exp2", 16),
    _ufunc(np.expm1, FLOATS, "expm1", 20),
    _ufunc(np.log, FLOATS, "log", 24),
    _ufunc(np.log2, FLOATS, "log2", 24),
    _ufunc(np.log10, FLOATS, "log10", 24),
    _ufunc(np.log1p, FLOATS, "log1p", 30),
    _ufunc(np.logaddexp, FLOATS, formulas.log_add_exp, 50),
    _ufunc(np.logaddexp2, FLOATS, formulas.log_add_exp2, 50),
    _ufunc(np.sin, FLOATS, "sin", 24),
    _ufunc(np.cos, FLOATS, "cos", 24),
    _ufunc(np.tan, FLOATS, "tan", 36),
    _ufunc(np.arcsin, FLOATS, "asin", 36),
    _ufunc(np.arccos, FLOATS, "acos", 36),
    _ufunc(np.arctan, FLOATS, "atan", 30),
    _ufunc(np.arctan2, FLOATS, "atan2", 40),
    _ufunc(np.sinh, FLOATS, "sinh", 30),
    _ufunc(np.cosh, FLOATS, "cosh", 30),
    _ufunc(np.tanh, FLOATS, "tanh", 24),
    _ufunc(np.arcsinh, FLOATS, "asinh", 50),
    _ufunc(np.arccosh, FLOATS, "acosh", 50),
    _ufunc(np.arctanh, FLOATS, "atanh", 40),
    _ufunc(np.hypot, FLOATS, "hypot", 24),
    _ufunc(np.cbrt, FLOATS, "cbrt", 36),
    _ufunc(np.degrees, FLOATS, _degrees),
    _ufunc(np.rad2deg, FLOATS, _degrees),
    _ufunc(np.radians, FLOATS, _radians),
    _ufunc(np.deg2rad, FLOATS, _radians),
    _from_math(math.erf),
    _from_math(math.erfc),
    Function("entr", 1, FLOATS, _entropy, _entropy_in_kernel, 28, special="entr"),
    Function("count_bits", 1, INTEGERS, lambda x: np.bitwise_count(x).astype(x.dtype), formulas.count_bits, 15),
    Function("binary_exponent", 1, FLOATS, lambda x: np.frexp(x)[1].astype(x.dtype), formulas.binary_exponent, 12),
    Function("scale", 2, FLOATS, _scale, formulas.scale, 15),
    Function("where", 3, ALL, np.where, where),
    Function("relu", 1, ALL, _relu, formulas.relu),
    Function("sigmoid", 1, FLOATS, _sigmoid, formulas.sigmoid, 28, special="expit"),
    Function("fuse_mul_add3", 3, ALL, lambda a, b, c: a * b + c, _mul_add3, 2),
    Function("fuse_mul_add4", 4, ALL, lambda a, b, c, d: a * b + c * d, _mul_add4, 3),
    Function("fuse_add_relu", 2, ALL, lambda a, b: _relu(a + b), lambda a, b: formulas.relu(formulas.add(a, b)), 2),
    Function("fuse_add_sigmoid", 2, FLOATS, lambda a, b: _sigmoid(a + b), lambda a, b: formulas.sigmoid(a + b), 29),
    Function("fuse_add_tanh", 2, FLOATS, lambda a, b: np.tanh(a + b), lambda a, b: (a + b).apply("tanh"), 25),
]

FUNCTIONS = {row.name: row for row in _ROWS}

CAST, FROM_BITS, SWAP_BYTES, MULTIPLY_ADD, LOCATE = "cast", "from_bits", "swap_bytes", "multiply_add", "locate"
"""More names that a kernel can apply. They are no rows, because users cannot ask for them as modes."""

ABSORBING = {"multiply": "absorbing_multiply", "divide": "absorbing_divide"}
"""For gradients, the forms of two rows in which a zero wins over NaN and inf."""

ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide", "square", "reciprocal", MULTIPLY_ADD}).union(
    ABSORBING.values(), (name for name in FUNCTIONS if name.startswith("fuse_"))
)
"""What `fastmath` may regroup. In any other formula, the order of the steps is what keeps them in range."""

_INTERNAL: dict[str, Callable[..., Number]] = {
    MULTIPLY_ADD: formulas.multiply_add,
    LOCATE: formulas.locate,
    ABSORBING["multiply"]: lambda a, b: where((a != 0) & (b != 0), a * b, 0),
    ABSORBING["divide"]: lambda a, b: where(a != 0, a / b, 0),
}


@functools.cache
def cost_of(name: str) -> int:
    name = name.removeprefix("absorbing_")
    return FUNCTIONS[name].cost if name in FUNCTIONS else 1


def evaluate(name: str, dtype: np.dtype, operands: list[Number]) -> Number:
    """Emits one application, whose result has this dtype."""
    if name == CAST:
        return operands[0].astype(dtype)
    if name == FROM_BITS:
        return formulas.from_bits(operands[0], dtype)
    if name == SWAP_BYTES:
        return formulas.swap_bytes(operands[0], dtype)
    return (_INTERNAL.get(name) or FUNCTIONS[name].formula)(*operands)
