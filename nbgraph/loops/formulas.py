"""NumPy's edge cases, spelled in instructions that have none: NaN, zero divisors, long shifts and signs of zero."""

import math

from nbgraph.loops.numbers import BOOL, Number, where


def add(a: Number, b: Number) -> Number:
    return a | b if a.kind == "b" else a + b


def multiply(a: Number, b: Number) -> Number:
    return a & b if a.kind == "b" else a * b


def multiply_add(a: Number, b: Number, c: Number) -> Number:
    """The one place where hardware FMA may round a product and a sum together: the inside of a matmul."""
    return a.apply("fma", b, c) if a.kind == "f" else add(multiply(a, b), c)


def locate(index: Number, extent: Number, stride: Number) -> Number:
    """The byte at which an axis has this index. Any that is out of range means the last."""
    forwards = where(index < 0, index + extent, index)
    return where((forwards >= 0) & (forwards < extent), forwards, extent - 1) * stride


def is_nan(a: Number) -> Number:
    return a != a


def is_infinite(a: Number) -> Number:
    return absolute(a) == math.inf if a.kind == "f" else is_nan(a)


def is_finite(a: Number) -> Number:
    return absolute(a) < math.inf if a.kind == "f" else ~is_nan(a)


def truth(a: Number) -> Number:
    return a.astype(BOOL)


def maximum(a: Number, b: Number) -> Number:
    """A NaN in `a` loses the comparison and stays. The test of `b` vanishes where `b` is a constant."""
    larger = where(b > a, b, a)
    return where(is_nan(b), b, larger) if a.kind == "f" else larger


def minimum(a: Number, b: Number) -> Number:
    smaller = where(b < a, b, a)
    return where(is_nan(b), b, smaller) if a.kind == "f" else smaller


def absolute(a: Number) -> Number:
    return a.apply("fabs") if a.kind == "f" else where(a < 0, -a, a) if a.kind == "i" else a


def sign(a: Number) -> Number:
    positive = where(a > 0, 1, where(a == 0, 0, a))
    return positive if a.kind == "u" else where(a < 0, -1, positive)


def rounded(name: str, a: Number) -> Number:
    return a.apply(name) if a.kind == "f" else a


def _truncated_division(a: Number, b: Number) -> tuple[Number, Number]:
    """C's quotient and remainder of integers, but 0 for a zero divisor, and no trap on the lowest integer over -1."""
    divisor = where((b == 0) | (b == -1) if a.kind == "i" else b == 0, 1, b)
    quotient = a.apply("quotient", divisor)
    rest = a - quotient * divisor
    quotient = where(b == -1, -a, quotient) if a.kind == "i" else quotient
    return where(b == 0, 0, quotient), rest


def fmod(a: Number, b: Number) -> Number:
    return a.apply("fmod", b) if a.kind == "f" else _truncated_division(a, b)[1]


def _signs_differ(rest: Number, divisor: Number) -> Number:
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))


def remainder(a: Number, b: Number) -> Number:
    rest = fmod(a, b)
    rest = where(_signs_differ(rest, b), rest + b, rest)
    return rest.apply("copysign", b) if a.kind == "f" else rest


def floor_divide(a: Number, b: Number) -> Number:
    if a.kind != "f":
        quotient, rest = _truncated_division(a, b)
        return where(_signs_differ(rest, b), quotient - 1, quotient)
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = where(_signs_differ(rest, b), quotient - 1, quotient)
    whole = quotient.apply("floor")
    nearest = where(quotient - whole > 0.5, whole + 1, whole)
    return where(b == 0, a / b, where(quotient == 0, a.like(0).apply("copysign", a / b), nearest))


def power(a: Number, b: Number) -> Number:
    return a.apply("pow", b) if a.kind == "f" else a.apply("integer_power", maximum(b, b.like(0)))


def reciprocal(a: Number) -> Number:
    if a.kind == "f":
        return 1 / a
    return where(absolute(a) == 1, a, 0)


def shift(direction: str, a: Number, b: Number) -> Number:
    """A count that is negative or too long shifts every bit out."""
    width = 8 * a.dtype.itemsize
    emptied = where(a < 0, a.like(-1), 0) if direction == "shift_right" and a.kind == "i" else 0
    return where((b >= 0) & (b < width), a.apply(direction, b & (width - 1)), emptied)


def relu(a: Number) -> Number:
    return maximum(a, a.like(0))


def sigmoid(a: Number) -> Number:
    """The exponential is at most 1, so neither tail overflows or cancels."""
    small = (-absolute(a)).apply("exp")
    return where(a < 0, small, 1) / (1 + small)


def log_add_exp(a: Number, b: Number) -> Number:
    gap = where(a == b, 0, -absolute(a - b))  # equal infinities have no difference
    return maximum(a, b) + gap.apply("exp").apply("log1p")
