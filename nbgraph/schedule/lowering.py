"""From nodes to tensors: which views are granted, and which tensors must be in memory whatever fusion decides."""

import dataclasses
from collections.abc import Collection

from nbgraph.graph import nodes_of
from nbgraph.loops.tensors import Alias, Fold, Join, Map, Produced, Run, Tensor, Uniform, View, Write
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, dense
from nbgraph.primitives import AddUpdate, Forward, Hosted, Input, Node, Value, ViewPrimitive
from nbgraph.primitives.base import copied
from nbgraph.schedule.request import Request


def _c_order(value: Value) -> Order:
    return tuple(range(len(value.type.shape)))


class Lowered:
    """Each new tensor takes the axis order that NumPy would give it, so that its kernel walks memory forwards.

    `refused` names the views of updated values that must be copies.
    """

    def __init__(self, request: Request, refused: Collection[Node] = ()) -> None:
        self.request, self._refused = request, refused
        self.views: dict[Value, View] = {}
        self.makers: dict[Tensor, Node] = {}
        self.inputs: dict[Node, Tensor] = {}
        self.results: dict[Tensor, Layout] = {}
        self.copied_out: dict[Tensor, Value] = {}  # the results that are copies, and of what
        self.required: set[Tensor] = set()
        self.dynamic: set[Value] = set()  # by a mark, and not yet by what follows from one
        self.parents: dict[Value, Value] = {}  # of the values that are views
        self.old: set[Tensor] = set()  # the memory of updated values, as it is before the update

        nodes = nodes_of([*(output.value for output in request.outputs), *request.effects])
        self._updated = {node.inputs[0] for node in nodes if isinstance(node.operation, AddUpdate)}
        orders = {value: order or _c_order(value) for value, order in request.outputs}
        for node in nodes:
            self._add(node, None if isinstance(node.operation, AddUpdate) else orders.get(node.outputs[0]))
        self._claimed = {self.views[value].base.root for value in self.dynamic}
        self._claimed.update(self.views[node.outputs[0]].base for node in self.inputs)
        for value, order in request.outputs:
            self._give(value, order or _c_order(value))
        self._require(nodes)

    def _made_by(self, node: Node, view: View) -> View:
        pending = [view.base]
        while pending:
            if (tensor := pending.pop()) not in self.makers:
                self.makers[tensor] = node
                pending += (*(operand.base for operand in tensor.operands), *tensor.after)
        return view

    def _in_memory(self, value: Value) -> View:
        """A number that kernels would hold as a constant gets memory, for one who must have that."""
        view = self.views[value]
        return copied(view, _c_order(value)) if isinstance(view.base, Uniform) else view

    def _add(self, node: Node, order: Order | None) -> None:
        primitive, value = node.operation, node.outputs[0]
        needs_memory = isinstance(primitive, Hosted | Forward)
        operands = [self._in_memory(x) if needs_memory else self.views[x] for x in node.inputs]
        if order is None:
            order = primitive.order(value.type, *(operand.layout for operand in operands))
        first, *others = primitive.lower_all(node.types, order, *operands)
        if isinstance(primitive, Input):
            self.inputs[node] = first.base
            first = copied(first, _c_order(value)) if primitive.copy else first
        elif isinstance(primitive, ViewPrimitive):
            first = self._granted(node, first, operands, order)
        elif isinstance(primitive, AddUpdate) and not primitive.beta:  # it still comes after the delta that it ignores
            first = View(dataclasses.replace(first.base, after=(operands[1].base,)), first.layout)
        for view in (first, *others):
            self._made_by(node, view)
        self.views.update(zip(node.outputs, (first, *others), strict=False))

        if value in self._updated:
            self.old.add(first.base)
        if isinstance(primitive, Forward | Hosted):
            is_dynamic = primitive.adopts if isinstance(primitive, Hosted) else primitive.is_dynamic
            marks_input = primitive.keeps if isinstance(primitive, Hosted) else primitive.makes_input_dynamic
            self.dynamic.update([value] * is_dynamic, node.inputs[:1] * marks_input)
        if node.source in self.request.dynamic and not isinstance(primitive, Input):
            self.dynamic.add(value)

    def _granted(self, node: Node, view: View, operands: list[View], order: Order) -> View:
        """A view is a step of its own where its time matters, and else vanishes into the layouts of its readers."""
        request, primitive, (source, *earlier) = self.request, node.operation, operands
        after = tuple(each.base for each in earlier)
        if view.base is source.base and not isinstance(view.base, Uniform):
            here, there = request.device_of(node), request.device_of(node.inputs[0].node)
            is_forward, is_old = isinstance(primitive, Forward), view.base in self.old
            adopts = isinstance(primitive, Forward) and primitive.adopts
            is_refused = node in self._refused or (is_old and (adopts or here != there))
            if not is_refused and here.shares_memory_with(there):
                self.parents[node.outputs[0]] = node.inputs[0]
                if request.fuses and not (is_forward or is_old or request.priority_of(node)):
                    return view
                alias = Alias(view.layout.shape, view.layout.dtype, (view,), view.base.root, after=after)
                self.old.update([alias] * is_old)
                return View(alias, view.layout)
            view = copied(view, order)
        if isinstance(primitive, Forward):
            view = View(dataclasses.replace(view.base, after=after), view.layout)
            self.required.add(view.base)
        return view

    def _give(self, value: Value, order: Order) -> None:
        """A result belongs to the caller, so it must be the whole of a tensor that nothing else has a claim on."""
        view = self.views[value]
        root = view.base.root
        is_whole = view.layout.size == root.size and view.layout.select_axes(order).is_contiguous
        is_free = (
            isinstance(root, Map | Fold | Join | Produced) and root not in self._claimed and root not in self.results
        )
        if not (is_whole and is_free):
            root = self._made_by(value.node, copied(view, order)).base
            self.copied_out[root] = value
        self.results[root] = dense(value.type.extents, value.type.dtype, order)

    def _require(self, nodes: list[Node]) -> None:
        request = self.request
        self.required.update(self.results, (self.views[value].base for value in request.effects))
        for node in nodes:
            if not request.fuses or request.priority_of(node) or isinstance(node.operation, Input):
                self.required.update(self.views[value].base for value in node.outputs)
        for tensor, node in self.makers.items():
            self.required.update(tensor.after, [tensor] * isinstance(tensor, Write))
            for base, _ in tensor.operands:
                if isinstance(tensor, Alias | Run) or request.device_of(self.makers[base]) != request.device_of(node):
                    self.required.add(base)
