"""Operators that make a tensor from attributes, shapes and a few numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, cast, integer, integers, known, on_axis, scalar


@operator("Constant")
def constant(
    *,
    value: Tensor = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
) -> Tensor:
    forms = (value, None), (value_int, "i8"), (value_ints, "i8"), (value_float, "f4"), (value_floats, "f4")
    (array,) = (np.asarray(given, dtype) for given, dtype in forms if given is not None)
    return array


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor = None) -> Tensor:
    return np.broadcast_to(np.float32(0) if value is None else scalar(value), integers(shape))


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return np.int64(x.size)


@operator("Range")
def arange(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: Any = None) -> Tensor:
    """Only the length has to be known, so a range that moves along with a cache of keys takes one trace."""
    start, limit, delta = map(scalar, (start, limit, delta))
    if start.dtype.kind == "f":
        count = math.ceil(known((cast(limit, np.dtype(float)) - start) / delta).item())
    else:
        count = integer(-((cast(start, np.dtype(np.int64)) - limit) // delta))
    return start + np.arange(max(count, 0)).astype(start.dtype) * delta


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: np.dtype | None = None, k: int = 0) -> Tensor:
    rows, columns = x.shape
    return np.eye(rows, columns, k, x.dtype if dtype is None else dtype)


@operator("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count, places = integer(depth), np.expand_dims(cast(indices, np.dtype(np.int64)), axis)
    is_hot = np.where(places < 0, places + count, places) == on_axis(np.arange(count), axis, places.ndim)
    return np.where(is_hot, values[1], values[0])


@operator("Trilu")
def triangle(x: Tensor, k: Tensor = None, *, upper: int = 1) -> Tensor:
    diagonals, first = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None], 0 if k is None else scalar(k)
    return np.where(diagonals >= first if upper else diagonals <= first, x, x.dtype.type(0))
