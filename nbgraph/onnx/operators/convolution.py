"""Convolutions of any rank, all of which run as `conv2d`."""

import math
from collections.abc import Sequence

import numpy as np

from nbgraph import ops
from nbgraph.errors import ShapeError
from nbgraph.onnx.operators.indexing import scatter_elements
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Integers, Tensor, integers, padded
from nbgraph.onnx.operators.windows import AutoPad, Axis, as_given, as_images, placed, windows_of


def _correlated(x: Tensor, filters: Tensor, bias: Tensor, axes: Sequence[Axis], groups: int) -> Tensor:
    if len(axes) > 2:
        # The windows along the first axis become images of the batch, and their elements channels.
        slabs = windows_of(np.moveaxis(x, 2, -1), axes[:1])
        batch, channels, *rest, depth, size = slabs.shape
        images = np.moveaxis(slabs, (-2, -1), (1, 3)).reshape(batch * depth, channels * size, *rest)
        merged = filters.reshape(len(filters), filters.shape[1] * size, *filters.shape[3:])
        result = _correlated(images, merged, bias, axes[1:], groups)
        return np.moveaxis(result.reshape(batch, depth, *result.shape[1:]), 1, 2)
    images, plane = as_images(x, axes, 0, [axis.before for axis in axes])
    _, strides, dilations, pads, *_ = zip(*plane, strict=True)
    result = ops.conv2d(
        images, filters if len(axes) == 2 else filters[:, :, None], bias, strides, pads, dilations, groups
    )
    return result if len(axes) == 2 else result[:, :, 0]


def _kernel_of(filters: Tensor, declared: Integers) -> Sequence[int]:
    if filters.ndim < 3 or (declared and tuple(declared) != filters.shape[2:]):
        raise ShapeError(f"Filters of shape {filters.shape} do not have the kernel {declared or 'of an axis or more'}")
    return tuple(filters.shape[2:])


@operator("Conv")
def convolution(
    x: Tensor,
    filters: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Integers = None,
    group: int = 1,
    kernel_shape: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> Tensor:
    axes = placed(x, as_given(_kernel_of(filters, kernel_shape), strides, dilations, pads), auto_pad)
    return _correlated(x, filters, bias, axes, group)


def _spread(x: Tensor, axis: int, stride: int) -> Tensor:
    """With zeros after each element, so that they lie this far apart."""
    if stride == 1:
        return x
    gaps = padded(np.expand_dims(x, axis + 1), [(0, stride - 1), *[(0, 0)] * (x.ndim - 1 - axis)])
    return gaps.reshape(*x.shape[:axis], x.shape[axis] * stride, *x.shape[axis + 1 :])


@operator("ConvTranspose")
def transposed_convolution(
    x: Tensor,
    filters: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Integers = None,
    group: int = 1,
    kernel_shape: Integers = None,
    output_padding: Integers = None,
    output_shape: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> Tensor:
    """The convolution of the spread input with the filters turned round."""
    kernel, axes = _kernel_of(filters, kernel_shape), []
    given = as_given(kernel, strides, dilations, None if auto_pad == "VALID" else pads)
    extras = output_padding or [0] * len(kernel)
    for at, (extent, axis, extra) in enumerate(zip(x.shape[2:], given, extras, strict=True)):
        whole = (extent - 1) * axis.stride + axis.reach + extra
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[at - len(kernel)] if output_shape else extent * axis.stride
            # What is wanted beyond the whole is added at the end.
            axis = axis.with_padding(max(whole - wanted, 0), auto_pad)
            extra += max(wanted - whole, 0)
        x = _spread(x, 2 + at, axis.stride)
        before, after = axis.reach - 1 - axis.before, axis.reach - axis.stride - axis.after + extra
        axes.append(Axis(axis.size, 1, axis.dilation, before, after))
    channels, members = filters.shape[:2]
    turned = np.flip(filters, tuple(range(2, filters.ndim))).reshape(group, channels // group, members, *kernel)
    return _correlated(x, turned.swapaxes(1, 2).reshape(group * members, channels // group, *kernel), bias, axes, group)


@operator("Col2Im")
def columns_to_image(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> Tensor:
    """Adds each element of each window to its pixel. What lies in the padding goes to a spare one."""
    image, kernel = integers(image_shape), integers(block_shape)
    pixels, size = math.prod(image), math.prod(kernel)
    places = windows_of(np.arange(pixels).reshape(image), as_given(kernel, strides, dilations, pads), pixels)
    blocks = x.reshape(len(x), x.shape[1] // size, places.size)
    zeros = np.broadcast_to(x.dtype.type(0), (*blocks.shape[:2], pixels + 1))
    indices = np.broadcast_to(places.reshape(-1, size).T.ravel(), blocks.shape)
    return scatter_elements(zeros, indices, blocks, axis=2, reduction="add")[..., :-1].reshape(
        *blocks.shape[:2], *image
    )
