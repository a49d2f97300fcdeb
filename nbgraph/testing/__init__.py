"""Fuzzing: strategies for Hypothesis, and an assertion that compares a compiled function with NumPy.

The command `nbgraph fuzz` is a `campaign` of `trials`, each of which takes a program of the `writer` through one of the
`doors`, as machine code or in the `interpreter`.
"""

import importlib.util

from nbgraph.errors import MissingExtraError

if importlib.util.find_spec("hypothesis") is None:
    raise MissingExtraError("Fuzzing needs the package hypothesis. Install it with: pip install 'nbgraph[testing]'")

from nbgraph.testing.comparison import assert_matches_numpy
from nbgraph.testing.strategies import arrays, layouts, lifetimes, programs
from nbgraph.testing.writer import Program

__all__ = ["Program", "arrays", "assert_matches_numpy", "layouts", "lifetimes", "programs"]
