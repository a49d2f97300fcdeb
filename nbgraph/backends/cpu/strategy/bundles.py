"""Neighbouring accesses that lanes make together, such as those of x, y and z in an array of points."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Load, Op, Store
from nbgraph.loops.template import Template

PIECE_BYTES = 16
"""Shuffles are cheapest inside blocks of this size."""


class Bundle(NamedTuple):
    """Each member lies so many `places`, or elements, after the first."""

    members: tuple[Load | Store, ...]
    places: tuple[int, ...]


def dtype_of(access: Load | Store, body: Sequence[Op]) -> np.dtype:
    return (access if isinstance(access, Load) else body[access.value]).dtype


def shifts_of(access: Load | Store) -> tuple[int, ...]:
    return access.operands if isinstance(access, Load) else access.operands[1:]


def period(stride: object, itemsize: int, target: Target) -> int:
    """The elements from one lane to the next, if they are so few that whole vectors are worth moving. Or else 0."""
    if not isinstance(stride, int) or stride % itemsize:
        return 0
    longest = 32 if target.has("avx512f") else PIECE_BYTES - 1  # it alone can shuffle two whole registers at will
    return abs(stride) // itemsize if abs(stride) <= min(8 * itemsize, longest) else 0


def bundles(
    template: Template, accesses: Iterable[Load | Store], axis: int, target: Target
) -> dict[Load | Store, Bundle]:
    """The bundle of each of these loads, or of these stores, with lanes along this axis.

    At a short stride a bundle is what falls into one period, which stores must fill. At any other, it is a *piece* of
    adjacent elements, which each lane moves at once.
    """
    families: dict[object, list[Load | Store]] = {}
    for access in accesses:
        stream = template.streams[access.access]
        dtype = dtype_of(access, template.body)
        key = stream.origin, stream.strides, stream.distance % dtype.itemsize, dtype, shifts_of(access)
        families.setdefault(key, []).append(access)
    return {
        member: bundle
        for family in families.values()
        for bundle in _cut(template, family, axis, target)
        for member in bundle.members
    }


def _cut(template: Template, family: list[Load | Store], axis: int, target: Target) -> Iterator[Bundle]:
    family = sorted(family, key=lambda access: template.streams[access.access].distance)
    first = family[0]
    is_load = isinstance(first, Load)
    itemsize = dtype_of(first, template.body).itemsize
    is_shifted = any(axis in template.dependence[shift] for shift in shifts_of(first))
    stride = template.streams[first.access].strides[axis]
    window = 0 if is_shifted else period(stride, itemsize, target)
    while family:
        start, *_ = starts = [template.streams[access.access].distance // itemsize for access in family]
        places = [each - start for each in starts]
        run = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], enumerate(places))))
        if window and (is_load or run >= window):
            size = sum(place < window for place in places) if is_load else window
        else:
            size = 1 << min(run, PIECE_BYTES // itemsize if stride or is_shifted else 1).bit_length() - 1
        yield Bundle(tuple(family[:size]), tuple(places[:size]))
        family = family[size:]
