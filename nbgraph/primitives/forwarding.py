"""Primitives that leave a value as it is, and say where it lies or when it may be read."""

from dataclasses import dataclass

import numpy as np

from nbgraph.graph import Type
from nbgraph.loops.building import copied
from nbgraph.loops.tensors import View
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order
from nbgraph.primitives.base import DATA, ORDER, Role, ViewPrimitive


@dataclass(frozen=True)
class Forward(ViewPrimitive):
    """Its first operand, once the others are done. It is a view wherever the schedule can grant one."""

    label: str
    makes_input_dynamic: bool = False
    is_dynamic: bool = False
    adopts: bool = False  # it takes over only contiguous memory that no update changes
    copies: bool = False

    is_pure = False

    @property
    def name(self) -> str:
        return self.label

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA + ORDER * (count - 1)

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0]

    def view(self, result: Type, layout: Layout) -> Layout:
        return layout

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        x = operands[0]
        return copied(x, order) if self.copies or (self.adopts and not x.layout.is_contiguous) else x


COPY = Forward("copy")
VIRTUAL_DEP = Forward("virtual_dep")
INJECT_CALLBACK = Forward("inject_callback")
MARK_DYNAMIC = Forward("mark_dynamic", is_dynamic=True, copies=True)
REQUIRE_DYNAMIC = Forward("require_dynamic", makes_input_dynamic=True, is_dynamic=True)
FORWARD_DYNAMIC = Forward("forward_dynamic", makes_input_dynamic=True, is_dynamic=True, adopts=True)
