"""Logarithms, from x 2^shift = 1 + f, which is within a factor of sqrt(2) of 1."""

import math

from nbgraph.backends.cpu.ir import Variable, Vector, fma, select
from nbgraph.backends.cpu.math.coefficients import LOG, LOG10_2
from nbgraph.backends.cpu.math.floats import format_of, from_bits, polynomial, to_bits


def normalise(x: Vector) -> tuple[Vector, Vector]:
    """The exact f and shift of any x. Where log(x) is not finite, f is 0 and the shift is -log(x)."""
    power, shift = _normaliser(x)
    return _mend_extremes(x, fma(x, power, -1), shift)


def _normaliser(x: Vector) -> tuple[Vector, Vector]:
    """2^shift and shift, for a positive x where both x and 2^shift are normal."""
    form = format_of(x)
    bits = (form.bits_of(math.sqrt(2)) + form.bits_of(1)) - to_bits(x)
    # Under the exponent of 2^fraction_bits, an integer in the low bits reads as a float with no conversion.
    base = 2.0**form.fraction_bits
    shift = from_bits((bits >> form.fraction_bits) | form.bits_of(base)) - (base + form.bias)
    return from_bits(bits & form.exponent_mask), shift


def _mend_extremes(x: Vector, f: Vector, shift: Vector) -> tuple[Vector, Vector]:
    """Replace f and shift in the lanes where x is outside the range of `_normaliser`."""
    form = format_of(x)
    lowest, highest = form.bits_of(form.smallest_normal), form.bits_of(2.0 ** (form.bias - 1))
    # The sign bit turns an unsigned comparison into a signed one, the only kind that AVX2 has.
    extreme = (to_bits(x) + (form.sign_bit - lowest)).view(form.signed) > highest - lowest - form.sign_bit
    mended_f, mended_shift = Variable(f), Variable(shift)
    with x.code.when(extreme.any(), likely=False):
        small = x < 1
        moved = x * select(small, x.constant(2.0**64), 2.0**-64)
        power, rest = _normaliser(moved)
        finite = (x > 0) & (x < math.inf)
        limit = select(x == 0, math.inf, select(x > 0, x.constant(-math.inf), math.nan))
        mended_f.value = select(extreme, select(finite, fma(moved, power, -1), 0), f)
        mended_shift.value = select(extreme, select(finite, rest + select(small, x.constant(64), -64), limit), shift)
    return mended_f.value, mended_shift.value


def _reduced_log1p(f: Vector) -> Vector:
    """2 atanh(s) with s = f / (2 + f). Its first term is written f - s f, so the error of s hardly counts."""
    s = f / (f + 2)
    z = s * s
    return fma(s, fma(z, polynomial(z, LOG), -f), f)


def log(x: Vector) -> Vector:
    f, shift = normalise(x)
    return fma(shift, -math.log(2), _reduced_log1p(f))


def log1p(x: Vector) -> Vector:
    """1 + x only chooses the shift: f comes from x itself. Every step keeps the sign of -0."""
    rounded = x + 1
    power, shift = _normaliser(rounded)
    f, shift = _mend_extremes(rounded, fma(x, power, -(1 - power)), shift)
    return fma(shift, -math.log(2), _reduced_log1p(f))


def log2(x: Vector) -> Vector:
    f, shift = normalise(x)
    return fma(_reduced_log1p(f), 1 / math.log(2), -shift)


def log10(x: Vector) -> Vector:
    """log10(2) is taken in two parts, so that powers of ten give integers."""
    high, low = LOG10_2[x.dtype.itemsize]
    f, shift = normalise(x)
    finite_shift = select(abs(shift) < math.inf, shift, 0)  # parts of opposite sign would make NaN of infinity
    return fma(shift, -high, fma(_reduced_log1p(f), math.log10(math.e), finite_shift * -low))
