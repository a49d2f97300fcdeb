"""Where the planner's effort goes: to greedy placements first, then to a search, and always to the tallest group.

A *group* is a run of buffers whose lives overlap no other's. Groups all start at offset 0, so only the tallest counts.
*Effort* stands for time, but is the same on every machine: its unit is one buffer placed greedily.
"""

import heapq
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nbgraph.memory.placement import Buffer, as_they_come, first_fit, lowest_first
from nbgraph.memory.search import Search, in_sections

_Placement = Callable[[Sequence[Buffer]], list[int]]

_CLOSE_ENOUGH = 100
"""Unless it is asked to search, the planner stops within one part in this many of the bound."""

_MOST_BUFFERS: dict[_Placement, float] = {first_fit: 1_000, lowest_first: 20_000, as_they_come: math.inf}
"""Beyond these counts, a placement's quadratic cost is more than it is worth."""

_MOST_SEARCHED_AT_ONCE = 500
"""A search of more buffers would not get through them within the default allowance."""

_MOST_SEARCHED = 2_000
"""The search's time for a step and its memory for a choice both grow with the number of buffers."""


class _Heuristic(NamedTuple):
    placement: _Placement
    key: Callable[[int, int, int], tuple[int, int]]

    def order(self, buffers: dict[int, Buffer]) -> list[int]:
        return sorted(buffers, key=lambda index: self.key(*buffers[index]))


_HEURISTICS = (
    _Heuristic(first_fit, lambda start, end, size: (-size, start)),
    _Heuristic(lowest_first, lambda start, end, size: (start - end, -size)),
    _Heuristic(lowest_first, lambda start, end, size: ((start - end) * size, start)),
    _Heuristic(lowest_first, lambda start, end, size: (-size, start - end)),
    _Heuristic(lowest_first, lambda start, end, size: (start, -end)),
    _Heuristic(as_they_come, lambda start, end, size: (start, -end)),
)
"""The most often successful first."""


class Attempt(NamedTuple):
    height: int
    offsets: dict[int, int]  # by the buffers' indices, the most urgent first


def lowest_attempt(buffers: dict[int, Buffer], goal: int, search_seconds: float) -> Attempt:
    """Stops at the goal, at a proof that nothing lower exists, or when its allowance is spent."""
    heuristic = _heuristics(buffers)[0]
    first = _greedy(buffers, heuristic)
    if first.height <= goal:
        return first
    groups = [_Group(members, first, heuristic, goal) for members in _separate(buffers)]
    efforts = _improve(groups)

    # This much is counted and not timed, so that plans are reproducible.
    allowance = min(len(_HEURISTICS) * len(buffers), 5_000) + min(100 * len(buffers), 5_000)  # for each, then search
    for height, effort in efforts:
        allowance -= effort
        if allowance <= 0 or height <= goal + goal // _CLOSE_ENOUGH:
            break
    started = time.monotonic()
    while time.monotonic() - started < search_seconds and next(efforts, None):
        pass
    return _attempt(buffers, {index: offset for group in groups for index, offset in group.best.offsets.items()})


def _separate(buffers: dict[int, Buffer]) -> list[dict[int, Buffer]]:
    """The buffers of each group, in order of birth."""
    groups: list[dict[int, Buffer]] = []
    last_death = -math.inf
    for index, buffer in sorted(buffers.items(), key=lambda item: item[1]):
        if buffer[0] >= last_death:
            groups.append({})
        groups[-1][index] = buffer
        last_death = max(last_death, buffer[1])
    return groups


def _improve(groups: list["_Group"]) -> Iterator[tuple[int, int]]:
    """Yields the arena's height and the effort of each move, until the tallest group can get no lower."""
    queue = sorted((-group.best.height, number) for number, group in enumerate(groups))
    yield -queue[0][0], 0
    while (group := groups[number := queue[0][1]]).best.height > group.bound:
        effort = next(group.moves)
        heapq.heapreplace(queue, (-group.best.height, number))
        yield -queue[0][0], effort


