"""NumPy's functions in terms of strict primitives: promotion, broadcasting, axes and the shapes of results."""

from nbgraph.frontend.numpy_rules import counting, creation, flat, gathers, indexing, linear, reductions, shapes, ufuncs
from nbgraph.frontend.numpy_rules.registry import FUNCTIONS, call_function
from nbgraph.frontend.numpy_rules.ufunc_protocol import call_ufunc

__all__ = [
    "FUNCTIONS",
    "call_function",
    "call_ufunc",
    "counting",
    "creation",
    "flat",
    "gathers",
    "indexing",
    "linear",
    "reductions",
    "shapes",
    "ufuncs",
]
