"""How ONNX's convolutions and pools place their windows on the axes after the channels."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nbgraph.errors import ShapeError
from nbgraph.onnx.operators.values import Integers, Tensor, padded

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


class Axis(NamedTuple):
    size: int  # of the kernel
    stride: int
    dilation: int
    before: int
    after: int
    overhang: int = 0  # of the last window beyond the padding, where their number is rounded up

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def widths(self) -> tuple[int, int]:
        return self.before, self.after + self.overhang

    def count(self, extent: int) -> int:
        return (extent + sum(self.widths) - self.reach) // self.stride + 1

    def taps(self, extent: int) -> np.ndarray:
        """For each window, where its elements lie along the axis without its padding."""
        return np.arange(self.count(extent))[:, None] * self.stride + np.arange(self.size) * self.dilation - self.before

    def with_padding(self, total: int, auto_pad: AutoPad) -> "Axis":
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)


def as_given(kernel: Sequence[int], strides: Integers, dilations: Integers, pads: Integers) -> list[Axis]:
    rank, ones = len(kernel), [1] * len(kernel)
    pads = pads or [0] * 2 * rank
    axes = [
        Axis(*each) for each in zip(kernel, strides or ones, dilations or ones, pads[:rank], pads[rank:], strict=True)
    ]
    if any(min(axis.size, axis.stride, axis.dilation) < 1 for axis in axes):
        raise ShapeError(f"The kernel {kernel}, the strides {strides} and the dilations {dilations} must be positive")
    return axes


def placed(x: Tensor, given: Sequence[Axis], auto_pad: AutoPad, ceil_mode: int = 0) -> list[Axis]:
    if x.ndim != 2 + len(given):
        raise ShapeError(f"A kernel of {len(given)} axes needs an input of {2 + len(given)}, not of shape {x.shape}")
    axes = []
    for extent, axis in zip(x.shape[2:], given, strict=True):
        if auto_pad == "VALID":
            axis = axis.with_padding(0, auto_pad)
        elif auto_pad != "NOTSET":
            axis = axis.with_padding(max((extent - 1) // axis.stride * axis.stride + axis.reach - extent, 0), auto_pad)
        elif ceil_mode and (spare := (extent + sum(axis.widths) - axis.reach) % axis.stride):
            is_inside = axis.count(extent) * axis.stride < axis.before + extent  # is where one more would start
            axis = axis._replace(overhang=axis.stride - spare if is_inside else 0)
        axes.append(axis)
    return axes


def windows_of(x: Tensor, axes: Sequence[Axis], fill: Tensor = 0) -> Tensor:
    """A view with the axes of `x`, of which the last now count the windows, and then those of the kernel."""
    last = tuple(range(x.ndim - len(axes), x.ndim))
    reaches = tuple(axis.reach for axis in axes)
    every: Tensor = sliding_window_view(padded(x, [axis.widths for axis in axes], fill), reaches, last)
    steps = [axis.stride for axis in axes] + [axis.dilation for axis in axes]
    return every[(..., *(slice(None, None, step) for step in steps))]


def as_images(x: Tensor, axes: Sequence[Axis], fill: Tensor, most: Sequence[int]) -> tuple[Tensor, list[Axis]]:
    """For `ng.ops`, which takes two axes, and pads both sides of each alike, by at most so much."""
    is_even = all(0 <= axis.before == axis.widths[1] <= limit for axis, limit in zip(axes, most, strict=True))
    if not is_even:
        x = padded(x, [axis.widths for axis in axes], fill)
        axes = [Axis(axis.size, axis.stride, axis.dilation, 0, 0) for axis in axes]
    return (x, list(axes)) if len(axes) == 2 else (x[:, :, None], [Axis(1, 1, 1, 0, 0), *axes])
