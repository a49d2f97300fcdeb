"""The derivative of each scalar function of floats.

A row takes the cotangent `g`, the result `y` and the operands. It gives a cotangent for each operand, or `None` for 0.
"""

import math
import operator
from collections.abc import Callable

from nbgraph.transforms.gradients.terms import Term, where

Derivative = Callable[..., Term | tuple[Term | None, ...] | None]

_LN2, _LN10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)

sqrt, square, exp, log, sin, cos, sinh, cosh, sign, sigmoid, rint, isinf = (
    operator.methodcaller("map", name)
    for name in "sqrt square exp log sin cos sinh cosh sign sigmoid rint isinf".split()  # noqa: SIM905
)


def _choice(g: Term, a_loses: Term, b_loses: Term, is_tie: Term) -> tuple[Term, Term]:
    share = where(is_tie, g * 0.5, g)
    return where(a_loses, 0, share), where(b_loses, 0, share)


def _soft_choice(g: Term, a: Term, b: Term, scale: float) -> tuple[Term, Term]:
    gap = where(isinf(a) & (a == b), 0, a - b) * scale
    return g * sigmoid(gap), g * sigmoid(-gap)


def _arctan2(g: Term, y: Term, a: Term, b: Term) -> tuple[Term, Term]:
    radius = a.map("hypot", b)
    return g * (b / radius / radius), -g * (a / radius / radius)


DERIVATIVES: dict[str, Derivative] = {
    **dict.fromkeys(("sign", "floor", "ceil", "trunc", "rint", "floor_divide", "binary_exponent"), lambda *_: None),
    **dict.fromkeys(("positive", "conjugate", "nextafter"), lambda g, *_: g),
    **dict.fromkeys(("absolute", "fabs"), lambda g, y, x: g * sign(x)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda g, y, x: g * (180 / math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), lambda g, y, x: g * (math.pi / 180)),
    **dict.fromkeys(("fmax", "fmin"), lambda g, y, a, b: _choice(g, a != y, b != y, a == b)),
    "maximum": lambda g, y, a, b: _choice(g, a < b, b < a, a == b),
    "minimum": lambda g, y, a, b: _choice(g, a > b, b > a, a == b),
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -(g * y / b)),
    "remainder": lambda g, y, a, b: (g, -g * a.map("floor_divide", b)),
    "fmod": lambda g, y, a, b: (g, -g * rint((a - y) / b)),
    "power": lambda g, y, a, b: (g * (b * a ** (b - 1)), g * (y * log(a))),
    "negative": lambda g, y, x: -g,
    "copysign": lambda g, y, a, b: g * (sign(a) * sign(y)),
    "heaviside": lambda g, y, a, b: (None, where(a == 0, g, 0)),
    "scale": lambda g, y, a, b: g.map("scale", b),
    "square": lambda g, y, x: g * (2 * x),
    "reciprocal": lambda g, y, x: -(g * y * y),
    "sqrt": lambda g, y, x: g / (2 * y),
    "cbrt": lambda g, y, x: g / (3 * square(y)),
    "hypot": lambda g, y, a, b: (g * (a / y), g * (b / y)),
    "exp": lambda g, y, x: g * y,
    "exp2": lambda g, y, x: g * (_LN2 * y),
    "expm1": lambda g, y, x: g * exp(x),
    "log": lambda g, y, x: g / x,
    "log2": lambda g, y, x: g / (_LN2 * x),
    "log10": lambda g, y, x: g / (_LN10 * x),
    "log1p": lambda g, y, x: g / (1 + x),
    "logaddexp": lambda g, y, a, b: _soft_choice(g, a, b, 1),
    "logaddexp2": lambda g, y, a, b: _soft_choice(g, a, b, _LN2),
    "sin": lambda g, y, x: g * cos(x),
    "cos": lambda g, y, x: -g * sin(x),
    "tan": lambda g, y, x: g * (1 + square(y)),
    "arcsin": lambda g, y, x: g / sqrt((1 - x) * (1 + x)),
    "arccos": lambda g, y, x: -g / sqrt((1 - x) * (1 + x)),
    "arctan": lambda g, y, x: g / (1 + square(x)),
    "arctan2": _arctan2,
    "sinh": lambda g, y, x: g * cosh(x),
    "cosh": lambda g, y, x: g * sinh(x),
    "tanh": lambda g, y, x: g * (1 - square(y)),
    "arcsinh": lambda g, y, x: g / x.map("hypot", 1),
    "arccosh": lambda g, y, x: g / (sqrt(x - 1) * sqrt(x + 1)),
    "arctanh": lambda g, y, x: g / ((1 - x) * (1 + x)),
    "erf": lambda g, y, x: g * (_ERF * exp(-square(x))),
    "erfc": lambda g, y, x: g * (-_ERF * exp(-square(x))),
    "entr": lambda g, y, x: g * (-1 - log(x)),
    "where": lambda g, y, test, a, b: (None, where(test, g, 0), where(test, 0, g)),
    "relu": lambda g, y, x: where(y == 0, 0, g),
    "sigmoid": lambda g, y, x: g * (y * (1 - y)),
    "fuse_mul_add3": lambda g, y, a, b, c: (g * b, g * a, g),
    "fuse_mul_add4": lambda g, y, a, b, c, d: (g * b, g * a, g * d, g * c),
    "fuse_add_relu": lambda g, y, a, b: (where(y == 0, 0, g),) * 2,
    "fuse_add_sigmoid": lambda g, y, a, b: (g * (y * (1 - y)),) * 2,
    "fuse_add_tanh": lambda g, y, a, b: (g * (1 - square(y)),) * 2,
}
