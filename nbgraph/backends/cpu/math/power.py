"""pow, cbrt and hypot."""

import math

from nbgraph.backends.cpu.ir import F32, F64, Variable, Vector, fma, maximum, minimum, select
from nbgraph.backends.cpu.math.coefficients import CBRT, EXPM1, LN2, POW_DOUBLE_LOG, POW_SINGLE_EXP2, POW_SINGLE_LOG
from nbgraph.backends.cpu.math.exact import exact_product, ordered_sum, remainder
from nbgraph.backends.cpu.math.exponential import scale
from nbgraph.backends.cpu.math.floats import (
    DOUBLE,
    flip_sign,
    format_of,
    from_bits,
    polynomial,
    power_of_two,
    round_product,
    sign_of,
    to_bits,
)
from nbgraph.backends.cpu.math.logarithm import normalise

_TWO_THIRDS_ERROR = 2.0**-53 / 3
"""What the float64 nearest to 2/3 lacks."""


def power(x: Vector, y: Vector) -> Vector:
    """exp(y log|x|), in enough precision that a result such as 3^2 or 10^-3 is the nearest float."""
    magnitude = (_single_power if x.dtype == F32 else _double_power)(abs(x), y)
    result = Variable(magnitude)
    ordinary = (x > 0) & (x < math.inf) & (abs(y) < 2.0**64)
    with x.code.when((~ordinary).any(), likely=False):
        result.value = _apply_special_cases(magnitude, x, y)
    return result.value


def _single_power(a: Vector, y: Vector) -> Vector:
    """In float64, with polynomials that are only as long as a float32 result needs."""
    f, shift = (part.astype(F64) for part in normalise(a))
    s = f / (f + 2)
    z = s * s
    log2 = fma(s * (1 / math.log(2)), fma(z, polynomial(z, POW_SINGLE_LOG), 2), -shift)
    exponent = minimum(200, maximum(-200, y.astype(F64) * log2))
    n, word = round_product(exponent, 1, DOUBLE.bias)
    r = exponent - n
    return (fma(polynomial(r, POW_SINGLE_EXP2), r, 1) * power_of_two(word)).astype(F32)


def _double_power(a: Vector, y: Vector) -> Vector:
    log, log_error = _extended_log(a)
    exponent, exponent_error = exact_product(y, log)
    high, low = LN2[8]
    n, word = round_product(exponent, 1 / math.log(2))
    r, r_error = ordered_sum(fma(n, -high, exponent), fma(n, -low, fma(y, log_error, exponent_error)))
    linear, linear_error = ordered_sum(r.constant(1), r)
    rest = fma(r * r, polynomial(r, EXPM1), fma(r_error, linear, linear_error))
    return scale(linear + rest, word, exponent)


def _extended_log(a: Vector) -> tuple[Vector, Vector]:
    """log(a) as two float64, good to about 64 bits: y can multiply its error by 700 before the result overflows.

    It is 2 s + 2/3 s^3 + ... with s = f / (2 + f), and the rounding errors of those two terms are carried.
    """
    f, shift = normalise(a)
    denominator, denominator_error = ordered_sum(f.constant(2), f)
    reciprocal = 1 / denominator
    s = f * reciprocal
    s_error = fma(-s, denominator_error, remainder(f, s, denominator)) * reciprocal
    z, z_error = exact_product(s, s)
    cube, cube_error = exact_product(s, z)
    factor, factor_error = ordered_sum(z.constant(2 / 3), fma(z, polynomial(z, POW_DOUBLE_LOG), _TWO_THIRDS_ERROR))
    tail, tail_error = exact_product(cube, factor)
    tail_error = fma(fma(s, z_error, cube_error), factor, fma(cube, factor_error, tail_error))
    slope = fma(fma(z, z, z), 2, 2)  # of the series in s, which is 2 / (1 - z)
    high, low = LN2[8]
    head, head_error = ordered_sum(shift * -high, s + s)
    total, total_error = ordered_sum(head, tail)
    return ordered_sum(total, fma(shift, -low, fma(s_error, slope, tail_error)) + (head_error + total_error))


def _apply_special_cases(magnitude: Vector, x: Vector, y: Vector) -> Vector:
    """C99's table for pow, given |x|^y wherever x is finite and not zero, and |y| is below 2^64."""
    a, b = abs(x), abs(y)
    saturates = (a == 0) | (a == math.inf) | (b >= 2.0**64)
    magnitude = select(saturates, select((a > 1) ^ (y > 0), x.constant(0), math.inf), magnitude)
    magnitude = select(a == 1, 1, magnitude)
    no_fraction = 2.0 ** format_of(x).fraction_bits
    rounder = select(b < no_fraction, x.constant(no_fraction), 0)
    integral = (b + rounder) - rounder == b
    odd = integral & (b < 2 * no_fraction) & ((to_bits(b + rounder) & 1) != 0)
    signed = select(odd, flip_sign(magnitude, sign_of(x)), magnitude)
    undefined = ((x < 0) & (a < math.inf) & ~integral) | (x != x) | (y != y)
    return select((x == 1) | (y == 0), 1, select(undefined, math.nan, signed))


def cbrt(x: Vector) -> Vector:
    """With |x| = 2^(3n + k) (1 + f): a guess at the root of 2^k (1 + f), and one step of Halley's method."""
    a, bias = abs(x), format_of(x).bias
    f, shift = normalise(a)
    n, word = round_product(shift, -1 / 3, bias)
    k = fma(n, -3, -shift)
    up, down = 2 ** (1 / 3), 2 ** (-1 / 3)
    # k is -1, 0 or 1, so a parabola passes through every value of 2^k, or of its root.
    cube = (f + 1) * fma(fma(k, 0.25, 0.75), k, 1)
    guess = polynomial(f, CBRT) * fma(fma(k, (up + down) / 2 - 1, (up - down) / 2), k, 1)
    square, square_error = exact_product(guess, guess)
    lack = fma(-guess, square_error, remainder(cube, guess, square))
    root = fma(guess, lack / fma(cube, 3, -2 * lack), guess)
    return select(abs(shift) < math.inf, flip_sign(root * power_of_two(word), sign_of(x)), x)


def hypot(x: Vector, y: Vector) -> Vector:
    """Both sides are measured in a power of two near the longer one, so that their squares stay in range."""
    form, a, b = format_of(x), abs(x), abs(y)
    longer, shorter = maximum(a, b), minimum(b, a)  # in opposite orders, so that a NaN reaches one of them
    unit = to_bits(minimum(maximum(longer, form.smallest_normal), 1 / form.smallest_normal)) & form.exponent_mask
    inverse = from_bits(2 * form.bits_of(1) - unit)
    longer, shorter = longer * inverse, shorter * inverse
    length = fma(longer, longer, shorter * shorter).intrinsic("sqrt") * from_bits(unit)
    return select((a == math.inf) | (b == math.inf), math.inf, length)
