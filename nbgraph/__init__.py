"""Compiles NumPy functions, and graphs built by hand, to fused vector kernels that run on one planned arena."""

import importlib
from typing import TYPE_CHECKING, Any

from nbgraph.runtime.collector import pausing_collector as _pausing_collector

# Or else the import would take so many young collections that a full one fell due in the first call.
_pausing_collector(importlib.import_module)("nbgraph.frontend.jit")

# ruff: noqa: E402
from nbgraph import events, memory
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import (
    ArgumentError,
    AxisError,
    CheckError,
    DeviceError,
    DomainError,
    DTypeError,
    Error,
    FormatError,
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
from nbgraph.frontend.jit import jit
from nbgraph.frontend.tracing.captures import constant
from nbgraph.memory import Layout, Overlap, overlap
from nbgraph.runtime.arena import Arena
from nbgraph.runtime.device_calls import to_device
from nbgraph.runtime.executable import Executable
from nbgraph.shields import shielded as _shielded

_ON_FIRST_USE = {
    "frontend.control": ("cond", "scan", "while_loop"),
    "frontend.custom": ("Operator",),
    "frontend.gradients": ("grad", "gradients", "value_and_grad"),
    "frontend.graph": ("Graph",),
    "frontend.host": ("host_call",),
    "frontend.tape": ("gradient_target",),
    "frontend.tools": ("copy_to_graph", "describe", "find_inputs", "iter_oprs", "replace_oprs", "replace_vars"),
    "frontend.var": ("Opr", "Var"),
    "runtime.state": ("Shared",),
    "saving": ("load",),
}
"""What `jit` alone does not need. A program that uses none of it starts sooner."""

if TYPE_CHECKING:
    from nbgraph import onnx as onnx
    from nbgraph import ops, plugins
    from nbgraph import testing as testing
    from nbgraph.frontend.control import cond, scan, while_loop
    from nbgraph.frontend.custom import Operator
    from nbgraph.frontend.gradients import grad, gradients, value_and_grad
    from nbgraph.frontend.graph import Graph
    from nbgraph.frontend.host import host_call
    from nbgraph.frontend.tape import gradient_target
    from nbgraph.frontend.tools import copy_to_graph, describe, find_inputs, iter_oprs, replace_oprs, replace_vars
    from nbgraph.frontend.var import Opr, Var
    from nbgraph.runtime.state import Shared
    from nbgraph.saving import load
else:

    @_shielded()  # a module that is half imported may stay so
    def _imported(module: str) -> Any:
        return importlib.import_module(f"nbgraph.{module}")

    def __getattr__(name: str) -> Any:
        if name in ("ops", "plugins", "onnx", "testing"):  # `import *` must work without extras, so `__all__` lacks two
            return _imported(name)
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                return globals().setdefault(name, getattr(_imported(module), name))
        raise AttributeError(f"module 'nbgraph' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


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
    "FormatError",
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
    "load",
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
