"""Consecutive indices of one axis as the lanes of a vector, and memory accesses at any stride along it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbgraph.backends.cpu.ir import (
    BOOL,
    I32,
    U8,
    Code,
    Pointer,
    Variable,
    Vector,
    concatenate,
    maximum,
    minimum,
    select,
)
from nbgraph.backends.cpu.strategy.bundles import period

Stride = Vector | int


@dataclass(frozen=True, eq=False)
class Lanes:
    """In a masked vector only the first `valid` lanes exist, less the first `skipped`. The others touch no memory.

    A last vector that backs up has all its lanes, but the first `repeated` of them are done, and must have no effect.
    They may be stored again, unless the kernel `rereads` what it has stored, in which case they can hold anything.

    Where only so many lanes are `used`, LLVM moves them in unequal parts with no mask. The others copy the last.
    """

    code: Code
    axis: int
    count: int
    valid: Vector | None = None
    skipped: Vector | None = None
    repeated: Vector | None = None
    rereads: bool = False
    used: int | None = None
    streams: bool = False
    is_folded: bool = False

    @property
    def mask(self) -> Vector | None:
        """The lanes that count, unless all do."""
        if self.used:
            return self.code.constants(range(self.count), I32) < self.used
        return None if self.valid is None and self.repeated is None else self._count(range(self.count))

    def _count(self, lanes: Sequence[int]) -> Vector:
        numbers = self.code.constants(lanes, I32)
        if self.repeated is not None:
            return numbers >= self.repeated.astype(I32)
        found = numbers < (self.count if self.valid is None else minimum(self.valid, self.count).astype(I32))
        return found if self.skipped is None else found & (numbers >= self.skipped.astype(I32))

    def _each(self, first: Pointer, stride: Stride) -> list[Pointer]:
        """Hardware gathers are no faster than a load for each lane. Missing lanes repeat the nearest valid one."""
        steps = [self.code.word(lane) for lane in range(self.count)]
        if self.valid is not None:
            steps[1:] = (minimum(step, self.valid - 1) for step in steps[1:])
        if self.skipped is not None:
            steps = [maximum(step, self.skipped) for step in steps]
        return [first + step * stride for step in steps]

    def _period(self, stride: Stride, dtype: np.dtype) -> int:
        """Not 0 if whole vectors can be moved."""
        found = period(stride, dtype.itemsize, self.code.target) if self.count > 1 else 0
        can_mask = found == 1 or (dtype.itemsize >= 4 and self.code.target.has("avx"))
        return found if self.valid is None or can_mask else 0

    def _in_memory(self, first: Pointer, stride: Stride) -> tuple[Pointer, range]:
        """The address of the lowest lane, and the lanes from there upwards."""
        assert isinstance(stride, int)
        lanes = range(self.count)
        return (first, lanes) if stride > 0 else (first + stride * lanes[-1], lanes[::-1])

    def load(
        self, first: Pointer, dtype: np.dtype, stride: Stride, places: Sequence[int] = (0,), shift: Vector | None = None
    ) -> list[Vector]:
        """The members of a bundle. A shift must be safe to read at in every lane, even in those that are missing."""
        if dtype == BOOL:
            return [member.astype(BOOL) for member in self.load(first, U8, stride, places, shift)]
        if self.used:
            members = Lanes(self.code, self.axis, self.used).load(first, dtype, stride, places, shift)
            return [member.shuffle([min(lane, self.used - 1) for lane in range(self.count)]) for member in members]
        if shift is None and (step := self._period(stride, dtype)):
            return self._load_whole(*self._in_memory(first, stride), dtype, step, places)
        pointers = self._each(first, stride)
        if shift is not None:
            pointers = [pointer + shift.lane(lane) for lane, pointer in enumerate(pointers)]
        size, members = self._piece(places), []
        for place in places[::size]:
            pieces = [(pointer + place * dtype.itemsize).load(dtype, size) for pointer in pointers]
            members += transposed([concatenate(pieces[row::size]) for row in range(size)])
        return members

    def _piece(self, places: Sequence[int]) -> int:
        """How many members each lane can move at once."""
        size = len(places)
        return size if places[-1] == size - 1 and size.bit_count() == 1 and self.count % size == 0 else 1

    def _load_whole(
        self, low: Pointer, lanes: range, dtype: np.dtype, step: int, places: Sequence[int]
    ) -> list[Vector]:
        """Nothing after the last lane's last member may be read, so the last register backs up by what is `missing`."""
        length, missing = step * self.count, step - 1 - places[-1]
        last = length
        if self.valid is not None:
            owners = [lane if place in places else self.count for lane in lanes for place in range(step)]
            whole = low.load(dtype, length, self._count(owners))
        elif missing:
            size = min(self.code.target.vector_bytes // dtype.itemsize, self.count & -self.count)
            starts = [min(start, length - missing - size) for start in range(0, length - missing, size)]
            whole = concatenate([(low + start * dtype.itemsize).load(dtype, size) for start in starts])
            last, missing = whole.lanes - size, whole.lanes - size - starts[-1]
        else:
            whole = low.load(dtype, length)
        spots = ([lane * step + place for lane in lanes] for place in places)
        return [whole.shuffle([spot + missing * (spot >= last) for spot in member]) for member in spots]

    def store(self, first: Pointer, members: Sequence[Vector], stride: Stride) -> None:
        """The members of a bundle, which are adjacent."""
        members = [(member.astype(U8) if member.dtype == BOOL else member).spread(self.count) for member in members]
        if self.used:
            Lanes(self.code, self.axis, self.used).store(first, [x.shuffle(range(self.used)) for x in members], stride)
            return
        if self.repeated is not None and self.rereads:
            members = self._with_the_repeated_kept(first, members, stride)
        if self._period(stride, members[0].dtype) == len(members):
            self._store_whole(*self._in_memory(first, stride), members)
            return
        size, pointers = self._piece(range(len(members))), self._each(first, stride)
        for place in range(0, len(members), size):
            rows = transposed(members[place : place + size])
            for lane in reversed(range(self.count)):  # a valid lane has the last word
                start = lane - lane % size
                piece = rows[lane % size].shuffle(range(start, start + size))
                (pointers[lane] + place * piece.dtype.itemsize).store(piece)

    def _with_the_repeated_kept(self, first: Pointer, members: Sequence[Vector], stride: Stride) -> list[Vector]:
        assert self.repeated is not None
        cells = [Variable(member) for member in members]
        with self.code.when(self.repeated > 0, likely=False):
            stored = self.load(first, members[0].dtype, stride, range(len(members)))
            for cell, old in zip(cells, stored, strict=True):
                cell.value = select(self._count(range(self.count)), cell.value, old)
        return [cell.value for cell in cells]

    def _store_whole(self, low: Pointer, lanes: range, members: Sequence[Vector]) -> None:
        spots = [(lane, member) for lane in lanes for member in range(len(members))]
        whole = concatenate(members).shuffle([member * self.count + lane for lane, member in spots])
        alignment = self.code.target.vector_bytes
        if self.valid is not None:
            low.store(whole, self._count([lane for lane, _ in spots]))
        elif self.streams and len(members) == 1 and whole.lanes * whole.dtype.itemsize >= alignment:
            with self.code.branch((low.address & (alignment - 1)) == 0, likely=True) as (aligned, unaligned):
                with aligned:
                    low.stream(whole, alignment)
                with unaligned:
                    low.store(whole)
        else:
            low.store(whole)

    def arranged(self, vector: Vector) -> Vector:
        """From the order of the indices to that of the lanes, or back.

        AVX takes every second element most cheaply into the order 0 1 4 5 2 3 6 7, so all values can be left in that.
        """
        if not self.is_folded or vector.lanes == 1:
            return vector
        return vector.shuffle([lane ^ 6 if lane & 6 in (2, 4) else lane for lane in range(vector.lanes)])


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """Transposes each square block of so many vectors, a power of two, by zipping their halves again and again."""
    size, count, half = len(rows), rows[0].lanes, len(rows) // 2
    zipped = [lane - lane % size + lane % size // 2 + lane % 2 * count for lane in range(count)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [a.shuffle([index + part for index in zipped], b) for a, b in pairs for part in (0, half)]
    return list(rows)
