"""How the arguments of a call lie to each other, which matters once the function writes to one of them."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.backends.cpu.native import (
    Apart,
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
from nbgraph.memory.views import may_share, meetings
from nbgraph.runtime.arrays import overlaps, start_of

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


def _require_unshared(written: Any, held: np.ndarray) -> None:
    if may_share(Layout.of(written), _placed(held, start_of(written))):
        raise UnsupportedError(
            f"The function writes to an argument of shape {written.shape}, and also reads that memory through a "
            "global or a closure. Pass that array as an argument too, or pass a copy."
        )


def _at_its_distance(own: int, other: int, arrays: Mapping[int, Any], *, is_tied: bool) -> Apart:
    """The other's first byte must avoid all that is nearer or farther."""
    distance = start_of(arrays[other]) - start_of(arrays[own])
    low, high = (distance, distance) if is_tied else _leeway(Layout.of(arrays[own]), Layout.of(arrays[other]), distance)
    return Apart([Region(own, -_FAR, low), Region(own, high + 1, _FAR)], [Region(other, 0, 1)])


def _are_apart(apart: Apart, starts: Mapping[int, int]) -> bool:
    regions, those = list(dict.fromkeys([*apart.these, *apart.those])), set(apart.those)
    spans = [(starts[x.base] + x.low, starts[x.base] + x.high) for x in regions]
    return not any(regions[other] in those for _, other in meetings(spans, range(len(apart.these))))


@dataclass(frozen=True)
class Aliasing:
    """What a trace assumes of the arguments that it writes to. Bases count from 1, as in a `Region`."""

    written: frozenset[int] = frozenset()
    apart: tuple[Apart, ...] = ()
    held: tuple[tuple[int, np.ndarray], ...] = ()  # by their bases

    @classmethod
    def of(cls, arrays: Sequence[Any], written: Collection[int], held: Sequence[np.ndarray], base: int) -> "Aliasing":
        """Arrays of one cell must keep their distance, those that interleave must still do so, and others stay apart.

        The held start at `base`.
        """
        if not written:
            return cls()
        by_base = {1 + at: x for at, x in enumerate(arrays) if not isinstance(x, np.generic)}
        by_base.update(enumerate(held, base))
        bases, regions = list(by_base), {at: Region(at, *Layout.of(x).span()) for at, x in by_base.items()}
        groups = {1 + at: [1 + each for each in group] for group in sharing_groups(arrays) for at in group}
        near: dict[int, set[int]] = {1 + at: set(groups[1 + at]) for at in sorted(written)}  # each has itself
        for own, other in overlaps(list(by_base.values()), [at for at, each in enumerate(bases) if each in near]):
            near[bases[own]].add(bases[other])
        apart = [Apart([regions[own] for own in near if len(near[own]) == 1], list(regions.values()))]
        for own in (own for own in near if len(near[own]) > 1):
            apart.append(Apart([regions[own]], [regions[other] for other in bases if other not in near[own]]))
            for other in (other for other in sorted(near[own]) if other not in near or other > own):
                if other >= base:
                    _require_unshared(by_base[own], by_base[other])
                apart.append(_at_its_distance(own, other, by_base, is_tied=other in groups[own]))
        return cls(frozenset(written), tuple(apart), tuple(enumerate(held, base)))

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
        return all(_are_apart(each, starts) for each in self.apart)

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
