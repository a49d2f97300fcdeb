"""What every primitive provides. Primitives neither promote nor broadcast: the front end has done both."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nbgraph import graph
from nbgraph.errors import DTypeError, InternalError, ShapeError
from nbgraph.graph import Shape, Type
from nbgraph.loops.building import copied
from nbgraph.loops.tensors import View
from nbgraph.memory.layout import Layout, native
from nbgraph.memory.order import Order, c_order

DTYPES = tuple(map(np.dtype, "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()))  # noqa: SIM905
_CANONICAL = {dtype: dtype for dtype in DTYPES}


def supported(dtype: np.dtype, user: str) -> np.dtype:
    """The one object that stands for this dtype: C's `long` and `long long` are both int64."""
    if dtype not in _CANONICAL:
        way_out = "Convert first with astype, to float32 or float64 for example."
        if dtype.names:
            way_out = f"Give each field as an array of its own, as in records[{dtype.names[0]!r}], which is no copy."
        elif native(dtype) in _CANONICAL:
            way_out = "Compute in the machine's byte order, and convert the result with astype(dtype.newbyteorder())."
        raise DTypeError(
            f"{user}: dtype {dtype} is not supported, only bool, int8 to int64, uint8 to uint64, float32 and float64. "
            f"{way_out}"
        )
    return _CANONICAL[dtype]


Role = Literal["data", "shape", "value", "order"]
"""What is needed of an operand: its elements in a kernel, its shape, its elements while planning, or only its end."""

DATA: tuple[Role, ...] = ("data",)
SHAPE: tuple[Role, ...] = ("shape",)
VALUE: tuple[Role, ...] = ("value",)
ORDER: tuple[Role, ...] = ("order",)


class Primitive:
    """An immutable operation with its parameters. It is no `ABC`, which would slow the many tests of its kind."""

    is_pure = True  # so it may be merged with an equal one, or computed while compiling
    has_effects = False  # it must run even if nothing reads its results, and its last output is a token
    overwrites = 0  # so many of its first operands are lowered to memory that it may change
    promises_its_shape = False  # others build on the extents that it infers, so its settled form must have them

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def result_types(self, *operands: Type) -> tuple[Type, ...]:
        return (self.infer(*operands),)

    @abstractmethod
    def infer(self, *operands: Type) -> Type:
        """Raises an error that a user can act on, if the operands do not fit."""

    @abstractmethod
    def evaluate(self, *operands: np.ndarray) -> Any:
        """The reference: what NumPy gives."""

    @abstractmethod
    def lower(self, result: Type, order: Order, *operands: View) -> View:
        """The same operation on tensors. A new tensor has its axes in this order."""

    def order(self, result: Type, *operands: Layout) -> Order:
        """The order in memory that NumPy gives the result's axes."""
        return c_order(result.shape)

    def lower_all(self, results: Sequence[Type], order: Order, *operands: View) -> tuple[View, ...]:
        return (self.lower(results[0], order, *operands),)

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA * count

    def settled(
        self, results: Sequence[Type], shapes: Sequence[tuple[int, ...]], values: Sequence[np.ndarray]
    ) -> "Primitive":
        """Its form without the operands whose role is "shape" or "value", once those are known."""
        return self


class Provisional(Primitive):
    """Stands in a graph only until its shapes and values are settled."""

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        raise InternalError(f"{self.name} is lowered before it is settled")


class ViewPrimitive(Primitive):
    """Selects or rearranges the elements of its first operand."""

    @abstractmethod
    def view(self, result: Type, layout: Layout) -> Layout | None:
        """Where the result lies in the operand's memory, or `None` if it takes a copy."""

    def placed(self, result: Type, source: View) -> tuple[View, Layout]:
        """The operand, or a copy if the view takes one, and where the result lies in that."""
        while (layout := self.view(result, source.layout)) is None:
            source = copied(source, c_order(source.layout.shape))
        return source, layout

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        source, layout = self.placed(result, operands[0])
        return View(source.base, layout)


if TYPE_CHECKING:
    Node = graph.Node[Primitive]
    Value = graph.Value[Primitive]
else:  # calling a subscripted class costs more than the node itself
    Node, Value = graph.Node, graph.Value


def with_roles(node: Node) -> list[tuple[Role, Value]]:
    return list(zip(node.operation.roles(len(node.inputs)), node.inputs, strict=True))


def agreed(user: str, shapes: Sequence[Shape]) -> Shape:
    """The one shape that all of these describe."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    known = [set(extents) - {None} for extents in zip(*shapes, strict=False)]
    if len(set(map(len, shapes))) > 1 or any(len(extents) > 1 for extents in known):
        raise ShapeError(f"{user}: shapes {listed(shapes)} must be equal")
    return tuple(min(extents, default=None) for extents in known)


def broadcast_shape(user: str, shapes: Sequence[Shape]) -> Shape:
    if len(distinct := set(shapes) - {()}) < 2:
        return distinct.pop() if distinct else ()
    result: list[int | None] = [1] * max(map(len, distinct))
    for shape in distinct:
        for axis, extent in enumerate(shape, -len(shape)):
            if extent != 1 and result[axis] in (1, None):
                result[axis] = extent
            elif extent not in (1, None, result[axis]):
                raise ShapeError(
                    f"{user}: shapes {listed(shapes)} do not broadcast. Counted from the last axis, extents must be "
                    "equal or 1: reshape an operand, or add an axis with x[:, None]."
                )
    return tuple(result)


def listed(shapes: Sequence[Shape]) -> str:
    *others, last = map(str, shapes)
    return f"{', '.join(others)} and {last}" if others else last
