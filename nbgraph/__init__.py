"""Compiles NumPy functions, and graphs built by hand, to fused vector kernels that run on one planned arena."""

from nbgraph import events, memory, ops, plugins
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import (
    ArgumentError,
    AxisError,
    CheckError,
    DeviceError,
    DomainError,
    DTypeError,
    Error,
    GraphError,
    IndexingError,
    InternalError,
    LayoutError,
    LinAlgError,
    OptionError,
    OutOfMemoryError,
    RangeError,
    ReadOnlyError,
    ReentryError,
    ShapeError,
    TraceError,
    UnsupportedError,
)
from nbgraph.frontend.control import cond, scan, while_loop
from nbgraph.frontend.differentiation import gradient_target
from nbgraph.frontend.gradients import grad, gradients, value_and_grad
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.host import Operator, host_call
from nbgraph.frontend.jit import jit
from nbgraph.frontend.tools import copy_to_graph, describe, find_inputs, iter_oprs, replace_oprs, replace_vars
from nbgraph.frontend.tracing.captures import constant
from nbgraph.frontend.var import Opr, Var
from nbgraph.memory import Layout, Overlap, overlap
from nbgraph.runtime.arena import Arena
from nbgraph.runtime.device_calls import to_device
from nbgraph.runtime.executable import Executable
from nbgraph.runtime.state import Shared

__all__ = [
    "Arena",
    "ArgumentError",
    "AxisError",
    "CheckError",
    "DTypeError",
    "DeviceArray",
    "DeviceError",
    "DomainError",
    "Error",
    "Executable",
    "Graph",
    "GraphError",
    "IndexingError",
    "InternalError",
    "Layout",
    "LayoutError",
    "LinAlgError",
    "Operator",
    "Opr",
    "OptionError",
    "OutOfMemoryError",
    "Overlap",
    "RangeError",
    "ReadOnlyError",
    "ReentryError",
    "ShapeError",
    "Shared",
    "TraceError",
    "UnsupportedError",
    "Var",
    "cond",
    "constant",
    "copy_to_graph",
    "describe",
    "events",
    "find_inputs",
    "grad",
    "gradient_target",
    "gradients",
    "host_call",
    "iter_oprs",
    "jit",
    "memory",
    "ops",
    "overlap",
    "plugins",
    "replace_oprs",
    "replace_vars",
    "scan",
    "to_device",
    "value_and_grad",
    "while_loop",
]
