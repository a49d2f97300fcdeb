"""The values of a nest at given indices, and the memory behind them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbgraph.backends.cuda.emit.code import Code
from nbgraph.backends.cuda.emit.instructions import SourceMachine
from nbgraph.backends.cuda.strategy.kernel import Walk
from nbgraph.loops import scalars
from nbgraph.loops.nest import Apply, Literal, Load, Store
from nbgraph.loops.numbers import BOOL, Number
from nbgraph.loops.template import Template, Word


class Lane(NamedTuple):
    """Element `number` of one of a walk's vectors."""

    walk: Walk
    number: int


@dataclass
class Point:
    """Indices, and the values known there. In a vector, the indices are those of its first element."""

    indices: Mapping[int, str]
    lane: Lane | None = None
    values: dict[int, Number] = field(default_factory=dict)


class Vector(NamedTuple):
    """Neighbouring points. Past the end of a walk they repeat its last vector, so that loads need no branch."""

    points: list[Point]
    is_inside: str | None


def text(word: Word) -> str:
    return str(word) if isinstance(word, int) else f"a{word.position}"


class Scope:
    def __init__(self, template: Template, fastmath: bool) -> None:
        self.template, self.code = template, Code()
        self.machine = SourceMachine(self.code, fastmath)
        self.thread, self.block = self.code.let("int64(cuda.threadIdx.x)"), self.code.let("int64(cuda.blockIdx.x)")
        self._origins = {}
        for base, offset in dict.fromkeys(stream.origin for stream in template.streams):
            start = "" if base is None else f"load(table + 8 * {text(base)}, int64, 1)[0] + "
            self._origins[base, offset] = self.code.let(start + text(offset))

    def extent(self, axis: int) -> str:
        return text(self.template.extents[axis])

    def clamped(self, index: str, extent: str) -> str:
        return self.code.let(f"min({index}, {extent} - 1)")

    def unravel(self, flat: str, extents: Sequence[str]) -> list[str]:
        """The indices of a position in C order. Unsigned division spares the corrections of Python's `//`."""
        indices: list[str] = []
        for extent in reversed(extents[1:]):
            outer = self.code.let(f"int64(uint64({flat}) // uint64({extent}))")
            indices.insert(0, self.code.let(f"{flat} - {outer} * {extent}"))
            flat = outer
        return [flat, *indices] if extents else []

    def vectors(self, walk: Walk, first: str, spacing: int, outer: Point) -> list[Vector]:
        """What one thread takes of a walk at a time: vector number `first`, and more that are `spacing` apart."""
        let, found = self.code.let, []
        for trip, may_overrun in enumerate(walk.may_overrun):
            position, is_inside = let(f"{first} + {trip * spacing}" if trip else first), None
            if may_overrun:
                position, is_inside = self.clamped(position, text(walk.count)), let(f"{position} < {text(walk.count)}")
            flat = let(f"{position} * {walk.width}") if walk.width > 1 else position
            own = zip(walk.axes, self.unravel(flat, [self.extent(axis) for axis in walk.axes]), strict=True)
            indices = {**outer.indices, **dict(own)}
            lanes = [Lane(walk, number) for number in range(walk.width)] if walk.width > 1 else [outer.lane]
            found.append(Vector([Point(indices, lane, dict(outer.values)) for lane in lanes], is_inside))
        return found

    def _address(self, access: int, point: Point, *, of_vector: bool = False) -> str:
        stream = self.template.streams[access]
        address = self._origins[stream.origin]
        for axis, index in point.indices.items():
            if stream.strides[axis] != 0:
                address = self.code.let(f"{address} + {index} * {text(stream.strides[axis])}")
        if point.lane and point.lane.number and not of_vector and stream.strides[point.lane.walk.axes[-1]] != 0:
            address += f" + {point.lane.number} * {text(stream.strides[point.lane.walk.axes[-1]])}"
        return f"{address} + {stream.distance}" if stream.distance else address

    def _shifted(self, access: int, point: Point, shift: int) -> str:
        return self.code.let(f"{self._address(access, point)} + {point.values[shift].raw}")

    def load(self, op: Load, point: Point) -> Number:
        if self.template.streams[op.access].origin.base is None:
            return self.machine.number(f"int64({self._address(op.access, point)})", op.dtype)
        lane = point.lane if point.lane and op.access in point.lane.walk.wide else None
        if op.operands:
            address = self._shifted(op.access, point, *op.operands)
        else:
            address = self._address(op.access, point, of_vector=lane is not None)
        stored, width = "uint8" if op.dtype == BOOL else op.dtype.name, lane.walk.width if lane else 1
        element = f"{self.code.let(f'load({address}, {stored}, {width})')}[{lane.number if lane else 0}]"
        return self.machine.number(f"{element} != 0" if op.dtype == BOOL else element, op.dtype)

    def store(self, store: Store, points: Sequence[Point]) -> None:
        """The points are the whole of one vector."""
        lane = points[0].lane
        for group in [points] if lane and store.access in lane.walk.wide else [[point] for point in points]:
            first, shift, numbers = group[0], store.shift, [point.values[store.value] for point in group]
            address = self._address(store.access, first) if shift is None else self._shifted(store.access, first, shift)
            if store.atomic:
                self.machine.combine_at(address, store.atomic, *numbers)
                continue
            elements = ", ".join(f"uint8({number.raw})" if number.dtype == BOOL else number.raw for number in numbers)
            with self.code.when(None if store.condition is None else first.values[store.condition].raw):
                self.code.line(f"store({address}, ({elements},))")

    def compute(self, wanted: Iterable[int], points: Sequence[Point]) -> None:
        """Each value at all points before the next value, so that many loads are in flight together."""
        for index in wanted:
            op = self.template.body[index]
            for point in points:
                if index in point.values:
                    continue
                if isinstance(op, Literal):
                    point.values[index] = Number.constant(self.machine, op.value, op.dtype)
                elif isinstance(op, Load):
                    point.values[index] = self.load(op, point)
                elif isinstance(op, Apply):
                    operands = [point.values[operand] for operand in op.operands]
                    point.values[index] = scalars.evaluate(op.function, op.dtype, operands)
