"""asin, acos, atan and atan2."""

import math

from nbgraph.backends.cpu.ir import Vector, fma, select
from nbgraph.backends.cpu.math.coefficients import ASIN, ATAN
from nbgraph.backends.cpu.math.floats import flip_sign, format_of, polynomial, sign_of


def _small_arcsine(a: Vector) -> tuple[Vector, Vector]:
    """Where a <= 1/2, and an angle: asin(a) in those lanes, and acos(a) / 2 in the others."""
    small = a <= 0.5
    z = select(small, a * a, fma(a, -0.5, 0.5))
    r = select(small, a, z.intrinsic("sqrt"))
    return small, fma(r * z, polynomial(z, ASIN), r)


def asin(x: Vector) -> Vector:
    small, angle = _small_arcsine(abs(x))
    return flip_sign(select(small, angle, fma(angle, -2, math.pi / 2)), sign_of(x))


def acos(x: Vector) -> Vector:
    small, angle = _small_arcsine(abs(x))
    signed = flip_sign(angle, sign_of(x))
    return select(small, math.pi / 2 - signed, fma(signed, 2, select(x < 0, x.constant(math.pi), 0)))


def _first_quadrant(rise: Vector, run: Vector) -> Vector:
    """The angle of a point whose coordinates are not negative."""
    steep = rise > run
    r = select(steep, run, rise) / select(steep, rise, run)
    z = r * r
    angle = fma(r * z, polynomial(z, ATAN), r)
    # The diagonal is exact, and includes the two quotients that are NaN: of zeros and of infinities.
    diagonal = select(run == 0, run, math.pi / 4)
    return select(rise == run, diagonal, select(steep, math.pi / 2 - angle, angle))


def atan(x: Vector) -> Vector:
    return flip_sign(_first_quadrant(abs(x), x.constant(1)), sign_of(x))


def atan2(y: Vector, x: Vector) -> Vector:
    angle = _first_quadrant(abs(y), abs(x))
    leftward = x.view(format_of(x).signed) < 0  # -0 counts too
    return flip_sign(select(leftward, math.pi - angle, angle), sign_of(y))
