"""One program as its picture needs it: a row for each step, and a tile for each value in the arena.

Time is counted in rows. The steps of a loop's or a branch's bodies have rows of their own, right after its.
"""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nbgraph.errors import SourceLine
from nbgraph.graph import Device, Type
from nbgraph.runtime.events import Timing
from nbgraph.runtime.report import whereabouts
from nbgraph.schedule import Buffer, Place, Program, Step


class Line(NamedTuple):
    """The operators of a step that one line of the user's made, each with its count."""

    operators: list[tuple[str, int]]
    place: str = ""
    text: str = ""


@dataclass
class Row:
    """An entry of `reads` or `writes` is the number of a tile, or the name of memory outside the arena."""

    label: str
    depth: int
    name: str
    kind: str
    remarks: list[str]
    lines: list[Line]
    timing: Timing | None
    reads: list[int | str] = field(default_factory=list)
    writes: list[int | str] = field(default_factory=list)


@dataclass
class Tile:
    """A buffer, from a step that writes to it until the next one does, or else until its last use."""

    name: str
    type: str
    role: Literal["value", "in place", "scratch", "body"]
    offset: int
    nbytes: int
    start: int
    end: int
    depth: int


class Part(NamedTuple):
    """The bytes that one stream has to itself."""

    name: str
    low: int
    high: int


@dataclass(frozen=True)
class Timeline:
    rows: list[Row]
    tiles: list[Tile]
    parts: list[Part]
    live: list[int]  # the bytes in use during each row
    arena: int
    lower_bound: int
    unshared: int


def timeline(program: Program, then: Sequence[Step], timings: Mapping[Step, Timing]) -> Timeline:
    walk, plan = _Walk(program, timings), program.plan
    walk.steps((*program.steps, *then))
    changes = [0] * (len(walk.rows) + 1)
    for tile in walk.tiles:
        if not tile.depth:  # the others lie inside their loop's tile
            changes[tile.start] += tile.nbytes
            changes[tile.end] -= tile.nbytes
    parts = [
        Part(str(stream), min(x.offset for x in tiles), max(x.offset + x.nbytes for x in tiles))
        for stream, tiles in walk.by_stream.items()
    ]
    live = list(itertools.accumulate(changes[:-1]))
    return Timeline(walk.rows, walk.tiles, parts, live, plan.arena_bytes, plan.lower_bound_bytes, plan.unshared_bytes)


class _Walk:
    def __init__(self, program: Program, timings: Mapping[Step, Timing]) -> None:
        self._program, self._timings = program, timings
        self._floors = dict(zip(program.arenas, itertools.accumulate(program.arenas.values(), initial=0), strict=False))
        self._latest: dict[Buffer, int] = {}  # the tile that each buffer holds by now
        self.rows: list[Row] = []
        self.tiles: list[Tile] = []
        self.by_stream: defaultdict[Device, list[Tile]] = defaultdict(list)

    def steps(self, steps: Sequence[Step], prefix: str = "", depth: int = 0) -> None:
        for position, step in enumerate(steps):
            label, timing = f"{prefix}{position}", self._timings.get(step)
            row = Row(label, depth, step.name, step.kind, _remarks(step), _lines(step), timing)
            self.rows.append(row)
            row.reads = [self._entry(buffer) for buffer in dict.fromkeys(step.reads) if _has_memory(buffer)]
            written = {place.buffer: place for place in (*step.changes, step.scratch) if place is not None}
            row.writes = [self._write(step, row, place) for buffer, place in written.items() if _has_memory(buffer)]
            for heading, body in zip(("then.", "else.") if step.kind == "branch" else ("",), step.bodies, strict=False):
                self.steps(body, f"{label}.{heading}", depth + 1)
            for buffer in self._latest.keys() & (*step.reads, *written):
                self.tiles[self._latest[buffer]].end = len(self.rows)

    def _entry(self, buffer: Buffer) -> int | str:
        return self._latest[buffer] if buffer in self._latest else whereabouts(buffer, self._program)

    def _write(self, step: Step, row: Row, place: Place) -> int | str:
        buffer, layout = place
        kind, now = str(Type(layout.shape, layout.dtype)), len(self.rows) - 1
        if buffer.home != "arena":
            return f"{self._entry(buffer)} {kind}"
        old = self.tiles[self._latest[buffer]] if buffer in self._latest else None
        if old is not None and old.depth < row.depth:  # a carry, which is one value for as long as its loop runs
            return self._latest[buffer]
        tile = Tile("", "", "value", self._floors[buffer.gpu] + buffer.offset, buffer.nbytes, now, now + 1, row.depth)
        if place is step.scratch:
            tile.name, tile.role = ("body's arena", "body") if step.bodies else ("scratch", "scratch")
        else:
            tile.name, tile.type = _name(step, place), kind
        if old is not None:
            old.end, tile.role = now, "in place"
        self._latest[buffer] = len(self.tiles)
        self.tiles.append(tile)
        self.by_stream[step.stream].append(tile)
        return self._latest[buffer]


def _has_memory(buffer: Buffer) -> bool:
    return buffer.home != "arena" or buffer.nbytes > 0


def _name(step: Step, place: Place) -> str:
    """The records of a body's vars have the buffers of its own program, so there only the layout tells."""
    stored = [(var.place, var.name) for opr in reversed(step.oprs) for var in opr.outputs if var.place is not None]
    same = (name for (buffer, _), name in stored if buffer is place.buffer)
    alike = (name for (_, layout), name in stored if layout == place.layout)
    return next(itertools.chain(same, alike), step.name)


def _remarks(step: Step) -> list[str]:
    remarks = [] if step.device == "cpu" else [f"on {step.device}"]
    remarks += [] if step.count is None else [f"{step.count:,} turns"]
    return remarks + [f"after step {waited}" for waited in step.waits]


def _lines(step: Step) -> list[Line]:
    counts: defaultdict[SourceLine | None, Counter[str]] = defaultdict(Counter)
    for opr in step.oprs:
        counts[opr.line][opr.name] += 1
    return [Line(list(names.items()), *(_source(line) if line else ())) for line, names in counts.items()]


def _source(line: SourceLine) -> tuple[str, str]:
    return f"{os.path.basename(line.file)}:{line.number}", line.text
