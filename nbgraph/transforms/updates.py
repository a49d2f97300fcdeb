"""Which nodes come after which updates. Rewrites must not join two that differ in that."""

import graphlib
from collections.abc import Sequence

from nbgraph.errors import GraphError
from nbgraph.graph import nodes_of
from nbgraph.primitives import AddUpdate, Node, Value
from nbgraph.primitives.base import with_roles


def updates_before(outputs: Sequence[Value]) -> dict[int, int]:
    """By the source of each node that comes after updates, a bit for each of those. A cycle through them is an error.

    Judged on the graph as written, this is the same at every level. Rewrites keep a graph free of cycles so long as
    they join only nodes that have the same bits.
    """
    nodes = nodes_of(outputs)
    updates = {node.inputs[0]: node for node in nodes if isinstance(node.operation, AddUpdate)}
    bits = {node: 1 << at for at, node in enumerate(updates.values())}
    before: dict[Node, int] = {}
    needs: dict[Node, list[Node]] = {}
    for node in nodes if updates else ():
        operands = with_roles(node)
        for role, (earlier, _) in operands:
            if role in ("data", "order") and (earlier in before or earlier in bits):
                before[node] = before.get(node, 0) | before.get(earlier, 0) | bits.get(earlier, 0)
                needs.setdefault(node, []).append(earlier)
        for role, value in operands if _reads_in_its_own_step(node) else ():
            if role == "data" and updates.get(value, node) is not node:
                needs.setdefault(updates[value], []).append(node)
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as cycle:
        raise _cycle_among(sorted(cycle.args[1][1:], key=lambda node: node.id)) from None
    return {node.source: mask for node, mask in before.items()}


def _reads_in_its_own_step(node: Node) -> bool:
    """The arithmetic of an update can be done ahead of the write, but a plain assignment has none."""
    update = node.operation
    return not isinstance(update, AddUpdate) or (not update.alpha and update.beta == 1 and not update.bias)


def _cycle_among(nodes: Sequence[Node]) -> GraphError:
    error = GraphError(
        f"These operators wait for each other in a cycle: {', '.join(node.operation.name for node in nodes)}. "
        "An update comes after every reader of the old value, so no operator can need both the old and the new one. "
        "Read a .copy() of the old one."
    )
    error.node = nodes[-1].source
    return error
