"""Distinct elements. They are sorted in a host step, and how many there are follows from the data."""

import math
from typing import Any

import numpy as np

from nbgraph.frontend.numpy_rules.composing import in_order, named_tuple_of, picked
from nbgraph.frontend.numpy_rules.operands import axis_of
from nbgraph.frontend.numpy_rules.positions import filled
from nbgraph.frontend.numpy_rules.registry import Data, Sized, implements, sized
from nbgraph.frontend.numpy_rules.shapes import concatenate, moveaxis
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.primitives import Put

_SORTING = "sorting"


def _firsts(ordered: Data, equal_nan: bool) -> Data:
    """Whether each item differs from the one before it."""
    differs = ordered[1:] != ordered[:-1]
    differs = differs & ~np.isnan(ordered[:-1]) if equal_nan and ordered.ndim == 1 else differs
    differs = differs.any(tuple(range(1, ordered.ndim)))
    return concatenate([filled(ordered, True, BOOL, min(len(ordered), 1)), differs])


@implements(np.unique, host_step=_SORTING)
def unique(
    ar: Sized,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    at = 0 if axis is None else axis_of("unique", axis, ar)
    items: Data = ar.ravel() if axis is None else moveaxis(ar, at, 0)
    if items.ndim == 1 and not (return_index or return_inverse):
        ordered: Data = np.sort(items)
    else:
        keys = tuple(items.reshape(len(items), math.prod(items.shape[1:])).T[::-1])
        order: Data = np.lexsort(keys or (filled(ar, 0, INT64, len(items)),))
        ordered = in_order(picked(items, order))
    is_first = _firsts(ordered, equal_nan)
    results = [moveaxis(ordered[is_first], 0, at) if at else ordered[is_first]]
    if return_index:
        results.append(order[is_first])
    if return_inverse:
        inverse = order._apply(Put(1), is_first.cumsum() - 1, order)
        results.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        results.append(np.diff(np.flatnonzero(is_first), append=len(items)))
    return tuple(results) if len(results) > 1 else results[0]


def _register_unique(function: Any, *wanted: bool) -> None:
    @implements(function, host_step=_SORTING)
    def named(x: Sized) -> Any:
        return named_tuple_of(function)(*unique(x, *wanted, equal_nan=False))


_register_unique(np.unique_all, True, True, True)
_register_unique(np.unique_inverse, False, True, False)
_register_unique(np.unique_counts, False, False, True)


@implements(np.union1d, host_step=_SORTING)
def union1d(ar1: Any, ar2: Any) -> Data:
    return unique(sized("union1d", concatenate([ar1, ar2], None)))  # in which a Python number is weak


def _distinct_where(a: Data, b: Data, *, invert: bool) -> Data:
    ordered: Data = np.sort(a, None)
    return ordered[_firsts(ordered, True) & np.isin(ordered, b, invert=invert)]


@implements(np.intersect1d, host_step=_SORTING)
def intersect1d(ar1: Sized, ar2: Sized) -> Data:
    return _distinct_where(ar1.astype(np.result_type(ar1, ar2)), ar2, invert=False)


@implements(np.setdiff1d, host_step=_SORTING)
def setdiff1d(ar1: Sized, ar2: Sized) -> Data:
    return _distinct_where(ar1, ar2, invert=True)
