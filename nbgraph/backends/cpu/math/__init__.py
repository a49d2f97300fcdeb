"""Vector math: elementary functions as inline IR, within 4 ULP and with the special cases of C99.

Each function takes float32 or float64 lanes that may hold anything. A lane's result depends on that lane alone, so a
branch that some lane needs must leave the others as they were.
"""

import functools
from collections.abc import Callable

from nbgraph.backends.cpu.ir import Vector
from nbgraph.backends.cpu.math.error_function import erf, erfc
from nbgraph.backends.cpu.math.exponential import exp, exp2, expm1
from nbgraph.backends.cpu.math.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from nbgraph.backends.cpu.math.inverse_trigonometric import acos, asin, atan, atan2
from nbgraph.backends.cpu.math.logarithm import log, log1p, log2, log10
from nbgraph.backends.cpu.math.power import cbrt, hypot, power
from nbgraph.backends.cpu.math.trigonometric import cos, sin, tan

__all__ = ["FUNCTIONS"]


def _strict(function: Callable[..., Vector]) -> Callable[..., Vector]:
    """Emit without the caller's fast-math flags: regrouping would cancel the terms that carry rounding errors."""

    @functools.wraps(function)
    def emit(*operands: Vector) -> Vector:
        lanes = max(operand.lanes for operand in operands)
        with operands[0].code.relaxed():
            return function(*(operand.spread(lanes) for operand in operands))

    return emit


_BY_C_NAME: dict[str, Callable[..., Vector]] = {
    "acos": acos,
    "acosh": acosh,
    "asin": asin,
    "asinh": asinh,
    "atan": atan,
    "atan2": atan2,
    "atanh": atanh,
    "cbrt": cbrt,
    "cos": cos,
    "cosh": cosh,
    "erf": erf,
    "erfc": erfc,
    "exp": exp,
    "exp2": exp2,
    "expm1": expm1,
    "hypot": hypot,
    "log": log,
    "log10": log10,
    "log1p": log1p,
    "log2": log2,
    "pow": power,
    "sin": sin,
    "sinh": sinh,
    "tan": tan,
    "tanh": tanh,
}
FUNCTIONS: dict[str, Callable[..., Vector]] = {name: _strict(function) for name, function in _BY_C_NAME.items()}
