"""`__array_ufunc__`: a ufunc's call, `reduce` or `outer`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules import linear, reductions, unbuffered
from nbgraph.frontend.numpy_rules.basic_indexing import index
from nbgraph.frontend.numpy_rules.operands import handles
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, call_rule, described
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc
from nbgraph.loops.scalars import FUNCTIONS

UFUNCS = frozenset(row.reference for row in FUNCTIONS.values() if isinstance(row.reference, np.ufunc))

_REDUCTIONS: dict[np.ufunc, Callable[..., Handle]] = {
    np.add: reductions.sum_,
    np.multiply: reductions.prod,
    np.maximum: reductions.max_,
    np.minimum: reductions.min_,
    np.logical_or: reductions.any_,
    np.logical_and: reductions.all_,
}


def call_ufunc(ufunc: np.ufunc, method: str, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
    if method == "reduce" and ufunc in _REDUCTIONS:
        return call_rule(name, _REDUCTIONS[ufunc], operands, {"axis": 0, **keywords})
    if method == "at" and ufunc in UFUNCS:
        return unbuffered.at(ufunc, *operands)
    if unknown := [keyword for keyword in keywords if keyword != "dtype" or ufunc not in UFUNCS]:
        raise UnsupportedError(f"{name}({described(operands)}) does not support {unknown[0]}=. {WAY_OUT}")
    if method == "__call__" and ufunc is np.matmul:
        return linear.matmul(*operands)
    if method == "__call__" and ufunc is np.divmod:
        return apply_ufunc(np.floor_divide, operands), apply_ufunc(np.remainder, operands)
    if ufunc not in UFUNCS or method not in ("__call__", "outer"):
        raise UnsupportedError(f"The ufunc {name}({described(operands)}) cannot be compiled. {WAY_OUT}")
    return apply_ufunc(ufunc, _crossed(*handles(name, operands)) if method == "outer" else operands, **keywords)


def _crossed(a: Handle, b: Handle) -> list[Handle]:
    return [index(a, (..., *[None] * b.ndim)), b]
