"""Kernels with several results.

Fusion gives each stored tensor a kernel. Here those that read the same memory, or of which one reads the other's result
just where that is made, become one, and a result that no other step needs is no longer stored.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nbgraph.loops.merging import LARGEST_MERGED, merged, without_stores
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_contraction
from nbgraph.primitives import Forward, Input
from nbgraph.schedule.work import Work, Works

_MOST_ACCESSES = 48
_BOUND_BY_WORK = 128
"""Two kernels that cost more than this gain only if they share much of their work."""

_FEW_STEPS = 64
_WORTH_SHARING = 1 << 14
"""In a long program, only nests of so many points are merged. That keeps compiling quick, and turns of a loop alike."""

_CANDIDATES = 4
_FARTHEST = 48


class Siblings:
    def __init__(self, works: Works, ordered: Sequence[Work]) -> None:
        self._works, self._is_short = works, len(ordered) <= _FEW_STEPS
        self._users = Counter(buffer for work in ordered for buffer in (*work.reads, *work.writes))
        self._followers: defaultdict[Work, list[Work]] = defaultdict(list)
        self._hosts: dict[Work, Work] = {}  # of the works that have become part of another
        touching: defaultdict[int, list[Work]] = defaultdict(list)
        for work in ordered:
            for need in work.needs:
                self._followers[self._host(need)].append(work)
            if not self._can_merge(work):
                continue
            earlier = [x for buffer in work.reads for x in touching[buffer][-_CANDIDATES:]]
            for buffer in (*work.reads, *work.writes):
                touching[buffer].append(work)
            for other in sorted(set(earlier), key=lambda x: x.tensor.serial, reverse=True):
                self._try(self._host(other), self._host(work))

    def remaining(self) -> list[Work] | None:
        """The steps that are left, if any were merged."""
        if not self._hosts:
            return None
        left = [work for work in self._works.all if work not in self._hosts]
        for work in left:
            work.needs = [need for need in map(self._host, work.needs) if need is not work]
        return left

    def _host(self, work: Work) -> Work:
        while work in self._hosts:
            work = self._hosts[work]
        return work

    def _can_merge(self, work: Work) -> bool:
        if len(work.nests) != 1 or work.stream.kind != "cpu":
            return False
        if isinstance(self._works.lowered.makers[work.tensor].operation, Input | Forward):  # the user asked for a step
            return False
        return self._is_short or work.nests[0].size >= _WORTH_SHARING

    def _try(self, a: Work, b: Work) -> None:
        if a is b or (a.stream, a.priority) != (b.stream, b.priority):
            return
        if a in map(self._host, self._followers[b]):
            a, b = b, a
        (first,), (second,) = a.nests, b.nests
        if first.reductions and second.reductions and (find_contraction(first) or find_contraction(second)):
            return
        nest = None if self._has_detour(a, b) or self._has_detour(b, a) else merged(first, second)
        if nest is not None and self._is_better(nest, a, b):
            self._merge(a, b, nest)

    def _has_detour(self, a: Work, b: Work) -> bool:
        """Whether some other step comes after the one and before the other, or that is too far to see."""
        pending, seen = [x for x in map(self._host, self._followers[a]) if x not in (a, b)], {a}
        while pending:
            if (work := pending.pop()) is b or len(seen) > _FARTHEST:
                return True
            if work not in seen:
                seen.add(work)
                pending += map(self._host, self._followers[work])
        return False

    def _is_better(self, nest: Nest, a: Work, b: Work) -> bool:
        """It must save traffic, and run as each part would have: in tiles, in chunks, or on rows enough for threads."""
        parts, split = (*a.nests, *b.nests), self._works.lowered.request.split
        if nest.body_cost > LARGEST_MERGED or len(nest.accesses) > _MOST_ACCESSES:
            return False
        costs = sorted(part.body_cost for part in parts)
        if costs[0] > _BOUND_BY_WORK and nest.body_cost > costs[1] + costs[0] // 2:
            return False
        volume = max(part.row_count if find_contraction(part) else part.size for part in parts)
        if volume > _WORTH_SHARING and (sum(map(_traffic, parts)) - _traffic(nest)) * 8 < volume:
            return False
        if any(map(find_contraction, parts)):
            return find_contraction(nest) is not None
        if len(split(a.stream, nest, -1)[0]) > 1:
            return True
        is_narrow = nest.row_count < 8 and volume > _WORTH_SHARING
        return not is_narrow and all(len(split(a.stream, part, -1)[0]) == 1 for part in parts)

    def _merge(self, a: Work, b: Work, nest: Nest) -> None:
        works, self._hosts[b] = self._works, a
        self._followers[a] += self._followers.pop(b, ())
        self._users.subtract(itertools.chain(a.reads, a.writes, b.reads, b.writes))
        made = [*a.made, *b.made]
        unneeded = [
            x
            for x in made
            if not self._users[works.numbers[x]]
            and x not in works.lowered.required
            and works.numbers[x] in (*a.reads, *b.reads)
        ]
        dropped = {works.numbers.pop(tensor) for tensor in unneeded}
        for buffer in dropped:
            del works.sizes[buffer]
        a.nests = (without_stores(nest, dropped) if dropped else nest,)
        a.stored = [tensor for tensor in (*a.stored, *b.stored) if tensor not in unneeded]
        a.made = [tensor for tensor in made if tensor not in unneeded]
        a.writes = tuple(works.numbers[tensor] for tensor in a.made)
        a.reads = _without((*a.reads, *b.reads), (*a.writes, *dropped))
        a.sources = [x for x in (*a.sources, *b.sources) if x.root not in made]
        a.nodes = sorted({*a.nodes, *b.nodes}, key=lambda node: node.id)
        a.needs += b.needs
        self._users.update((*a.reads, *a.writes))


def _without(buffers: Iterable[int], others: Sequence[int]) -> tuple[int, ...]:
    return tuple(buffer for buffer in dict.fromkeys(buffers) if buffer not in others)


def _traffic(nest: Nest) -> int:
    """Elements that it loads and stores. Neighbours in one buffer come from the cache, and count once."""
    families = {(access.buffer, access.strides) for access in nest.accesses if access.buffer is not None}
    return sum(
        math.prod(n for n, stride in zip(nest.extents, strides, strict=True) if stride) for _, strides in families
    )
