"""Tools that walk, rewrite, copy and describe a graph built by hand. Each takes a var, or a list of one graph's."""

from nbgraph.frontend.tools.describing import describe
from nbgraph.frontend.tools.rewriting import copy_to_graph, replace_oprs, replace_vars
from nbgraph.frontend.tools.walking import find_inputs, iter_oprs

__all__ = ["copy_to_graph", "describe", "find_inputs", "iter_oprs", "replace_oprs", "replace_vars"]
