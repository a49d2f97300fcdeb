"""Payne and Hanek's reduction modulo pi/2, for angles whose quotient is too long for floats.

It is rare and long, so a module holds it once, as a scalar loop that is never inlined.
"""

import math

import numpy as np

from nbgraph.backends.cpu.ir import F64, I64, U64, Module, Pointer, Vector, fma, select
from nbgraph.backends.cpu.math.coefficients import HALF_PI, TWO_OVER_PI
from nbgraph.backends.cpu.math.exact import exact_product, exact_sum
from nbgraph.backends.cpu.math.floats import DOUBLE, format_of, to_bits

_SYMBOL = "nbgraph_reduce_huge_angles"


def reduce_huge_angles(angles: Vector) -> tuple[Vector, Vector]:
    """The r and the n modulo 4 of `angle = n pi/2 + r`. Lanes below 2^17 give arbitrary values, and infinity NaN."""
    code, lanes = angles.code, angles.lanes
    if _SYMBOL not in code.module:
        _define(code.module)
    values, quadrants = code.stack(8 * lanes), code.stack(8 * lanes)
    values.store(angles.astype(F64))
    code.call(_SYMBOL, None, values, quadrants, code.word(lanes))
    return values.load(F64, lanes).astype(angles.dtype), quadrants.load(U64, lanes).astype(format_of(angles).unsigned)


def _define(module: Module) -> None:
    code, (values, quadrants, count) = module.function(_SYMBOL, None, Pointer, Pointer, I64, inline=False)
    with code.loop(0, count) as index:
        angle = (values + 8 * index).load(F64)
        quadrants[index] = 0
        with code.when(angle >= 2.0**17):
            high, low = _turns(angle)
            quadrants[index] = (high + 2**61) >> 62
            (values + 8 * index).store(select(angle < math.inf, _angle_within_quadrant(high, low), math.nan))
    code.finish()


def _turns(angle: Vector) -> tuple[Vector, Vector]:
    """The fraction of `angle / (2 pi)`, in two words.

    The angle is an integer times 2^e. The bits of 2/pi that weigh 2^(2 - e) or more only add whole turns, so the
    product starts after them. No float64 is within 2^-62 of a multiple of pi/2, so 128 bits leave enough.
    """
    bits = to_bits(angle)
    integer = (bits & (2**52 - 1)) | 2**52
    start = (bits >> 52) - (DOUBLE.bias + 52) + (64 - 2)
    table = angle.code.table("nbgraph_two_over_pi", np.array(TWO_OVER_PI, U64)) + ((start >> 6) * 8).astype(I64)
    words, skip = [table[index].astype(U64) for index in range(4)], start & 63
    first, second, third = ((words[i] << skip) | (words[i + 1] >> 1 >> (63 - skip)) for i in range(3))
    partial = integer * second
    low = partial + _high_product(integer, third)
    return integer * first + _high_product(integer, second) + (low < partial).astype(U64), low


def _high_product(a: Vector, b: Vector) -> Vector:
    """The upper word of the product of two words."""
    half = 2**32 - 1
    middle = (a >> 32) * (b & half) + ((a & half) * (b & half) >> 32)
    return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & half) * (b >> 32) + (middle & half)) >> 32)


def _angle_within_quadrant(high: Vector, low: Vector) -> Vector:
    """Without their two top bits, the words are a signed fraction of pi/2. Three floats hold its 126 bits exactly."""
    top = ((high << 2).astype(I64) >> 22).astype(F64) * 2.0**-42
    middle = (((high & (2**20 - 1)) << 22) | (low >> 42)).astype(I64).astype(F64) * 2.0**-84
    bottom = (low & (2**42 - 1)).astype(I64).astype(F64) * 2.0**-126
    upper, upper_error = exact_sum(top, middle)
    fraction, error = exact_sum(upper, upper_error + bottom)
    product, product_error = exact_product(fraction, fraction.constant(HALF_PI[8][0]))
    return product + fma(error, HALF_PI[8][0], fma(fraction, HALF_PI[8][1], product_error))
