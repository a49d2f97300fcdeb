"""sin, cos and tan, from |x| = n pi/2 + r with |r| <= pi/4."""

import math

from nbgraph.backends.cpu.ir import Variable, Vector, fma, select
from nbgraph.backends.cpu.math.coefficients import COS, HALF_PI, SIN, TAN
from nbgraph.backends.cpu.math.exact import exact_product, exact_sum, remainder
from nbgraph.backends.cpu.math.floats import by_width, flip_sign, format_of, polynomial, round_product, sign_of
from nbgraph.backends.cpu.math.huge_angles import reduce_huge_angles


def _reduce(x: Vector, *, round_once: bool = False) -> tuple[Vector, Vector]:
    """r, and a word whose two low bits are those of n. Unless `round_once` is set, r may be rounded twice."""
    a = abs(x)
    high, middle, low = HALF_PI[x.dtype.itemsize]
    n, word = round_product(a, 2 / math.pi)
    r = remainder(a, n, x.constant(high))
    if x.code.target.has_fma and not round_once:
        r = fma(n, -low, fma(n, -middle, r))
    else:
        product, product_error = exact_product(n, x.constant(-middle))
        r, sum_error = exact_sum(r, product)
        r = r + fma(n, -low, sum_error + product_error)
    angle, quadrant = Variable(r), Variable(word)
    limit = by_width(x, 2.0**17, 2.0**40)
    huge = a > limit
    with x.code.when(huge.any(), likely=False):
        huge_angle, huge_quadrant = reduce_huge_angles(select(huge, a, 0))
        angle.value, quadrant.value = select(huge, huge_angle, r), select(huge, huge_quadrant, word)
    return angle.value, quadrant.value


def _bit_as_sign(word: Vector, bit: int) -> Vector:
    return (word << (8 * word.dtype.itemsize - 1 - bit)) & format_of(word).sign_bit


def _is_odd(word: Vector) -> Vector:
    """Tested in the sign bit, which is the one that x86 blends by."""
    return _bit_as_sign(word, 0).view(format_of(word).signed) < 0


def _sine(r: Vector, quadrant: Vector) -> Vector:
    """sin(quadrant pi/2 + r). One polynomial over half a turn would be shorter, but could pass 1 or miss it."""
    z = r * r
    sine, cosine = fma(r * z, polynomial(z, SIN), r), fma(z, polynomial(z, COS), 1)
    return flip_sign(select(_is_odd(quadrant), cosine, sine), _bit_as_sign(quadrant, 1))


def sin(x: Vector) -> Vector:
    return flip_sign(_sine(*_reduce(x)), sign_of(x))


def cos(x: Vector) -> Vector:
    r, quadrant = _reduce(x)
    return _sine(r, quadrant + 1)


def sin_and_cos(x: Vector) -> tuple[Vector, Vector]:
    """The same bits as each gives alone. With one r, LLVM finds that the polynomials are the same too."""
    r, quadrant = _reduce(x)
    return flip_sign(_sine(r, quadrant), sign_of(x)), _sine(r, quadrant + 1)


def tan(x: Vector) -> Vector:
    """With d = r / tan(r), the tangent is r / d in the even quadrants and -d / r in the odd ones."""
    r, quadrant = _reduce(x, round_once=True)
    z = r * r
    d, odd = fma(z, polynomial(z, TAN), 1), _is_odd(quadrant)
    return flip_sign(select(odd, d, r) / select(odd, r, d), _bit_as_sign(quadrant, 0) ^ sign_of(x))
