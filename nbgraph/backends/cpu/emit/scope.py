"""A point inside a kernel's loops: the indices that are known there, and the values that have been computed."""

import contextlib
import copy
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nbgraph.backends.cpu.emit.instructions import VectorMachine
from nbgraph.backends.cpu.emit.lanes import Lanes
from nbgraph.backends.cpu.ir import I64, Code, Pointer, Vector, maximum, minimum, select
from nbgraph.backends.cpu.math.trigonometric import sin_and_cos
from nbgraph.backends.cpu.strategy import Tile, Width
from nbgraph.backends.cpu.strategy.bundles import Bundle, bundles
from nbgraph.loops import scalars
from nbgraph.loops.nest import Apply, Literal, Load, Store
from nbgraph.loops.numbers import Number
from nbgraph.loops.template import Argument, Stream, Template, Word

Bounds = tuple[Vector, Vector]


class Scope:
    """Each value is emitted in the outermost scope that knows its axes. LLVM cannot hoist a load past a store."""

    def __init__(self, code: Code, template: Template, arguments: Pointer, bases: Pointer, fastmath: bool) -> None:
        self.code, self.template, self.machine = code, template, VectorMachine(code, fastmath)
        self._arguments = arguments
        words = {*template.extents, *(stride for stream in template.streams for stride in stream.strides)}
        self._words = {word: arguments[word.position] for word in sorted(w for w in words if isinstance(w, Argument))}
        self._origins: dict[object, Pointer | Vector] = {}
        for base, offset in dict.fromkeys(stream.origin for stream in template.streams):
            start = self.word(offset)
            self._origins[base, offset] = start if base is None else bases.pointer(self.word(base)) + start
        self.indices: dict[int, Vector] = {}
        self.lanes: Lanes | None = None
        self.values: dict[int, Number] = {}
        self._loaded: dict[Load | Store, Vector] = {}  # with another member of their bundle
        self._bundles: dict[int, dict[Load | Store, Bundle]] = {}  # for each axis that has had the lanes

    def word(self, word: Word) -> Vector:
        if isinstance(word, int):
            return self.code.word(word)
        return self._words[word] if word in self._words else self._arguments[word.position]

    def whole(self, axis: int) -> Bounds:
        return self.code.word(0), self.word(self.template.extents[axis])

    def at(self, axis: int, index: Vector, lanes: Lanes | None = None) -> "Scope":
        inner = copy.copy(self)
        inner.indices, inner.values = {**self.indices, axis: index}, dict(self.values)
        inner.lanes, inner._loaded = lanes or self.lanes, {}
        return inner

    @contextlib.contextmanager
    def loop(self, axis: int, bounds: Bounds) -> Iterator["Scope"]:
        with self.code.loop(*bounds) as index:
            yield self.at(axis, index)

    @contextlib.contextmanager
    def loops(self, bounds: Mapping[int, Bounds]) -> Iterator["Scope"]:
        """One inside the other, in this order."""
        with contextlib.ExitStack() as stack:
            inner = self
            for axis, part in bounds.items():
                inner = stack.enter_context(inner.loop(axis, part))
            yield inner

    def vector_loop(self, axis: int, bounds: Bounds, width: Width) -> Iterator["Scope"]:
        """Yields inside a loop over wide vectors, and inside one over the narrow vectors that are left."""
        start, stop = bounds
        lanes = functools.partial(Lanes, self.code, axis, streams=width.streams, is_folded=width.is_folded)
        if width.used:
            yield self.at(axis, start, lanes(width.wide, used=width.used))
        if width.has_body:
            split = stop - ((stop - start) & (width.wide - 1))
            with self.code.loop(start, split, width.wide) as index:
                yield self.at(axis, index, lanes(width.wide))
            start = split
        if width.has_tail:
            with self.code.loop(start, stop, width.narrow) as index:
                if width.backs_up:
                    first = minimum(index, stop - width.narrow)
                    yield self.at(axis, first, lanes(width.narrow, repeated=index - first, rereads=width.rereads))
                else:
                    yield self.at(axis, index, lanes(width.narrow, stop - index))

    def tile_bounds(self, task: Vector, tiles: Sequence[Tile]) -> dict[int, Bounds]:
        """The part of each row axis that a task covers. Tasks count through the tiles in C order."""
        bounds = {}
        for tile in reversed(tiles):
            if tile.size is None:
                bounds[tile.axis] = self.whole(tile.axis)
                continue
            number = task
            if tile.number is not None:
                count = maximum(self.word(tile.number), 1)
                task, number = task // count, task % count
            start = number * self.word(tile.size)
            stop, end = start + self.word(tile.size), self.whole(tile.axis)[1]
            bounds[tile.axis] = start, select(end - stop < tile.least, end, stop)
        return bounds

    def stride(self, stream: Stream, axis: int) -> Vector | int:
        stride = stream.strides[axis]
        return stride if isinstance(stride, int) else self.word(stride)

    def _offset(self, stream: Stream) -> Vector:
        offset = self.code.word(0)
        for axis, index in self.indices.items():
            if stream.strides[axis] != 0:
                offset += index * self.stride(stream, axis)
        return offset

    def pointer(self, stream: Stream) -> Pointer:
        """To the element at the known indices, and at index 0 of the other axes."""
        origin = self._origins[stream.origin]
        assert isinstance(origin, Pointer)
        return origin + self._offset(stream) + stream.distance

    def _lanes_of(self, stream: Stream) -> Lanes | None:
        return self.lanes if self.lanes and stream.strides[self.lanes.axis] != 0 else None

    def load(self, op: Load) -> Vector:
        stream = self.template.streams[op.access]
        lanes, origin = self._lanes_of(stream), self._origins[stream.origin]
        if isinstance(origin, Vector):
            first = origin + self._offset(stream) + stream.distance
            if lanes is None:
                return first
            return first + lanes.arranged(self.code.constants(range(lanes.count), I64)) * self.stride(
                stream, lanes.axis
            )
        shift = self.values[op.operands[0]].raw if op.operands else None
        gathered = shift if shift is not None and shift.lanes > 1 else None
        uniform = shift if shift is not None and gathered is None else 0
        if not self.lanes or (lanes is None and gathered is None):
            return (self.pointer(stream) + uniform).load(op.dtype)
        if op not in self._loaded:
            axis = self.lanes.axis
            if axis not in self._bundles:
                loads = [each for each in self.template.body if isinstance(each, Load)]
                self._bundles[axis] = bundles(self.template, loads, axis, self.code.target)
            members, places = self._bundles[axis][op]
            pointer = self.pointer(self.template.streams[members[0].access]) + uniform
            vectors = self.lanes.load(pointer, op.dtype, self.stride(stream, axis), places, gathered)
            self._loaded.update(zip(members, map(self.lanes.arranged, vectors), strict=True))
        return self._loaded[op]

    def store(self, *stores: Store) -> None:
        lanes = self.lanes or Lanes(self.code, -1, 1)
        found = bundles(self.template, stores, lanes.axis, self.code.target) if self.lanes and len(stores) > 1 else {}
        for store in stores:
            members = found[store].members if found else (store,)
            if store != members[0]:
                continue
            stream = self.template.streams[store.access]
            pointer = self.pointer(stream) + (0 if store.shift is None else self.values[store.shift].raw)
            values = [self.values[member.value].raw for member in members if isinstance(member, Store)]
            if self._lanes_of(stream):
                lanes.store(pointer, [*map(lanes.arranged, values)], self.stride(stream, lanes.axis))
            else:
                pointer.store(*values)

    def _sine_and_cosine(self, op: Apply) -> list[int]:
        """Where the body has both functions of one angle, if this is one of them."""
        if op.function not in ("sin", "cos"):
            return []
        body, both = self.template.body, (op._replace(function="sin"), op._replace(function="cos"))
        return [body.index(each) for each in both] if all(each in body for each in both) else []

    def compute(self, wanted: Iterable[int] | None = None) -> None:
        """Emits those of the wanted values, by default all, whose axes and operands are known here."""
        values, template = self.values, self.template
        for index in range(len(template.body)) if wanted is None else wanted:
            op = template.body[index]
            if index in values or not template.dependence[index] <= self.indices.keys():
                continue
            if not all(operand in values for operand in op.operands):
                continue
            if isinstance(op, Literal):
                values[index] = Number.constant(self.machine, op.value, op.dtype)
            elif isinstance(op, Load):
                values[index] = self.machine.number(self.load(op))
            elif isinstance(op, Apply) and (pair := self._sine_and_cosine(op)):
                values.update(zip(pair, map(self.machine.number, sin_and_cos(values[op.operands[0]].raw)), strict=True))
            elif isinstance(op, Apply):
                with self.code.relaxed(*self.machine.flags if op.function in scalars.ARITHMETIC else ()):
                    values[index] = scalars.evaluate(op.function, op.dtype, [values[x] for x in op.operands])
