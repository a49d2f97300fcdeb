"""Positions in a tensor as affine functions of loop axes.

A kernel starts as one flat loop over its result. To read an operand, the flat index must be taken apart into the
operand's coordinates, and where that needs a division, the loop is split in two instead. So kernels never divide,
and have exactly as many axes as their operands' layouts call for.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from nbgraph.memory.layout import Layout, coalesce, contiguous_strides


@dataclass(eq=False, slots=True)
class Axis:
    extent: int
    parts: "tuple[Axis, Axis] | None" = None  # outer and inner, once it has been split

    def leaves(self, step: int = 1) -> "list[tuple[Axis, int]]":
        """The axes that it has become, outermost first, and how far one step along each moves along this one."""
        if self.parts:
            outer, inner = self.parts
            return outer.leaves(step * inner.extent) + inner.leaves(step)
        return [(self, step)] if self.extent > 1 else []


Box = Mapping[Axis, range]
"""The part of the loops in which a position is used. An axis that is not named is whole."""


def indices(axis: Axis, box: Box) -> range:
    return box.get(axis) or range(axis.extent)


@dataclass(eq=False, slots=True)
class Affine:
    """Its value never changes, but it is respelled when an axis has been split. It moves along each that it names."""

    constant: int = 0
    _steps: Mapping[Axis, int] = field(default_factory=dict)

    @classmethod
    def along(cls, axis: Axis, step: int = 1) -> "Affine":
        return cls(0, {axis: step} if axis.extent > 1 else {})

    @classmethod
    def flat(cls, leaves: Sequence[Axis]) -> "Affine":
        """Counts in C order through these axes, each of which has an extent of 2 or more."""
        steps = contiguous_strides([axis.extent for axis in leaves], 1)
        return cls(0, dict(zip(leaves, steps, strict=True)))

    @property
    def steps(self) -> Mapping[Axis, int]:
        """The nonzero coefficients, by the axes as they are split now."""
        for axis in self._steps:
            if axis.parts:
                break
        else:
            return self._steps
        steps: dict[Axis, int] = {}
        for axis, step in self._steps.items():
            for leaf, scaled in axis.leaves(step):
                steps[leaf] = steps.get(leaf, 0) + scaled
        self._steps = _moving(steps)
        return self._steps

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, int):
            return Affine(self.constant + other, self._steps)
        steps = dict(self._steps)
        for axis, step in other._steps.items():
            steps[axis] = steps.get(axis, 0) + step
        return Affine(self.constant + other.constant, _moving(steps))

    def __mul__(self, factor: int) -> "Affine":
        return Affine(self.constant * factor, _moving({axis: step * factor for axis, step in self._steps.items()}))

    def __floordiv__(self, divisor: int) -> "Affine":
        """Exact, for a position in bytes and the size of an element."""
        return Affine(self.constant // divisor, {axis: step // divisor for axis, step in self.steps.items()})

    def bounds(self, box: Box) -> tuple[int, int]:
        """Its lowest and highest value."""
        return _bounds(self.constant, self.steps, box)


def _moving(steps: dict[Axis, int]) -> dict[Axis, int]:
    return steps if all(steps.values()) else {axis: step for axis, step in steps.items() if step}


def _bounds(constant: int, steps: Mapping[Axis, int], box: Box) -> tuple[int, int]:
    low = high = constant
    for axis, step in steps.items():
        used = box.get(axis) or (0, axis.extent - 1)
        low, high = low + step * used[-(step < 0)], high + step * used[-(step > 0)]
    return low, high


def _divide(index: Affine, radix: int, box: Box, fixed: Container[Axis]) -> tuple[Affine, Affine] | None:
    """`divmod(index, radix)`, if both are affine in the box, or become so by splitting axes that are not fixed."""
    while True:
        wholes, rests = {}, {}
        for axis, step in index.steps.items():
            if rest := step % (radix if step > 0 else -radix):
                rests[axis] = rest
            if step != rest:
                wholes[axis] = (step - rest) // radix
        low, high = _bounds(index.constant, rests, box)
        carry = low // radix
        if high // radix == carry:
            return Affine(carry, wholes), Affine(index.constant - carry * radix, rests)
        for axis, rest in rests.items():
            period = radix // abs(rest) if radix % rest == 0 else axis.extent
            if period < axis.extent and axis.extent % period == 0 and axis not in fixed:
                axis.parts = Axis(axis.extent // period), Axis(period)
                break
        else:
            return None


def coordinates(index: Affine, shape: Sequence[int], box: Box, fixed: Container[Axis]) -> list[Affine] | None:
    """The coordinates of a flat index, or `None` if they are not affine."""
    found = []
    for extent in reversed(shape[1:]):
        if (divided := _divide(index, extent, box, fixed)) is None:
            return None
        index, coordinate = divided
        found.append(coordinate)
    return [index, *reversed(found)][: len(shape)]


def locate(index: Affine, layout: Layout, box: Box, fixed: Container[Axis]) -> Affine | None:
    """The byte at which a layout has the element with this flat index."""
    shape, strides = coalesce(layout.shape, layout.strides)
    if len(shape) < 2:
        return index * strides[0] + layout.offset if any(strides) else Affine(layout.offset, {})
    if (found := coordinates(index, shape, box, fixed)) is None:
        return None
    constant, steps = layout.offset, dict[Axis, int]()
    for coordinate, stride in zip(found, strides, strict=True):
        constant += coordinate.constant * stride
        for axis, step in coordinate.steps.items() if stride else ():
            steps[axis] = steps.get(axis, 0) + step * stride
    return Affine(constant, _moving(steps))
