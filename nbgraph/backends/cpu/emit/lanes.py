"""Consecutive indices of one axis as the lanes of a vector, and memory accesses at any stride along it."""

from dataclasses import dataclass

import numpy as np

from nbgraph.backends.cpu.ir import I32, Code, Pointer, Vector, minimum


@dataclass(frozen=True, eq=False)
class Lanes:
    """In a tail only the first `valid` lanes exist, and the others touch no memory that those do not."""

    code: Code
    axis: int
    count: int
    valid: Vector | None = None

    @property
    def mask(self) -> Vector | None:
        if self.valid is None:
            return None
        return self.code.constants(range(self.count), I32) < minimum(self.valid, self.count).astype(I32)

    def _each(self, first: Pointer, stride: Vector | int) -> list[Pointer]:
        """Hardware gathers are no faster than a load for each lane. Missing lanes repeat the last valid one."""
        steps = [self.code.word(lane) for lane in range(self.count)]
        if self.valid is not None:
            steps[1:] = (minimum(step, self.valid - 1) for step in steps[1:])
        return [first + step * stride for step in steps]

    def load(self, first: Pointer, dtype: np.dtype, stride: Vector | int) -> Vector:
        if isinstance(stride, int) and stride == dtype.itemsize:
            return first.load(dtype, self.count, self.mask)
        if isinstance(stride, int) and stride == -dtype.itemsize and self.valid is None:
            return (first + stride * (self.count - 1)).load(dtype, self.count).shuffle(range(self.count)[::-1])
        vector = self.code.constant(0, dtype, self.count)
        for lane, pointer in enumerate(self._each(first, stride)):
            vector = vector.with_lane(lane, pointer.load(dtype))
        return vector

    def store(self, first: Pointer, value: Vector, stride: Vector | int) -> None:
        value = value.spread(self.count)
        if isinstance(stride, int) and stride == value.dtype.itemsize:
            first.store(value, self.mask)
            return
        for lane, pointer in reversed(list(enumerate(self._each(first, stride)))):  # a valid lane has the last word
            pointer.store(value.lane(lane))
