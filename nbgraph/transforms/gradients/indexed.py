"""The gradients of reads and writes at indices, and of running totals."""

import math
from collections.abc import Callable, Sequence

from nbgraph.graph import Type
from nbgraph.loops.numbers import INT64
from nbgraph.primitives import Body, Cumulate, Empty, Put, Scan, SetOneHot, Take, ViewPrimitive
from nbgraph.transforms.gradients.cotangents import Placed
from nbgraph.transforms.gradients.rules import unbroadcast
from nbgraph.transforms.gradients.sweep import Pulled, Step, rule, through
from nbgraph.transforms.gradients.terms import Term, concatenate, where


def _read(x: Term, view: ViewPrimitive | None, indices: Sequence[Term]) -> Term:
    return x.apply(Take(len(indices), view), *indices) if indices else x if view is None else x.apply(view)


def _scan(turn: Callable[..., list[Term]], carry: Term, *xs: Term) -> list[Term]:
    """`turn(carry, *rows)` gives the new carry, and then what is to be stacked."""
    inputs = [carry.tape.input(carry.value.type), *(carry.tape.input(Type(x.shape[1:], x.dtype)) for x in xs)]
    body = Body(tuple(x.value.node for x in inputs), tuple(y.value for y in turn(*inputs)))
    return carry.tape.apply(Scan((body,), 1, len(xs)), carry, *xs)


@rule(Take)
def _take(primitive: Take, step: Step) -> Pulled:
    return [Placed(step.g, primitive.view, step.operands[1:])]


@rule(Put)
def _put(put: Put, step: Step) -> Pulled:
    g, indices = step.g, step.operands[2 : 2 + put.indices]
    written = _read(g, put.view, indices)
    if put.function in ("add", "subtract"):
        return g, written if put.function == "add" else -written
    if put.function is not None:
        return through(lambda x, values, *_: _one_by_one(put, x, values, indices), step)
    if indices and indices[0].size > 1:
        written = where(
            _is_last(put, g, indices).spread(range(indices[0].ndim, written.ndim), written.shape), written, 0
        )
    return g.apply(put, written.like(0), *indices), written


def _is_last(put: Put, x: Term, indices: Sequence[Term]) -> Term:
    """Whether no later index is the same. The scratch array is never filled, so this costs only what the write does."""
    viewed = x.value.type if put.view is None else put.view.infer(x.value.type)
    turns = x.tape.positions([indices[0].size], 0).reshape(indices[0].shape)
    (scratch,) = x.tape.apply(Empty(Type(viewed.shape[: put.indices], INT64)))
    return _read(scratch.apply(Put(put.indices), turns, *indices), None, indices) == turns


def _one_by_one(put: Put, x: Term, values: Term, indices: Sequence[Term]) -> Term:
    """What `ufunc.at` does, spelled in plain reads and writes."""
    function, outer = put.function, indices[0].shape if indices else ()
    assert function is not None

    def turn(x: Term, value: Term, *at: Term) -> list[Term]:
        return [x.apply(Put(put.indices, put.view), _read(x, put.view, at).map(function, value), *at)]

    if not outer:
        return turn(x, values, *indices)[0]
    return _scan(turn, x, *(y.reshape((math.prod(outer), *y.shape[len(outer) :])) for y in (values, *indices)))[0]


@rule(SetOneHot)
def _set_one_hot(primitive: SetOneHot, step: Step) -> Pulled:
    (x, index, value), g = step.operands, step.g
    forwards = where(index < 0, index + g.shape[primitive.axis], index).broadcast(g.shape)
    is_hot = forwards == g.tape.positions(g.shape, primitive.axis)
    return unbroadcast(where(is_hot, 0, g), x.shape), None, unbroadcast(where(is_hot, g, 0), value.shape)


@rule(Cumulate)
def _cumulate(primitive: Cumulate, step: Step) -> Pulled:
    axis, g = primitive.axis, step.g
    if g.shape[axis] < 2:
        return [g]
    if primitive.function == "add":
        return [g.flip(axis).apply(primitive).flip(axis)]
    order = [axis, *(each for each in range(g.ndim) if each != axis)]

    def by_turns(x: Term) -> Term:
        rows = x.transpose(order)
        later = _scan(
            lambda y, row: [y.map(primitive.function, row)] * 2, rows.along(0, 0), rows.along(0, slice(1, None))
        )
        return concatenate([rows.along(0, slice(1)), later[1]], 0).transpose(map(order.index, range(x.ndim)))

    return through(by_turns, step)
