"""The gradients of loops and branches.

The forward node is made a second time, with the same bodies and operands but more outputs: what the backward one needs
saved. `join_forward_runs` makes one node of the two before they are compiled.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from nbgraph.errors import ShapeError, UnsupportedError
from nbgraph.graph import Rewritten, Type, nodes_of, rewrite
from nbgraph.graph.node import next_id
from nbgraph.primitives import Body, Cond, Control, Node, Primitive, Scan, Value, While
from nbgraph.transforms.gradients.residuals import captured, closed, reached, to_save
from nbgraph.transforms.gradients.rules import CUT_OFF
from nbgraph.transforms.gradients.sweep import WHERE, Pulled, Step, Sweep, rule, varying_in
from nbgraph.transforms.gradients.terms import Term


@rule(While, any_shape=True)
def _while(loop: While, step: Step) -> Pulled:
    raise UnsupportedError(
        f"{loop.name} has no gradient, because what each turn must save cannot be planned for an unknown number of "
        f"turns. Use ng.scan with a fixed length, and keep the carry with np.where once it is done. {CUT_OFF}"
    )


class _Slots(NamedTuple):
    """What a backward node takes and gives, as positions among the forward bodies' inputs and outputs."""

    variables: list[int]  # the inputs that change with the variables
    carries: list[int]  # their cotangents are carried backwards
    totals: list[int]  # operands that every turn reads, whose cotangents add up in carries
    rows: list[int]  # sliced operands, whose cotangents are stacked
    made: list[int]  # the other outputs that have cotangents

    def heads(self, step: Step) -> list[Term]:
        """The first operands of the backward node. A total goes on from the sweep's own, and so grows in place."""
        totals = (step.operands[at] for at in self.totals)
        return [
            *(step.cotangents[at] or step.results[at].like(0) for at in self.carries),
            *(step.sums.pop(x.value) or x.like(0) for x in totals),
            *(step.cotangents[at] or step.results[at].like(0) for at in self.made),
        ]

    def pulled(self, step: Step, results: Sequence[Term]) -> Pulled:
        found = dict(zip([*self.carries, *self.totals, *self.rows], results, strict=False))
        return list(map(found.get, range(len(step.operands))))


def _slots(control: Control, step: Step) -> _Slots:
    """Only what both changes with the variables and leads to a cotangent takes part."""
    inputs, outputs = varying_in(control, step.wanted)
    seeded, met = {at for at in outputs if step.cotangents[at]}, set[int]()
    while True:
        for body in control.bodies:
            nodes = set(nodes_of(body.outputs[at] for at in seeded))
            met.update(at for at in inputs if body.inputs[at] in nodes)
        carries = {at for at in seeded | met if at < control.carries}
        if isinstance(control, Cond) or carries <= seeded:
            break
        seeded |= carries
    end = control.varying
    totals, rows = sorted(at for at in met if at >= end), sorted(at for at in met if control.carries <= at < end)
    return _Slots(sorted(met), sorted(carries), totals, rows, sorted(seeded - carries))


def _reversed(body: Body, slots: _Slots, step: Step) -> Body:
    """The gradient of one run. Its inputs are for the heads, and it still reads the values of the forward body."""
    tape, inputs = step.tape, list(map(Value, body.inputs))
    tape.is_masked |= any(node.operation == WHERE for node in nodes_of(body.outputs))
    outputs = [body.outputs[at] for at in (*slots.carries, *slots.made)]
    seeded = [*outputs[: len(slots.carries)], *(inputs[at] for at in slots.totals), *outputs[len(slots.carries) :]]
    heads = [tape.input(value.type) for value in seeded]
    outer, tape.effects = tape.effects, []
    pulled = Sweep(tape, seeded, [inputs[at] for at in slots.variables]).run(zip(seeded, heads, strict=True))
    effects, tape.effects, found = tape.effects, outer, dict(zip(slots.variables, pulled, strict=True))
    likes = [*heads[: len(slots.carries) + len(slots.totals)], *tape.terms(inputs[at] for at in slots.rows)]
    places = zip([*slots.carries, *slots.totals, *slots.rows], likes, strict=True)
    results = tuple((found.get(at) or like.like(0)).value for at, like in places)
    return Body(tuple(head.value.node for head in heads), results, tuple(effects))


def _saved(control: Control, step: Step, more: Sequence[Sequence[Value]]) -> list[Term]:
    """What the forward node gives if each body has these further outputs."""
    bodies = tuple(Body(x.inputs, (*x.outputs, *y), x.effects) for x, y in zip(control.bodies, more, strict=True))
    results = step.tape.apply(dataclasses.replace(control, bodies=bodies), *step.operands)
    return results[len(step.results) - 1 : -1]


