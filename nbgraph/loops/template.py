"""A nest with its offsets and long extents taken out, so that one compiled kernel serves many nests."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nbgraph.loops.nest import SHORT, Access, Load, Nest, Op, Store

_LONGEST_BAKED_EXTENT, _LONGEST_BAKED_STRIDE = 16, 128
_LONGEST_LOOSE_STRIDE = 16
_NEARBY_BYTES = 256


class Argument(NamedTuple):
    """A number that each launch supplies."""

    position: int


Word = int | Argument
_argument = functools.cache(Argument)


class Arguments(list[int]):
    def add(self, value: int) -> Argument:
        self.append(value)
        return _argument(len(self) - 1)


class Origin(NamedTuple):
    """`offset` bytes from a call's base address number `base`. With no base, the plain number `offset`."""

    base: Argument | None
    offset: Argument


class Stream(NamedTuple):
    """An access, `distance` bytes from an origin that its neighbours share."""

    origin: Origin
    distance: int
    strides: tuple[Word, ...]


class Template(NamedTuple):
    extents: tuple[Word, ...]
    rows: int
    streams: tuple[Stream, ...]  # one for each access
    body: tuple[Op, ...]
    stores: tuple[Store, ...]
    dependence: tuple[frozenset[int], ...]
    is_loose: bool

    def load(self, value: int) -> Load:
        op = self.body[value]
        assert isinstance(op, Load)
        return op

    def instance(self, extents: tuple[int, ...], strides: Sequence[tuple[int, ...]], serial: tuple[int, ...]) -> Nest:
        """A nest of this form, with all its accesses at the start of one buffer."""
        buffers = (None if stream.origin.base is None else 0 for stream in self.streams)
        accesses = tuple(Access(buffer, 0, each) for buffer, each in zip(buffers, strides, strict=True))
        nest = Nest(extents, self.rows, accesses, self.body, self.stores, serial, self.is_loose)
        vars(nest)["dependence"] = self.dependence
        return nest


def is_baked(nest: Nest, axis: int) -> bool:
    """The leading axis never is, because it is the batch size, which changes."""
    return axis > 0 and nest.extents[axis] <= (SHORT if nest.is_loose else _LONGEST_BAKED_EXTENT)


def generalise(nest: Nest, homes: Sequence[tuple[int, int]], arguments: Arguments) -> Template:
    """`homes` gives each buffer's base and offset. What is taken out of the nest is added to `arguments`."""
    extents = tuple([n if is_baked(nest, axis) else arguments.add(n) for axis, n in enumerate(nest.extents)])
    long_strides: dict[object, Argument] = {}
    families = [(buffer, strides) for buffer, _, strides in nest.accesses]
    kin = Counter(families) if len(set(families)) < len(families) else None
    anchors: dict[tuple[int | None, tuple[int, ...]], dict[int, Origin]] = {}
    streams, longest = [], _LONGEST_LOOSE_STRIDE if nest.is_loose else _LONGEST_BAKED_STRIDE
    for family, (buffer, offset, strides) in zip(families, nest.accesses, strict=True):
        # One pointer for neighbours saves registers in a loop. Without a loop, it would only make kernels differ.
        # A mere pair shares one only if it is interleaved.
        anchor, known = offset, anchors.setdefault(family, {}) if kin and extents and buffer is not None else {}
        if kin and known:
            reach = _NEARBY_BYTES if kin[family] > 2 else min([16, *(abs(each) for each in strides if each)]) - 1
            anchor = next((other for other in known if abs(offset - other) <= reach), offset)
        if anchor not in known:
            base, start = (None, 0) if buffer is None else homes[buffer]
            known[anchor] = Origin(None if base is None else arguments.add(base), arguments.add(start + anchor))
        words: list[Word] = list(strides)
        for axis, stride in enumerate(strides):
            if abs(stride) > longest:
                key = axis, family if nest.is_loose else stride  # at other extents, equal strides may differ
                words[axis] = long_strides[key] = long_strides.get(key) or arguments.add(stride)
        streams.append(Stream(known[anchor], offset - anchor, tuple(words)))
    return Template(extents, nest.rows, tuple(streams), nest.body, nest.stores, nest.dependence, nest.is_loose)
