"""erf and erfc, each by one formula over its whole range, so that no lane pays for another's interval."""

from nbgraph.backends.cpu.ir import Vector, copysign, fma, minimum, select
from nbgraph.backends.cpu.math.coefficients import ERF, ERFC
from nbgraph.backends.cpu.math.exact import exact_product
from nbgraph.backends.cpu.math.exponential import reduce_by_ln2, reduced_expm1
from nbgraph.backends.cpu.math.floats import by_width, format_of, polynomial, power_of_two

_HEADROOM = 64
"""erfc is scaled by this many more doublings than it needs, so that only its last product can underflow."""


def erf(x: Vector) -> Vector:
    """-expm1(log(erfc(|x|))). The logarithm is nearly a parabola, and matters less and less as erf nears 1."""
    a = minimum(by_width(x, 4, 6), abs(x))
    r, word = reduce_by_ln2(-fma(a, polynomial(a, ERF), a), format_of(x).bias)
    power = power_of_two(word)
    return copysign(fma(power, reduced_expm1(r), power - 1), x)


def erfc(x: Vector) -> Vector:
    """exp(-x^2) / (1 + 2|x|) times a factor between 1 and 1.3, which is smooth in |x| / (|x| + 3)."""
    a = minimum(by_width(x, 10.2, 27.4), abs(x))
    ratio = a / (a + 3)
    factor_excess = ratio * polynomial(ratio - 0.5, ERFC)
    square, square_error = exact_product(-a, a)
    r, word = reduce_by_ln2(square, format_of(x).bias + _HEADROOM, tail=square_error)
    exp_excess = reduced_expm1(r)
    excess = fma(factor_excess, exp_excess, exp_excess) + factor_excess
    tail = (excess + 1) / fma(a, 2, 1) * power_of_two(word) * 2.0**-_HEADROOM
    return select(x < 0, 2 - tail, tail)
