"""The bits of float32 and float64, and the steps that every function shares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbgraph.backends.cpu.ir import F32, F64, I32, I64, U32, U64, Vector, fma
from nbgraph.backends.cpu.math.coefficients import Table


@dataclass(frozen=True)
class Format:
    """An IEEE 754 format, with the integers of its width."""

    dtype: np.dtype
    signed: np.dtype
    unsigned: np.dtype
    fraction_bits: int
    bias: int

    @property
    def sign_bit(self) -> int:
        return 1 << (8 * self.dtype.itemsize - 1)

    @property
    def exponent_mask(self) -> int:
        return (2 * self.bias + 1) << self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a float to an integer, and leaves that integer in the low bits of the sum."""
        return 1.5 * 2.0**self.fraction_bits

    def bits_of(self, number: float) -> int:
        return int(np.array(number, self.dtype).view(self.unsigned))


SINGLE = Format(F32, I32, U32, fraction_bits=23, bias=127)
DOUBLE = Format(F64, I64, U64, fraction_bits=52, bias=1023)


def format_of(x: Vector) -> Format:
    return SINGLE if x.dtype.itemsize == 4 else DOUBLE


def by_width(x: Vector, single: float, double: float) -> float:
    return single if x.dtype.itemsize == 4 else double


def to_bits(x: Vector) -> Vector:
    return x.view(format_of(x).unsigned)


def from_bits(bits: Vector) -> Vector:
    return bits.view(format_of(bits).dtype)


def sign_of(x: Vector) -> Vector:
    """The sign bit in its place, and no other."""
    return to_bits(x) & format_of(x).sign_bit


def flip_sign(x: Vector, sign: Vector) -> Vector:
    return from_bits(to_bits(x) ^ sign)


def round_product(x: Vector, factor: float, offset: int = 0) -> tuple[Vector, Vector]:
    """The integer n nearest to `x * factor`: as a float, and as a word whose low bits hold `n + offset`.

    AVX2 cannot convert between float64 and int64, and this needs no conversion.
    """
    rounder = format_of(x).rounder + offset
    total = x + rounder if factor == 1 else fma(x, factor, rounder)
    return total - rounder, to_bits(total)


def power_of_two(biased: Vector) -> Vector:
    """The float whose exponent field is the low bits of this word."""
    return from_bits(biased << format_of(biased).fraction_bits)


def polynomial(x: Vector, table: Table) -> Vector:
    """A long polynomial runs as two chains in x^2, which halves its latency for one more multiplication."""
    coefficients = table[x.dtype.itemsize]
    if len(coefficients) < 9:
        return _horner(x, coefficients)
    square = x * x
    upper = fma(_horner(square, coefficients[3::2]), x, _horner(square, coefficients[2::2]))
    # The chains can cancel each other, so the two largest terms stay out of them.
    return fma(fma(upper, x, coefficients[1]), x, coefficients[0])


def _horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
