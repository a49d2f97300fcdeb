"""Primitives that turn shapes into values, and values into shapes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, ShapeError
from nbgraph.graph import Shape, Type
from nbgraph.loops.numbers import INT64
from nbgraph.loops.tensors import View
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order
from nbgraph.primitives.base import DATA, SHAPE, VALUE, Primitive, Provisional, Role, ViewPrimitive
from nbgraph.primitives.compute import Reduce
from nbgraph.primitives.sources import Constant, Full
from nbgraph.primitives.views import Broadcast, Index, Reshape

Shapes = Sequence[tuple[int, ...]]


class _OfShape(Provisional):
    def roles(self, count: int) -> tuple[Role, ...]:
        return SHAPE

    def evaluate(self, *operands: np.ndarray) -> Any:
        return self.settled([], [operands[0].shape], []).evaluate()


@dataclass(frozen=True)
class ShapeOf(_OfShape):
    name = "shape_of"

    def infer(self, *operands: Type) -> Type:
        return Type((len(operands[0].shape),), INT64)

    def settled(self, results: Sequence[Type], shapes: Shapes, values: Sequence[np.ndarray]) -> Primitive:
        return Constant(np.array(shapes[0], INT64))


@dataclass(frozen=True)
class Count(_OfShape):
    """How many elements its operand has along these axes."""

    axes: tuple[int, ...]

    def infer(self, *operands: Type) -> Type:
        return Type((), INT64)

    def settled(self, results: Sequence[Type], shapes: Shapes, values: Sequence[np.ndarray]) -> Primitive:
        return Full.of(np.int64(math.prod(shapes[0][axis] for axis in self.axes)))


@dataclass(frozen=True)
class ShapeHint(ViewPrimitive):
    """Its operand, with a promise of extents that others may have been built upon."""

    shape: Shape
    user: str = "shape_hint"

    name = "shape_hint"

    def infer(self, *operands: Type) -> Type:
        (x,) = operands
        pairs = list(zip(x.shape, self.shape, strict=False))
        if len(x.shape) != len(self.shape) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ShapeError(f"{self.user} was built for shape {self.shape}, but meets shape {x.shape}")
        return Type(tuple(hint if extent is None else extent for extent, hint in pairs), x.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        self.infer(Type(operands[0].shape, operands[0].dtype))
        return operands[0]

    def view(self, result: Type, layout: Layout) -> Layout:
        return layout


@dataclass(frozen=True)
class ReduceTo(Primitive):
    """Sums over the axes along which this shape would be broadcast."""

    shape: tuple[int, ...]

    name = "reduce_to"

    def _sum(self, shape: Shape) -> Reduce:
        padded = (None,) * (len(shape) - len(self.shape)) + self.shape
        return Reduce("sum", tuple(axis for axis, extent in enumerate(shape) if extent != padded[axis]))

    def infer(self, *operands: Type) -> Type:
        (x,) = operands
        fits = all(new in (1, old) or old is None for old, new in zip(x.shape[::-1], self.shape[::-1], strict=False))
        if not fits or len(self.shape) > len(x.shape) or min(self.shape, default=0) < 0:
            raise ShapeError(f"reduce_to: shape {x.shape} cannot be summed to {self.shape}, which must broadcast to it")
        return Type(self.shape, x.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        (x,) = operands
        return np.reshape(self._sum(x.shape).evaluate(x), self.infer(Type(x.shape, x.dtype)).extents)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        (x,) = operands
        reduction = self._sum(x.layout.shape)
        summed = reduction.infer(Type(x.layout.shape, result.dtype))
        total = reduction.lower(summed, tuple(range(len(summed.shape))), x)
        return View(total.base, Layout(self.shape, None, result.dtype))


class _ByValues(Provisional):
    """An operator on its first operand, whose parameters are the values of the others.

    `expected` is what was known of its shape while the graph was built.
    """

    expected: Shape | None

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA + VALUE * (count - 1)

    def evaluate(self, *operands: np.ndarray) -> Any:
        x, *values = operands
        primitive = self.settled([], [], values)
        primitive.infer(Type(x.shape, x.dtype))
        return primitive.evaluate(x)


@dataclass(frozen=True)
class ToShape(_ByValues):
    kind: type[Reshape | Broadcast | ReduceTo]
    expected: Shape
    promises_its_shape: bool = False

    @property
    def name(self) -> str:
        return self.kind(()).name

    def infer(self, *operands: Type) -> Type:
        return Type(self.expected, operands[0].dtype)

    def settled(self, results: Sequence[Type], shapes: Shapes, values: Sequence[np.ndarray]) -> Primitive:
        shape = tuple(int(extent) for value in values for extent in value.flat)
        if len(shape) != len(self.expected):
            raise ShapeError(f"{self.name} was built for {len(self.expected)} axes, but is given the shape {shape}")
        return self.kind(shape)


@dataclass(frozen=True)
class IndexByValues(_ByValues):
    """Basic indexing in which each `...` stands for the next operand."""

    items: tuple[Any, ...]
    expected: Shape | None = None
    promises_its_shape: bool = False

    name = "index"

    def infer(self, *operands: Type) -> Type:
        x = operands[0]
        if self.expected is not None:
            return Type(self.expected, x.dtype)
        extents = iter(x.shape)
        shape: list[int | None] = []
        for item in self.items:
            extent = 1 if item is None else next(extents)
            if item is None or isinstance(item, tuple):
                is_known = extent is not None and ... not in (item or ())
                shape.append(len(range(extent or 0)[slice(*item or (None,))]) if is_known else None)
        return Type(tuple(shape), x.dtype)

    def settled(self, results: Sequence[Type], shapes: Shapes, values: Sequence[np.ndarray]) -> Primitive:
        return self.filled(values)

    def filled(self, values: Sequence[np.ndarray]) -> Index:
        numbers = (int(value.item()) for value in values)

        def fill(item: Any) -> Any:
            return tuple(map(fill, item)) if isinstance(item, tuple) else next(numbers) if item is ... else item

        items = fill(self.items)
        if any(isinstance(item, tuple) and item[2] == 0 for item in items):
            raise DomainError("slice step cannot be zero")
        return Index(items)
