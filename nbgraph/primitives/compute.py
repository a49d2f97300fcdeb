"""The primitives that make new elements."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.errors import DTypeError, ShapeError
from nbgraph.graph import Type
from nbgraph.loops.building import arranged, mapped, restored
from nbgraph.loops.numbers import INT64
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.scalars import CAST, FUNCTIONS
from nbgraph.loops.tensors import Fold, Join, View
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, c_order, common_order, joined_order, own_order
from nbgraph.primitives.base import Primitive, agreed, broadcast_shape, listed


def _one_dtype(user: str, operands: tuple[Type, ...], kinds: str = "biuf") -> np.dtype:
    dtype = operands[0].dtype
    if dtype.kind not in kinds or any(operand.dtype != dtype for operand in operands):
        raise DTypeError(f"{user} does not take {', '.join(map(str, operands))}. Convert with astype.")
    return dtype


@functools.lru_cache(maxsize=4096)
def _applied(function: str, operands: tuple[Type, ...]) -> Type:
    row = FUNCTIONS[function]
    dtype = _one_dtype(row.name, operands[1:] if row.name == "where" else operands, row.kinds)
    return Type(agreed(row.name, [operand.shape for operand in operands]), row.result_dtype(dtype))


@dataclass(frozen=True)
class Elementwise(Primitive):
    """A row of the table of scalar functions."""

    function: str

    @property
    def name(self) -> str:
        return self.function.upper()

    def infer(self, *operands: Type) -> Type:
        return _applied(self.function, operands)

    def evaluate(self, *operands: np.ndarray) -> Any:
        return FUNCTIONS[self.function].reference(*operands)

    def order(self, result: Type, *operands: Layout) -> Order:
        return common_order(operands)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return mapped(self.function, result.dtype, order, *operands)


@dataclass(frozen=True)
class Copy(Primitive):
    """The same elements as this dtype, with their axes in this order in memory, or else in the operand's."""

    dtype: np.dtype
    axes: Order | None = None

    @property
    def name(self) -> str:
        return f"to_{self.dtype}"

    def infer(self, *operands: Type) -> Type:
        return Type(operands[0].shape, self.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0].astype(self.dtype)

    def order(self, result: Type, *operands: Layout) -> Order:
        return own_order(operands[0]) if self.axes is None else self.axes

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return mapped(CAST, self.dtype, order, *operands)


class Cast(Copy):
    """The conversion of a ufunc's operand, which NumPy does piece by piece in the order of the ufunc's loop."""

    def order(self, result: Type, *operands: Layout) -> Order:
        return common_order(operands)


@dataclass(frozen=True)
class Reduce(Primitive):
    """A row of the table of reductions, over ascending axes. An index counts through them in C order."""

    reduction: str
    axes: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.reduction

    def _kept(self, rank: int) -> list[int]:
        return [axis for axis in range(rank) if axis not in self.axes]

    def infer(self, *operands: Type) -> Type:
        (x,) = operands
        if self.reduction not in ("sum", "prod") and any(x.shape[axis] == 0 for axis in self.axes):
            raise ShapeError(
                f"{self.reduction}: shape {x.shape} is empty along axes {self.axes}, so there is no answer. "
                "Handle the empty case first."
            )
        dtype = INT64 if REDUCTIONS[self.reduction].finds_index else x.dtype
        return Type(tuple(x.shape[axis] for axis in self._kept(len(x.shape))), dtype)

    def evaluate(self, *operands: np.ndarray) -> Any:
        (x,) = operands
        reduction = REDUCTIONS[self.reduction]
        if not reduction.finds_index:
            return getattr(np, reduction.function).reduce(x, self.axes, x.dtype)
        kept = self._kept(x.ndim)
        length = int(np.prod([x.shape[axis] for axis in self.axes]))
        flat = x.transpose(*kept, *self.axes).reshape(*(x.shape[axis] for axis in kept), length)
        return getattr(np, reduction.name)(flat, axis=-1)

    def order(self, result: Type, *operands: Layout) -> Order:
        if REDUCTIONS[self.reduction].finds_index:
            return super().order(result)
        kept = self._kept(len(operands[0].shape))
        return tuple(kept.index(axis) for axis in common_order(operands) if axis in kept)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        (x,) = operands
        kept, reduced = self._kept(len(x.layout.shape)), self.axes
        if not REDUCTIONS[self.reduction].finds_index:
            reduced = tuple(axis for axis in common_order([x.layout]) if axis in reduced)
        operand = arranged(x, [*(kept[axis] for axis in order), *reduced])
        return restored(Fold(operand.layout.shape[: len(kept)], result.dtype, (operand,), self.reduction), order)


@dataclass(frozen=True)
class Matmul(Primitive):
    """Of two stacks of matrices. As an exception among primitives, their batch axes broadcast."""

    def infer(self, *operands: Type) -> Type:
        a, b = operands
        if a.shape[-1] != b.shape[-2] and None not in (a.shape[-1], b.shape[-2]):
            raise ShapeError(
                f"matmul: shapes {listed([a.shape, b.shape])} do not fit, because {a.shape[-1]} columns meet "
                f"{b.shape[-2]} rows. Transpose or reshape an operand."
            )
        if (batch := a.shape[:-2]) != b.shape[:-2]:
            batch = broadcast_shape(f"matmul of {listed([a.shape, b.shape])}", [batch, b.shape[:-2]])
        return Type((*batch, a.shape[-2], b.shape[-1]), _one_dtype("matmul", operands))

    def evaluate(self, *operands: np.ndarray) -> Any:
        return np.matmul(*operands)

    def order(self, result: Type, *operands: Layout) -> Order:
        if len(batch := result.extents[:-2]) < 2:
            return c_order(result.shape)
        stacks = [layout.select_axes(range(len(layout.shape) - 2)).broadcast(batch) for layout in operands]
        return (*common_order(stacks), len(batch), len(batch) + 1)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        a, b = operands
        *batch, m, n = result.extents
        k, axes = a.layout.shape[-1], (*order, len(order))
        left, right = a.layout.broadcast((*batch, m, k)), b.layout.broadcast((*batch, k, n))
        (*outer, along_m, along_k), (*others, down_k, along_n) = left.strides, right.strides
        views = (
            arranged(View(a.base, left._with((*batch, m, n, k), (*outer, along_m, 0, along_k), left.offset)), axes),
            arranged(View(b.base, right._with((*batch, m, n, k), (*others, 0, along_n, down_k), right.offset)), axes),
        )
        return restored(Fold(views[0].layout.shape[:-1], result.dtype, views, "dot"), order)


@dataclass(frozen=True)
class Concatenate(Primitive):
    axis: int

    def infer(self, *operands: Type) -> Type:
        shapes, axis = [operand.shape for operand in operands], self.axis
        try:
            shape = agreed("concatenate", [(*shape[:axis], None, *shape[axis + 1 :])[: len(shape)] for shape in shapes])
        except ShapeError:
            raise ShapeError(
                f"concatenate: shapes {listed(shapes)} must be equal but for axis {axis}. Reshape or slice an operand."
            ) from None
        lengths = [length for shape in shapes if (length := shape[axis]) is not None]
        total = sum(lengths) if len(lengths) == len(shapes) else None
        return Type((*shape[:axis], total, *shape[axis + 1 :]), _one_dtype("concatenate", operands))

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.concatenate(operands, self.axis)

    def order(self, result: Type, *operands: Layout) -> Order:
        return joined_order(operands)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        shape, views = tuple(result.extents[axis] for axis in order), tuple(arranged(x, order) for x in operands)
        return restored(Join(shape, result.dtype, views, order.index(self.axis)), order)