class _Group:
    """Each of its endless `moves` yields its effort, and may have lowered `best` or raised `bound`."""

    def __init__(self, buffers: dict[int, Buffer], first: Attempt, tried: _Heuristic, goal: int) -> None:
        self.best = _attempt(buffers, {index: first.offsets[index] for index in tried.order(buffers)})
        self.bound = goal  # a lower height is either impossible or of no use
        self.moves = self._moves(tried)
        self._buffers = buffers

    def _offer(self, attempt: Attempt) -> None:
        if attempt.height <= self.best.height:
            self.best = attempt

    def _moves(self, tried: _Heuristic) -> Iterator[int]:
        for heuristic in _heuristics(self._buffers):
            if heuristic is not tried:
                self._offer(_greedy(self._buffers, heuristic))
                yield len(self._buffers)
        if len(self._buffers) > _MOST_SEARCHED_AT_ONCE:
            yield from itertools.islice(self._climb(), 12)
        fits_a_word = self.best.height < 2**60
        yield from self._search() if len(self._buffers) <= _MOST_SEARCHED and fits_a_word else self._climb()

    def _search(self) -> Iterator[int]:
        """Many short searches, steered differently: one that goes wrong early would never get back to its mistake.

        They aim in turn just below the best, halfway down, and at the bound. The bound is often the easiest, since a
        tight capacity prunes most. Their lengths follow Luby's sequence, so in the end one is long enough for a proof.
        """
        buffers, generator = list(self._buffers.values()), random.Random(0)
        search = Search(in_sections(buffers))
        lives = [math.log(end - start) for start, end, _ in buffers]
        sizes = [math.log(size) for _, _, size in buffers]
        pressures = search.pressures()
        peak = max(pressures)
        orders = itertools.cycle(
            [
                [1_000 * pressure / peak + life for pressure, life in zip(pressures, lives, strict=True)],
                [life + size / 2 for life, size in zip(lives, sizes, strict=True)],
                [life + size / 100 for life, size in zip(lives, sizes, strict=True)],
                [life + size for life, size in zip(lives, sizes, strict=True)],
            ]
        )
        for length in _luby():
            for percent in (85, 50, 0):
                capacity = self.bound + (self.best.height - self.bound) * percent // 100
                urgency = [each + generator.random() / 10 for each in next(orders)]
                steps = search.fit(capacity, urgency, by_scarcity=generator.random() < 0.6)
                try:
                    for _ in range(3 * len(buffers) * length):
                        next(steps)
                        yield search.step_effort
                except StopIteration as end:
                    if end.value is None:
                        self.bound = (capacity // search.unit + 1) * search.unit
                    else:
                        self._offer(_attempt(self._buffers, dict(zip(self._buffers, end.value, strict=True))))
                    yield search.step_effort

    def _climb(self) -> Iterator[int]:
        """Hill climbing over orders: each move makes a few buffers more urgent, above all those that stick out."""
        buffers, generator = self._buffers, random.Random(self.best.height)
        placement = lowest_first if len(buffers) <= _MOST_BUFFERS[lowest_first] else as_they_come
        while True:
            ranks: dict[int, float] = {}
            for rank, (index, offset) in enumerate(self.best.offsets.items()):
                chance = 0.3 if offset + buffers[index][2] > self.bound else 2 / len(buffers)
                ranks[index] = generator.uniform(-1, rank) if generator.random() < chance else rank
            self._offer(_placed(buffers, placement, sorted(ranks, key=ranks.__getitem__)))
            yield len(buffers)


def _luby() -> Iterator[int]:
    """1, 1, 2, 1, 1, 2, 4, 1, ..., which spends equal time on each length."""
    for number in itertools.count(1):
        yield from (1 << power for power in range((number & -number).bit_length()))


def _heuristics(buffers: dict[int, Buffer]) -> list[_Heuristic]:
    return [heuristic for heuristic in _HEURISTICS if len(buffers) <= _MOST_BUFFERS[heuristic.placement]]


def _greedy(buffers: dict[int, Buffer], heuristic: _Heuristic) -> Attempt:
    return _placed(buffers, heuristic.placement, heuristic.order(buffers))


def _placed(buffers: dict[int, Buffer], placement: _Placement, order: list[int]) -> Attempt:
    return _attempt(buffers, dict(zip(order, placement([buffers[index] for index in order]), strict=True)))


def _attempt(buffers: dict[int, Buffer], offsets: dict[int, int]) -> Attempt:
    return Attempt(max((offset + buffers[index][2] for index, offset in offsets.items()), default=0), offsets)
