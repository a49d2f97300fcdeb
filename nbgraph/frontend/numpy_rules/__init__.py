"""NumPy's functions in terms of strict primitives: promotion, broadcasting, axes and the shapes of results.

Importing a module of rules registers them.
"""

from nbgraph.frontend.numpy_rules import (  # noqa: F401
    calculus,
    contraction,
    counting,
    creation,
    diagonals,
    factorisations,
    gathers,
    histograms,
    indexing,
    joining,
    linear,
    pointwise,
    queries,
    reductions,
    repeating,
    searching,
    sets,
    shapes,
    sorting,
    statistics,
    ufuncs,
)
from nbgraph.frontend.numpy_rules.registry import FUNCTIONS, call_function
from nbgraph.frontend.numpy_rules.ufunc_protocol import call_ufunc

__all__ = ["FUNCTIONS", "call_function", "call_ufunc"]
