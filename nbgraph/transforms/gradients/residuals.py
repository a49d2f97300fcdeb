"""Cuts the gradient of a body loose from that body: each value that it reads is either saved or computed again."""

import math
from collections.abc import Collection, Sequence

from nbgraph.graph import Type, nodes_of
from nbgraph.primitives import Body, Control, Input, Matmul, Node, Postponed, Span, Value
from nbgraph.primitives.base import with_roles
from nbgraph.primitives.windows import Conv2d
from nbgraph.transforms.gradients.terms import Tape

_MOST_SOURCES = 8


def _size(value: Value) -> int:
    return math.prod(1 if extent is None else extent for extent in value.type.shape)


def _read_by(node: Node) -> list[Value]:
    """What is computed again need wait for nothing: it was all there in the forward run."""
    return [x for role, x in with_roles(node) if role != "order"]


def to_save(backward: Body, outer: Collection[Value], passing: Collection[Node]) -> list[Value]:
    """The values that a backward body needs saved, where its `inputs` are the cotangents.

    It has the `outer` values at hand, and the forward body's inputs but for the `passing` ones. A value is computed
    again unless that would repeat an effect or a product, or take at least twice its own size in other saved values.
    So a small read of a large carry is saved, and not the carry.
    """
    nodes, late = reached(backward.roots, outer)[0], {*backward.inputs, *(effect.node for effect in backward.effects)}
    needed, deciding = set(backward.outputs), set[Value]()
    for node in nodes:
        if node in late or any(x.node in late or x in outer for x in node.inputs):
            late.add(node)
            needed.update(node.inputs)
        if isinstance(node.operation, Postponed):  # a saved number is data, from which no shape in a body may follow
            deciding.update(x for role, x in zip(node.operation.needs, node.inputs, strict=False) if role == "value")

    saved: dict[Value, None] = {}
    sources: dict[Value, set[Value]] = {}  # what must be saved to compute each again
    for node in (node for node in nodes if node not in late):
        found = {source for x in _read_by(node) for source in sources.get(x, ())}
        missing = [source for source in found if source not in saved]
        is_costly = isinstance(node.operation, Matmul | Conv2d | Control) or len(found) > _MOST_SOURCES
        is_source = node in passing or node.operation.has_effects or (is_costly and bool(found))
        for value in node.outputs:
            is_cheaper = bool(missing) and sum(map(_size, missing)) >= 2 * _size(value) and value not in deciding
            sources[value] = {value} if is_source or (value in needed and is_cheaper) else found
            if value in needed:
                saved.update(dict.fromkeys(sorted(sources[value], key=lambda x: (x.node.id, x.slot))))
    return list(saved)


def reached(roots: Sequence[Value], given: Collection[Value]) -> tuple[list[Node], set[Value]]:
    """The nodes that lead from the given values to the roots, producers first, and the given values that they read."""
    pending, nodes, met = list(roots), set[Node](), set[Value]()
    while pending:
        if (value := pending.pop()) in given:
            met.add(value)
        elif value.node not in nodes:
            nodes.add(value.node)
            pending += _read_by(value.node)
    return sorted(nodes, key=lambda node: node.id), met


def captured(backward: Body, forward: Body, start: int) -> list[Value]:
    """What users' rules have read from outside, such as a plain array, while making the nodes after `start`."""
    own, found = {*nodes_of(forward.roots), *forward.inputs, *backward.inputs}, dict[Value, None]()
    pending = list(backward.roots)
    while pending:
        if (node := (value := pending.pop()).node) in own:
            continue
        if node.id < start or isinstance(node.operation, Input | Span):
            found[value] = None
        else:
            own.add(node)
            pending += node.inputs
    return list(found)


def closed(tape: Tape, body: Body, parameters: Sequence[tuple[Value | None, Type]]) -> Body:
    """A copy of the body that has an input in place of each of these values. One for `None` is not read."""
    inputs = [tape.input(declared).value for _, declared in parameters]
    copies = {value: new for (value, _), new in zip(parameters, inputs, strict=True) if value is not None}
    for node in reached(body.roots, copies)[0]:
        with tape.on_behalf_of(node):
            waits = [x for x in node.inputs[len(_read_by(node)) :] if x in body.effects]
            copy = tape.emit(node.operation, [copies[x] for x in (*_read_by(node), *waits)])
        copies.update((old, new) for old, new in zip(node.outputs, copy.outputs, strict=True) if old not in copies)
    return Body(tuple(value.node for value in inputs), body.outputs, body.effects).rewritten(copies)
