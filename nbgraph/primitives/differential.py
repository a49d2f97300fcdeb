"""The primitives that only differentiation makes or heeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbgraph.errors import GraphError
from nbgraph.graph import Type
from nbgraph.loops.building import mapped
from nbgraph.loops.scalars import ABSORBING
from nbgraph.loops.tensors import View
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order
from nbgraph.primitives.base import SHAPE, Node, Primitive, Provisional, Role, Value, ViewPrimitive
from nbgraph.primitives.compute import Elementwise
from nbgraph.primitives.interpreter import interpret
from nbgraph.primitives.sources import Constant

Emit = Callable[[Primitive, Sequence[Value]], Node]


class Absorbing(Elementwise):
    """A product that is 0 if either factor is, or a quotient that is 0 if its numerator is, even beside NaN or inf."""

    def evaluate(self, *operands: np.ndarray) -> Any:
        a, b = operands
        return np.where((a == 0) | ((b == 0) & (self.function == "multiply")), 0, super().evaluate(a, b))

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return mapped(ABSORBING[self.function], result.dtype, order, *operands)


@dataclass(frozen=True)
class Identity(ViewPrimitive):
    """Its operand as another value, which gradients tell from the first."""

    stops_gradient: bool = False

    @property
    def name(self) -> str:
        return "stop_gradient" if self.stops_gradient else "identity"

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0]

    def view(self, result: Type, layout: Layout) -> Layout:
        return layout


class VirtualGrad(Provisional):
    """Stands for the gradient of its first operand by its second, until the graph is compiled."""

    name = "virtual_grad"
    is_pure = False

    def infer(self, *operands: Type) -> Type:
        return operands[1]

    def evaluate(self, *operands: np.ndarray) -> Any:
        raise GraphError("virtual_grad has no value until it is compiled. For an eager graph, use ng.gradients.")


@dataclass(frozen=True, eq=False)
class Postponed(Provisional):
    """A piece of graph that can only be built once its operands' shapes are known. It has the type of the last.

    `build` gets the others, and constants in place of those whose role is "value".
    """

    label: str
    build: Callable[[Emit, Sequence[Value]], Value] = field(repr=False)
    needs: tuple[Role, ...]

    @property
    def name(self) -> str:
        return self.label

    def roles(self, count: int) -> tuple[Role, ...]:
        return self.needs + SHAPE

    def infer(self, *operands: Type) -> Type:
        return operands[-1]

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return interpret([self.build(Node, [Value(Node(Constant(x))) for x in operands[:-1]])])[0]

    def built(self, node: Node, values: Sequence[np.ndarray]) -> Value:
        """What takes the place of its node, given the contents of the operands whose role is "value"."""
        known = (Value(Node(Constant(array), (), node.source)) for array in values)
        operands = [next(known) if role == "value" else x for role, x in zip(self.needs, node.inputs, strict=False)]
        return self.build(lambda primitive, inputs: Node(primitive, inputs, node.source), operands)
