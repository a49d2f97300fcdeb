"""Sums and products that also give their rounding errors."""

from nbgraph.backends.cpu.ir import Vector, fma
from nbgraph.backends.cpu.math.floats import format_of, from_bits, to_bits


def ordered_sum(larger: Vector, smaller: Vector) -> tuple[Vector, Vector]:
    """The rounded sum and what it lacks. `larger` is zero, or has no lower exponent than `smaller`."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded sum and what it lacks, whichever operand is larger."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def exact_product(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded product and what it lacks, barring underflow."""
    product = a * b
    if a.code.target.has_fma:
        return product, fma(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low


def remainder(total: Vector, a: Vector, b: Vector) -> Vector:
    """`total - a*b` rounded once, with or without FMA, where the product is within a factor of two of `total`."""
    if a.code.target.has_fma:
        return fma(-a, b, total)
    product, error = exact_product(a, b)
    return (total - product) - error


def _halves(x: Vector) -> tuple[Vector, Vector]:
    """Two floats of half the precision that sum to x. They are cut in the bits, because a multiplier could overflow."""
    dropped = format_of(x).fraction_bits // 2 + 1
    high = from_bits((to_bits(x) + (1 << dropped - 1)) & -(1 << dropped))
    return high, x - high
