"""The elementwise ufuncs of NumPy and SciPy that are no row of the scalar table, but are made of rows.

A rule gets its operands in the dtypes of the ufunc's own loop.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.frontend.numpy_rules.operands import cast
from nbgraph.frontend.numpy_rules.registry import Data
from nbgraph.frontend.numpy_rules.ufuncs import elementwise
from nbgraph.loops.scalars import FUNCTIONS


def _frexp(x: Data) -> tuple[Data, Data]:
    exponent: Data = elementwise("binary_exponent", x)
    return elementwise("scale", x, -exponent), cast(exponent, np.dtype(np.int32))


def _modf(x: Data) -> tuple[Data, Data]:
    whole = np.trunc(x)
    rest = np.where(np.isinf(x), 0, x - whole)
    return np.where(np.signbit(x) & (rest == 0), -(0 - rest), rest), whole


def _spacing(x: Data) -> Data:
    return np.nextafter(x, np.where(x < 0, -math.inf, x.dtype.type(math.inf))) - x


COMPOSITES: dict[np.ufunc, Callable[..., Any]] = {
    np.bitwise_count: lambda x: cast(elementwise("count_bits", x), np.dtype(np.uint8)),
    np.divmod: lambda a, b: (a // b, a % b),
    np.float_power: lambda a, b: elementwise("power", a, b),
    np.frexp: _frexp,
    np.ldexp: lambda x, exponent: elementwise("scale", x, cast(exponent, x.dtype)),
    np.modf: _modf,
    np.spacing: _spacing,
}


def _logit(p: Data) -> Data:
    """Near a half the odds are near 1, and their logarithm would keep little but their rounding error."""
    return np.where(abs(p - 0.5) < 0.25, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p)))


_ROOT_HALF = math.sqrt(0.5)
_ROOT_HALF_HEAD = float(np.float32(_ROOT_HALF))
_ROOT_HALF_TAIL = (0.5 - _ROOT_HALF_HEAD**2) / (_ROOT_HALF + _ROOT_HALF_HEAD)


def _ndtr(given: Data) -> Data:
    """The lower tail magnifies the rounding error of `x / sqrt(2)`, so that is found and taken out again."""
    x = np.clip(-given.astype(np.float64), -40, 40)
    scaled, head = x * _ROOT_HALF, x.astype(np.float32).astype(np.float64)
    lost = (head * _ROOT_HALF_HEAD - scaled) + (x - head) * _ROOT_HALF_HEAD + x * _ROOT_HALF_TAIL
    tail: Data = elementwise("erfc", scaled)
    return cast(0.5 * (tail - tail * (2 * np.maximum(scaled, 0) * lost)), given.dtype)


def _times(logarithm: np.ufunc) -> Callable[..., Any]:
    return lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * logarithm(y))


SPECIAL: dict[str, Callable[..., Any]] = {
    **{row.special: functools.partial(elementwise, row.name) for row in FUNCTIONS.values() if row.special},
    "cbrt": np.cbrt,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log1p": np.log1p,
    "log_expit": lambda x: -np.logaddexp(0, -x),
    "logit": _logit,
    "ndtr": _ndtr,
    "xlog1py": _times(np.log1p),
    "xlogy": _times(np.log),
}
"""By their names in `scipy.special`."""


def composite_of(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """Whoever holds one of SciPy's ufuncs has imported SciPy, so nbgraph never has to."""
    is_special = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return SPECIAL.get(ufunc.__name__) if is_special else COMPOSITES.get(ufunc)
