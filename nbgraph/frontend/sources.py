"""The part of a graph that some outputs need, copied out for compiling."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from nbgraph.errors import GraphError
from nbgraph.frontend.handle import Builder
from nbgraph.graph import Type, nodes_of
from nbgraph.primitives import AddUpdate, Control, Input, Node, Stateful, Value
from nbgraph.runtime.compiler import Source
from nbgraph.schedule import Output
from nbgraph.transforms import specialise


def with_extras(values: Iterable[Value], extras: Mapping[Value, Sequence[Value]]) -> tuple[list[Node], list[Value]]:
    """The nodes that these values need, producers first, and the extra dependencies met on the way."""
    pending, found, met = list(values), set[Node](), dict[Value, None]()
    while pending:
        if (node := pending.pop().node) not in found:
            found.add(node)
            more = [extra for value in node.outputs for extra in extras.get(value, ())] if extras else []
            met.update(dict.fromkeys(more))
            pending += (*node.inputs, *more)
    return sorted(found, key=lambda node: node.id), list(met)


def enclosed(nodes: Iterable[Node]) -> list[Node]:
    """The nodes in the bodies of these, at any depth."""
    found = list(nodes)
    outer = len(found)
    for node in found:
        for body in node.operation.bodies if isinstance(node.operation, Control) else ():
            found += nodes_of([*map(Value, body.inputs), *body.roots])
    return found[outer:]


def as_of_today(value: Value) -> Value:
    """The value, with all settled that follows from declared shapes and from those that shared values have now."""
    current = {}
    for node in nodes_of([value]):
        if isinstance(shared := node.operation, Stateful):
            today = Type(shared.state.value.shape, shared.type.dtype)
            current[node] = Node(dataclasses.replace(shared, type=today), (), node.source)
    return specialise([value], current).values[value]


def source_of(
    builder: Builder,
    declared: Collection[Node],
    chosen: Sequence[Node] | None,
    returned: Sequence[Value],
    effects: Sequence[Value],
) -> Source:
    nodes, extras = with_extras([*returned, *effects], builder._extras)
    notes = {node.id: builder._notes[node.id] for node in (*nodes, *(chosen or ()))}
    notes |= {node.source: builder._notes[node.source] for node in enclosed(nodes)}
    for node in set(nodes).difference(declared):
        if type(node.operation) is Input:
            raise GraphError(
                "compile: a var outside a loop depends on one in its body. Add that dependency to a var of the body.",
                notes[node.id].line,
            )
    needed = sorted(set(declared).intersection(nodes), key=lambda node: node.id)
    if chosen is None:
        chosen = needed
    if len(distinct := set(chosen)) < len(chosen) or not distinct <= set(declared):
        raise GraphError("compile: inputs must be vars that Graph.input made, each of them once")
    if missing := [notes[node.id].var_name(0) for node in needed if node not in distinct]:
        raise GraphError(f"compile: the outputs need the inputs {missing}. Add them to inputs=.")

    updates = [node for node in nodes if isinstance(node.operation, AddUpdate)]
    counts = Counter(node.inputs[0] for node in updates)
    for node in reversed(updates):
        if counts[node.inputs[0]] > 1:
            raise GraphError(
                f"add_update: there are two updates of {notes[node.inputs[0].node.id].var_name(0)!r} in one function, "
                "and nothing says which goes first. Add their deltas, and update once.",
                notes[node.id].line,
            )
    shared = [node for node in nodes if isinstance(node.operation, Stateful)]
    return Source((*chosen, *shared), tuple(map(Output, returned)), (*effects, *extras), notes)
