"""A nest with its offsets and long extents taken out, so that one compiled kernel serves many nests."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nbgraph.loops.nest import Access, Nest, Op, Store

_LONGEST_BAKED_EXTENT = 16
_LONGEST_BAKED_STRIDE = 128
_NEARBY_BYTES = 256


class Argument(NamedTuple):
    """A number that each launch supplies."""

    position: int


Word = int | Argument


class Arguments(list[int]):
    def add(self, value: int) -> Argument:
        self.append(value)
        return Argument(len(self) - 1)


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

    def instance(self, extents: tuple[int, ...], strides: Sequence[tuple[int, ...]], serial: tuple[int, ...]) -> Nest:
        """A nest of this form, with all its accesses at the start of one buffer."""
        buffers = (None if stream.origin.base is None else 0 for stream in self.streams)
        accesses = tuple(Access(buffer, 0, each) for buffer, each in zip(buffers, strides, strict=True))
        nest = Nest(extents, self.rows, accesses, self.body, self.stores, serial)
        vars(nest)["dependence"] = self.dependence
        return nest


def is_baked(nest: Nest, axis: int) -> bool:
    """The leading axis never is, because it is the batch size, which changes."""
    return axis > 0 and nest.extents[axis] <= _LONGEST_BAKED_EXTENT


def generalise(nest: Nest, homes: Sequence[tuple[int, int]], arguments: Arguments) -> Template:
    """`homes` gives each buffer's base and offset. What is taken out of the nest is added to `arguments`."""
    extents = tuple(
        extent if is_baked(nest, axis) else arguments.add(extent) for axis, extent in enumerate(nest.extents)
    )
    long_strides: dict[tuple[int, int], Argument] = {}

    def stride_word(axis: int, stride: int) -> Word:
        if abs(stride) <= _LONGEST_BAKED_STRIDE:
            return stride
        if (axis, stride) not in long_strides:
            long_strides[axis, stride] = arguments.add(stride)
        return long_strides[axis, stride]

    kin = Counter((access.buffer, access.strides) for access in nest.accesses)
    anchors: dict[tuple[int | None, tuple[int, ...]], dict[int, Origin]] = {}

    def stream(access: Access) -> Stream:
        # One pointer for neighbours saves registers in a loop. Without a loop, it would only make kernels differ.
        # A mere pair shares one only if it is interleaved.
        family = access.buffer, access.strides
        reach = _NEARBY_BYTES if kin[family] > 2 else min([16, *(abs(each) for each in access.strides if each)]) - 1
        known = anchors.setdefault(family, {}) if nest.extents and access.buffer is not None else {}
        anchor = next((offset for offset in known if abs(access.offset - offset) <= reach), access.offset)
        if anchor not in known:
            base, start = (None, 0) if access.buffer is None else homes[access.buffer]
            known[anchor] = Origin(None if base is None else arguments.add(base), arguments.add(start + anchor))
        strides = tuple(map(stride_word, range(len(extents)), access.strides))
        return Stream(known[anchor], access.offset - anchor, strides)

    return Template(extents, nest.rows, tuple(map(stream, nest.accesses)), nest.body, nest.stores, nest.dependence)
