"""Operators that scale a tensor by its own statistics."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from nbgraph import ops
from nbgraph.errors import UnsupportedError
from nbgraph.onnx.operators.reductions import log_sum_exp_above
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, along, as_matrix, axis_in, cast, on_axis, padded

EPSILON = 1e-5
_FLOAT32 = np.dtype(np.float32)


@operator("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return ops.softmax(x, axis)


@operator("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    if not x.size:
        return x
    top = x.max(axis, keepdims=True)
    return x - top - log_sum_exp_above(x, top, (axis,))


@operator("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    places = on_axis(np.arange(x.shape[axis]), axis, x.ndim)
    return (x.argmax(axis, keepdims=True) == places).astype(x.dtype) if x.size else x


def _by_rows(newer: Callable[..., Tensor], x: Tensor, /, *, axis: int = 1) -> Tensor:
    """Before opset 13, all the axes from this one on count as one."""
    return newer(x) if axis_in(x.ndim, axis) == x.ndim - 1 else newer(as_matrix(x, axis)).reshape(x.shape)


for _name, _newer in {"Softmax": softmax, "LogSoftmax": log_softmax, "Hardmax": hardmax}.items():
    operator(_name)(functools.partial(_by_rows, _newer))


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    mean = x.mean(axes, keepdims=True)
    return mean, np.square(x - mean).mean(axes, keepdims=True)


def _by_channel(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float) -> Tensor:
    scale, bias = (on_axis(each, min(x.ndim - 1, 1), x.ndim) for each in (scale, bias))
    return cast((x - mean) * (scale / np.sqrt(variance + epsilon)) + bias, x.dtype)


@operator("BatchNormalization", remark="training only from opset 14")
def batch_normalisation(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = EPSILON,
    momentum: float = 0.9,
    training_mode: int = 0,
    outputs: int,
) -> Any:
    if training_mode:
        moments = _moments(x, (0, *range(2, x.ndim)))
        pairs = zip((mean, variance), moments, strict=True)
        running = [cast(old * momentum + new.reshape(-1) * (1 - momentum), old.dtype) for old, new in pairs]
        return _by_channel(x, scale, bias, *moments, epsilon), *running
    if outputs > 1:
        raise UnsupportedError("BatchNormalization can be trained only from opset 14. Export the model for inference.")
    mean, variance = (on_axis(each, min(x.ndim - 1, 1), x.ndim) for each in (mean, variance))
    return _by_channel(x, scale, bias, mean, variance, epsilon)


@operator("InstanceNormalization")
def instance_normalisation(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = EPSILON) -> Tensor:
    return _by_channel(x, scale, bias, *_moments(x, tuple(range(2, x.ndim))), epsilon)


@operator("LayerNormalization")
def layer_normalisation(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = EPSILON,
    stash_type: np.dtype = _FLOAT32,
) -> tuple[Tensor, Tensor, Tensor]:
    wide = cast(x, np.promote_types(x.dtype, stash_type))
    mean, variance = _moments(wide, tuple(range(axis_in(x.ndim, axis), x.ndim)))
    inverse = 1 / np.sqrt(variance + epsilon)
    scaled = cast((wide - mean) * inverse, x.dtype) * scale
    return scaled if bias is None else scaled + bias, cast(mean, stash_type), cast(inverse, stash_type)


@operator("LpNormalization")
def lp_normalisation(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    norm = abs(x).sum(axis, keepdims=True) if p == 1 else np.sqrt((x * x).sum(axis, keepdims=True))
    return np.where(norm == 0, 0, x / norm)


@operator("LRN")
def local_response(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    squares = padded(x * x, [((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    first, *others = (along(squares, 1, slice(at, at + x.shape[1])) for at in range(size))
    base = bias + alpha / size * sum(others, first)
    return x / (np.sqrt(base * np.sqrt(base)) if beta == 0.75 else base**beta)  # roots cost far less than a power
