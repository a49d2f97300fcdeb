"""Traversal and rewriting, without recursion."""

from collections.abc import Callable, Iterable, Sequence

from nbgraph.errors import Error
from nbgraph.graph.node import Kind, Node, Value

Rewritten = dict[Value[Kind], Value[Kind]]
"""What has become of each value."""


def nodes_of(values: Iterable[Value[Kind]]) -> list[Node[Kind]]:
    """Every node that these values need, once, producers first."""
    pending = [value.node for value in values]
    found: set[Node[Kind]] = set()
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += [value.node for value in node.inputs]
    return sorted(found, key=lambda node: node.id)


def rewrite(
    values: Iterable[Value[Kind]], rules: Sequence[Callable[[Node[Kind]], Node[Kind] | Value[Kind] | None]]
) -> Rewritten[Kind]:
    """Offers each node, once its inputs are rewritten, to each rule in turn.

    A rule gives `None`, another node, or an existing value that the node's one output equals.
    """
    new: Rewritten[Kind] = {}
    for old in nodes_of(values):
        inputs = tuple(map(new.__getitem__, old.inputs))
        try:
            outcome: Node[Kind] | Value[Kind] = old if inputs == old.inputs else Node(old.operation, inputs, old.source)
            for rule in rules:
                if isinstance(outcome, Node):
                    outcome = rule(outcome) or outcome
        except Error as error:
            error.node = old.source
            raise
        for slot in range(len(old.types)):
            new[Value(old, slot)] = Value(outcome, slot) if isinstance(outcome, Node) else outcome
    return new
