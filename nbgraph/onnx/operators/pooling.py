"""Pools of any rank. Those of one or two axes without dilation run as `ng.ops`'s, which keep the channels last."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbgraph import ops
from nbgraph.errors import UnsupportedError
from nbgraph.onnx.operators.indexing import scatter_elements
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Integers, Tensor, integers, lowest, on_axis
from nbgraph.onnx.operators.windows import AutoPad, Axis, as_given, as_images, placed, windows_of


def _pooled(x: Tensor, axes: Sequence[Axis], fill: Any, pool: Callable[..., Any], reduce: Callable[..., Any]) -> Tensor:
    if len(axes) > 2 or any(axis.dilation > 1 for axis in axes):
        return reduce(windows_of(x, axes, fill), tuple(range(-len(axes), 0)))
    images, plane = as_images(x, axes, fill, [axis.size // 2 for axis in axes])
    kernel, strides, _, pads, *_ = zip(*plane, strict=True)
    result = pool(images, kernel, strides, pads)
    return result if len(axes) == 2 else result[:, :, 0]


def _means(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """The padding counts."""
    return _pooled(x, axes, 0, ops.avg_pool2d, np.mean)


@operator("AveragePool", remark="what overhangs the padding never counts, as in PyTorch")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> Tensor:
    axes, shares = placed(x, as_given(kernel_shape, strides, dilations, pads), auto_pad, ceil_mode), []
    for extent, axis in zip(x.shape[2:], axes, strict=True):
        if count_include_pad and axis.overhang and axis.dilation > 1:
            raise UnsupportedError(
                "AveragePool: ONNX and its runtimes disagree on how much of a dilated window counts where ceil_mode "
                "lets it overhang the padding. Set count_include_pad=0, or give pads that the windows fit."
            )
        low, high = (-axis.before, extent + axis.after) if count_include_pad else (0, extent)
        taps = axis.taps(extent)
        shares.append(((low <= taps) & (taps < high)).mean(1))
    counted = functools.reduce(np.multiply.outer, shares)
    return _means(x, axes) if (counted == 1).all() else _means(x, axes) * (1 / counted).astype(x.dtype)


@operator("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Integers = None,
    p: int = 2,
    pads: Integers = None,
    strides: Integers = None,
) -> Tensor:
    axes = placed(x, as_given(kernel_shape, strides, dilations, pads), auto_pad, ceil_mode)
    return (_means(abs(x) ** p, axes) * math.prod(kernel_shape)) ** (1 / p)


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Integers = None,
    pads: Integers = None,
    storage_order: int = 0,
    strides: Integers = None,
    outputs: int,
) -> Any:
    axes = placed(x, as_given(kernel_shape, strides, dilations, pads), auto_pad, ceil_mode)
    largest = _pooled(x, axes, lowest(x.dtype), ops.max_pool2d, np.max)
    return largest if outputs == 1 else (largest, _winners(x, largest, axes, storage_order))


def _winners(x: Tensor, largest: Tensor, axes: Sequence[Axis], is_column_major: int) -> Tensor:
    """Where in the flat input each window's first largest element lies."""
    pixels, kernel = math.prod(x.shape[2:]), tuple(range(-len(axes), 0))
    places = windows_of(np.arange(pixels).reshape(x.shape[2:]), axes, pixels)
    windows = windows_of(x, axes)
    is_winner = (windows == np.expand_dims(largest, kernel)) | (windows != windows)
    first = np.where(is_winner, places, pixels).min(kernel)
    if is_column_major:
        first = np.ravel_multi_index(np.unravel_index(first, x.shape[2:]), x.shape[2:], order="F")
    return first + on_axis(np.arange(math.prod(x.shape[:2])) * pixels, 1, x.ndim).reshape(
        *x.shape[:2], *[1] * len(axes)
    )


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor = None,
    *,
    kernel_shape: Sequence[int],
    pads: Integers = None,
    strides: Integers = None,
) -> Tensor:
    pairs = zip(x.shape[2:], as_given(kernel_shape, strides, None, pads), strict=True)
    shape = [*x.shape[:2], *((extent - 1) * axis.stride + axis.size - sum(axis.widths) for extent, axis in pairs)]
    shape = shape if output_shape is None else integers(output_shape)
    zeros = np.broadcast_to(x.dtype.type(0), math.prod(shape))
    return scatter_elements(zeros, indices.reshape(-1), x.reshape(-1)).reshape(shape)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return (abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)
