"""How the arguments of a call lie to each other, which matters once the function writes to one of them."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.backends.cpu.native import (
    ArrayPattern,
    DictPattern,
    Pattern,
    Region,
    ScalarPattern,
    SequencePattern,
    Signature,
)
from nbgraph.backends.cuda.arrays import outline
from nbgraph.errors import ReadOnlyError, UnsupportedError
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import may_share
from nbgraph.runtime.arrays import start_of

_FAR = 1 << 61


def _placed(array: Any, origin: int) -> Layout:
    return Layout(array.shape, array.strides, array.dtype, start_of(array) - origin)


def _have_own_memory(arrays: Sequence[Any]) -> bool:
    """Whether NumPy has allocated a separate block for each, which is told without any address."""
    plain = np.ndarray
    owners = [x.base if type(x) is plain and x.base is not None else x for x in arrays]
    return len({id(x) for x in owners if type(x) is plain and x.flags.owndata}) == len(arrays)


def sharing_groups(arrays: Sequence[Any]) -> list[dict[int, Layout]]:
    """The positions of arrays that share elements, each with its layout counted from the first of its group."""
    if _have_own_memory(arrays):
        return [{at: Layout._make((x.shape, x.strides, x.dtype, 0))} for at, x in enumerate(arrays)]
    layouts = {at: _placed(x, 0) for at, x in enumerate(arrays) if not isinstance(x, np.generic)}
    groups = {at: [at] for at in range(len(arrays))}
    reaching: list[tuple[int, int]] = []
    for (low, high), at in sorted((layout.span(), at) for at, layout in layouts.items()):
        reaching = [(end, other) for end, other in reaching if end > low]
        for _, other in reaching:
            origin = layouts[other].offset
            if groups[at] is not groups[other] and may_share(
                _placed(arrays[at], origin), _placed(arrays[other], origin)
            ):
                joined = sorted(groups[at] + groups[other])
                groups.update(dict.fromkeys(joined, joined))
        reaching.append((high, at))
    return [
        {at: _placed(arrays[at], start_of(arrays[first])) if at != first else Layout.of(arrays[at]) for at in group}
        for first, group in groups.items()
        if first == group[0]
    ]


def _leeway(a: Layout, b: Layout, distance: int) -> tuple[int, int]:
    """Between which distances `b` stays in the gap of `a` that it lies in, as one column does beside another."""
    for period in sorted({abs(stride) for stride in a.strides if stride}, reverse=True):
        own, other = (x.select_axes(at for at, step in enumerate(x.strides) if step % period).span() for x in (a, b))
        start = (other.low + distance - own.high) // period * period
        low, high = start + own.high - other.low, start + period + own.low - other.high
        if distance <= high:
            return low, high
    return distance, distance


@dataclass(frozen=True)
class Aliasing:
    """What a trace assumes of the arguments that it writes to. Bases count from 1, as in a `Region`."""

    written: frozenset[int] = frozenset()
    apart: tuple[tuple[Region, Region], ...] = ()
    held: tuple[tuple[int, np.ndarray], ...] = ()  # by their bases

    @classmethod
    def of(cls, arrays: Sequence[Any], written: Collection[int], held: Sequence[np.ndarray], base: int) -> "Aliasing":
        """Arrays of one cell must keep their distance, those that interleave must still do so, and others stay apart.

        The held start at `base`.
        """
        if not written:
            return cls()
        others = [(1 + at, x) for at, x in enumerate(arrays) if not isinstance(x, np.generic)]
        pairs, groups = [], {at: group for group in sharing_groups(arrays) for at in group}
        for at, (other, array) in itertools.product(written, [*others, *enumerate(held, base)]):
            own = arrays[at]
            if other - 1 in written and other - 1 <= at:
                continue
            if other - 1 not in groups[at] and not np.may_share_memory(outline(own), outline(array)):
                pairs.append((Region(1 + at, *Layout.of(own).span()), Region(other, *Layout.of(array).span())))
                continue
            if other >= base and may_share(Layout.of(own), _placed(array, start_of(own))):
                raise UnsupportedError(
                    f"The function writes to an argument of shape {own.shape}, and also reads that memory through a "
                    "global or a closure. Pass that array as an argument too, or pass a copy."
                )
            distance, first_byte = start_of(array) - start_of(own), Region(other, 0, 1)
            is_tied = other - 1 in groups[at]
            low, high = (distance, distance) if is_tied else _leeway(Layout.of(own), Layout.of(array), distance)
            pairs += (Region(1 + at, -_FAR, low), first_byte), (Region(1 + at, high + 1, _FAR), first_byte)
        return cls(frozenset(written), tuple(pairs), tuple(enumerate(held, base)))

    def holds(self, arrays: Sequence[Any]) -> bool:
        """An argument that cannot be written to is refused here, before anything has changed."""
        for at in self.written:
            if not outline(arrays[at]).flags.writeable:
                raise ReadOnlyError(
                    f"The function writes to its array argument number {at + 1}, of shape {arrays[at].shape}, which is "
                    "read-only. Pass a .copy()."
                )
        return not self.apart or self.places_fit(arrays)

    def places_fit(self, arrays: Sequence[Any]) -> bool:
        starts = {base: start_of(x) for base, x in (*enumerate(arrays, 1), *self.held)}
        return not any(
            max(starts[a.base] + a.low, starts[b.base] + b.low) < min(starts[a.base] + a.high, starts[b.base] + b.high)
            for a, b in self.apart
        )

    def demanded_of(self, signature: Signature) -> Signature:
        """The signature that no read-only array fits where the function writes."""
        if not self.written:
            return signature
        positions = itertools.count()
        return Signature(tuple(self._marked(each, positions) for each in signature.arguments), signature.keywords)

    def _marked(self, pattern: Pattern, positions: Iterator[int]) -> Pattern:
        if isinstance(pattern, SequencePattern | DictPattern):
            return dataclasses.replace(pattern, items=tuple(self._marked(item, positions) for item in pattern.items))
        is_written = isinstance(pattern, ArrayPattern | ScalarPattern) and next(positions) in self.written
        return dataclasses.replace(pattern, writeable=True) if is_written and type(pattern) is ArrayPattern else pattern