def _parameters(values: Sequence[Value]) -> list[tuple[Value | None, Type]]:
    return [(value, value.type) for value in values]


@rule(Scan, any_shape=True)
def _scan(scan: Scan, step: Step) -> Pulled:
    (body,), end = scan.bodies, scan.varying
    slots, start = _slots(scan, step), next_id()
    backward = _reversed(body, slots, step)
    outer = captured(backward, body, start)
    saved = to_save(backward, outer, body.inputs[: scan.carries])
    others = dict(zip(map(Value, body.inputs[scan.carries :]), step.operands[scan.carries :], strict=False))
    others.update(zip(outer, step.tape.terms(outer), strict=True))
    _, read = reached(backward.roots, {*saved, *others})
    others = {x: operand for at, (x, operand) in enumerate(others.items()) if x in read or at < scan.sliced}
    turn = closed(step.tape, backward, _parameters([*map(Value, backward.inputs), *saved, *others]))
    carries, sliced = len(slots.carries) + len(slots.totals), len(slots.made) + len(saved) + end - scan.carries
    reverse = Scan((turn,), carries, sliced, scan.length, not scan.is_backwards)
    operands = [*slots.heads(step), *_saved(scan, step, [saved]), *others.values()]
    return slots.pulled(step, step.tape.apply(reverse, *operands))


@rule(Cond, any_shape=True)
def _cond(cond: Cond, step: Step) -> Pulled:
    """Each branch gives zeros for what the other saves. Those need a fixed shape, or else all is computed again."""
    tape, slots, start = step.tape, _slots(cond, step), next_id()
    pairs = [(body, _reversed(body, slots, step)) for body in cond.bodies]
    outer = list(dict.fromkeys(x for body, backward in pairs for x in captured(backward, body, start)))
    columns, read = list[tuple[Body, Value]](), {cond.reads - 1}
    for body, backward in pairs:
        saved = to_save(backward, outer, body.inputs if all(tape.is_fixed(x.value) for x in step.operands) else ())
        columns += ((body, value) for value in saved if value.node not in body.inputs)
        _, met = reached(backward.roots, {*map(Value, body.inputs), *saved, *outer})
        read.update(at for at, node in enumerate(body.inputs) if Value(node) in met)
    if not all(value.type.is_concrete for _, value in columns):
        raise ShapeError(
            "cond: its gradient must save the result of a host step, whose shape is not known. Declare the extents of "
            "the graph's inputs, or move the step out of the branch."
        )
    branches, more, kept = [], [], sorted(read)
    for body, backward in pairs:
        more.append([x if owner is body else tape.full(0, x.type.extents, x.type.dtype).value for owner, x in columns])
        parameters = _parameters([*map(Value, backward.inputs), *outer])
        parameters += [(x if owner is body else None, x.type) for owner, x in columns]
        branches.append(closed(tape, backward, parameters + _parameters([Value(body.inputs[at]) for at in kept])))
    operands = [*slots.heads(step), *tape.terms(outer), *_saved(cond, step, more), *(step.operands[at] for at in kept)]
    return slots.pulled(step, tape.apply(Cond(tuple(branches), len(slots.carries) + len(slots.totals)), *operands))


def join_forward_runs(outputs: Sequence[Value]) -> Rewritten[Primitive]:
    """Makes one node of those that run the same bodies on the same operands, so that each effect happens once."""

    def columns(control: Control) -> list[tuple[Value, ...]]:
        return list(zip(*(body.outputs for body in control.bodies), strict=True))[control.carries :]

    groups: defaultdict[Hashable, list[Control]] = defaultdict(list)
    for node in nodes_of(outputs):
        if isinstance(control := node.operation, Control):
            groups[control.bodies[0].inputs or control].append(control)
    joined: dict[Hashable, tuple[Node, list[tuple[Value, ...]]]] = {}

    def join(node: Node) -> Sequence[Value] | None:
        if not isinstance(control := node.operation, Control):
            return None
        group = control.bodies[0].inputs or control
        if (found := (group, node.inputs)) not in joined:
            made, bodies = columns(control), []
            made += dict.fromkeys(x for other in groups[group] for x in columns(other) if x not in made)
            for at, old in enumerate(control.bodies):
                body = Body(old.inputs, (*old.outputs[: control.carries], *(x[at] for x in made)), old.effects)
                bodies.append(body.rewritten(join_forward_runs(body.roots)))
            joined[found] = Node(dataclasses.replace(control, bodies=tuple(bodies)), node.inputs, node.source), made
        results, made = joined[found][0].outputs, joined[found][1]
        picked = (results[control.carries + made.index(column)] for column in columns(control))
        return *results[: control.carries], *picked, results[-1]

    return rewrite(outputs, [join])
