"""The reference interpreter: any graph, operator by operator, in NumPy. It is never a fallback for a kernel."""

from collections.abc import Mapping, Sequence

import numpy as np

from nbgraph.graph import nodes_of
from nbgraph.memory.layout import native
from nbgraph.primitives.base import Primitive, Value


def evaluate(primitive: Primitive, operands: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    with np.errstate(all="ignore"):
        results = primitive.evaluate(*(x.astype(native(x.dtype), copy=False) for x in operands))
    return tuple(map(np.asarray, results if isinstance(results, tuple) else (results,)))


def interpret(outputs: Sequence[Value], given: Mapping[Value, np.ndarray] = {}) -> list[np.ndarray]:
    """The arrays of these values, given those of the inputs. An update gives the new value, and writes nothing."""
    arrays = dict(given)
    for node in nodes_of(outputs):
        if node.outputs[0] not in arrays:
            results = evaluate(node.operation, [arrays[operand] for operand in node.inputs])
            arrays.update(zip(node.outputs, results, strict=True))
    return [arrays[output] for output in outputs]
