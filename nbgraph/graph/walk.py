"""Traversal and rewriting, without recursion."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from nbgraph.errors import Error
from nbgraph.graph.node import Kind, Node, Value

Rewritten = dict[Value[Kind], Value[Kind]]
"""What has become of each value."""

Outcome = Node[Kind] | Value[Kind] | Sequence[Value[Kind]]

_ID = operator.attrgetter("id")


def nodes_of(values: Iterable[Value[Kind]]) -> list[Node[Kind]]:
    """Every node that these values need, once, producers first."""
    found: set[Node[Kind]] = set()
    reached = list(values)
    for node, _ in reached:
        if node not in found:
            found.add(node)
            reached += node.inputs
    return sorted(found, key=_ID)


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
    has_changed, look_up = False, new.__getitem__
    for old in nodes_of(values):
        value, inputs = old.first, old.inputs
        if equal and (earlier := equal.get(value)):
            new[value], has_changed = new.get(earlier, earlier), True
            continue
        outcome: Outcome[Kind] = old
        try:
            if has_changed and ((inputs := tuple(map(look_up, inputs))) != old.inputs or old.operation.overwrites):
                outcome = old.on(inputs)
            for rule in rules:
                if type(outcome) is Node:
                    outcome = rule(outcome) or outcome
        except Error as error:
            error.node = old.source if error.node is None else error.node
            raise
        has_changed |= outcome is not old
        if type(outcome) is Node and len(old.types) == 1:
            new[value] = value if outcome is old else outcome.first
        elif isinstance(outcome, Value):
            new[value] = outcome
        else:
            new.update(zip(old.outputs, outcome.outputs if isinstance(outcome, Node) else outcome, strict=False))
    return new
