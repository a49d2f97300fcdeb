"""Nodes, which are immutable and equal by identity, and the values that they produce."""

import itertools
import math
from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

Shape = tuple[int | None, ...]
"""`None` is an extent that only a call decides."""

next_id = itertools.count().__next__
"""Tells the time for whatever is made: nodes take their ids from it."""


class Type(NamedTuple):
    shape: Shape
    dtype: np.dtype

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if extent is None else str(extent) for extent in self.shape)}]"

    @property
    def is_concrete(self) -> bool:
        return None not in self.shape

    @property
    def size(self) -> int | None:
        return math.prod(self.extents) if self.is_concrete else None

    @property
    def extents(self) -> tuple[int, ...]:
        """The shape of a concrete type."""
        return self.shape  # type: ignore[return-value]


class Operation(Protocol):
    """What a node does."""

    @property
    def overwrites(self) -> int: ...

    def result_types(self, *operands: Type) -> tuple[Type, ...]: ...


Kind = TypeVar("Kind", bound=Operation, covariant=True)


class Node(Generic[Kind]):
    """An operation on values. Its id is larger than its inputs', so ids sort any graph.

    `source` is the id of the node that the user wrote, which a rewritten node inherits. A caller that knows what
    inference would give may pass that as `types`.
    """

    __slots__ = ("id", "inputs", "operation", "source", "types")

    def __init__(
        self,
        operation: Kind,
        inputs: "Iterable[Value[Kind]]" = (),
        source: int | None = None,
        types: tuple[Type, ...] = (),
    ) -> None:
        self.operation, self.inputs = operation, tuple(inputs)
        self.types: tuple[Type, ...] = types or operation.result_types(
            *[node.types[slot] for node, slot in self.inputs]
        )
        self.id = next_id()
        self.source = self.id if source is None else source

    def on(self, inputs: "tuple[Value[Kind], ...]") -> "Node[Kind]":
        """The same operation on other values. Inference runs again only if their types differ."""
        for at, (new, slot) in enumerate(inputs):
            old, old_slot = self.inputs[at]
            if old.types[old_slot] != new.types[slot]:
                return Node(self.operation, inputs, self.source)
        return Node(self.operation, inputs, self.source, self.types)

    @property
    def first(self) -> "Value[Kind]":
        return tuple.__new__(Value, (self, 0))

    @property
    def outputs(self) -> "tuple[Value[Kind], ...]":
        """Made on demand, because a node that held them would be part of a cycle."""
        count = len(self.types)
        return (self.first,) if count == 1 else tuple(Value(self, slot) for slot in range(count))

    def __repr__(self) -> str:
        return f"%{self.id} = {self.operation}({', '.join(f'%{value.node.id}' for value in self.inputs)})"


class Value(NamedTuple, Generic[Kind]):
    node: Node[Kind]
    slot: int = 0

    @property
    def type(self) -> Type:
        return self.node.types[self.slot]

    @property
    def key(self) -> tuple[int, int]:
        """Names the value as the user wrote it, without keeping its graph alive."""
        return self.node.source, self.slot
