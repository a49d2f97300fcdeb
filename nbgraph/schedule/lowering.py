"""From nodes to tensors, and the tensors that must exist in memory whatever fusion decides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nbgraph.graph import nodes_of
from nbgraph.loops.tensors import Given, Tensor, Uniform, View
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, dense
from nbgraph.primitives import Input, Node, Value
from nbgraph.primitives.base import copied


class Output(NamedTuple):
    """A value that a call returns, with its axes in this order in memory, or else lends to a callback."""

    value: Value
    order: Order | None = None
    callback: Callable[[np.ndarray], object] | None = None


@dataclass
class Lowered:
    views: dict[Value, View] = field(default_factory=dict)
    makers: dict[Tensor, Node] = field(default_factory=dict)
    inputs: dict[Node, Tensor] = field(default_factory=dict)
    results: dict[Tensor, Layout] = field(default_factory=dict)
    lent: dict[int, View] = field(default_factory=dict)  # by the position of the output
    pinned: set[Tensor] = field(default_factory=set)  # in the arena, because the user said so

    @property
    def required(self) -> set[Tensor]:
        return {*self.results, *self.pinned, *(view.base for view in self.lent.values())}

    def _made_by(self, node: Node, view: View) -> View:
        pending = [view.base]
        while pending:
            if (tensor := pending.pop()) not in self.makers:
                self.makers[tensor] = node
                pending += (operand.base for operand in tensor.operands)
        return view

    def add(self, node: Node, order: Order | None) -> None:
        (value,) = node.outputs
        primitive, operands = node.operation, [self.views[operand] for operand in node.inputs]
        if order is None:
            order = primitive.order(value.type, *(operand.layout for operand in operands))
        view = primitive.lower(value.type, order, *operands)
        if isinstance(primitive, Input):
            self.inputs[node] = view.base
            if primitive.copy:
                view = copied(view, _c_order(value))
                self.pinned.add(view.base)
        self.views[value] = self._made_by(node, view)

    def lend(self, position: int, value: Value) -> None:
        view = self.views[value]
        if isinstance(view.base, Uniform):
            view = self.views[value] = self._made_by(value.node, copied(view, _c_order(value)))
        self.lent[position] = view

    def give(self, value: Value, order: Order) -> None:
        """A result belongs to the caller, so it must be the whole of a tensor that nothing else has a claim on."""
        view, layout = self.views[value], dense(value.type.extents, value.type.dtype, order)
        is_whole = view.layout.size == view.base.size and view.layout.select_axes(order).is_contiguous
        is_free = not (isinstance(view.base, Given | Uniform) or view.base in self.pinned or view.base in self.results)
        if not (is_whole and is_free):
            view = self._made_by(value.node, copied(view, order))
        self.results[view.base] = layout


def _c_order(value: Value) -> Order:
    return tuple(range(len(value.type.shape)))


def lower(outputs: Sequence[Output]) -> Lowered:
    """Each new tensor takes the axis order that NumPy would give it, so that its kernel walks memory forwards."""
    lowered = Lowered()
    orders = {
        output.value.node: output.order or _c_order(output.value) for output in outputs if output.callback is None
    }
    for node in nodes_of(output.value for output in outputs):
        lowered.add(node, orders.get(node))
    for position, output in enumerate(outputs):
        if output.callback is not None:
            lowered.lend(position, output.value)
        else:
            lowered.give(output.value, output.order or _c_order(output.value))
    return lowered
