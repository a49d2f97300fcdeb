"""Compiles NumPy functions, and graphs built by hand, to fused vector kernels that run on one planned arena."""

from nbgraph import memory, ops
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import (
    ArgumentError,
    AxisError,
    DeviceError,
    DomainError,
    DTypeError,
    Error,
    GraphError,
    IndexingError,
    InternalError,
    LayoutError,
    OptionError,
    OutOfMemoryError,
    RangeError,
    ShapeError,
    TraceError,
    UnsupportedError,
)
from nbgraph.frontend.graph import Graph, Var
from nbgraph.frontend.jit import jit
from nbgraph.frontend.tracing.captures import constant
from nbgraph.memory import Layout, Overlap, overlap
from nbgraph.runtime.device_calls import to_device
from nbgraph.runtime.executable import Executable

__all__ = [
    "ArgumentError",
    "AxisError",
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
    "OptionError",
    "OutOfMemoryError",
    "Overlap",
    "RangeError",
    "ShapeError",
    "TraceError",
    "UnsupportedError",
    "Var",
    "constant",
    "jit",
    "memory",
    "ops",
    "overlap",
    "to_device",
]
