"""Drops the carries, results and operands of loops and branches that nothing needs."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from nbgraph.graph import Rewritten, nodes_of
from nbgraph.primitives import Body, Cond, Control, Empty, Node, Primitive, Scan, Value, While


class _Kept(NamedTuple):
    """Positions among a node's operands and among its outputs. Its token stays in any case."""

    inputs: list[int]
    outputs: list[int]


def prune(outputs: Sequence[Value]) -> Rewritten[Primitive]:
    """An output that is dropped becomes a value that no node has."""
    used, kept = _used(outputs)
    new: Rewritten[Primitive] = {}
    for old in (node for node in nodes_of(outputs) if not used.isdisjoint(node.outputs)):
        if isinstance(control := old.operation, Control):
            operands = [new[old.inputs[at]] for at in kept[old].inputs]
            node = Node(_pruned(control, old, kept[old]), operands, old.source)
            new.update((value, Value(Node(Empty(value.type)))) for value in old.outputs)
            new.update(zip((old.outputs[at] for at in (*kept[old].outputs, -1)), node.outputs, strict=True))
        else:
            inputs = tuple(map(new.__getitem__, old.inputs))
            node = old if inputs == old.inputs else Node(old.operation, inputs, old.source)
            new.update(zip(old.outputs, node.outputs, strict=True))
    return new


def _used(outputs: Sequence[Value]) -> tuple[set[Value], dict[Node, _Kept]]:
    used, kept = set(outputs), {}
    for node in (node for node in reversed(nodes_of(outputs)) if not used.isdisjoint(node.outputs)):
        if isinstance(control := node.operation, Control):
            kept[node] = _kept(control, {at for at, x in enumerate(node.outputs[:-1]) if x in used}, len(node.inputs))
        used.update(map(node.inputs.__getitem__, kept[node].inputs) if node in kept else node.inputs)
    return used, kept


def _kept(control: Control, outputs: set[int], operands: int) -> _Kept:
    """A carry is kept if it is used afterwards, or read by anything else that is kept."""
    flags = [control.carries - 1] if isinstance(control, While) else [control.reads - 1] * isinstance(control, Cond)
    inputs = {*flags, *range(control.reads, operands)}
    while True:
        for body in control.bodies:
            used, _ = _used([*(body.outputs[at] for at in outputs), *body.effects])
            inputs.update(at for at, node in enumerate(body.inputs) if Value(node) in used)
        carries = {at for at in inputs | outputs if at < control.carries}
        if carries <= outputs:
            return _Kept(sorted(inputs | carries), sorted(outputs))
        outputs |= carries


def _pruned(control: Control, node: Node, kept: _Kept) -> Control:
    bodies = []
    for old in control.bodies:
        inputs = tuple(old.inputs[at] for at in kept.inputs if at < control.reads)
        body = Body(inputs, tuple(old.outputs[at] for at in kept.outputs), old.effects)
        bodies.append(body.rewritten(prune(body.roots)))
    if isinstance(control, Scan):
        sliced = sum(control.carries <= at < control.varying for at in kept.inputs)
        control = dataclasses.replace(control, sliced=sliced, length=control.turns(*(x.type for x in node.inputs)))
    return dataclasses.replace(control, bodies=tuple(bodies), carries=sum(at < control.carries for at in kept.outputs))
