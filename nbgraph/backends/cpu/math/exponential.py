"""exp, exp2 and expm1, from x = n ln(2) + r and exp(x) = 2^n exp(r)."""

import math

from nbgraph.backends.cpu.ir import Variable, Vector, copysign, fma, maximum, select
from nbgraph.backends.cpu.math.coefficients import EXP, EXP2, EXPM1, LN2
from nbgraph.backends.cpu.math.floats import (
    by_width,
    format_of,
    from_bits,
    polynomial,
    power_of_two,
    round_product,
    to_bits,
)


def reduce_by_ln2(x: Vector, offset: int = 0, tail: Vector | None = None) -> tuple[Vector, Vector]:
    """The r of `x + tail = n ln(2) + r` with |r| <= ln(2)/2, and a word whose low bits hold `n + offset`."""
    high, low = LN2[x.dtype.itemsize]
    n, word = round_product(x, 1 / math.log(2), offset)
    r = fma(n, -high, x)
    return (fma(n, -low, r) if tail is None else r + fma(n, -low, tail)), word


def reduced_expm1(r: Vector) -> Vector:
    """expm1 for |r| <= ln(2)/2."""
    return fma(r * r, polynomial(r, EXPM1), r)


def scale(value: Vector, word: Vector, x: Vector, per_doubling: float = math.log(2)) -> Vector:
    """`value * 2^n`, for a value near 1 and the n that `word` holds, which is `x / per_doubling` rounded."""
    form = format_of(x)
    result = Variable(from_bits(to_bits(value) + (word << form.fraction_bits)))
    with x.code.when((~(abs(x) < (form.bias - 2) * per_doubling)).any(), likely=False):
        result.value = _scale_in_two_steps(value, word, x, per_doubling)
    return result.value


def _scale_in_two_steps(value: Vector, word: Vector, x: Vector, per_doubling: float) -> Vector:
    """As `scale`, through overflow and gradual underflow. Both steps are exact for a result that is normal."""
    form = format_of(x)
    both = word + 2 * form.bias
    first = both >> 1
    # Zeros are put in before the product, because an underflow costs some processors a microcode assist.
    vanishes = x < -(form.bias + form.fraction_bits + 1) * per_doubling
    product = select(vanishes, 0, value) * power_of_two(first) * power_of_two(both - first)
    return select(x > (form.bias + 2) * per_doubling, math.inf, select(vanishes, 0, product))


def exp(x: Vector) -> Vector:
    r, word = reduce_by_ln2(x)
    return scale(fma(polynomial(r, EXP), r, 1), word, x)


def exp2(x: Vector) -> Vector:
    n, word = round_product(x, 1)
    r = x - n
    return scale(fma(polynomial(r, EXP2), r, 1), word, x, per_doubling=1)


def expm1(x: Vector) -> Vector:
    form = format_of(x)
    r, word = reduce_by_ln2(maximum(by_width(x, -20, -40), x), form.bias)
    excess, power = reduced_expm1(r), power_of_two(word)
    result = Variable(copysign(fma(power, excess, power - 1), x))
    large = x > form.bias * math.log(2)
    with x.code.when(large.any(), likely=False):
        result.value = select(large, _scale_in_two_steps(excess + 1, word - form.bias, x, math.log(2)), result.value)
    return result.value
