"""Operators that combine the elements along some axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.onnx.operators.arithmetic import divide
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, along, cast, highest, integer, integers, lowest, padded

Axes = tuple[int, ...]


def _sum(x: Tensor, axes: Axes, keep: bool) -> Tensor:
    return x.sum(axes, x.dtype, keepdims=keep)


def _max(x: Tensor, axes: Axes, keep: bool) -> Tensor:
    return x.max(axes, keepdims=keep) if x.size else x.max(axes, keepdims=keep, initial=lowest(x.dtype))


def _min(x: Tensor, axes: Axes, keep: bool) -> Tensor:
    return x.min(axes, keepdims=keep) if x.size else x.min(axes, keepdims=keep, initial=highest(x.dtype))


def _mean(x: Tensor, axes: Axes, keep: bool) -> Tensor:
    total = _sum(x if x.dtype.kind == "f" else x.astype(np.int64), axes, keep)
    return divide(total, total.dtype.type(math.prod(x.shape[axis] for axis in axes)))


def _inexact(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def log_sum_exp_above(x: Tensor, top: Tensor, axes: Axes) -> Tensor:
    """`log(sum(exp(x - top)))`. The largest term is left out of the sum, whose other terms it would swamp."""
    is_top = x == top
    rest = _sum(np.where(is_top, 0, np.exp(x - top)), axes, True)
    return np.log1p(rest + (is_top.sum(axes, x.dtype, keepdims=True) - 1))


def _log_sum_exp(given: Tensor, axes: Axes, keep: bool) -> Tensor:
    top = _max(x := _inexact(given), axes, True)
    total = log_sum_exp_above(x, top, axes) + top
    return total if keep else np.squeeze(total, axes)


_REDUCTIONS: dict[str, Callable[[Tensor, Axes, bool], Tensor]] = {
    "ReduceSum": _sum,
    "ReduceMax": _max,
    "ReduceMin": _min,
    "ReduceMean": _mean,
    "ReduceProd": lambda x, axes, keep: x.prod(axes, x.dtype, keepdims=keep),
    "ReduceL1": lambda x, *where: _sum(abs(x), *where),
    "ReduceL2": lambda x, *where: np.sqrt(_sum(np.square(_inexact(x)), *where)),
    "ReduceSumSquare": lambda x, *where: _sum(x * x, *where),
    "ReduceLogSum": lambda x, *where: np.log(_sum(_inexact(x), *where)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduced(
    name: str, x: Tensor, /, axes: Tensor = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    chosen = ([] if axes is None else integers(axes)) or range(0 if noop_with_empty_axes else x.ndim)
    return cast(_REDUCTIONS[name](x, tuple(chosen), bool(keepdims)), x.dtype)


for _name in _REDUCTIONS:
    operator(_name)(functools.partial(_reduced, _name))


def _position(find: Callable[..., Any], x: Tensor, axis: int, keepdims: int, is_last: int) -> Tensor:
    found = find(np.flip(x, axis) if is_last else x, axis, keepdims=bool(keepdims))
    return x.shape[axis] - 1 - found if is_last else found


@operator("ArgMax")
def argmax(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _position(np.argmax, x, axis, keepdims, select_last_index)


@operator("ArgMin")
def argmin(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _position(np.argmin, x, axis, keepdims, select_last_index)


def _running(ufunc: np.ufunc, x: Tensor, axis: int, exclusive: int, reverse: int) -> Tensor:
    x = np.flip(x, axis) if reverse else x
    if exclusive:
        x = along(padded(x, [(1, 0), *[(0, 0)] * (x.ndim - 1 - axis % x.ndim)], ufunc.identity), axis, slice(-1))
    totals = ufunc.accumulate(x, axis, x.dtype)
    return np.flip(totals, axis) if reverse else totals


@operator("CumSum")
def running_sum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(np.add, x, integer(axis), exclusive, reverse)


@operator("CumProd")
def running_product(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(np.multiply, x, integer(axis), exclusive, reverse)
