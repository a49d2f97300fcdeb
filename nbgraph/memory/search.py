"""A complete search for offsets that fit a given capacity.

It fills the arena from the bottom, and keeps for each waiting buffer its *low*: the least offset that is left for it.
The *floor* of a section of time is the least low of the buffers that wait there. In a valley of the floor it picks a
buffer, and either lays it there or *postpones* it, which says that the buffer lies higher. These rules prune the tree:

- In each section, the waiting bytes must fit between the floor and the capacity.
- No buffer needs to float. So a valley whose buffers are all postponed is filled up to its lower wall, and is a dead
  end if one of them would have fitted in the bytes that this wastes.
- Buffers of one lifetime can trade places, so only one order of them is tried.
- A buffer that lives all through a level floor may as well lie lowest.
- Periods that no waiting buffer links are solved apart, and a failure in one never reopens another.

The bound by sections and the solving apart are ideas of MiniMalloc (Moffitt, ASPLOS 2023). This search takes the
tightest valley first and not the lowest, so it meets a dead end soon after the choice that caused it.

Sizes and offsets are even here, which leaves the odd low `level + 1` to say "postponed at this level".
"""

import math
from collections import defaultdict
from collections.abc import Generator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nbgraph.memory.placement import Buffer


class _Period(NamedTuple):
    """What is left to do in the sections from `first` up to `stop`. The arrays cover all of time, and never change."""

    first: int
    stop: int
    lows: np.ndarray  # a buffer that has been laid has the capacity, and so lowers no floor
    waiting: np.ndarray  # in turn, the bytes that wait in a section, and those of them that live on into the next


class _Valley(NamedTuple):
    first: int
    stop: int
    level: int
    wall: float  # the lower of the floors on either side


class _Agenda(NamedTuple):
    """A linked list of the periods that are still to be solved."""

    period: _Period
    choices: int  # how many were open when it arose. Any later ones belong to periods that have been solved since
    rest: "_Agenda | None"


def in_sections(buffers: Sequence[Buffer]) -> list[Buffer]:
    """The buffers on the coarsest clock that keeps which of them meet. It ticks where a birth follows a death."""
    events = sorted({event for start, end, _ in buffers for event in ((start, True), (end, False))})
    ticks = (is_birth and not was_birth for (_, was_birth), (_, is_birth) in pairwise(events))
    section = dict(zip(events, accumulate(ticks, initial=0), strict=True))
    return [(section[start, True], section[end, False] + 1, size) for start, end, size in buffers]


