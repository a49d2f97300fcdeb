"""Operators on integers that stand for real numbers, by a scale and a zero point."""

from typing import Any

import numpy as np

from nbgraph.onnx.operators.convolution import convolution
from nbgraph.onnx.operators.indexing import gather
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor, cast, on_axis, scalar

_INT32 = np.dtype(np.int32)


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point is one for the tensor, one for each place along an axis, or one for each block."""
    if parameter.size == 1:
        return scalar(parameter)
    if block_size:
        return gather(parameter, np.arange(x.shape[axis]) // block_size, axis=axis)
    return on_axis(parameter, axis, x.ndim) if parameter.ndim == 1 else parameter


def _centred(x: Tensor, zero: Tensor, axis: int, block_size: int = 0) -> Tensor:
    return cast(x, _INT32) if zero is None else cast(x, _INT32) - cast(_spread(zero, x, axis, block_size), _INT32)


def _saturated(steps: Tensor, zero: Tensor) -> Tensor:
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(steps) + zero.astype(steps.dtype), limits.min, limits.max).astype(zero.dtype)


@operator("QuantizeLinear")
def quantise(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Any = np.uint8,
    precision: np.dtype | None = None,
    saturate: int = 1,
) -> Tensor:
    dtype = np.result_type(scale.dtype, np.float32) if precision is None else precision
    steps = cast(x, dtype) / cast(_spread(scale, x, axis, block_size), dtype)
    return _saturated(steps, np.dtype(output_dtype).type(0) if zero is None else _spread(zero, x, axis, block_size))


@operator("DequantizeLinear")
def dequantise(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: np.dtype | None = None,
) -> Tensor:
    dtype = scale.dtype if output_dtype is None else output_dtype
    return _centred(x, zero, axis, block_size).astype(dtype) * cast(_spread(scale, x, axis, block_size), dtype)


@operator("MatMulInteger")
def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Tensor:
    return np.matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))


@operator("QLinearMatMul")
def quantised_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    total = integer_matmul(a, b, a_zero, b_zero)
    factor = _spread(a_scale, a, -2) * _spread(b_scale, b, -1) / _spread(scale, total, -2)
    return _saturated(total.astype(factor.dtype) * factor, _spread(zero, total, -2))


@operator("ConvInteger", forwards=convolution)
def integer_convolution(
    x: Tensor, filters: Tensor, x_zero: Tensor = None, zeros: Tensor = None, **window: Any
) -> Tensor:
    return convolution(_centred(x, x_zero, 1), _centred(filters, zeros, 0), **window)


@operator("QLinearConv", forwards=convolution)
def quantised_convolution(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    filters: Tensor,
    scales: Tensor,
    zeros: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor = None,
    **window: Any,
) -> Tensor:
    total = convolution(_centred(x, x_zero, 1), _centred(filters, zeros, 0), bias, **window)
    factor = scalar(x_scale) * _spread(scales, total, 1) / scalar(scale)
    return _saturated(total.astype(factor.dtype) * factor, scalar(zero))
