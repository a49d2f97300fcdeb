"""The order of steps. Of those that are ready the lowest priority goes first, and ties keep little alive."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

from nbgraph.errors import InternalError
from nbgraph.schedule.work import Work


def last_users(works: Sequence[Work]) -> dict[int, int]:
    """The position of the last step that uses each buffer."""
    return {buffer: at for at, work in enumerate(works) for buffer in (*work.reads, *work.writes)}


def order(works: Sequence[Work], sizes: Mapping[int, int]) -> list[Work]:
    """Ties go as written, unless a greedy choice has a lower peak."""
    if _is_chain(works):
        return list(works)
    written = _list_schedule(works, {})
    if len(written) < len(works):
        raise InternalError("Steps wait for each other in a cycle, although their operators do not")
    if not sizes or _is_chain(written):
        return written
    return min(written, _list_schedule(works, sizes), key=lambda candidate: _peak(candidate, sizes))


def _is_chain(works: Sequence[Work]) -> bool:
    """Whether they can run in this order, and in no other."""
    earlier: set[Work] = set()
    for at, work in enumerate(works):
        if not earlier.issuperset(work.needs) or (at and works[at - 1] not in work.needs):
            return False
        earlier.add(work)
    return True


def _peak(works: Sequence[Work], sizes: Mapping[int, int]) -> int:
    last = last_users(works)
    live = peak = 0
    for at, work in enumerate(works):
        live += sum(sizes.get(buffer, 0) for buffer in work.writes)
        peak = max(peak, live)
        live -= sum(sizes.get(buffer, 0) for buffer in (*work.reads, *work.writes) if last[buffer] == at)
    return peak


def _list_schedule(works: Sequence[Work], sizes: Mapping[int, int]) -> list[Work]:
    """Within a priority, always the step that adds the fewest bytes, and then the one that was written first."""
    positions = {work: at for at, work in enumerate(works)}
    waiting = {work: len(work.needs) for work in works}
    followers: defaultdict[Work, list[Work]] = defaultdict(list)
    readers: defaultdict[int, set[Work]] = defaultdict(set)
    for work in works:
        for need in work.needs:
            followers[need].append(work)
        for buffer in work.reads:
            readers[buffer].add(work)
    ready: list[tuple[int, int, int]] = []

    def offer(work: Work) -> None:
        """A step is offered again when it comes to free more. Its best offer leaves the heap first."""
        if not waiting[work]:
            freed = sum(sizes.get(buffer, 0) for buffer in work.reads if len(readers[buffer]) == 1)
            added = sum(sizes.get(buffer, 0) for buffer in work.writes)
            heapq.heappush(ready, (work.priority, added - freed, positions[work]))

    for work in works:
        offer(work)
    done: dict[Work, None] = {}
    while ready:
        if (work := works[heapq.heappop(ready)[-1]]) in done:
            continue
        done[work] = None
        for buffer in work.reads:
            readers[buffer].remove(work)
            if len(readers[buffer]) == 1:
                offer(*readers[buffer])
        for follower in followers[work]:
            waiting[follower] -= 1
            offer(follower)
    return list(done)
