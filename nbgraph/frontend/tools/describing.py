"""Vars as text: what each is, where it lies, and how early its shape and its contents are known."""

import enum
import math
from collections.abc import Iterable, Sequence

from nbgraph.errors import GraphError
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.var import Var, vars_of
from nbgraph.graph import Device, nodes_of
from nbgraph.memory.layout import Layout
from nbgraph.primitives import (
    AddUpdate,
    Constant,
    Control,
    Forward,
    Full,
    Hosted,
    IndexByValues,
    Input,
    Node,
    Primitive,
    ReduceTo,
    ShapeOf,
    Stateful,
    ToShape,
    Value,
    ViewPrimitive,
)
from nbgraph.runtime.executable import Executable
from nbgraph.transforms import can_decide


class _Known(enum.IntEnum):
    """What follows from several things is known as late as the latest of them."""

    CONSTANT = 0
    STATIC_AT_RUN_TIME = 1
    MISSING_AN_INPUT = 2
    UNKNOWN = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


def describe(variables: Var | Iterable[Var], function: Executable | None = None) -> str:
    """A line of text for each var.

    A shape or a value is `constant`; `static at run time`, if it follows from what a call is given; `unknown` until its
    operator has run; or `missing an input`, if it would follow from operands but one of those is unknown.

    Readers have a say in storage, and only those among these vars are seen. With a compiled `function`, the layout and
    the storage are those of its latest plan.
    """
    wanted = vars_of("describe", variables)
    if not isinstance(function, Executable | None):
        raise GraphError(f"describe takes a compiled function second, not {function!r}. Put several vars in a list.")
    if not wanted:
        return ""
    graph, nodes = wanted[0].graph, nodes_of(var._value for var in wanted)
    shapes, values = _inference(graph, nodes)
    storages = _storages(graph, nodes, shapes)
    lines = []
    for var in wanted:
        value, opr = var._value, var.opr
        layout, storage = (_own_layout(value), storages[value]) if function is None else _as_planned(var, function)
        lines.append(
            f"var{var.id}: name={var.name!r} {_extents(var, layout)} dtype={var.dtype} "
            f"owner={opr.name}{{{opr.kind}}} opr{opr.id} slot={value.slot} device={var.device or 'default'} "
            f"storage={storage} (shape: {shapes[value]}; value: {values[value]})"
        )
    return "\n".join(lines)


def _extents(var: Var, layout: Layout | None) -> str:
    if layout is None:
        return "shape={" + ",".join("?" if extent is None else str(extent) for extent in var.shape) + "}"
    axes = zip(layout.shape, layout.strides, strict=True)
    return "layout={" + ",".join(f"{extent}({stride // layout.dtype.itemsize})" for extent, stride in axes) + "}"


def _own_layout(value: Value) -> Layout | None:
    primitive = value.node.operation
    return Layout.of(primitive.evaluate()) if isinstance(primitive, Stateful | Constant) else None


def _as_planned(var: Var, function: Executable) -> tuple[Layout | None, str]:
    key = var._value.key
    records = [stage.program.vars[key] for stage in function._latest() if key in stage.program.vars]
    if not records:
        raise GraphError(f"describe: {var!r} is not a var that this function computes or reads")
    return next(((each.place.layout, str(each.storage)) for each in records if each.place), (None, "none"))


def _inference(graph: Graph, nodes: Sequence[Node]) -> tuple[dict[Value, _Known], dict[Value, _Known]]:
    shapes: dict[Value, _Known] = {}
    values: dict[Value, _Known] = {}
    for node in nodes:
        primitive = node.operation
        roles = zip(primitive.roles(len(node.inputs)), node.inputs, strict=True)
        operands = [(role, value) for role, value in roles if role != "order"]
        may_change = graph._notes[node.id].is_elastic and not isinstance(primitive, ShapeOf)
        for value in node.outputs:
            is_token = isinstance(primitive, Hosted | Control) and value == node.outputs[-1]
            if is_token or (value.type.is_concrete and not (may_change and value.type.shape)):
                shapes[value] = _Known.CONSTANT
            elif isinstance(primitive, Hosted) and primitive.adopts:
                shapes[value] = _Known.CONSTANT if value.type.is_concrete else _Known.UNKNOWN
            else:
                needs = ((values if role == "value" else shapes)[x] for role, x in operands)
                shapes[value] = _following([_Known.STATIC_AT_RUN_TIME, *needs])

            if primitive.is_pure:
                values[value] = _following((shapes if role == "shape" else values)[x] for role, x in operands)
            else:
                values[value] = _Known.STATIC_AT_RUN_TIME if _can_decide(value) else _Known.UNKNOWN
    return shapes, values


def _following(needs: Iterable[_Known]) -> _Known:
    return min(max(needs, default=_Known.CONSTANT), _Known.MISSING_AN_INPUT)


def _can_decide(value: Value) -> bool:
    declared = value.type
    is_sized_input = isinstance(value.node.operation, Input) and declared.is_concrete
    return is_sized_input and can_decide(declared.dtype, math.prod(declared.extents))


def _is_view(primitive: Primitive) -> bool:
    if isinstance(primitive, ToShape):
        return primitive.kind is not ReduceTo
    return (
        not primitive.copies if isinstance(primitive, Forward) else isinstance(primitive, ViewPrimitive | IndexByValues)
    )


def _storages(graph: Graph, nodes: Sequence[Node], shapes: dict[Value, _Known]) -> dict[Value, str]:
    """As if every view were granted. A family is the vars that share memory, short of a persistent one that has it."""
    families: dict[Value, Value] = {}
    owners, persistent, marked = set[Value](), set[Value](), set[Value]()
    for node in nodes:
        primitive, first = node.operation, node.outputs[0]
        families.update(zip(node.outputs, node.outputs, strict=True))
        if isinstance(primitive, Constant | Full | AddUpdate) or (isinstance(primitive, Input) and not primitive.copy):
            owners.add(first)
            persistent.add(first)
        elif _is_view(primitive):
            base = node.inputs[0]
            families[first] = first if base in owners else families[base]
            persistent.update([first] * (base in persistent))

        marked.update(value for value in node.outputs if shapes[value] >= _Known.MISSING_AN_INPUT)
        if isinstance(primitive, Forward):
            marked.update([first] * primitive.is_dynamic, node.inputs[:1] * primitive.makes_input_dynamic)
        elif isinstance(primitive, Hosted):
            marked.update([first] * primitive.adopts, node.inputs[:1] * primitive.keeps)
        for role, value in zip(primitive.roles(len(node.inputs)), node.inputs, strict=True):
            here, there = (graph._notes[each.id].device for each in (node, value.node))
            if role == "data" and value not in persistent and (here or Device()) != (there or Device()):
                marked.add(value)
    dynamic = {families[value] for value in marked - owners}
    return {
        value: "dynamic" if family in dynamic else "persistent" if value in persistent else "static"
        for value, family in families.items()
    }
