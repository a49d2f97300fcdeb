"""Three greedy ways to give offsets to buffers.

A buffer is a rectangle: its lifetime is fixed, and it slides along the axis of offsets. Each function here takes
buffers of non-zero area, the most urgent first, and returns their offsets in the same order.
"""

from bisect import insort
from collections.abc import Sequence
from heapq import heappop, heappush

Buffer = tuple[int, int, int]
"""`(start, end, size)`: so many bytes, live from `start` up to but excluding `end`."""


def first_fit(buffers: Sequence[Buffer]) -> list[int]:
    """Each buffer in turn takes the lowest hole that stays open for its whole life. Quadratic in time."""
    offsets = []
    placed: list[tuple[int, int, int, int]] = []
    for start, end, size in buffers:
        offset = 0
        for low, high, other_start, other_end in placed:
            if other_start < end and start < other_end and offset < high:
                if offset + size <= low:
                    break
                offset = high
        insort(placed, (offset, offset + size, start, end))
        offsets.append(offset)
    return offsets


def lowest_first(buffers: Sequence[Buffer]) -> list[int]:
    """Fills the arena from the bottom: of the buffers that could lie lowest, the most urgent goes next.

    Sets of buffers are the bits of an integer, so one `&` finds all that fit a period. That is quadratic in memory,
    at two bits for each pair of buffers.
    """
    times = sorted({time for start, end, _ in buffers for time in (start, end)})
    born_since, dead_by = dict.fromkeys(times, 0), dict.fromkeys(times, 0)
    for index, (start, end, _) in enumerate(buffers):
        born_since[start] |= 1 << index
        dead_by[end] |= 1 << index
    born = dead = 0
    for early, late in zip(times, reversed(times), strict=True):
        born_since[late] = born = born | born_since[late]
        dead_by[early] = dead = dead | dead_by[early]

    offsets = [0] * len(buffers)
    waiting = (1 << len(buffers)) - 1
    idle = _Ranges()  # the periods in which nothing lies at the current level
    tops = [(0, times[0], times[-1])]
    while waiting:
        level, widened = tops[0][0], []
        while tops and tops[0][0] == level:
            _, start, end = heappop(tops)
            widened.append(idle.add(start, end))
        periods = [period for period in widened if idle.remove(*period)]
        while periods:
            opening, closing = periods.pop()
            if fitting := waiting & born_since[opening] & dead_by[closing]:
                first = fitting & -fitting
                waiting ^= first
                index = first.bit_length() - 1
                start, end, size = buffers[index]
                offsets[index] = level
                heappush(tops, (level + size, start, end))
                periods += (opening, start), (end, closing)
            else:
                idle.add(opening, closing)
    return offsets


def as_they_come(buffers: Sequence[Buffer]) -> list[int]:
    """What `malloc` would do: in order of birth, the tightest hole. The least clever, but it scales to any number."""
    offsets = [0] * len(buffers)
    holes = _Ranges()
    holes.add(0, sum(size for _, _, size in buffers))
    live: list[tuple[int, int, int]] = []
    for index in sorted(range(len(buffers)), key=lambda index: buffers[index][0]):
        start, end, size = buffers[index]
        while live and live[0][0] <= start:
            holes.add(*heappop(live)[1:])
        low, high = holes.tightest(size)
        holes.remove(low, high)
        holes.add(low + size, high)
        heappush(live, (end, low, low + size))
        offsets[index] = low
    return offsets


class _Ranges:
    """Disjoint half-open ranges, which merge when they touch."""

    def __init__(self) -> None:
        self._high_of: dict[int, int] = {}
        self._low_of: dict[int, int] = {}

    def add(self, low: int, high: int) -> tuple[int, int]:
        """Returns the range that this one became part of."""
        if low < high:
            low, high = self._low_of.pop(low, low), self._high_of.pop(high, high)
            self._high_of[low], self._low_of[high] = high, low
        return low, high

    def remove(self, low: int, high: int) -> bool:
        """Removes exactly this range, and says whether it was there."""
        if self._high_of.get(low) != high:
            return False
        del self._high_of[low], self._low_of[high]
        return True

    def tightest(self, length: int) -> tuple[int, int]:
        """The shortest range of at least this length."""
        _, low, high = min((high - low, low, high) for low, high in self._high_of.items() if high - low >= length)
        return low, high
