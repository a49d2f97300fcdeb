"""A scheduled graph as plain data. It refers to no `Graph` and to no node but those it runs, so it outlives the rest.

Nothing here ever changes. Steps and buffers are not frozen only because that makes each three times as slow to build.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from nbgraph.errors import SourceLine
from nbgraph.graph import Device, Note, Type
from nbgraph.loops.nest import Nest
from nbgraph.loops.tensors import Action
from nbgraph.memory.layout import Layout
from nbgraph.memory.planner import Plan
from nbgraph.primitives.base import Role

VarKey = tuple[int, int]
"""The id of a node as it was written, and an output slot."""

Storage = Literal["static", "persistent", "dynamic"]


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory at `offset` from a base.

    A call's bases are its arena, its inputs, the held arrays, its results and its dynamic blocks, in that order.
    """

    home: Literal["arena", "input", "held", "result", "dynamic"]
    base: int
    offset: int = 0
    gpu: int | None = None  # in whose arena it lies, for the host and each GPU have their own
    nbytes: int = 0  # that it takes of an arena


class Place(NamedTuple):
    buffer: Buffer
    layout: Layout


class VarRecord(NamedTuple):
    """A var that never lies in memory has no place and no storage. If it is one number throughout, it has that."""

    id: int
    name: str
    type: Type
    place: Place | None = None
    storage: Storage | None = None
    number: np.generic | None = None


class Dependency(NamedTuple):
    """`numbers` are the shape or the value that an operand of that role gave, without being computed."""

    role: Role
    var: VarRecord
    numbers: tuple[int, ...] = ()


class Identified:
    """An operator is the same one whether a graph shows it or a program, unless a rewrite has made it another."""

    _note: Note
    name: str

    @property
    def id(self) -> int:
        return self._note.number

    @property
    def line(self) -> SourceLine | None:
        return self._note.line

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identified) and (self._note.key, self.name) == (other._note.key, other.name)

    def __hash__(self) -> int:
        return self._note.key

    def __repr__(self) -> str:
        return f"Opr({self.name!r}, id={self.id})"


class OprRecord(Identified):
    def __init__(
        self, note: Note, name: str, kind: str, inputs: tuple[Dependency, ...] = (), outputs: tuple[VarRecord, ...] = ()
    ) -> None:
        self._note, self.name, self.kind, self.inputs, self.outputs = note, name, kind, inputs, outputs

    @property
    def priority(self) -> int:
        return self._note.priority

    @property
    def source(self) -> "OprRecord":
        """The operator that the user wrote."""
        written = self._note.origin or self._note
        return (
            self if written is self._note and written.name == self.name else OprRecord(written, written.name, self.kind)
        )


@dataclass(eq=False)
class Step:
    """A `"kernel"` runs its nests and a `"host"` step its action. A `"view"` and a `"source"` run nothing.

    A `"check"` tests its operand natively, and runs its action only to raise an error.

    A `"loop"` runs its body while its operand, an int64, is not 0. A `"branch"` runs its first body if so, and else its
    second. The steps of a body use the buffers of the program, as any others do.
    """

    name: str
    kind: Literal["source", "view", "kernel", "host", "check", "loop", "branch"]
    describe: Callable[[], tuple[OprRecord, ...]] = field(repr=False)
    stream: Device
    reads: tuple[Buffer, ...] = field(repr=False)
    outputs: tuple[Place, ...] = field(repr=False)
    scratch: Place | None = field(default=None, repr=False)
    nests: tuple[Nest, ...] = field(default=(), repr=False)
    action: Action | None = field(default=None, repr=False)
    operands: tuple[Place, ...] = field(default=(), repr=False)
    waits: tuple[int, ...] = field(default=(), repr=False)  # for these steps of other streams
    bodies: "tuple[tuple[Step, ...], ...]" = field(default=(), repr=False)
    count: int | None = field(default=None, repr=False)  # the turns of a loop, if they are known

    @functools.cached_property
    def oprs(self) -> tuple[OprRecord, ...]:
        return self.describe()

    @property
    def device(self) -> str:
        return str(self.stream)

    @property
    def changes(self) -> tuple[Place, ...]:
        """The outputs that it writes, where others only name theirs."""
        return () if self.kind in ("source", "view") else self.outputs

    @property
    def blocks(self) -> set[int]:
        """The bases of the dynamic blocks that it uses."""
        return {buffer.base for buffer in (*self.reads, *(x.buffer for x in self.outputs)) if buffer.home == "dynamic"}


class Block(NamedTuple):
    """Dynamic storage, which comes before the first step that uses it and goes back after the last."""

    var: VarRecord
    nbytes: int
    device: Device


@dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Step, ...]
    buffers: tuple[Buffer, ...]  # by the numbers that accesses use, several of which may mean one buffer
    plan: Plan
    arenas: Mapping[int | None, int]  # the plan's bytes on each GPU, and under `None` on the host
    inputs: int
    held: tuple[np.ndarray, ...]
    constants: frozenset[int]  # the positions of the held arrays that never change
    results: tuple[Layout, ...]
    blocks: Mapping[int, Block]  # by their bases
    updated: tuple[int, ...]  # the bases of the inputs that it writes to
    vars: Mapping[VarKey, VarRecord]

    @property
    def streams(self) -> list[Device]:
        return sorted({step.stream for step in self.steps if step.kind != "source"})
