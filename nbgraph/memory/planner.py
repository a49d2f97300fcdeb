"""From the lifetimes of buffers to their offsets in one arena.

The problem is NP-hard, but the peak of live bytes bounds the arena from below, and on real programs some greedy
placement nearly always meets that bound. So the planner tries them in turn and stops at the first that does.
"""

import math
import operator
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, repeat
from typing import NamedTuple, SupportsIndex

import numpy as np

from nbgraph.errors import LayoutError
from nbgraph.memory.checker import check_plan
from nbgraph.memory.placement import Buffer, as_they_come, first_fit, lowest_first

ALIGNMENT = 64

_Placement = Callable[[Sequence[Buffer]], list[int]]

_MOST_BUFFERS: dict[_Placement, float] = {first_fit: 1_000, lowest_first: 20_000, as_they_come: math.inf}
"""Beyond these counts, a placement's quadratic cost is more than it is worth."""

_HEURISTICS: tuple[tuple[_Placement, Callable[[int, int, int], tuple[int, int]]], ...] = (
    (first_fit, lambda start, end, size: (-size, start)),
    (lowest_first, lambda start, end, size: (start - end, -size)),
    (lowest_first, lambda start, end, size: ((start - end) * size, start)),
    (lowest_first, lambda start, end, size: (-size, start - end)),
    (lowest_first, lambda start, end, size: (start, -end)),
    (as_they_come, lambda start, end, size: (start, -end)),
)
"""Each placement with the key that sorts its buffers, the most often successful first."""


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
    much more time to look for a smaller one.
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
    best = _solve(solid, goal, search_seconds)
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


class _Attempt(NamedTuple):
    height: int
    offsets: dict[int, int]  # by the buffers' indices, in the order in which the placement was given them
    placement: _Placement


def _attempt(buffers: dict[int, Buffer], placement: _Placement, order: list[int]) -> _Attempt:
    offsets = dict(zip(order, placement([buffers[index] for index in order]), strict=True))
    height = max((offset + buffers[index][2] for index, offset in offsets.items()), default=0)
    return _Attempt(height, offsets, placement)


def _solve(buffers: dict[int, Buffer], goal: int, search_seconds: float) -> _Attempt:
    """The first attempt that meets the goal, or else the lowest that there was time for."""
    attempts = _attempts(buffers, goal)
    best = next(attempts)
    for _ in _allowance(len(buffers), search_seconds):
        if best.height <= goal:
            break
        best = min(best, next(attempts), key=lambda attempt: attempt.height)
    return best


def _allowance(count: int, search_seconds: float) -> Iterator[None]:
    """Yields once for each further attempt. The first are counted and not timed, so that plans are reproducible."""
    yield from repeat(None, 1 if count > 3_000 else max(len(_HEURISTICS), 4_000 // max(count, 20)))
    deadline = time.monotonic() + search_seconds
    while time.monotonic() < deadline:
        yield


def _attempts(buffers: dict[int, Buffer], goal: int) -> Iterator[_Attempt]:
    """Each heuristic once, then an endless search, in which the two cleverest placements take turns."""
    leaders: dict[_Placement, _Attempt] = {}
    for placement, key in _HEURISTICS:
        if len(buffers) <= _MOST_BUFFERS[placement]:
            yield (attempt := _attempt(buffers, placement, sorted(buffers, key=lambda index: key(*buffers[index]))))
            if placement not in leaders or attempt.height < leaders[placement].height:
                leaders[placement] = attempt
    generator = random.Random(0)
    yield from map(next, cycle([_search(buffers, goal, leader, generator) for leader in list(leaders.values())[:2]]))


def _search(buffers: dict[int, Buffer], goal: int, current: _Attempt, generator: random.Random) -> Iterator[_Attempt]:
    """Hill climbing over orders. Each move makes a few buffers more urgent, above all those that stick out."""
    while True:
        ranks: dict[int, float] = {}
        for rank, (index, offset) in enumerate(current.offsets.items()):
            chance = 0.3 if offset + buffers[index][2] > goal else 2 / len(buffers)
            ranks[index] = generator.uniform(-1, rank) if generator.random() < chance else rank
        yield (attempt := _attempt(buffers, current.placement, sorted(ranks, key=ranks.__getitem__)))
        if attempt.height <= current.height:
            current = attempt
