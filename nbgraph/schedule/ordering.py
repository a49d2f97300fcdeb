"""An order of steps that keeps little alive."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar


class Job(Protocol):
    """Buffers go by their numbers."""

    @property
    def reads(self) -> Sequence[int]: ...

    @property
    def writes(self) -> int | None: ...


AnyJob = TypeVar("AnyJob", bound=Job)


def last_readers(jobs: Sequence[Job]) -> dict[int, int]:
    """The position of the last job that uses each buffer."""
    return {buffer: at for at, job in enumerate(jobs) for buffer in (*job.reads, job.writes) if buffer is not None}


def order(jobs: Sequence[AnyJob], sizes: Mapping[int, int]) -> Sequence[AnyJob]:
    """The order as written, unless a greedy one has a lower peak. `sizes` names the buffers of the arena."""
    return min(jobs, _greedy(jobs, sizes), key=lambda candidate: _peak(candidate, sizes))


def _peak(jobs: Sequence[Job], sizes: Mapping[int, int]) -> int:
    last = last_readers(jobs)
    live = peak = 0
    for at, job in enumerate(jobs):
        written = () if job.writes is None else (job.writes,)
        live += sum(sizes.get(buffer, 0) for buffer in written)
        peak = max(peak, live)
        live -= sum(sizes.get(buffer, 0) for buffer in (*job.reads, *written) if last[buffer] == at)
    return peak


def _greedy(jobs: Sequence[AnyJob], sizes: Mapping[int, int]) -> list[AnyJob]:
    """Of the jobs that are ready, always the one that adds the fewest bytes."""
    written = {job.writes for job in jobs}
    waiting = [sum(buffer in written for buffer in job.reads) for job in jobs]
    readers: defaultdict[int | None, set[int]] = defaultdict(set)
    for at, job in enumerate(jobs):
        for buffer in job.reads:
            readers[buffer].add(at)

    ready: list[tuple[int, int]] = []

    def offer(at: int) -> None:
        """A job is offered again when it comes to free more. Its best offer leaves the heap first."""
        if not waiting[at]:
            job = jobs[at]
            freed = sum(sizes.get(buffer, 0) for buffer in job.reads if len(readers[buffer]) == 1)
            heapq.heappush(ready, ((0 if job.writes is None else sizes.get(job.writes, 0)) - freed, at))

    for at in range(len(jobs)):
        offer(at)
    done: dict[int, AnyJob] = {}
    while ready:
        _, at = heapq.heappop(ready)
        if at in done:
            continue
        done[at] = jobs[at]
        for buffer in jobs[at].reads:
            readers[buffer].remove(at)
            if len(readers[buffer]) == 1:
                offer(min(readers[buffer]))
        for reader in readers[jobs[at].writes]:
            waiting[reader] -= 1
            offer(reader)
    return list(done.values())
