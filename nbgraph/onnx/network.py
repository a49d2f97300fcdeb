"""A model's graph with nothing of protobuf left in it, and its interpreter.

The interpreter takes plain arrays and traced ones alike. So what follows from shapes and constants is NumPy's own
work, and leaves nothing in the trace.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbgraph.errors import Error, FormatError, OutOfMemoryError, ShapeError, SourceLine, stated_line
from nbgraph.frontend.tracing.captures import constant, is_constant

Slot = int
"""Stands for one tensor. No two have the same, in whichever subgraph or call of a function they lie."""

ABSENT: Slot = 0
"""An optional input or output that is left out."""


@dataclass(frozen=True, eq=False)
class Operation:
    operator: str
    rule: Callable[..., Any]
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    attributes: Mapping[str, Any]
    bodies: Mapping[str, "Graph"]  # the attributes that are graphs
    line: SourceLine

    def run(self, values: dict[Slot, Any]) -> None:
        """Adds its results. Whatever it traces or raises is told as its own line's."""
        operands, keywords = [values[slot] for slot in self.inputs], self.attributes
        if self.bodies:
            keywords = {**keywords, **{name: Body(graph, values) for name, graph in self.bodies.items()}}
        outer = stated_line.set(self.line)
        try:
            results = self.rule(*operands, **keywords)
        except Error:
            raise
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.operator}: {error}") from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            given = ", ".join("nothing" if x is None else f"{x.dtype}{list(x.shape)}" for x in operands)
            raise ShapeError(f"{self.operator} does not fit its inputs ({given}) and attributes: {error}") from error
        finally:
            stated_line.reset(outer)
        results = results if isinstance(results, tuple | list) else (results,)
        if len(results) < len(self.outputs):
            raise FormatError(
                f"The model is corrupt: {self.operator} gives {len(results)} outputs here, not {len(self.outputs)}",
                self.line,
            )
        values.update(zip(self.outputs, results, strict=False))
        values[ABSENT] = None


@dataclass(eq=False)
class Graph:
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...] = ()
    operations: list[Operation] = field(default_factory=list)

    def reads(self) -> Iterator[Slot]:
        """Once for each use, at any depth."""
        yield from self.outputs
        for operation in self.operations:
            yield from operation.inputs
            for body in operation.bodies.values():
                yield from body.reads()


@dataclass(frozen=True, eq=False)
class Body:
    """A graph as a function, with the values that it finds around it."""

    graph: Graph
    outer: Mapping[Slot, Any]

    def __call__(self, *inputs: Any) -> list[Any]:
        values = {ABSENT: None, **self.outer, **dict(zip(self.graph.inputs, inputs, strict=True))}
        with np.errstate(all="ignore"):
            for operation in self.graph.operations:
                operation.run(values)
        return [values[slot] for slot in self.graph.outputs]


class Network:
    """An outermost graph, and the constants of all that lie in it."""

    def __init__(self, graph: Graph, constants: Mapping[Slot, Any]) -> None:
        self.graph, self.constants = graph, {slot: frozen(array) for slot, array in constants.items()}

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        return Body(self.graph, self.constants)(*inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        """An unpickled array can be written to, and so is no constant until it is frozen again."""
        return Network, (self.graph, self.constants)


def frozen(array: Any) -> Any:
    """What the compiler takes for a constant. One number is a literal, and what repeats its elements still does."""
    if not array.ndim:
        return array[()]
    if is_constant(array):
        return array
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return np.broadcast_to(constant(distinct), array.shape)
