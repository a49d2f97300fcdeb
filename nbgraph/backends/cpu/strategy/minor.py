"""Finds the nests of a program whose speed matters less than the time to compile them.

A kernel is fitted to an extent of up to a few vectors. Where that extent is the length of a sentence, each new one
would need new kernels. So nests that together are a small part of the work get *loose* kernels, which serve any extent.
"""

from collections import Counter
from collections.abc import Sequence

from nbgraph.loops.nest import SHORT, Nest
from nbgraph.loops.product import find_contraction

_FITTED = frozenset(range(SHORT + 1, 64 + 1))
_SHARE = 1 / 20
_LOOSE_LOOPS = 1 << 16
"""What they may cost even where there is little to do, in operations on one element."""


class Minor:
    def __init__(self, nests: Sequence[Nest]) -> None:
        self._heaviest = 0
        if all(nest.size < _LOOSE_LOOPS for nest in nests):
            return
        works = list(map(_work, nests))
        room = sum(works) * _SHARE
        for work, count in sorted(Counter(x for x, nest in zip(works, nests, strict=True) if _is_fitted(nest)).items()):
            if (room := room - count * (work + _LOOSE_LOOPS)) >= 0:
                self._heaviest = work

    def loosened(self, nest: Nest) -> Nest:
        is_minor = self._heaviest and _is_fitted(nest) and _work(nest) <= self._heaviest
        return nest.loosened() if is_minor else nest


def _is_fitted(nest: Nest) -> bool:
    return not _FITTED.isdisjoint(nest.extents[1:] or nest.extents)


def _work(nest: Nest) -> int:
    return nest.size * (1 if find_contraction(nest) else nest.body_cost)
