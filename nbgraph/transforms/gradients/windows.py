"""The gradients of convolution and pooling, by way of the windows of the padded images."""

import math
from collections.abc import Sequence

from nbgraph.memory.layout import contiguous_strides
from nbgraph.primitives import Reduce, Window
from nbgraph.primitives.windows import AvgPool2d, Conv2d, MaxPool2d, Sliding
from nbgraph.transforms.gradients.cotangents import Placed
from nbgraph.transforms.gradients.rules import where_picked
from nbgraph.transforms.gradients.sweep import Pulled, Step, rule, through
from nbgraph.transforms.gradients.terms import Term, concatenate


def _windows(images: Term, sliding: Sliding, kernel: Sequence[int], fill: float) -> Term:
    """(N, C, output row, output column, row, column)"""
    places = sliding.places("", images.shape, tuple(kernel))
    for axis, width in enumerate(sliding.padding, 2):
        margin = images.tape.full(fill, (*images.shape[:axis], width, *images.shape[axis + 1 :]), images.dtype)
        images = concatenate([margin, images, margin], axis)
    steps = contiguous_strides(images.shape, 1)
    moves = [step * n for pair in (sliding.stride, sliding.dilation) for step, n in zip(steps[2:], pair, strict=True)]
    shape = (*images.shape[:2], *(n or 0 for n in places), *kernel)
    return images.apply(
        Window(shape, tuple(step * (n > 1) for step, n in zip((*steps[:2], *moves), shape, strict=True)))
    )


@rule(MaxPool2d)
def _max_pool(pool: MaxPool2d, step: Step) -> Pulled:
    return through(lambda x: _windows(x, pool.sliding, pool.kernel, -math.inf).apply(Reduce("max", (4, 5))), step)


@rule(AvgPool2d)
def _avg_pool(pool: AvgPool2d, step: Step) -> Pulled:
    return through(lambda x: _windows(x, pool.sliding, pool.kernel, 0).sum((4, 5)) / math.prod(pool.kernel), step)


@rule(Conv2d)
def _conv2d(conv: Conv2d, step: Step) -> Pulled:
    (x, weight, *_), g = step.operands, step.g
    return (
        _by_images(conv, step) if step.wanted[0] else None,
        _by_weight(conv, where_picked(x, g, [-3, -2, -1]), g, weight.shape),
        g.sum((0, 2, 3)),
    )


def _patches(conv: Conv2d, images: Term, weight: Sequence[int]) -> Term:
    """For each image and group, a matrix with a row for each tap of a filter, and a column for each place."""
    windows = _windows(images, conv.sliding, weight[2:], 0)
    matrices = (images.shape[0], conv.groups, math.prod(weight[1:]), math.prod(windows.shape[2:4]))
    return windows.transpose((0, 1, 4, 5, 2, 3)).reshape(matrices)


def _by_weight(conv: Conv2d, images: Term, g: Term, weight: Sequence[int]) -> Term:
    """One long product for each group, over all images and places."""
    patches = _patches(conv, images, weight)
    batch, groups, _, places = patches.shape
    rows = g.reshape((batch, groups, weight[0] // groups, places))
    left, right = (x.transpose((1, 2, 0, 3)).reshape((groups, x.shape[2], batch * places)) for x in (rows, patches))
    return (left @ right.mT).reshape(weight)


def _by_images(conv: Conv2d, step: Step) -> Term | Placed | None:
    """A convolution with the mirrored filters. With strides that would mostly multiply zeros, so windows are added."""
    (_, weight, *_), g, groups, sliding = step.operands, step.g, conv.groups, conv.sliding
    filters, members, *kernel = weight.shape
    rows, columns = (
        step * (n - 1) - pad for step, n, pad in zip(sliding.dilation, kernel, sliding.padding, strict=True)
    )
    grouped = weight.reshape((groups, filters // groups, members, *kernel))
    if sliding.stride == (1, 1) and min(rows, columns) >= 0:
        mirrored = grouped.transpose((0, 2, 1, 3, 4)).flip(3).flip(4)
        transposed = Conv2d(Sliding((1, 1), (rows, columns), sliding.dilation), groups)
        return g.apply(transposed, mirrored.reshape((groups * members, filters // groups, *kernel)))
    matrices = grouped.reshape((groups, filters // groups, members * math.prod(kernel)))
    only_images = step._replace(operands=step.operands[:1], wanted=[True])
    return through(lambda x: (matrices @ _patches(conv, x, weight.shape)).reshape(g.shape), only_images)[0]
