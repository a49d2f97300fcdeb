"""The gradients of arithmetic, views, reductions and host steps."""

import itertools
import math
from collections.abc import Sequence

from nbgraph.errors import ShapeError, UnsupportedError
from nbgraph.primitives import (
    AddUpdate,
    Concatenate,
    Copy,
    Cumulate,
    Elementwise,
    Forward,
    HostCall,
    IndexByValues,
    Matmul,
    Postponed,
    Primitive,
    Reduce,
    ReduceTo,
    ShapeHint,
    Sleep,
    ToShape,
    UserKernel,
    Value,
    ViewPrimitive,
)
from nbgraph.primitives.base import DATA
from nbgraph.primitives.differential import Emit
from nbgraph.transforms.gradients.cotangents import Placed
from nbgraph.transforms.gradients.derivatives import DERIVATIVES
from nbgraph.transforms.gradients.sweep import Pulled, Step, rule, through
from nbgraph.transforms.gradients.terms import Term, concatenate, where

CUT_OFF = "To treat its result as a constant, wrap that in ng.ops.stop_gradient."


def unbroadcast(g: Term, shape: Sequence[int]) -> Term:
    """Sums what broadcasting has repeated of an operand of this shape."""
    padded = (1,) * (g.ndim - len(shape)) + tuple(shape)
    return g.sum(axis for axis, extent in enumerate(padded) if extent != g.shape[axis]).reshape(shape)


def where_picked(x: Term, g: Term, axes: Sequence[int]) -> Term:
    """A factor of a product, less the NaN and inf that meet only zeros of `g` along the axes, counted from the end."""
    if not g.tape.is_masked:
        return x
    is_picked = unbroadcast(g != 0, [1 if axis - x.ndim in axes else n for axis, n in enumerate(x.shape)])
    return where(is_picked.broadcast(x.shape) | x.map("isfinite"), x, 0)


@rule(Elementwise)
def _elementwise(primitive: Elementwise, step: Step) -> Pulled:
    pulled = DERIVATIVES[primitive.function](step.g, step.y, *step.operands)
    return pulled if isinstance(pulled, tuple) else [pulled]


@rule(Copy, Forward, Sleep, any_shape=True)
def _same(primitive: Primitive, step: Step) -> Pulled:
    return [step.g.astype(step.operands[0].dtype)]


@rule(ViewPrimitive)
def _view(primitive: ViewPrimitive, step: Step) -> Pulled:
    return [Placed(step.g, primitive)]


@rule(ToShape, IndexByValues)
def _by_values(primitive: Primitive, step: Step) -> Pulled:
    settled = primitive.settled([], [], [x.value.node.operation.evaluate() for x in step.operands[1:]])
    return through(lambda x, *_: x.apply(settled), step)


@rule(Postponed)
def _postponed(primitive: Postponed, step: Step) -> Pulled:
    tape = step.tape
    return through(lambda *operands: Term(tape, primitive.build(tape.emit, [x.value for x in operands])), step)


@rule(Concatenate)
def _concatenate(primitive: Concatenate, step: Step) -> Pulled:
    ends = itertools.accumulate((x.shape[primitive.axis] for x in step.operands), initial=0)
    return [step.g.along(primitive.axis, slice(*pair)) for pair in itertools.pairwise(ends)]


@rule(Matmul)
def _matmul(primitive: Matmul, step: Step) -> Pulled:
    (a, b), g = step.operands, step.g
    by_a, left = unbroadcast(g @ where_picked(b, g, [-2]).mT, a.shape), where_picked(a, g, [-1])
    if math.prod(b.shape[:-2]) != 1:
        return by_a, unbroadcast(left.mT @ g, b.shape)
    rows = math.prod(g.shape[:-1])  # one long product, in place of a stack of them and its sum
    return by_a, (left.reshape((rows, a.shape[-1])).mT @ g.reshape((rows, g.shape[-1]))).reshape(b.shape)


@rule(ReduceTo)
def _reduce_to(primitive: ReduceTo, step: Step) -> Pulled:
    return [step.g.broadcast(step.operands[0].shape)]


@rule(Reduce)
def _reduce(primitive: Reduce, step: Step) -> Pulled:
    (x,), g, axes = step.operands, step.g, primitive.axes
    if primitive.reduction == "sum" or not x.size:
        return [g.spread(axes, x.shape)]
    if primitive.reduction == "prod":
        return [g.spread(axes, x.shape) * _product_of_the_others(x, axes)]
    wins = (x == step.y.spread(axes, x.shape)) | x.map("isnan")
    return [where(wins, (g / wins.astype(g.dtype).sum(axes)).spread(axes, x.shape), 0)]


def _product_of_the_others(x: Term, axes: Sequence[int]) -> Term:
    """Of all before each element, times that of all after it: a quotient would fail at 0."""
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    moved = x.transpose(order)
    rows = moved.reshape((math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :]))

    def before(rows: Term) -> Term:
        shifted = concatenate([rows.along(0, slice(1)).like(1), rows.along(0, slice(-1))], 0)
        return shifted.apply(Cumulate("multiply", 0))

    others = before(rows) * before(rows.flip(0)).flip(0)
    return others.reshape(moved.shape).transpose(map(order.index, range(x.ndim)))


@rule(AddUpdate)
def _add_update(primitive: AddUpdate, step: Step) -> Pulled:
    return step.g * float(primitive.alpha), unbroadcast(step.g * float(primitive.beta), step.operands[1].shape)


@rule(HostCall, any_shape=True)
def _host_call(primitive: HostCall, step: Step) -> Pulled:
    raise UnsupportedError(
        "host_call has no gradient, because nothing is known of its function. Make it an ng.Operator with gradient=. "
        + CUT_OFF
    )


@rule(UserKernel, any_shape=True)
def _user_kernel(primitive: UserKernel, step: Step) -> Pulled:
    name, inputs, outputs = primitive.name, step.operands[: primitive.reads], step.results[:-1]
    if primitive.gradient is None:
        raise UnsupportedError(f"The operator {name} has no gradient. Give its ng.Operator one as gradient=. {CUT_OFF}")
    cotangents = [g or y.like(0) for g, y in zip(step.cotangents, outputs, strict=False)]
    pulled = step.tape.call(primitive.gradient, [*inputs, *outputs, *cotangents])
    user = f"The gradient of {name}"
    if len(pulled) != len(inputs):
        raise ShapeError(f"{user} must give an array or None for each of its {len(inputs)} inputs, not {len(pulled)}")

    def hinted(emit: Emit, pair: Sequence[Value]) -> Value:
        return Value(emit(ShapeHint(pair[1].type.shape, user), pair[:1]))

    def fitted(g: Term, x: Term) -> Term:
        if step.tape.is_fixed(x.value):
            return g.apply(ShapeHint(x.shape, user)).astype(x.dtype)
        return g.astype(x.dtype).apply(Postponed("shape_hint", hinted, DATA * 2), x, x)

    return [fitted(g, x) if g and flag else None for g, x, flag in zip(pulled, inputs, step.wanted, strict=False)]
