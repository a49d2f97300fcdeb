"""The operators of a graph. Each says, in one class, how it is inferred, evaluated by NumPy, and lowered."""

from nbgraph.primitives.base import Node, Primitive, Value, ViewPrimitive
from nbgraph.primitives.compute import Cast, Concatenate, Copy, Elementwise, Matmul, Reduce
from nbgraph.primitives.control import Body, Cond, Control, Scan, While
from nbgraph.primitives.differential import Absorbing, Identity, Postponed, VirtualGrad
from nbgraph.primitives.forwarding import Forward
from nbgraph.primitives.hosted import Callback, Check, HostCall, Hosted, InputCallback, Sleep, UserKernel
from nbgraph.primitives.indexed import Cumulate, Iota, Put, Take
from nbgraph.primitives.interpreter import interpret
from nbgraph.primitives.routines import Routine
from nbgraph.primitives.shaped import Count, IndexByValues, ReduceTo, ShapeHint, ShapeOf, ToShape
from nbgraph.primitives.sources import Constant, Empty, Full, Held, Input, Stateful
from nbgraph.primitives.views import Broadcast, Index, Reshape, Span, Transpose, Window
from nbgraph.primitives.writes import AddUpdate, Assign, SetOneHot

__all__ = [
    "Absorbing",
    "AddUpdate",
    "Assign",
    "Body",
    "Broadcast",
    "Callback",
    "Cast",
    "Check",
    "Concatenate",
    "Cond",
    "Constant",
    "Control",
    "Copy",
    "Count",
    "Cumulate",
    "Elementwise",
    "Empty",
    "Forward",
    "Full",
    "Held",
    "HostCall",
    "Hosted",
    "Identity",
    "Index",
    "IndexByValues",
    "Input",
    "InputCallback",
    "Iota",
    "Matmul",
    "Node",
    "Postponed",
    "Primitive",
    "Put",
    "Reduce",
    "ReduceTo",
    "Reshape",
    "Routine",
    "Scan",
    "SetOneHot",
    "ShapeHint",
    "ShapeOf",
    "Sleep",
    "Span",
    "Stateful",
    "Take",
    "ToShape",
    "Transpose",
    "UserKernel",
    "Value",
    "ViewPrimitive",
    "VirtualGrad",
    "While",
    "Window",
    "interpret",
]
