"""Brings loops and branches to the one form that is scheduled: bodies that assign all their results to their inputs.

A scan becomes a `While` that counts towards 0, and takes its rows and puts its results at that count. Going forwards,
it is negative, and so is an index from the end.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from nbgraph.graph import Rewritten, Type, rewrite
from nbgraph.loops.numbers import INT64
from nbgraph.primitives import (
    Assign,
    Body,
    Control,
    Elementwise,
    Empty,
    Full,
    Input,
    Node,
    Primitive,
    Put,
    Scan,
    Take,
    Value,
    While,
)

Pass = Callable[[Sequence[Value]], Rewritten[Primitive]]


def assign_in_bodies(outputs: Sequence[Value], simplify: Pass | None) -> Rewritten[Primitive]:
    def finished(body: Body) -> Body:
        body = body.rewritten(assign_in_bodies(body.roots, simplify))
        return body if simplify is None else body.rewritten(simplify(body.roots))

    def rule(node: Node) -> Sequence[Value] | None:
        if not isinstance(control := node.operation, Control):
            return None
        source, carries, made = node.source, control.carries, node.types[control.carries : -1]
        state = [*node.inputs[:carries], *(Value(Node(Empty(each), (), source)) for each in made)]
        if isinstance(control, Scan):
            turns = control.turns(*(value.type for value in node.inputs))
            assert turns is not None
            state.append(_number(turns if control.is_backwards else -turns, source))
            body = finished(_counting(control, node))
            control = While((body,), len(state), turns, "scan")
        else:
            bodies = (finished(_assigning(body, carries, made, source)) for body in control.bodies)
            control = dataclasses.replace(control, bodies=tuple(bodies), carries=len(state))
        results = Node(control, [*state, *node.inputs[carries:]], source).outputs
        return *results[: len(node.types) - 1], results[-1]

    return rewrite(outputs, [rule])


def _number(whole: int, source: int) -> Value:
    return Value(Node(Full.of(np.int64(whole)), (), source))


def _inputs(types: Sequence[Type], source: int) -> list[Node]:
    return [Node(Input(each), (), source) for each in types]


def _assigned(state: Sequence[Node], values: Sequence[Value], source: int) -> list[Value]:
    return [Value(Node(Assign(), [Value(dest), x], source)) for dest, x in zip(state, values, strict=True)]


def _assigning(body: Body, carries: int, made: Sequence[Type], source: int) -> Body:
    state = [*body.inputs[:carries], *_inputs(made, source)]
    return Body((*state, *body.inputs[carries:]), tuple(_assigned(state, body.outputs, source)), body.effects)


def _counting(scan: Scan, node: Node) -> Body:
    (body,), source, carries = scan.bodies, node.source, scan.carries

    def apply(primitive: Primitive, *operands: Value) -> Value:
        return Value(Node(primitive, operands, source))

    rows = body.inputs[carries : scan.varying]
    xs = _inputs([value.type for value in node.inputs[carries : scan.varying]], source)
    *ys, left = _inputs([*node.types[carries:-1], Type((), INT64)], source)

    def count(step: int) -> Value:
        return apply(Assign(), Value(left), apply(Elementwise("add"), Value(left), _number(step, source)))

    turn = count(-1) if scan.is_backwards else Value(left)
    taken = {row: Node(Take(1), [Value(x), turn], source) for row, x in zip(rows, xs, strict=True)}
    body = body.rewritten(rewrite(body.roots, [taken.get]))

    # What is stacked is put before any carry changes or, if it is a new carry, read from where that then lies.
    news, results = body.outputs[:carries], list(zip(ys, body.outputs[carries:], strict=True))
    puts = {y: apply(Put(1), Value(y), x, turn) for y, x in results if x not in news}
    state = _assigned(body.inputs[:carries], news, source)
    puts |= {y: apply(Put(1), Value(y), state[news.index(x)], turn) for y, x in results if x in news}
    state += *_assigned(ys, [puts[y] for y in ys], source), turn if scan.is_backwards else count(1)
    return Body((*body.inputs[:carries], *ys, left, *xs, *body.inputs[scan.varying :]), tuple(state), body.effects)
