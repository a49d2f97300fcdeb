"""Static inference: gives a graph the inputs of one signature, and settles every shape that follows from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.graph import Rewritten, nodes_of, rewrite
from nbgraph.primitives import Body, Broadcast, Control, Full, Held, Input, Node, Postponed, Primitive, ShapeHint, Value
from nbgraph.primitives.base import Role, with_roles
from nbgraph.primitives.interpreter import evaluate

_LARGEST_DECIDING_INPUT = 64
_SETTLING = frozenset({"shape", "value"})


@dataclass
class Specialised:
    values: Rewritten[Primitive] = field(default_factory=dict)
    settled: dict[int, list[tuple[Role, Value, tuple[int, ...]]]] = field(default_factory=dict)
    """By each node's source: the operands that it no longer has, and the shapes or values that they gave it."""
    has_unknowns: bool = False
    kinds: set[type[Primitive]] = field(default_factory=set)  # of the operators, among them a postponed gradient's


def specialise(
    outputs: Iterable[Value], inputs: Mapping[Node, Node], known: Mapping[Value, np.ndarray] = {}
) -> Specialised:
    """`known` gives the contents of some of the new inputs.

    Inference runs again, so shapes that could not be checked before raise their errors now. A producer that was needed
    only for a shape or a value is no longer reached.
    """
    result = Specialised()

    def settle_bodies(node: Node) -> Node | None:
        if not isinstance(control := node.operation, Control) or not all(x.type.is_concrete for x in node.inputs):
            return None
        bodies, types = [], control.input_types(*(value.type for value in node.inputs))
        for body in control.bodies:
            bound = {old: Node(Input(each), (), old.source) for old, each in zip(body.inputs, types, strict=True)}
            arrays = {Value(bound[old]): static_value(x, known) for old, x in _deciding_operands(node, body)}
            inner = specialise(body.roots, bound, {x: array for x, array in arrays.items() if array is not None})
            result.settled.update(inner.settled)
            bodies.append(replace(body.rewritten(inner.values), inputs=tuple(bound.values())))
            if unknown := first_unknown(bodies[-1].roots):
                error = ShapeError(
                    f"{control.name}: the shape that {unknown.operation.name} gives in its body follows from data. "
                    "A body is planned once, so its shapes must be known. Choose with np.where."
                )
                error.node = unknown.source
                raise error
        control = replace(control, bodies=tuple(bodies))
        control.require_agreement()
        return Node(control, node.inputs, node.source)

    def settle(node: Node) -> Node | Value | None:
        if is_settled(node) or not all(value.type.is_concrete for value in node.inputs):
            return None
        roles = with_roles(node)
        values = [static_value(value, known) for role, value in roles if role == "value"]
        arrays = [array for array in values if array is not None]
        if len(arrays) < len(values):
            return None
        if isinstance(node.operation, Postponed):
            return node.operation.built(node, arrays)
        shapes = [value.type.extents for role, value in roles if role == "shape"]
        kept = [value for role, value in roles if role in ("data", "order")]
        primitive = node.operation.settled(node.types, shapes, arrays)
        if isinstance(node.operation, Broadcast):  # the front end's, for operands whose shapes it could not compare
            if kept[0].type == node.types[0]:
                return kept[0]
            if isinstance(number := kept[0].node.operation, Full):
                return Node(Full.of(number.value, node.types[0].extents), (), node.source)
        details = iter(arrays)
        result.settled[node.source] = [
            (role, value, value.type.extents if role == "shape" else tuple(next(details).ravel().tolist()))
            for role, value in roles
            if role in ("shape", "value")
        ]
        settled = Node(primitive, kept, node.source)
        if node.operation.promises_its_shape:
            ShapeHint(node.types[0].shape, f"What follows {primitive.name}").infer(settled.types[0])
        return settled

    outputs = list(outputs)
    nodes = nodes_of(outputs)
    result.kinds = {type(node.operation) for node in nodes}
    is_open = any(map(is_unknown, nodes)) or any(issubclass(kind, Control) for kind in result.kinds)
    if is_open or inputs:
        result.values = rewrite(outputs, [inputs.get, settle_bodies, settle] if is_open else [inputs.get])
        result.has_unknowns = is_open and any(is_unknown(node) for node, _ in result.values.values())
    else:
        result.values = {value: value for node in nodes for value in node.outputs}
    if any(issubclass(kind, Postponed) for kind in result.kinds):
        result.kinds = {type(node.operation) for node in nodes_of(map(result.values.__getitem__, outputs))}
    return result


def first_unknown(outputs: Sequence[Value]) -> Node | None:
    """The earliest node that cannot be planned yet."""
    return next((node for node in nodes_of(outputs) if is_unknown(node)), None)


def is_unknown(node: Node) -> bool:
    for shape, _ in node.types:
        if None in shape:
            return True
    return type(node.operation).roles is not Primitive.roles and not is_settled(node)


def is_settled(node: Node) -> bool:
    return type(node.operation).roles is Primitive.roles or _SETTLING.isdisjoint(node.operation.roles(len(node.inputs)))


def static_value(value: Value, known: Mapping[Value, np.ndarray] = {}) -> np.ndarray | None:
    """Its contents, if they follow by pure operators from constants, from shapes and from the known values."""
    arrays, pending = dict[Value, np.ndarray](known), [value]
    while pending:
        node = pending[-1].node
        if pending[-1] in arrays:
            pending.pop()
            continue
        operands = with_roles(node)
        if not node.operation.is_pure or type(node.operation) is Held:
            return None
        if not all(x.type.is_concrete for role, x in operands if role == "shape"):
            return None
        if missing := [x for role, x in operands if role != "shape" and x not in arrays]:
            pending += missing
            continue
        given = [np.broadcast_to(False, x.type.extents) if role == "shape" else arrays[x] for role, x in operands]
        (arrays[pending.pop()],) = evaluate(node.operation, given)
    return arrays[value]


def deciding_inputs(outputs: Iterable[Value]) -> set[Node]:
    """The integer inputs whose contents some layout may follow from."""
    wanted: set[Node] = set()
    for node in reversed(nodes_of(outputs)):
        for role, value in with_roles(node):
            if role == "value" or (role == "data" and node in wanted and node.operation.is_pure):
                wanted.add(value.node)
        for body in node.operation.bodies if isinstance(node.operation, Control) else ():
            wanted.update(value.node for _, value in _deciding_operands(node, body))
    return {node for node in wanted if isinstance(node.operation, Input) and node.types[0].dtype.kind in "iu"}


def _deciding_operands(node: Node, body: Body) -> list[tuple[Node, Value]]:
    """The inputs of a body that stay the same and that a layout in it may follow from, each with its operand."""
    assert isinstance(node.operation, Control)
    deciding, pairs = deciding_inputs(body.roots), list(zip(body.inputs, node.inputs, strict=False))
    return [pair for pair in pairs[node.operation.varying :] if pair[0] in deciding]


def can_decide(dtype: np.dtype, size: int) -> bool:
    """Only small integer inputs become part of the key of a plan."""
    return dtype.kind in "iu" and size <= _LARGEST_DECIDING_INPUT
