"""From the lifetimes of buffers to their offsets in one arena.

The problem is NP-hard, but the peak of live bytes bounds the arena from below, and on real programs some greedy
placement nearly always meets that bound. The rest get a search. Whatever found a plan, the checker proves it.
"""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import SupportsIndex

import numpy as np

from nbgraph.errors import LayoutError
from nbgraph.memory.attempts import lowest_attempt
from nbgraph.memory.checker import check_plan
from nbgraph.memory.placement import Buffer

ALIGNMENT = 64


@dataclass(frozen=True)
class Plan:
    """Where each buffer lies. The three figures count every size rounded up to the alignment."""

    offsets: tuple[int, ...]
    arena_bytes: int
    lower_bound_bytes: int  # the peak of live bytes, which no plan can beat
    unshared_bytes: int  # what the arena would take if no byte were reused


def plan(lifetimes: Iterable[Iterable[SupportsIndex]], alignment: int = ALIGNMENT, search_seconds: float = 0) -> Plan:
    """Lays out buffers, given as `(start, end, size)`, so that no two share a byte while both are live.

    A buffer is live from `start` up to but excluding `end`. One that is never live, or has no size, gets offset 0
    and still lies inside the arena. The plan depends on the arguments alone, unless `search_seconds` allows that
    much more time to look for a smaller one. The search ends early once it has proved that there is none.
    """
    if not (isinstance(alignment, int | np.integer) and alignment > 0 and alignment & (alignment - 1) == 0):
        raise LayoutError(f"plan needs an alignment that is a power of two, such as 1 or 64: got {alignment!r}")
    if not (isinstance(search_seconds, int | float | np.integer | np.floating) and 0 <= search_seconds < math.inf):
        raise LayoutError(f"plan needs a finite search_seconds of 0 or more: got {search_seconds!r}")
    alignment = int(alignment)
    given = _read(lifetimes)
    padded = [(start, end, size + -size % alignment) for start, end, size in given]
    solid = {index: (start, end, size) for index, (start, end, size) in enumerate(padded) if start < end and size}

    lower_bound = _peak(solid.values())
    goal = max([lower_bound, *(size for _, _, size in padded)])
    best = lowest_attempt(solid, goal, search_seconds)
    offsets = tuple(best.offsets.get(index, 0) for index in range(len(given)))
    arena_bytes = max(best.height, goal)
    check_plan(given, offsets, arena_bytes, alignment)
    return Plan(offsets, arena_bytes, lower_bound, sum(size for _, _, size in padded))


def _read(lifetimes: Iterable[Iterable[SupportsIndex]]) -> list[Buffer]:
    """The lifetimes as Python's integers, which cannot overflow."""
    try:
        entries = iter(lifetimes)
    except TypeError:
        raise LayoutError(f"plan takes an iterable of (start, end, size): got {lifetimes!r}") from None
    buffers = []
    for index, entry in enumerate(entries):
        try:
            start, end, size = buffer = tuple(map(operator.index, entry))
        except (TypeError, ValueError):
            raise LayoutError(
                f"plan: lifetime {index} must be three integers (start, end, size): got {entry!r}"
            ) from None
        if end < start or size < 0:
            fault = "ends before it starts" if end < start else "has a negative size"
            raise LayoutError(f"plan: lifetime {index} {fault}: (start, end, size) is {buffer}")
        buffers.append((start, end, size))
    return buffers


def _peak(buffers: Iterable[Buffer]) -> int:
    """The most bytes that are live at once."""
    changes = sorted(change for start, end, size in buffers for change in ((start, size), (end, -size)))
    return max(accumulate(change for _, change in changes), default=0)
