"""NumPy's edge cases, spelled in instructions that have none: NaN, zero divisors, long shifts and signs of zero."""

import math

import numpy as np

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


def from_bits(word: Number, dtype: np.dtype) -> Number:
    """The number whose bits are the low ones of an integer."""
    if dtype.kind != "f":
        return word.astype(dtype)
    return word.astype(np.dtype(f"i{dtype.itemsize}")).apply("reinterpret", dtype=dtype)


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


def log_add_exp2(a: Number, b: Number) -> Number:
    gap = where(a == b, 0, -absolute(a - b))
    return maximum(a, b) + where(a == b, 1, gap.apply("exp2").apply("log1p") * math.log2(math.e))


def _magnitude(a: Number) -> Number:
    """Unsigned, so that the lowest integer has one too."""
    return absolute(a).astype(np.dtype(f"u{a.dtype.itemsize}"))


def gcd(a: Number, b: Number) -> Number:
    return _magnitude(a).apply("gcd", _magnitude(b)).astype(a.dtype)


def lcm(a: Number, b: Number) -> Number:
    first, second = _magnitude(a), _magnitude(b)
    return (_truncated_division(first, first.apply("gcd", second))[0] * second).astype(a.dtype)


def count_bits(a: Number) -> Number:
    """Each round adds neighbouring fields into one of twice the width."""
    counts, width = _magnitude(a), 8 * a.dtype.itemsize
    for field in (1 << power for power in range(width.bit_length() - 1)):
        lower = ((1 << width) - 1) // ((1 << field) + 1)
        counts = (counts & lower) + (counts.apply("shift_right", field) & lower)
    return counts.astype(a.dtype)


def _bits(a: Number) -> Number:
    return a.apply("reinterpret", dtype=np.dtype(f"i{a.dtype.itemsize}"))


def swap_bytes(a: Number, dtype: np.dtype) -> Number:
    """Its bytes backwards, as a dtype of its width. Each round exchanges neighbouring fields of twice the size."""
    width = 8 * dtype.itemsize
    word = (_bits(a) if a.kind == "f" else a).astype(np.dtype(f"u{dtype.itemsize}"))
    for field in (8 << power for power in range(dtype.itemsize.bit_length() - 1)):
        lower = ((1 << width) - 1) // ((1 << field) + 1)
        word = (word & lower).apply("shift_left", field) | (word.apply("shift_right", field) & lower)
    return from_bits(word, dtype)


def next_after(a: Number, b: Number) -> Number:
    """Floats of one sign are ordered as their bits are."""
    bits = _bits(a)
    moved = where((a < b) ^ (a < 0), bits + 1, bits - 1).apply("reinterpret", dtype=a.dtype)
    least = a.like(float(np.finfo(a.dtype).smallest_subnormal)).apply("copysign", b)
    return where(is_nan(a) | is_nan(b), math.nan, where(a == b, b, where(a == 0, least, moved)))


def binary_exponent(a: Number) -> Number:
    """That of `frexp`, as a float."""
    info = np.finfo(a.dtype)
    is_subnormal = absolute(a) < float(info.tiny)
    field = _bits(absolute(where(is_subnormal, a * 2.0**info.nmant, a))).apply("shift_right", info.nmant)
    exponent = where(is_subnormal, field - info.nmant, field) + info.minexp
    return where(is_finite(a) & (a != 0), exponent.astype(np.dtype(np.int32)).astype(a.dtype), 0)


LONGEST_SCALING = 4096
"""So many doublings or halvings take any float out of range."""


def scale(a: Number, b: Number) -> Number:
    """`a * 2**trunc(b)`. Steps down stop short of the subnormals, so that only the last product is rounded."""
    info = np.finfo(a.dtype)
    lowest, highest = info.minexp, info.maxexp - 1
    bounded = where(absolute(b) < LONGEST_SCALING, b, a.like(LONGEST_SCALING).apply("copysign", b))
    left = where(is_nan(b), 0, bounded).astype(np.dtype(np.int32)).astype(np.dtype(f"i{a.dtype.itemsize}"))
    for down in (lowest + info.nmant + 1, lowest + info.nmant + 1, lowest):
        step = where(left > highest, highest, where(left < lowest, down, left))
        a = a * (step + highest).apply("shift_left", info.nmant).apply("reinterpret", dtype=a.dtype)
        left = left - step
    return a