class Search:
    """The buffers come in order of birth, and their times are those of `in_sections`."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.unit = math.gcd(*(size for _, _, size in buffers))  # every offset worth trying is a multiple
        self._buffers = [(start, end, 2 * size // self.unit) for start, end, size in buffers]
        self._starts, self._ends, _ = np.array(self._buffers).T.copy()
        self._sections = int(self._ends.max())
        self._born_before = self._starts.searchsorted(np.arange(self._sections + 1)).tolist()

        self._waiting = np.zeros(2 * self._sections - 1, np.int64)
        self._peers = defaultdict[tuple[int, int], list[int]](list)  # the buffers of each lifetime
        for index, (start, end, size) in enumerate(self._buffers):
            self._waiting[2 * start : 2 * end - 1] += size
            self._peers[start, end].append(index)

        # The buffers that live in each section, all in one array.
        times = np.arange(self._sections)[:, None]
        sections, self._members = np.array(np.nonzero((self._starts <= times) & (times < self._ends)))
        self._members_before = sections.searchsorted(np.arange(self._sections + 1))

        # About how many buffers a greedy placement gets through in the time of one step.
        self.step_effort = 8 + len(self._members) // 4_000 + len(buffers) // 150

    def pressures(self) -> list[int]:
        """For each buffer, how full the fullest section of its life is."""
        loads = self._waiting[::2].tolist()
        return [max(loads[start:end]) for start, end, _ in self._buffers]

    def fit(
        self, capacity: int, urgency: Sequence[float], by_scarcity: bool
    ) -> Generator[None, None, list[int] | None]:
        """Yields at each step, and returns offsets, or `None` once it has proved that there are none.

        The other arguments only steer it: see `_pick`.
        """
        capacity = capacity // self.unit * 2
        offsets = [0] * len(self._buffers)
        whole = _Period(0, self._sections, np.zeros(len(offsets), np.int64), self._waiting)
        agenda: _Agenda | None = _Agenda(whole, 0, None)
        choices: list[tuple[_Agenda, int, int]] = []  # where a buffer was laid that could be postponed instead
        while agenda:
            yield
            period, open_choices, rest = agenda
            del choices[open_choices:]
            following = None
            if valley := self._tightest_valley(period, capacity):
                candidates = self._lying_in(valley, period)
                if valley.level % 2:
                    following = self._filled(valley, period, candidates)
                else:
                    index, is_forced = self._pick(valley, period, candidates, capacity, urgency, by_scarcity)
                    if not is_forced:
                        choices.append((agenda, index, valley.level))
                    offsets[index] = valley.level
                    following = self._laid(index, valley.level, period, capacity)
            if following:
                agenda = rest
                for part in _parts(following):
                    agenda = _Agenda(part, len(choices), agenda)
            elif choices:
                (period, _, rest), index, level = choices.pop()
                agenda = _Agenda(self._postponed(index, level, period), len(choices), rest)
            else:
                return None
        return [offset // 2 * self.unit for offset in offsets]

    def _tightest_valley(self, period: _Period, capacity: int) -> _Valley | None:
        """The valley with the least room to spare, unless one is all postponed. `None` if some section overflows."""
        first, stop, lows, waiting = period
        bounds = self._members_before[first:stop]
        floor = np.minimum.reduceat(
            lows.take(self._members[bounds[0] : self._members_before[stop]]), bounds - bounds[0]
        )
        edges = [0, *((floor[1:] != floor[:-1]).nonzero()[0] + 1).tolist()]
        levels = floor.take(edges).tolist()
        loads = np.maximum.reduceat(waiting[2 * first : 2 * stop : 2], edges).tolist()
        walls = [math.inf, *levels, math.inf]
        best, tightest = (-1, 0, 0), 0
        for at, level in enumerate(levels):
            if (reach := level + loads[at]) > capacity:
                return None
            if walls[at] > level < walls[at + 2] and (key := (level % 2, reach, -level)) > best:
                best, tightest = key, at
        edges.append(stop - first)
        wall = min(walls[tightest], walls[tightest + 2])
        return _Valley(first + edges[tightest], first + edges[tightest + 1], levels[tightest], wall)

    def _lying_in(self, valley: _Valley, period: _Period) -> list[int]:
        """The buffers whose low is the valley's level. Their lives lie inside it, as its walls are higher."""
        first, stop = self._born_before[valley.first], self._born_before[valley.stop]
        indices: list[int] = ((period.lows[first:stop] == valley.level).nonzero()[0] + first).tolist()
        return indices

    def _pick(
        self,
        valley: _Valley,
        period: _Period,
        candidates: list[int],
        capacity: int,
        urgency: Sequence[float],
        by_scarcity: bool,
    ) -> tuple[int, bool]:
        """The buffer to lay next, and whether there is no need to try anything else.

        It is the most urgent one in the valley's fullest section or, `by_scarcity`, in the section with the fewest
        candidates. Sections that cannot spare a byte come first either way.
        """
        buffers = self._buffers
        if valley.wall == math.inf:
            for index in self._peers.get((period.first, period.stop), ()):
                if index in candidates:
                    return index, True
        loads = period.waiting[2 * valley.first : 2 * valley.stop : 2].tolist()
        if by_scarcity:
            changes = [0] * (len(loads) + 1)
            for index in candidates:
                changes[buffers[index][0] - valley.first] += 1
                changes[buffers[index][1] - valley.first] -= 1
            room = capacity - valley.level
            keys = [(load < room, count, -load) for load, count in zip(loads, accumulate(changes), strict=False)]
            section = valley.first + keys.index(min(keys))
        else:
            section = valley.first + loads.index(max(loads))
        covering = [index for index in candidates if buffers[index][0] <= section < buffers[index][1]]
        return max(covering, key=urgency.__getitem__), False

    def _laid(self, index: int, level: int, period: _Period, capacity: int) -> _Period:
        start, end, size = self._buffers[index]
        lows, waiting = period.lows.copy(), period.waiting.copy()
        earlier = self._born_before[end]
        np.maximum(lows[:earlier], level + size, out=lows[:earlier], where=self._ends[:earlier] > start)
        for peer in self._peers[start, end]:
            if period.lows[peer] == level + 1:  # just above this buffer, it could trade places with it
                lows[peer] += 1
        lows[index] = capacity
        waiting[2 * start : 2 * end - 1] -= size
        return _Period(period.first, period.stop, lows, waiting)

    def _postponed(self, index: int, level: int, period: _Period) -> _Period:
        """Buffers that are just like it would fail at this level too."""
        start, end, size = self._buffers[index]
        lows = period.lows.copy()
        for peer in self._peers[start, end]:
            if self._buffers[peer][2] == size and lows[peer] == level:
                lows[peer] += 1
        return _Period(period.first, period.stop, lows, period.waiting)

    def _filled(self, valley: _Valley, period: _Period, postponed: list[int]) -> _Period | None:
        """The lowest of these buffers must rest on one that crosses a wall, so they all lie above the wall."""
        if valley.level - 1 + min(self._buffers[index][2] for index in postponed) <= valley.wall:
            return None
        lows = period.lows.copy()
        lows[postponed] = int(valley.wall) | 1
        return _Period(period.first, period.stop, lows, period.waiting)


def _parts(period: _Period) -> list[_Period]:
    """The stretches of it in which buffers still wait, cut wherever none links a section to the next."""
    first, stop, lows, waiting = period
    gaps = (waiting[2 * first : 2 * stop - 1] == 0).nonzero()[0].tolist()
    if not gaps:
        return [period]
    stretches = pairwise([-1, *gaps, 2 * (stop - first) - 1])
    return [
        _Period(first + (before + 1) // 2, first + (after + 1) // 2, lows, waiting)
        for before, after in stretches
        if after > before + 1
    ]
