"""Gives a graph the inputs of one signature, which settles every extent."""

from collections.abc import Iterable, Mapping

from nbgraph.graph import Rewritten, rewrite
from nbgraph.primitives import Node, Primitive, Value


def specialise(outputs: Iterable[Value], inputs: Mapping[Node, Node]) -> Rewritten[Primitive]:
    """Inference runs again, so shapes that could not be checked before raise their errors now."""
    return rewrite(outputs, [inputs.get, _drop_shape_operands])


def _drop_shape_operands(node: Node) -> Node | None:
    settled = node.operation.settled(node.types[0], *(value.type for value in node.inputs))
    return None if settled is None else Node(settled[0], node.inputs[: settled[1]], node.source)
