"""A scheduled graph as plain data. It refers to no node, so it can outlive its graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from nbgraph.errors import SourceLine
from nbgraph.graph import Type
from nbgraph.loops.nest import Nest
from nbgraph.memory.layout import Layout
from nbgraph.memory.planner import Plan

ValueKey = tuple[int, int]
"""A node's id and an output slot."""


@dataclass(frozen=True)
class Opr:
    """An operator of a step. `source` is the id of the one that the user wrote, and `line` is where."""

    id: int
    name: str
    types: tuple[Type, ...]
    source: int
    line: SourceLine | None


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory at `offset` from a base. A call's bases are its arena, its inputs, the held arrays and its results."""

    home: Literal["arena", "input", "held", "result"]
    base: int
    offset: int = 0


class Place(NamedTuple):
    buffer: Buffer
    layout: Layout


@dataclass(frozen=True)
class Step:
    """A `"kernel"` runs its nests, a `"view"` runs nothing, and a `"host"` step lends `place` to a callback."""

    name: str
    kind: Literal["kernel", "view", "host"]
    oprs: tuple[Opr, ...]
    place: Place = field(repr=False)
    reads: tuple[Buffer, ...] = field(default=(), repr=False)
    nests: tuple[Nest, ...] = field(default=(), repr=False)
    callback: int | None = field(default=None, repr=False)  # the position of its output


@dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Step, ...]
    buffers: tuple[Buffer, ...]  # by the numbers that accesses use, several of which may mean one buffer
    plan: Plan
    inputs: int
    held: tuple[np.ndarray, ...]
    results: tuple[Layout, ...]
    places: Mapping[ValueKey, Place | None]  # none for a value that never lies in memory
    constants: frozenset[int] = frozenset()  # the positions of the held arrays that never change
