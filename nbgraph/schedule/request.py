"""What the scheduler is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbgraph.graph import Device, Note
from nbgraph.loops.chunking import Chunks
from nbgraph.loops.nest import Nest
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order
from nbgraph.primitives import Node, Value
from nbgraph.primitives.base import Role


class Output(NamedTuple):
    """A value that a call returns, with its axes in this order in memory, or by default in C order."""

    value: Value
    order: Order | None = None


@dataclass(frozen=True)
class Request:
    """The mappings and `dynamic` go by the ids of the nodes as they were written."""

    inputs: Sequence[Node]
    outputs: Sequence[Output]
    effects: Sequence[Value]
    notes: Mapping[int, Note]
    device: Device
    chunks: Callable[[Device], Chunks]
    split: Callable[[Device, Nest, int], tuple[list[Nest], int]]  # a device's nests for one, and their scratch bytes
    fuses: bool  # or else each operator is a step of its own
    dynamic: frozenset[int] = frozenset()
    settled: Mapping[int, Sequence[tuple[Role, Value, tuple[int, ...]]]] = field(default_factory=dict)
    layouts: Mapping[Node, Layout] = field(default_factory=dict)  # of the inputs of a body
    written: Mapping[Value, Value] = field(default_factory=dict)  # what has become of each of the user's values

    def device_of(self, node: Node) -> Device:
        return self.notes[node.source].device or self.device

    def priority_of(self, node: Node) -> int:
        return self.notes[node.source].priority
