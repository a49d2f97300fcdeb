"""Diagonals, triangles and sliding windows."""

from typing import Any

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.frontend.numpy_rules.composing import in_order, measured
from nbgraph.frontend.numpy_rules.operands import axes_of, axis_of, integer, integers
from nbgraph.frontend.numpy_rules.positions import filled, iota
from nbgraph.frontend.numpy_rules.reductions import reduce
from nbgraph.frontend.numpy_rules.registry import Data, Sized, implements
from nbgraph.frontend.numpy_rules.shapes import along


@implements(np.diagonal)
def diagonal(a: Sized, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Data:
    axes, shift = axes_of("diagonal", (axis1, axis2), a), integer("diagonal", "offset", offset)
    a = along(a, axes[shift > 0], slice(abs(shift), None))
    others = [axis for axis in range(a.ndim) if axis not in axes]
    shape = (*(a.shape[axis] for axis in others), min(a.shape[axis] for axis in axes))
    return a._walked(shape, [*([axis] for axis in others), axes])._read_only()


@implements(np.linalg.diagonal)
def linalg_diagonal(x: Sized, /, *, offset: Any = 0) -> Data:
    return diagonal(x, offset, -2, -1)


@implements(np.trace)
def trace(a: Sized, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Data:
    return reduce("trace", np.add, diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def linalg_trace(x: Sized, /, *, offset: Any = 0, dtype: Any = None) -> Data:
    return trace(x, offset, -2, -1, dtype)


def _offsets(beside: Data, rows: int, columns: int) -> Data:
    """On which diagonal each element of such a matrix lies."""
    return iota(beside, columns) - iota(beside, rows)[:, None]


@implements(np.diagflat)
def diagflat(v: Sized, k: Any = 0) -> Data:
    shift = integer("diagflat", "k", k)
    line = np.concatenate([v.ravel(), filled(v, 0, v.dtype, abs(shift))]) if shift else v.ravel()
    is_on_it = _offsets(v, len(line), len(line)) == shift
    return in_order(np.where(is_on_it, line[:, None] if shift > 0 else line, v.dtype.type(0)))


@implements(np.diag)
def diag(v: Sized, k: Any = 0) -> Data:
    if v.ndim not in (1, 2):
        raise ShapeError(f"diag takes a vector or a matrix, not shape {v.shape}. Use np.diagflat or np.diagonal.")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


def _triangle(user: str, m: Data, side: np.ufunc, k: Any) -> Data:
    if not m.ndim:
        raise ShapeError(f"{user}: {m!r} has no axis, so it has no triangle")
    m, rows = measured(user, m, -min(m.ndim, 2))
    m, columns = measured(user, m, -1)
    return np.where(side(_offsets(m, rows, columns), k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Data, k: Any = 0) -> Data:
    return _triangle("triu", m, np.greater_equal, k)


@implements(np.tril)
def tril(m: Data, k: Any = 0) -> Data:
    return _triangle("tril", m, np.less_equal, k)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Sized, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Data:
    user = "sliding_window_view"
    widths, shape = integers(user, "window_shape", window_shape), list(x.shape)
    axes = range(x.ndim) if axis is None else [axis_of(user, each, x) for each in integers(user, "axis", axis)]
    if len(widths) != len(axes):
        raise ShapeError(f"{user}: window_shape {widths} must have one width for each of the axes {tuple(axes)}")
    for each, width in zip(axes, widths, strict=True):
        if not 0 <= width <= shape[each]:
            raise ShapeError(f"{user}: windows of shape {widths} do not fit into shape {x.shape}")
        shape[each] -= width - 1
    windows = x._walked((*shape, *widths), [[each] for each in (*range(x.ndim), *axes)])
    return windows if writeable else windows._read_only()
