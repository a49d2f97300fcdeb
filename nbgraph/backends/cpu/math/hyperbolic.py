"""Hyperbolic functions and their inverses. Each works on |x|, so that its symmetry is exact."""

import math

from nbgraph.backends.cpu.ir import Vector, fma, minimum, select
from nbgraph.backends.cpu.math.coefficients import COSH, SINH, TANH
from nbgraph.backends.cpu.math.exponential import reduce_by_ln2
from nbgraph.backends.cpu.math.floats import (
    by_width,
    flip_sign,
    format_of,
    from_bits,
    polynomial,
    power_of_two,
    round_product,
    sign_of,
    to_bits,
)
from nbgraph.backends.cpu.math.logarithm import log1p

_DWARFS_ONE = 2.0**28
"""From here on, x^2 + 1 and x^2 - 1 round to x^2."""


def tanh(x: Vector) -> Vector:
    """With |x| = n ln(2)/2 + r and d = r / tanh(r), exp(2|x|) is 2^n (d + r) / (d - r).

    The polynomial for d is very short, and its quotient merges with that of tanh. One part of ln(2) is enough, because
    tanh flattens faster than n grows.
    """
    a = minimum(by_width(x, 10, 20), abs(x))
    n, word = round_product(a, 2 / math.log(2), format_of(x).bias - 1)
    r = fma(n, -math.log(2) / 2, a)
    z = r * r
    d = fma(polynomial(z, TANH), z, 1)
    growth, both = power_of_two(word) - 0.5, d + r
    return flip_sign(fma(growth, both, r) / fma(growth, both, d), sign_of(x))


def _addition_theorem(x: Vector, *, odd: bool) -> Vector:
    """sinh or cosh of |x| = n ln(2) + r, from those of n ln(2), which are sums of powers of two, and those of r."""
    form = format_of(x)
    r, word = reduce_by_ln2(minimum((form.bias + 3) * math.log(2), abs(x)), form.bias - 1)
    # Past n = 32, 2^-n no longer counts. The rest of n is applied last, so that only the result can overflow.
    capped = to_bits(minimum(form.rounder + form.bias - 1 + 32, from_bits(word)))
    rising, falling = power_of_two(capped), power_of_two(2 * (form.bias - 1) - capped)
    same, other = (rising - falling, rising + falling) if odd else (rising + falling, rising - falling)
    z = r * r
    sinh_r, cosh_r_excess = fma(r * z, polynomial(z, SINH), r), z * polynomial(z, COSH)
    total = (
        fma(same, cosh_r_excess, fma(other, sinh_r, same)) if odd else same + fma(same, cosh_r_excess, other * sinh_r)
    )
    return total * power_of_two(word - capped + form.bias)


def sinh(x: Vector) -> Vector:
    return flip_sign(_addition_theorem(x, odd=True), sign_of(x))


def cosh(x: Vector) -> Vector:
    return _addition_theorem(x, odd=False)


def asinh(x: Vector) -> Vector:
    a = abs(x)
    large, square = a > _DWARFS_ONE, a * a
    excess = a + square / (1 + (square + 1).intrinsic("sqrt"))
    return flip_sign(log1p(select(large, a - 1, excess)) + _ln2_where(large, x), sign_of(x))


def acosh(x: Vector) -> Vector:
    large, t = x > _DWARFS_ONE, select(x < 1, math.nan, x - 1)
    return log1p(select(large, t, t + fma(t, t, t + t).intrinsic("sqrt"))) + _ln2_where(large, x)


def _ln2_where(large: Vector, x: Vector) -> Vector:
    """log(2 x) is taken as log(x) + ln(2), because 2 x can overflow."""
    return select(large, x.constant(math.log(2)), 0)


def atanh(x: Vector) -> Vector:
    a = abs(x)
    return flip_sign(0.5 * log1p(2 * (a / (1 - a))), sign_of(x))
