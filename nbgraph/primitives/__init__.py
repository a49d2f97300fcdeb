"""The operators of a graph. Each says, in one class, how it is inferred, evaluated by NumPy, and lowered."""

from nbgraph.primitives.base import Node, Primitive, Value, ViewPrimitive
from nbgraph.primitives.compute import Cast, Concatenate, Copy, Elementwise, Matmul, Reduce
from nbgraph.primitives.interpreter import interpret
from nbgraph.primitives.sources import Constant, Count, Full, Held, Input
from nbgraph.primitives.views import Broadcast, Index, Reshape, Transpose

__all__ = [
    "Broadcast",
    "Cast",
    "Concatenate",
    "Constant",
    "Copy",
    "Count",
    "Elementwise",
    "Full",
    "Held",
    "Index",
    "Input",
    "Matmul",
    "Node",
    "Primitive",
    "Reduce",
    "Reshape",
    "Transpose",
    "Value",
    "ViewPrimitive",
    "interpret",
]
