"""Work that is the same on every turn of a loop is done once, before it."""

import dataclasses

from nbgraph.graph import nodes_of, rewrite
from nbgraph.loops.scalars import cost_of
from nbgraph.primitives import Body, Copy, Elementwise, Input, Node, Scan, Value, ViewPrimitive, While

_LOOPS = (Scan, While)
_WORTH_STORING = 8
"""A cheaper function takes less time than reading its result would."""


def _is_costly(node: Node) -> bool:
    primitive = node.operation
    if isinstance(primitive, Elementwise):
        return cost_of(primitive.function) >= _WORTH_STORING
    return bool(node.inputs) and not isinstance(primitive, ViewPrimitive | Copy)


def hoist_invariants(node: Node) -> Node | None:
    loop = node.operation
    if not isinstance(loop, _LOOPS):
        return None
    (body,), changing = loop.bodies, loop.varying
    outside = dict(zip(body.inputs[changing:], node.inputs[changing:], strict=False))
    invariant: dict[Node, None] = dict.fromkeys(outside)
    for each in nodes_of(body.roots):
        if each.operation.is_pure and len(each.types) == 1 and all(x.node in invariant for x in each.inputs):
            invariant[each] = None
    # What a write is about to change would only be copied back in on each turn.
    written = {each.inputs[0].node for each in nodes_of(body.roots) if each.operation.overwrites}
    costly = [Value(each) for each in invariant if _is_costly(each) and each not in written]
    if not costly:
        return None
    before = rewrite(costly, [outside.get])
    inputs = {value.node: Node(Input(value.type), (), value.node.source) for value in costly}
    body = body.rewritten(rewrite(body.roots, [], {Value(old): Value(new) for old, new in inputs.items()}))
    read = set(nodes_of(body.roots))
    lent = {new: before[Value(old)] for old, new in inputs.items() if new in read}
    body = Body((*body.inputs, *lent), body.outputs, body.effects)
    operands = [*node.inputs[: loop.reads], *lent.values(), *node.inputs[loop.reads :]]
    return Node(dataclasses.replace(loop, bodies=(body,)), operands, node.source)
