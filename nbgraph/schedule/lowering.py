"""From nodes to tensors: which views are granted, and which tensors must be in memory whatever fusion decides."""

import dataclasses
import operator
from collections import Counter
from collections.abc import Collection

from nbgraph.graph import nodes_of
from nbgraph.loops.building import copied
from nbgraph.loops.tensors import Alias, Blank, Computed, Produced, Run, Successor, Tensor, Uniform, View, Write
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, c_order, dense, own_order
from nbgraph.primitives import (
    AddUpdate,
    Assign,
    Cast,
    Control,
    Copy,
    Elementwise,
    Forward,
    Full,
    Hosted,
    Input,
    Matmul,
    Node,
    Reduce,
    Span,
    Value,
    ViewPrimitive,
    Window,
)
from nbgraph.primitives.windows import CHANNELS_LAST
from nbgraph.schedule.images import with_channels_last
from nbgraph.schedule.nesting import Nested, Schedule, nested
from nbgraph.schedule.request import Request
from nbgraph.schedule.versions import Versions

_LENDING = (Hosted, Forward)
_PLAIN = frozenset({Elementwise, Full, Cast, Copy, Reduce, Matmul})
_LAYOUT = operator.attrgetter("layout")
_STEPS = (Alias, Run, Nested)
_OWN_MEMORY = (Computed, Produced, Blank)


def _c_order(value: Value) -> Order:
    return c_order(value.type.shape)


def _viewed_input(value: Value) -> Node:
    while value.node.inputs:
        value = value.node.inputs[0]
    return value.node


