"""The names that a random program may use beside `np` and `ng`.

Programs compute with whole numbers, so that a right answer is NumPy's to the bit in whatever order it is summed. A
*guard* checks on NumPy's side that this holds for the data, or that a case which nbgraph leaves open does not arise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import nbgraph as ng

_FINENESS = 7.389056
"""The steps in one unit at which `settled` tells numbers apart. No short fraction times this is near a tie."""

TABLE = (np.arange(1 << 12) * 5 % 7).astype(np.uint8)
"""An array that a program reaches without being given it."""


class MisfitError(Exception):
    """The program has no one right answer on this data."""


def _is_plain(x: Any) -> bool:
    return issubclass(type(x), np.ndarray | np.generic)  # `isinstance` is true of a tracer too


def _has_plain_floats(x: Any) -> bool:
    return _is_plain(x) and x.dtype.kind == "f" and x.size > 0


def exact(x: Any) -> Any:
    """`x`, whose sums and inner products do not depend on the order of their terms."""
    if _has_plain_floats(x):
        sizes = np.abs(x)
        most = float(sizes.max())
        most = most if most < np.inf else float(np.max(sizes, where=np.isfinite(sizes), initial=0))
        if max(most * x.size, most * most * max(x.shape, default=1)) >= 2.0 ** np.finfo(x.dtype).nmant:
            raise MisfitError
    return x


def finite(x: Any) -> Any:
    """`x`, which fits an int32."""
    if _has_plain_floats(x) and not np.abs(x).max() < 2**31:
        raise MisfitError
    return x


def signless(x: Any) -> Any:
    """`x` without the signs that are left open: those of a zero and of a NaN."""
    if _has_plain_floats(x) and np.isnan(x).any():
        raise MisfitError
    return x + 0


def settled(x: Any) -> Any:
    """Whole numbers that follow from `x`, but not from its last few bits."""
    steps = x * _FINENESS
    rounded = np.rint(steps)
    if _has_plain_floats(x):
        room = 0.5 - np.abs(steps - rounded)
        if (room < 64 * np.finfo(x.dtype).eps * (np.abs(steps) + _FINENESS)).any():
            raise MisfitError
    return rounded


def apart(x: Any) -> Any:
    """`x`, which on NumPy's side overlaps nothing and is in C order.

    Along one axis NumPy may assign an element before it has read it. Of repeated indices, the last in memory wins.
    """
    return x.copy() if _is_plain(x) else x


def passed(operator: Callable[..., Any], x: Any, *arguments: Any) -> Any:
    """`x`, through an operator that only says where it lies or when it comes."""
    return operator(x, *arguments) if isinstance(x, ng.Var) else x


def _subtract_twice(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    np.subtract(x, y, out=out)
    np.subtract(out, y, out=out)


subtract_twice = ng.Operator(_subtract_twice, lambda x, y: x, overwrites=0)

GUARDS = {guard.__name__: guard for guard in (exact, finite, signless, settled, apart)}
HELPERS = {**GUARDS, "passed": passed, "subtract_twice": subtract_twice, "TABLE": TABLE}


def namespace() -> dict[str, Any]:
    return {"np": np, "ng": ng, **HELPERS}
