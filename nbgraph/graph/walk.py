"""Traversal and rewriting, without recursion."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from nbgraph.errors import Error
from nbgraph.graph.node import Kind, Node, Value

Rewritten = dict[Value[Kind], Value[Kind]]
"""What has become of each value."""

Outcome = Node[Kind] | Value[Kind] | Sequence[Value[Kind]]

_NODE = operator.itemgetter(0)


def nodes_of(values: Iterable[Value[Kind]]) -> list[Node[Kind]]:
    """Every node that these values need, once, producers first."""
    pending = [value.node for value in values]
    found: set[Node[Kind]] = set()
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += map(_NODE, node.inputs)
    return sorted(found, key=operator.attrgetter("id"))


def rewrite(
    values: Iterable[Value[Kind]],
    rules: Sequence[Callable[[Node[Kind]], Outcome[Kind] | None]],
    equal: Mapping[Value[Kind], Value[Kind]] = {},
) -> Rewritten[Kind]:
    """Offers each node, once its inputs are rewritten, to each rule in turn.

    A rule gives `None`, another node, or the existing values that the node's outputs equal. A value in `equal`
    becomes the one that it names, or what has become of that.

    A new node is later than all old ones. So that a write stays behind the readers of what it overwrites, it is made
    anew once any node has been.
    """
    new: Rewritten[Kind] = {}
    has_changed = False
    for old in nodes_of(values):
        if equal and (earlier := equal.get(Value(old))):
            new[Value(old)], has_changed = new.get(earlier, earlier), True
            continue
        inputs = tuple(map(new.__getitem__, old.inputs))
        is_moved = has_changed and old.operation.overwrites
        try:
            outcome: Outcome[Kind] = old.on(inputs) if is_moved or inputs != old.inputs else old
            for rule in rules:
                if type(outcome) is Node:
                    outcome = rule(outcome) or outcome
        except Error as error:
            error.node = old.source if error.node is None else error.node
            raise
        has_changed |= outcome is not old
        if type(outcome) is Node and len(old.types) == 1:
            value = Value(old)
            new[value] = value if outcome is old else Value(outcome)
        elif isinstance(outcome, Value):
            new[Value(old)] = outcome
        else:
            new.update(zip(old.outputs, outcome.outputs if isinstance(outcome, Node) else outcome, strict=False))
    return new
