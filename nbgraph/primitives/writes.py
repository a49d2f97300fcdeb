"""Primitives that give an array new contents: in its own memory, or wherever the schedule finds that safe."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.graph import Type
from nbgraph.loops.building import arranged, copied, mapped, uniform
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.loops.scalars import CAST, SWAP_BYTES
from nbgraph.loops.tensors import View, Write
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, c_order, own_order
from nbgraph.primitives.base import DATA, ORDER, Primitive, Role, broadcast_shape
from nbgraph.primitives.sources import Constant


def _must_grow_to(user: str, role: str, part: Type, whole: Type) -> None:
    extents = zip(part.shape[::-1], whole.shape[::-1], strict=False)
    if len(part.shape) > len(whole.shape) or not all(a in (1, None, b) or b is None for a, b in extents):
        raise ShapeError(f"{user}: {role} of shape {part.shape} does not broadcast to shape {whole.shape}")


def _stretched(view: View, shape: tuple[int, ...]) -> View:
    return View(view.base, view.layout.broadcast(shape))


@dataclass(frozen=True, eq=False)
class AddUpdate(Primitive):
    """`alpha*dest + beta*delta + bias`, written over `dest`. A term whose factor is 0 is left out, NaNs and all."""

    alpha: np.generic
    beta: np.generic
    bias: np.generic
    is_swapped: bool = False  # `dest` and the result are integers, with the bytes of the numbers backwards

    name = "add_update"
    is_pure = False

    def infer(self, *operands: Type) -> Type:
        dest, delta = operands
        _must_grow_to("add_update", "delta", delta, dest)
        return dest

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        terms: list[Any] = [factor * x for factor, x in zip((self.alpha, self.beta), operands, strict=True) if factor]
        terms += [self.bias] if self.bias or not terms else []
        return np.broadcast_to(functools.reduce(np.add, terms), operands[0].shape).copy()

    def order(self, result: Type, *operands: Layout) -> Order:
        return own_order(operands[0])

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        dest, delta = operands[0], _stretched(operands[1], result.extents)
        dtype = delta.layout.dtype
        old = mapped(SWAP_BYTES, dtype, order, dest) if self.is_swapped else dest
        terms = [
            x if factor == 1 else mapped("multiply", dtype, order, uniform(factor, result.extents), x)
            for factor, x in ((self.alpha, old), (self.beta, delta))
            if factor
        ]
        total, *others = [*terms, uniform(self.bias, result.extents)] if self.bias or not terms else terms
        for term in others:
            total = mapped("add", dtype, order, total, term)
        target, store = arranged(dest, order), SWAP_BYTES if self.is_swapped else CAST
        return View(Write.over(target, store, (arranged(total, order),)), dest.layout)


class Assign(Primitive):
    """Leaves its second operand in the memory of its first, which is an input or a view of one, after any others.

    That input is the program's to write to. Often the value was computed there, and nothing is left to do.
    """

    is_pure, overwrites = False, 1

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA * 2 + ORDER * (count - 2)

    def infer(self, *operands: Type) -> Type:
        dest, value = operands[:2]
        if dest.is_concrete and value.is_concrete and dest != value:
            raise ShapeError(
                f"A carry starts as {dest}, but a step makes it {value}. It must keep its shape and dtype."
            )
        return dest

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[1]

    def order(self, result: Type, *operands: Layout) -> Order:
        return own_order(operands[0])

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        dest, value, *tokens = operands
        if not dest.layout.size or (dest.base.root, dest.layout) == (value.base.root, value.layout):
            return value
        value = copied(arranged(value, order), c_order(order))
        write = Write.over(arranged(dest, order), CAST, (value,), after=tuple(token.base for token in tokens))
        return View(write, dest.layout)


@dataclass(frozen=True)
class SetOneHot(Primitive):
    """`x`, with `value` at `index` along the axis. Both have extent 1 there, and the index is an int64 in range."""

    axis: int

    name = "set_one_hot"

    def infer(self, *operands: Type) -> Type:
        x, *others = operands
        row = Type((*x.shape[: self.axis], 1, *x.shape[self.axis + 1 :]), x.dtype)
        for role, other in zip(("index", "value"), others, strict=True):
            _must_grow_to(f"set_one_hot on shape {x.shape}", role, other, row)
        return Type(broadcast_shape("set_one_hot", [operand.shape for operand in operands]), x.dtype)

    def _positions(self, shape: tuple[int, ...], start: int) -> np.ndarray:
        return np.arange(start, start + shape[self.axis], dtype=INT64).reshape(-1, *[1] * (len(shape) - self.axis - 1))

    def evaluate(self, *operands: np.ndarray) -> Any:
        x, index, value = operands
        forwards, backwards = self._positions(x.shape, 0), self._positions(x.shape, -x.shape[self.axis])
        return np.where((index == forwards) | (index == backwards), value, x)

    def order(self, result: Type, *operands: Layout) -> Order:
        return own_order(operands[0])

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        shape = result.extents
        x, index, value = (_stretched(operand, shape) for operand in operands)
        hits = []
        for start in (0, -shape[self.axis]):
            positions = Constant(self._positions(shape, start))
            counted = _stretched(positions.lower(positions.infer(), ()), shape)
            hits.append(mapped("equal", BOOL, order, index, counted))
        return mapped("where", result.dtype, order, mapped("logical_or", BOOL, order, *hits), value, x)
