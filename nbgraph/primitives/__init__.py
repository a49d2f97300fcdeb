"""The operators of a graph. Each says, in one class, how it is inferred, evaluated by NumPy, and lowered."""

from nbgraph.primitives.base import Node, Primitive, Value, ViewPrimitive
from nbgraph.primitives.compute import Cast, Concatenate, Copy, Elementwise, Matmul, Reduce
from nbgraph.primitives.forwarding import Forward
from nbgraph.primitives.hosted import Callback, HostCall, Hosted, InputCallback, Sleep, UserKernel
from nbgraph.primitives.interpreter import interpret
from nbgraph.primitives.shaped import Count, IndexByValues, ReduceTo, ShapeHint, ShapeOf, ToShape
from nbgraph.primitives.sources import Constant, Full, Held, Input, Stateful
from nbgraph.primitives.views import Broadcast, Index, Reshape, Transpose
from nbgraph.primitives.writes import AddUpdate, SetOneHot

__all__ = [
    "AddUpdate",
    "Broadcast",
    "Callback",
    "Cast",
    "Concatenate",
    "Constant",
    "Copy",
    "Count",
    "Elementwise",
    "Forward",
    "Full",
    "Held",
    "HostCall",
    "Hosted",
    "Index",
    "IndexByValues",
    "Input",
    "InputCallback",
    "Matmul",
    "Node",
    "Primitive",
    "Reduce",
    "ReduceTo",
    "Reshape",
    "SetOneHot",
    "ShapeHint",
    "ShapeOf",
    "Sleep",
    "Stateful",
    "ToShape",
    "Transpose",
    "UserKernel",
    "Value",
    "ViewPrimitive",
    "interpret",
]
