"""The reference interpreter: any graph, operator by operator, in NumPy. It is never a fallback for a kernel."""

from collections.abc import Mapping, Sequence

import numpy as np

from nbgraph.graph import nodes_of
from nbgraph.primitives.base import Primitive, Value


def evaluate(primitive: Primitive, operands: Sequence[np.ndarray]) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(primitive.evaluate(*operands))


def interpret(outputs: Sequence[Value], given: Mapping[Value, np.ndarray] = {}) -> list[np.ndarray]:
    """The arrays of these values, given those of the inputs."""
    arrays = dict(given)
    for node in nodes_of(outputs):
        (value,) = node.outputs
        if value not in arrays:
            arrays[value] = evaluate(node.operation, [arrays[operand] for operand in node.inputs])
    return [arrays[output] for output in outputs]
