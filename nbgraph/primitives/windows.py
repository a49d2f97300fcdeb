"""The primitives that slide a window over NCHW images. Each is a fold of a view whose strides overlap."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.errors import DTypeError, ShapeError
from nbgraph.graph import Shape, Type
from nbgraph.loops.building import arranged, copied, mapped, restored, uniform
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.tensors import Fold, Join, View
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, dense, inverse
from nbgraph.memory.views import view_from
from nbgraph.primitives.base import Primitive, listed

Pair = tuple[int, int]
"""Along the height, and along the width."""

CHANNELS_LAST = (0, 2, 3, 1)


@dataclass(frozen=True)
class Sliding:
    """How a window moves. The windows of images have the axes (N, C, output row, output column, row, column)."""

    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)

    def places(self, user: str, images: Shape, kernel: Shape) -> Shape:
        """The height and width of the result."""
        found: list[int | None] = []
        for axis, (extent, size) in enumerate(zip(images[2:], kernel, strict=True)):
            if extent is None or size is None:
                found.append(None)
                continue
            room, reach = extent + 2 * self.padding[axis], (size - 1) * self.dilation[axis] + 1
            if reach > room:
                raise ShapeError(
                    f"{user}: a window spans {reach} {('rows', 'columns')[axis]}, and the padded image has only "
                    f"{room}. Use more padding or a smaller kernel."
                )
            found.append((room - reach) // self.stride[axis] + 1)
        return tuple(found)

    def _windows(self, padded: Layout, kernel: tuple[int, ...]) -> Layout:
        places, moves, steps = [], [], []
        for axis, size in enumerate(kernel):
            extent, stride = padded.shape[2 + axis], padded.strides[2 + axis]
            places.append((extent - (size - 1) * self.dilation[axis] - 1) // self.stride[axis] + 1)
            moves.append(stride * min(self.stride[axis], extent))  # a longer one is never made, and might overflow
            steps.append(stride * min(self.dilation[axis], extent))
        shape, strides = (*padded.shape[:2], *places, *kernel), (*padded.strides[:2], *moves, *steps)
        return Layout(shape, strides, padded.dtype, padded.offset)

    def of_array(self, images: np.ndarray, kernel: tuple[int, ...], fill: float) -> np.ndarray:
        rows, columns = self.padding
        batch, channels, height, width = images.shape
        padded = np.full((batch, channels, height + 2 * rows, width + 2 * columns), fill, images.dtype)
        padded[:, :, rows : rows + height, columns : columns + width] = images
        return view_from(padded, self._windows(Layout.of(padded), kernel), writeable=False)

    def of_view(self, images: View, kernel: tuple[int, ...], fill: float, order: Order = (0, 1, 2, 3)) -> View:
        """The padded images have their axes in this order in memory."""
        images = arranged(images, order)
        for axis in (3, 2):
            images = _padded(images, order.index(axis), self.padding[axis - 2], fill)
        return View(images.base, self._windows(images.layout.select_axes(inverse(order)), kernel))


def _padded(view: View, axis: int, width: int, fill: float) -> View:
    if not width:
        return view
    shape, dtype = view.layout.shape, view.layout.dtype
    before, after = shape[:axis], shape[axis + 1 :]
    margin = uniform(dtype.type(fill), (*before, width, *after))
    return Join((*before, shape[axis] + 2 * width, *after), dtype, (margin, view, margin), axis).whole()


def _in_groups(view: View, axis: int, groups: int) -> View:
    """With this axis split into the groups and the members of each."""
    shape, strides = list(view.layout.shape), list(view.layout.strides)
    members = shape[axis] // groups
    shape[axis : axis + 1], strides[axis : axis + 1] = (groups, members), (members * strides[axis], strides[axis])
    return View(view.base, Layout(shape, strides, view.layout.dtype, view.layout.offset))


def _spread(view: View, axes: tuple[int, ...], shape: tuple[int, ...]) -> View:
    """With its axes at these places of a shape, and repeated along the others."""
    strides = dict(zip(axes, view.layout.strides, strict=True))
    steps = [strides.get(axis, 0) for axis in range(len(shape))]
    return View(view.base, Layout(shape, steps, view.layout.dtype, view.layout.offset))


@dataclass(frozen=True)
class Conv2d(Primitive):
    """The cross-correlation of images (N, C, H, W) with filters (O, C / groups, KH, KW), plus a bias (O,) if given."""

    sliding: Sliding = Sliding()
    groups: int = 1

    def infer(self, *operands: Type) -> Type:
        x, weight, *bias = operands
        user = f"conv2d of shapes {listed([operand.shape for operand in operands])}"
        if any(operand.dtype != x.dtype for operand in operands):
            raise DTypeError(f"conv2d does not take {', '.join(map(str, operands))}. Convert with astype.")
        if len(x.shape) != 4 or len(weight.shape) != 4:
            raise ShapeError(
                f"{user}: the images must be (batch, channels, height, width), and the weight (filters, channels of "
                "a group, height, width). For one image, add an axis with x[None]."
            )
        (batch, channels, *_), (filters, members, *kernel) = x.shape, weight.shape
        if members is not None and channels not in (None, members * self.groups):
            raise ShapeError(
                f"{user}: the images have {channels} channels, but with groups={self.groups} the weight takes "
                f"{members * self.groups}. Change groups, or transpose an operand to put its channels second."
            )
        if filters is not None and filters % self.groups:
            raise ShapeError(f"{user}: {filters} filters do not make {self.groups} equal groups. Change groups.")
        if 0 in kernel:
            raise ShapeError(f"{user}: the kernel is empty. Give it at least one row and one column.")
        if any(len(b.shape) != 1 or len({b.shape[0], filters} - {None}) > 1 for b in bias):
            raise ShapeError(f"{user}: the bias must have shape ({filters},), one number for each filter. Reshape it.")
        return Type((batch, filters, *self.sliding.places(user, x.shape, tuple(kernel))), x.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        """One matmul for each place in the kernel."""
        x, weight, *bias = operands
        windows = self.sliding.of_array(x, weight.shape[2:], 0)
        (batch, _, height, width, *kernel), (filters, members, *_) = windows.shape, weight.shape
        total = np.zeros((batch, self.groups, filters // self.groups, height * width), x.dtype)
        for row, column in np.ndindex(*kernel):
            taps = weight[..., row, column].reshape(self.groups, filters // self.groups, members)
            total += taps @ windows[..., row, column].reshape(batch, self.groups, members, height * width)
        result = total.reshape(batch, filters, height, width)
        return result + bias[0][:, None, None] if bias else result

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        """The loops are (N, group, filter, output row, output column), then (channel, row, column).

        With the channels last, the groups and filters are the last of the first five, and the channels the last of all.
        """
        x, weight, *bias = operands
        batch, filters, *places = result.extents
        stored, loops = (
            (CHANNELS_LAST, (0, 3, 4, 1, 2, 6, 7, 5)) if order == CHANNELS_LAST else ((0, 1, 2, 3), range(8))
        )
        if order == CHANNELS_LAST and x.layout.strides[1] != x.layout.dtype.itemsize and not any(self.sliding.padding):
            x = copied(x, order)
        windows = _in_groups(self.sliding.of_view(x, weight.layout.shape[2:], 0, stored), 1, self.groups)
        extents = (batch, self.groups, filters // self.groups, *places, *weight.layout.shape[1:])
        factors = (
            arranged(_spread(_in_groups(weight, 0, self.groups), (1, 2, 5, 6, 7), extents), loops),
            arranged(_spread(windows, (0, 1, 5, 3, 4, 6, 7), extents), loops),
        )
        fold = Fold(factors[0].layout.shape[:5], result.dtype, factors, "dot")
        total = View(fold, dense(result.extents, result.dtype, stored))
        return mapped("add", result.dtype, order, total, _spread(bias[0], (1,), result.extents)) if bias else total


@dataclass(frozen=True)
class _Pool(Primitive):
    kernel: Pair
    sliding: Sliding

    def infer(self, *operands: Type) -> Type:
        (x,) = operands
        user = f"{self.name} of shape {x.shape} with kernel {self.kernel}"
        if len(x.shape) != 4:
            raise ShapeError(
                f"{user}: the images must be (batch, channels, height, width). For one image, add an axis with x[None]."
            )
        if 0 in x.shape[2:]:
            raise ShapeError(f"{user}: the images have no pixels, so there is no answer. Handle the empty case first.")
        return Type((*x.shape[:2], *self.sliding.places(user, x.shape, self.kernel)), x.dtype)

    def _folded(self, reduction: str, order: Order, x: View) -> View:
        """The padding is the reduction's identity."""
        dtype = x.layout.dtype
        windows = self.sliding.of_view(x, self.kernel, REDUCTIONS[reduction].identity(dtype), order)
        windows = arranged(windows, (*order, 4, 5))
        return restored(Fold(windows.layout.shape[:4], dtype, (windows,), reduction), order)

    def _reduced(self, reduction: str, x: np.ndarray) -> np.ndarray:
        identity, combine = REDUCTIONS[reduction].identity(x.dtype), getattr(np, REDUCTIONS[reduction].function)
        windows = self.sliding.of_array(x, self.kernel, identity)
        return np.ascontiguousarray(combine.reduce(windows, (4, 5), initial=identity))


class MaxPool2d(_Pool):
    """The largest element of each window, or a NaN if it has one. The padding never wins."""

    @property
    def name(self) -> str:
        return "max_pool2d"

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return self._reduced("max", operands[0])

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return self._folded("max", order, operands[0])


class AvgPool2d(_Pool):
    """The mean of each window of floats. The padding counts, as zeros."""

    @property
    def name(self) -> str:
        return "avg_pool2d"

    def infer(self, *operands: Type) -> Type:
        if operands[0].dtype.kind != "f":
            raise DTypeError(f"avg_pool2d does not take {operands[0]}. Convert with astype.")
        return super().infer(*operands)

    def evaluate(self, *operands: np.ndarray) -> Any:
        return self._reduced("sum", operands[0]) / math.prod(self.kernel)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        count = uniform(result.dtype.type(math.prod(self.kernel)), result.extents)
        return mapped("divide", result.dtype, order, self._folded("sum", order, operands[0]), count)
