"""Binary search as a kernel, and what builds on it. In NumPy's order, NaN comes after every number."""

import math
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, ShapeError
from nbgraph.frontend.numpy_rules.composing import in_order, picked
from nbgraph.frontend.numpy_rules.operands import cast, common_dtype, pinned
from nbgraph.frontend.numpy_rules.positions import guarded
from nbgraph.frontend.numpy_rules.registry import Data, Sized, described, implements
from nbgraph.loops.numbers import FLOAT64, INT64

_MOST_COMPARED = 128
"""`isin` compares each element with up to so many others. More are sorted and searched."""


def _precedes(a: Data, b: Data) -> Data:
    return (a < b) | (np.isnan(b) & ~np.isnan(a)) if a.dtype.kind == "f" else a < b


def _search(table: Data, x: Data, side: str) -> Data:
    """How many entries lie before each element. Every element takes the same steps, so there is no branch."""

    def is_passed(position: Data) -> Data:
        entry = picked(table, position)
        return _precedes(entry, x) if side == "left" else ~_precedes(x, entry)

    low, length = np.zeros_like(x, INT64), len(table)
    while half := length // 2:  # the answer lies between `low` and `low + length`
        low, length = np.where(is_passed(low + (half - 1)), low + half, low), length - half
    return low + is_passed(low) if length else low


@implements(np.searchsorted)
def searchsorted(a: Sized, v: Data, side: str = "left", sorter: Data = None) -> Data:
    if a.ndim != 1 or (sorter is not None and sorter.shape != a.shape):
        raise ShapeError(f"searchsorted searches one vector, with any sorter as long, not ({described([a, sorter])})")
    if side not in ("left", "right"):
        raise DomainError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    dtype = common_dtype([a, v])
    return in_order(_search(cast(a if sorter is None else a[sorter], dtype), cast(v, dtype), side))._as_scalar()


@implements(np.digitize)
def digitize(x: Data, bins: Sized, right: bool = False) -> Data:
    if bins.ndim != 1:
        raise ShapeError(f"digitize: bins must be a vector, not shape {bins.shape}")
    rises, falls = (bins[1:] > bins[:-1]).any(), (bins[1:] < bins[:-1]).any()
    found = searchsorted(np.where(falls, bins[::-1], bins), x, "left" if right else "right")
    result = np.where(falls, len(bins) - found, found)[()]
    return guarded(result, rises & falls, DomainError, "digitize: bins must be monotonic. Sort them.")


@implements(np.interp, host_step="sorting, if there is a `period`")
def interp(x: Data, xp: Sized, fp: Sized, left: Any = None, right: Any = None, period: Any = None) -> Data:
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"interp: xp and fp must be vectors of one length above 0, not ({described([xp, fp])})")
    x, xp, fp = (cast(each, FLOAT64) for each in (x, xp, fp))
    if period is not None:
        if not (period := abs(pinned(period))):
            raise DomainError("interp: period must not be zero")
        order = np.argsort(xp % period)
        x, xp, fp, left, right = x % period, picked(xp % period, order), picked(fp, order), None, None
        xp, fp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period]), np.concatenate([fp[-1:], fp, fp[:1]])
    inside = np.where(x == xp[-1], fp[-1], _on_segments(x, xp, fp)) if len(xp) > 1 else fp[0]
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    return in_order(np.where(x > xp[-1], fp[-1] if right is None else right, inside))._as_scalar()


def _on_segments(x: Data, xp: Data, fp: Data) -> Data:
    """Where infinities make NaN of the line from a segment's start, NumPy tries the other ways to the answer."""
    segment = _search(xp[1:-1], x, "right")
    x0, x1, y0, y1 = (picked(part, segment) for points in (xp, fp) for part in (points[:-1], points[1:]))
    slope = (y1 - y0) / (x1 - x0)
    forwards, backwards = slope * (x - x0) + y0, slope * (x - x1) + y1
    line = np.where(np.isnan(forwards), np.where(np.isnan(backwards) & (y0 == y1), y0, backwards), forwards)
    misses = (line != y0) | (np.signbit(line) != np.signbit(y0))  # elsewhere the line stays, and so does its slope
    return np.where(np.isnan(x), math.nan, np.where((x == x0) & misses, y0, line))


@implements(np.isin, host_step=f"sorting, for more than {_MOST_COMPARED} test elements")
def isin(
    element: Data, test_elements: Sized, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Data:
    table: Data = test_elements.ravel()
    if len(table) <= _MOST_COMPARED:
        found = (element[..., None] == table).any(-1)
    else:
        table = np.sort(table)
        is_exact = common_dtype([element, table]).kind != "f" or "f" in (element.dtype.kind, table.dtype.kind)
        key = element if is_exact else cast(element, table.dtype)  # int64 and uint64 have only a float in common
        found = picked(table, searchsorted(table[:-1], key)) == element
    return (~found if invert else found)[...].copy()
