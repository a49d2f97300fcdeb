"""The order in which NumPy lays out the axes of a new array, given the arrays that it is computed from.

An order lists the axes from the outermost to the innermost.
"""

import functools
from collections.abc import Sequence

import numpy as np

from nbgraph.memory.layout import Layout, contiguous_strides

Order = tuple[int, ...]


def c_order(shape: Sequence[object]) -> Order:
    return tuple(range(len(shape)))


@functools.cache
def inverse(order: Order) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


@functools.lru_cache(maxsize=1024)
def dense(shape: tuple[int, ...], dtype: np.dtype, order: Order | None = None) -> Layout:
    """The layout of a new array whose axes lie in this order, or in C's."""
    stored = [shape[axis] for axis in order] if order else shape
    layout = tuple.__new__(Layout, (tuple(stored), contiguous_strides(stored, dtype.itemsize), dtype, 0))
    return layout.select_axes(inverse(order)) if order else layout


@functools.lru_cache(maxsize=1024)
def allocated(shape: tuple[int, ...], dtype: np.dtype, order: Order) -> Layout:
    """As `dense`, but as NumPy itself has it: an empty array's strides are 0, which shows in `joined_order`."""
    return Layout(shape, (0,) * len(shape), dtype) if 0 in shape else dense(shape, dtype, order)


def own_order(layout: Layout) -> Order:
    """The order of a copy that keeps its original's: `order="K"`."""
    axes = tuple(range(len(layout.shape)))
    if len(axes) < 2 or layout.is_contiguous:
        return axes
    if layout.select_axes(axes[::-1]).is_contiguous:
        return axes[::-1]
    return tuple(sorted(axes, key=lambda axis: -abs(layout.strides[axis])))


def common_order(layouts: Sequence[Layout]) -> Order:
    """The order of a ufunc's result. An axis moves inwards past another only if no operand objects."""
    if (rank := len(layouts[0].shape)) < 2:
        return (0,) * rank
    return _common_order(*[_moves(shape, strides) if 1 in shape else strides for shape, strides, _, _ in layouts])


def _moves(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    return tuple([0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True)])


@functools.lru_cache(maxsize=1024)
def _common_order(*operands: tuple[int, ...]) -> Order:
    """An operand has a vote on two axes only if it moves along both. No extent has a say, so batch sizes share this."""
    order: list[int] = []
    for axis in reversed(range(len(operands[0]))):
        place = 0
        for position, other in enumerate(order):
            votes = [abs(moves[other]) > abs(moves[axis]) for moves in operands if moves[axis] and moves[other]]
            if not all(votes):
                break
            place = position + 1 if votes else place
        order.insert(place, axis)
    return tuple(order)


def joined_order(layouts: Sequence[Layout]) -> Order:
    """The order of a concatenation, for which NumPy sorts from the other end and lets zero strides count."""
    order: list[int] = []
    for axis in range(len(layouts[0].shape)):
        place = len(order)
        for position in reversed(range(len(order))):
            other = order[position]
            votes = [
                abs(x.strides[axis]) > abs(x.strides[other]) for x in layouts if x.shape[other] != 1 != x.shape[axis]
            ]
            if not all(votes):
                break
            place = position if votes else place
        order.insert(place, axis)
    return tuple(order)
