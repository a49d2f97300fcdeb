"""Operators that read or write at places which the data gives."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, along, axis_in, integer, is_traced, on_axis, together

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

_COMBINED = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if not (is_traced(indices) or indices.ndim):
        return along(x, axis, indices.item())
    x, indices = together(x, indices)
    return np.take(x, indices, axis)


def _places(shape: Sequence[int], rank: int) -> list[Tensor]:
    """The positions along each of the first axes of a tensor."""
    return [on_axis(np.arange(extent), axis, rank) for axis, extent in enumerate(shape)]


def _element_key(x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    if indices.ndim != x.ndim:
        raise ShapeError(f"The indices of shape {indices.shape} must have as many axes as the data of shape {x.shape}")
    key = _places(indices.shape, indices.ndim)
    key[axis] = indices
    return tuple(key)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    x, indices = together(x, indices)
    return x[_element_key(x, indices, axis)]


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    x, indices = together(x, indices)
    if not indices.shape[-1]:
        batch, rest = x.shape[:batch_dims], x.shape[batch_dims:]
        return np.broadcast_to(
            x.reshape(*batch, *[1] * (indices.ndim - 1 - batch_dims), *rest), indices.shape[:-1] + rest
        )
    return x[(*_places(x.shape[:batch_dims], indices.ndim - 1), *np.moveaxis(indices, -1, 0))]


def _scattered(x: Tensor, key: tuple[Tensor, ...], updates: Tensor, reduction: Reduction) -> Tensor:
    result = x.copy()
    if reduction == "none":
        result[key] = updates
    elif reduction == "mean":
        wide = {"f": x.dtype, "i": np.int64, "u": np.uint64}[x.dtype.kind]
        totals, counts = _scattered(x.astype(wide), key, updates.astype(wide), "add"), np.ones_like(x, wide)
        np.add.at(counts, key, counts.dtype.type(1))
        return totals / counts if x.dtype.kind == "f" else (totals // counts).astype(x.dtype)
    else:
        _COMBINED[reduction].at(result, key, updates)
    return result


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    x, indices, updates = together(x, indices, updates)
    return _scattered(x, _element_key(x, indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none") -> Tensor:
    x, indices, updates = together(x, indices, updates)
    if not indices.shape[-1]:
        return _scattered(x[None], (np.zeros(indices.shape[:-1], int),), updates, reduction)[0]
    return _scattered(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    places = on_axis(np.arange(update.shape[axis]), axis, cache.ndim)
    places = places if starts is None else places + on_axis(starts, 0, cache.ndim)
    places = places % cache.shape[axis] if mode == "circular" else places
    return scatter_elements(cache, np.broadcast_to(places, update.shape), update, axis=axis)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    times, ends = on_axis(np.arange(x.shape[time_axis]), time_axis, x.ndim), on_axis(lengths, batch_axis, x.ndim)
    return gather_elements(x, np.broadcast_to(np.where(times < ends, ends - 1 - times, times), x.shape), axis=time_axis)


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return np.stack(np.nonzero(x)) if x.ndim else np.zeros((0, integer(x != 0)), np.int64)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return gather(x.reshape(-1) if axis is None else x, nonzero(condition)[0], axis=axis or 0)


@operator("TopK", remark="a host step sorts")
def top_k(x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    """Of equal elements the first wins, so the largest are the last of a stable sort from the far end."""
    axis, count = axis_in(x.ndim, axis), integer(k)
    if not 0 <= count <= (extent := x.shape[axis]):
        raise ShapeError(f"TopK: axis {axis} of shape {x.shape} does not have {count} elements")
    order = np.argsort(np.flip(x, axis) if largest else x, axis, kind="stable")
    chosen = along(np.flip(order, axis) if largest else order, axis, slice(count))
    chosen = extent - 1 - chosen if largest else chosen
    return np.take_along_axis(x, chosen, axis), chosen


@operator("Unique", remark="a host step sorts")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis_in(x.ndim, axis))
    if not x.size:
        firsts = np.zeros(min(extent := x.shape[axis], 1), np.int64)
        return along(x, axis, slice(1)), firsts, np.zeros(extent, np.int64), firsts + extent
    rows = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    order = np.lexsort(rows.T[::-1])
    ranked = rows[order]
    is_new = np.concatenate([np.ones(1, bool), (ranked[1:] != ranked[:-1]).any(1)])
    starts = nonzero(is_new)[0]
    firsts, counts = order[starts], np.concatenate([starts[1:], np.array([len(rows)])]) - starts
    inverse = (np.cumsum(is_new) - 1)[np.argsort(order)]
    if not sorted:
        by_first = np.argsort(firsts)
        firsts, inverse, counts = firsts[by_first], np.argsort(by_first)[inverse], counts[by_first]
    return np.take(x, firsts, axis), firsts, inverse, counts
