"""The instructions of `loops.numbers.Machine`, on vectors."""

import math
import operator
from collections.abc import Callable

import numpy as np

from nbgraph.backends.cpu.ir import BOOL, I32, I64, U64, Code, Variable, Vector, copysign, fma, select
from nbgraph.backends.cpu.math import FUNCTIONS
from nbgraph.loops.numbers import Number

_FAST_FLAGS = ("contract", "arcp", "reassoc")


def _integer_power(base: Vector, exponent: Vector) -> Vector:
    lanes = max(base.lanes, exponent.lanes)
    square, bits = Variable(base.spread(lanes)), Variable(exponent.spread(lanes))
    result = Variable(square.value.constant(1))
    with base.code.forever() as loop:
        loop.leave_if(~(bits.value != 0).any())
        result.value = select((bits.value & 1) != 0, result.value * square.value, result.value)
        square.value, bits.value = square.value * square.value, bits.value >> 1
    return result.value


def _gcd(a: Vector, b: Vector) -> Vector:
    """Euclid's way. A lane that is done divides by 1, and keeps its answer."""
    lanes = max(a.lanes, b.lanes)
    last, rest = Variable(a.spread(lanes)), Variable(b.spread(lanes))
    with a.code.forever() as loop:
        goes_on = rest.value != 0
        loop.leave_if(~goes_on.any())
        last.value, rest.value = select(goes_on, rest.value, last.value), last.value % select(goes_on, rest.value, 1)
    return last.value


def _fmod(a: Vector, b: Vector) -> Vector:
    """Exact, and so are NumPy's `%` and `//`. For LLVM's own remainder, the C library is called for each lane.

    While the quotient is a small integer, rounding can only make it too large by one, and FMA loses nothing.
    """
    with a.code.relaxed():
        if not a.code.target.has_fma:
            return a % b
        dividend, divisor = abs(a), abs(b)
        quotient = (dividend / divisor).intrinsic("trunc")
        rest = fma(-quotient, divisor, dividend)
        result = Variable(copysign(select(rest < 0, rest + divisor, rest), a))
        is_small = (quotient < 2.0 ** np.finfo(a.dtype).nmant) & (divisor < math.inf)
        with a.code.when((~is_small).any(), likely=False):
            result.value = a % b
        return result.value


def _cast(value: Vector, dtype: np.dtype) -> Vector:
    """Floats reach narrow and unsigned integers by way of signed ones, as in NumPy on x86, so -1.0 gives 255."""
    if value.dtype.kind == "f" and dtype.kind in "iu" and dtype != U64:
        value = value.astype(I32 if dtype.itemsize < 4 or dtype == I32 else I64)
    return value.astype(dtype)


def _intrinsic(name: str) -> Callable[[Vector], Vector]:
    return lambda value: value.intrinsic(name)


_INSTRUCTIONS: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "fma": fma,
    "copysign": copysign,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "invert": operator.invert,
    "where": select,
    "quotient": operator.floordiv,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "integer_power": _integer_power,
    "gcd": _gcd,
    "fmod": _fmod,
    **{name: _intrinsic(name) for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint")},
    **FUNCTIONS,
}


class VectorMachine:
    """A value has one lane until it meets one that has many."""

    def __init__(self, code: Code, fastmath: bool) -> None:
        self.code, self.flags = code, _FAST_FLAGS if fastmath else ()

    def number(self, vector: Vector) -> Number:
        return Number(self, vector, vector.dtype)

    def constant(self, value: float, dtype: np.dtype) -> Vector:
        return self.code.constant(bool(value) if dtype == BOOL else value, dtype)

    def instruction(self, name: str, dtype: np.dtype, operands: tuple[Number, ...]) -> Vector:
        if name == "cast":
            return _cast(operands[0].raw, dtype)
        if name == "reinterpret":
            return operands[0].raw.view(dtype)  # type: ignore[no-any-return]
        return _INSTRUCTIONS[name](*(operand.raw for operand in operands))
