"""ONNX's operators, each written in NumPy. Importing a module registers its rules."""

from nbgraph.onnx.operators import (  # noqa: F401
    arithmetic,
    control,
    convolution,
    creation,
    indexing,
    normalisation,
    pooling,
    products,
    quantisation,
    recurrent,
    reductions,
    regions,
    resizing,
    shapes,
    signals,
)
from nbgraph.onnx.operators.registry import BY_DEFINITION, RULES, qualified, rule_for

__all__ = ["BY_DEFINITION", "RULES", "qualified", "rule_for"]
