"""Consecutive indices of one axis as the lanes of a vector, and memory accesses at any stride along it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbgraph.backends.cpu.ir import I32, Code, Pointer, Vector, maximum, minimum


@dataclass(frozen=True, eq=False)
class Lanes:
    """In a tail only the first `valid` lanes exist, less the first `skipped`. The others touch no further memory."""

    code: Code
    axis: int
    count: int
    valid: Vector | None = None
    skipped: Vector | None = None

    @property
    def mask(self) -> Vector | None:
        return None if self.valid is None else self._exist(range(self.count))

    def _exist(self, lanes: Sequence[int]) -> Vector:
        numbers = self.code.constants(lanes, I32)
        found = numbers < (self.count if self.valid is None else minimum(self.valid, self.count).astype(I32))
        return found if self.skipped is None else found & (numbers >= self.skipped.astype(I32))

    def _each(self, first: Pointer, stride: Vector | int) -> list[Pointer]:
        """Hardware gathers are no faster than a load for each lane. Missing lanes repeat the nearest valid one."""
        steps = [self.code.word(lane) for lane in range(self.count)]
        if self.valid is not None:
            steps[1:] = (minimum(step, self.valid - 1) for step in steps[1:])
        if self.skipped is not None:
            steps = [maximum(step, self.skipped) for step in steps]
        return [first + step * stride for step in steps]

    def load(self, first: Pointer, dtype: np.dtype, stride: Vector | int) -> Vector:
        if isinstance(stride, int) and stride == dtype.itemsize:
            return first.load(dtype, self.count, self.mask)
        if isinstance(stride, int) and stride == -dtype.itemsize and self.valid is None:
            return (first + stride * (self.count - 1)).load(dtype, self.count).shuffle(range(self.count)[::-1])
        if isinstance(stride, int) and stride == 2 * dtype.itemsize >= 8 and self.code.target.has("avx"):
            # Twice as many lanes, of which those in the gaps do not exist.
            mask = self._exist([self.count if place % 2 else place // 2 for place in range(2 * self.count)])
            return first.load(dtype, 2 * self.count, mask).shuffle(range(0, 2 * self.count, 2))
        return self.gather(first, dtype, stride)

    def gather(self, first: Pointer, dtype: np.dtype, stride: Vector | int, shift: Vector | None = None) -> Vector:
        """A shift must be safe to read at in every lane, even in those that are missing."""
        vector = self.code.constant(0, dtype, self.count)
        for lane, pointer in enumerate(self._each(first, stride)):
            vector = vector.with_lane(lane, (pointer if shift is None else pointer + shift.lane(lane)).load(dtype))
        return vector

    def store(self, first: Pointer, value: Vector, stride: Vector | int) -> None:
        value = value.spread(self.count)
        if isinstance(stride, int) and stride == value.dtype.itemsize:
            first.store(value, self.mask)
            return
        for lane, pointer in reversed(list(enumerate(self._each(first, stride)))):  # a valid lane has the last word
            pointer.store(value.lane(lane))
