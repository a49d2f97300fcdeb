"""The words in which primitives and the scheduler make tensors. Each gives a view, with its axes where they belong."""

from collections.abc import Sequence

import numpy as np

from nbgraph.loops.scalars import CAST
from nbgraph.loops.tensors import Map, Tensor, Uniform, View
from nbgraph.memory.order import Order, c_order, dense, inverse


def uniform(number: np.generic, shape: tuple[int, ...]) -> View:
    layout = dense((), number.dtype)._with(shape, (0,) * len(shape), 0)
    return View(Uniform((), layout.dtype, (), number), layout)


def arranged(view: View, axes: Sequence[int]) -> View:
    layout = view.layout.select_axes(axes)
    return view if layout is view.layout else View(view.base, layout)


def restored(tensor: Tensor, order: Order) -> View:
    """A tensor that was computed with its axes in this order, with each back in its place."""
    return arranged(tensor.whole(), inverse(order))


def mapped(function: str, dtype: np.dtype, order: Order, *operands: View) -> View:
    if len(order) < 2 or order == c_order(order):
        return Map(operands[0].layout.shape, dtype, operands, function).whole()
    views = tuple(arranged(operand, order) for operand in operands)
    return restored(Map(views[0].layout.shape, dtype, views, function), order)


def copied(view: View, order: Order) -> View:
    return mapped(CAST, view.layout.dtype, order, view)