class Lowered:
    """Each new tensor takes the axis order that NumPy would give it, so that its kernel walks memory forwards.

    `refused` names the views of updated values that must be copies.
    """

    def __init__(self, request: Request, schedule: Schedule, refused: Collection[Node] = ()) -> None:
        self.request, self._schedule, self._refused = request, schedule, refused
        self.versions = Versions()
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
        self.devices = {node: request.notes[node.source].device or request.device for node in nodes}
        self._updated = {node.inputs[0] for node in nodes if type(node.operation) is AddUpdate}
        self._assigned = {_viewed_input(node.inputs[0]) for node in nodes if type(node.operation) is Assign}
        self._readers = Counter(value for node in nodes for value in node.inputs) if self._updated else None
        self._lent: set[Tensor] = set()  # memory that Python code may hold on to
        orders = {value: order or _c_order(value) for value, order in request.outputs}
        turned = with_channels_last(self.devices) if request.fuses else set()
        for node in nodes:
            order = orders.get(value := node.first, CHANNELS_LAST if node in turned else None)
            if type(node.operation) in _PLAIN and node.source not in request.dynamic:
                self._add_plain(value, order)
            else:
                self._add(value, None if type(node.operation) is AddUpdate else order)
        self._claimed = {self.views[value].base.root for value in self.dynamic}
        self._claimed.update(self.views[node.first].base for node in self.inputs)
        for value, order in request.outputs:
            self._give(value, order or _c_order(value))
        self._require(nodes)

    def _made_by(self, node: Node, view: View) -> View:
        pending, successors = [view.base], []
        while pending:
            if (tensor := pending.pop()) not in self.makers:
                self.makers[tensor] = node
                pending += [base for base, _ in tensor.operands]
                pending += tensor.after
                if isinstance(tensor, Successor):
                    pending.append(tensor.target.base)
                    successors.append(tensor)
        for successor in () if isinstance(node.operation, AddUpdate) else reversed(successors):
            self.versions.note(successor, successor if isinstance(successor, Write) else successor.after[0])
        return view

    def _in_memory(self, value: Value) -> View:
        """A number that kernels would hold as a constant gets memory, for one who must have that."""
        view = self.versions.readable(self.views[value])
        return copied(view, _c_order(value)) if isinstance(view.base, Uniform) else view

    def _is_for_writing(self, value: Value) -> bool:
        """A caller's memory is written to as its `Span`. A change to what was read from there is one to a copy."""
        while isinstance(primitive := value.node.operation, ViewPrimitive) and not isinstance(primitive, Span | Window):
            value = value.node.inputs[0]
        return value.node in self.request.layouts or not isinstance(primitive, Input | Window)

    def _owned(self, node: Node, value: Value, taken: Collection[View] = ()) -> View:
        """The value in memory that the node may change: where it lies, if that can be."""
        view = self.versions.readable(self.views[value])
        root = view.base.root
        maker = self.makers.get(root, node)
        is_ours = isinstance(root, _OWN_MEMORY) or (maker in self._assigned and self._is_for_writing(value))
        # An update has an order of its own, with which that of other readers might form a cycle.
        is_orderly = self._readers is None or (self._readers[value] == 1 and self.makers.get(view.base) is value.node)
        is_free = not (view.layout.may_repeat or root in self._lent or any(x.base.root is root for x in taken))
        if is_ours and is_orderly and is_free and self.devices[maker] == self.devices[node]:
            return view
        return copied(view, own_order(view.layout) if 0 not in view.layout.strides else _c_order(value))

    def _operands(self, node: Node) -> list[View]:
        primitive, views, versions = node.operation, self.views, self.versions
        if isinstance(primitive, _LENDING):
            return list(map(self._in_memory, node.inputs))
        if isinstance(primitive, ViewPrimitive):  # only one who reads its elements needs a snapshot
            view = views[node.inputs[0]]
            is_granted = not versions.is_superseded(view) or primitive.view(node.types[0], view.layout)
            return [view if is_granted else versions.readable(view)]
        if isinstance(primitive, Assign):
            return [versions.latest(views[node.inputs[0]]), *(versions.readable(views[x]) for x in node.inputs[1:])]
        if primitive.overwrites:
            return [self._owned(node, node.inputs[0]), *(versions.readable(views[x]) for x in node.inputs[1:])]
        return [versions.readable(views[x]) for x in node.inputs]

    def _add_control(self, node: Node, control: Control) -> None:
        """Other operands must stay as they are while the carries change."""
        carries: list[View] = []
        for value in node.inputs[: control.carries]:
            carries.append(self._owned(node, value, carries))
        changing = {view.base.root for view in carries}
        others = [self._in_memory(value) for value in node.inputs[control.carries :]]
        others = [copied(x, own_order(x.layout)) if x.base.root in changing else x for x in others]
        step = nested(self._schedule, self.request, node, [*carries, *others])
        results = [
            View(Successor(x.layout.shape, x.layout.dtype, (), target=x, memory=x.base.root, after=(step,)), x.layout)
            for x in carries
        ]
        for value, view in zip(node.outputs, [*results, step.whole()], strict=True):
            self.views[value] = self._made_by(node, view)

    def _add_plain(self, value: Value, order: Order | None) -> None:
        """What `_add` comes to for an operator that only makes one new tensor, as most do."""
        node, operands = value.node, list(map(self.views.__getitem__, value.node.inputs))
        primitive, (result,), makers = node.operation, node.types, self.makers
        if self.versions.has_writes:
            operands = list(map(self.versions.readable, operands))
        if order is None:
            order = primitive.order(result, *map(_LAYOUT, operands))
        self.views[value] = view = primitive.lower(result, order, *operands)
        if self.versions.snapshots:
            self._made_by(node, view)
        makers[view.base] = node

    def _add(self, value: Value, order: Order | None) -> None:
        node, primitive = value.node, value.node.operation
        if isinstance(primitive, Control):
            self._add_control(node, primitive)
            return
        if node in self.request.layouts:
            primitive = Input(value.type, layout=self.request.layouts[node])
        operands = self._operands(node)
        if order is None:
            order = primitive.order(node.types[0], *map(_LAYOUT, operands))
        first, *others = primitive.lower_all(node.types, order, *operands)
        if isinstance(primitive, Input):
            self.inputs[node] = first.base
            first = copied(first, _c_order(value)) if primitive.copy else first
        elif isinstance(primitive, ViewPrimitive):
            first = self._granted(node, first, operands, order)
        elif isinstance(primitive, AddUpdate) and not primitive.beta:  # it still comes after the delta that it ignores
            first = View(dataclasses.replace(first.base, after=(operands[1].base,)), first.layout)
        self.views[value] = self._made_by(node, first)
        for slot, view in enumerate(others, 1):
            self._made_by(node, view)
            if slot < len(node.types):
                self.views[Value(node, slot)] = view

        if value in self._updated:
            self.old.add(first.base)
        if isinstance(primitive, _LENDING):
            is_dynamic = primitive.adopts if isinstance(primitive, Hosted) else primitive.is_dynamic
            marks_input = primitive.keeps if isinstance(primitive, Hosted) else primitive.makes_input_dynamic
            self.dynamic.update([value] * is_dynamic, node.inputs[:1] * marks_input)
            if is_dynamic or marks_input:
                self._lent.update(view.base.root for view in (first, *operands[:1]))
        if node.source in self.request.dynamic and not isinstance(primitive, Input):
            self.dynamic.add(value)

    def _granted(self, node: Node, view: View, operands: list[View], order: Order) -> View:
        """A view is a step of its own where its time matters, and else vanishes into the layouts of its readers."""
        request, primitive, (source, *earlier) = self.request, node.operation, operands
        after = tuple(each.base for each in earlier)
        if view.base is source.base and not isinstance(view.base, Uniform):
            here, there = self.devices[node], self.devices[node.inputs[0].node]
            is_forward, is_old = isinstance(primitive, Forward), view.base in self.old
            adopts = isinstance(primitive, Forward) and primitive.adopts
            is_refused = node in self._refused or (is_old and (adopts or here != there))
            if not is_refused and here.shares_memory_with(there):
                self.parents[node.first] = node.inputs[0]
                if request.fuses and not (is_forward or is_old or request.priority_of(node)):
                    return view
                alias = Alias(view.layout.shape, view.layout.dtype, (view,), view.base.root, after=after)
                self.old.update([alias] * is_old)
                return View(alias, view.layout)
            view = copied(self.versions.readable(view), order)
        if isinstance(primitive, Forward):
            view = View(dataclasses.replace(view.base, after=after), view.layout)
            self.required.add(view.base)
        return view

    def _give(self, value: Value, order: Order) -> None:
        """A result belongs to the caller, so it must be the whole of a tensor that nothing else has a claim on."""
        view = self._made_by(value.node, self.versions.readable(self.views[value]))
        root = view.base.root
        is_whole = view.layout.size == root.size and view.layout.select_axes(order).is_contiguous
        is_free = isinstance(root, _OWN_MEMORY) and root not in self._claimed and root not in self.results
        if not (is_whole and is_free):
            root = self._made_by(value.node, copied(view, order)).base
            self.copied_out[root] = value
        self.results[root] = dense(value.type.extents, value.type.dtype, order)

    def _require(self, nodes: list[Node]) -> None:
        request, devices = self.request, self.devices
        self.required.update(
            self.results, self.versions.snapshots, (self.views[value].base for value in request.effects)
        )
        for node in nodes:
            if not request.fuses or request.notes[node.source].priority or node in self.inputs:
                self.required.update([self.views[value].base for value in node.outputs])
        crosses = len(set(devices.values())) > 1
        for tensor, node in self.makers.items():
            if isinstance(tensor, Successor):
                self.required.update((tensor, tensor.target.base))
            if tensor.after:
                self.required.update(tensor.after)
            if isinstance(tensor, _STEPS):
                self.required.update(base for base, _ in tensor.operands)
            elif crosses:
                self.required.update(base for base, _ in tensor.operands if devices[self.makers[base]] != devices[node])
