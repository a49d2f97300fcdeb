"""Keeps the number of distinct kernels small however long a graph is. Compiling one costs as much as planning hundreds.

An unrolled loop shows as a run of operations that comes again and again. A tensor's *site* is the run that ends with
it, so tensors at the same place in their turns have equal sites.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Sequence

from nbgraph.loops.tensors import Computed, Tensor, Uniform, Write

_RUN = 8
_MANY_NUMBERS = 8
_MANY_TURNS = 16
_MOST_SITES = 2048
_WORTH_COMPILING = 1 << 16
"""Elements, from which fusing saves more in a few dozen calls than it costs to compile."""


class Repetition:
    def __init__(self, ordered: Sequence[Tensor]) -> None:
        self.sites: dict[Tensor, int] = {}
        """Of the tensors of loops. A kernel takes whole turns, so that the next one is the same."""
        self.unfused: set[Tensor] = set()
        """In a long graph with no such order, small tensors are stored, by kernels of one operation each."""
        self.variables: set[Tensor] = set()
        """The numbers that differ from turn to turn. Kernels take them as arguments."""

        computed = [tensor for tensor in ordered if isinstance(tensor, Computed)]
        steps = [getattr(tensor, "function", type(tensor)) for tensor in computed]
        if len(computed) >= _MANY_TURNS:
            self._find_sites(computed, steps)
        if operator.countOf(map(type, ordered), Uniform) > _MANY_NUMBERS:
            self._find_variables(computed, steps)

    def _find_sites(self, computed: Sequence[Tensor], steps: Sequence[object]) -> None:
        runs: dict[tuple[object, ...], int] = {}
        sites = {
            tensor: runs.setdefault(tuple(steps[max(at - _RUN, 0) : at]), at) for at, tensor in enumerate(computed, 1)
        }
        counts = Counter(sites.values())
        self.sites = {x: site for x, site in sites.items() if counts[site] >= _MANY_TURNS and type(x) is not Write}
        if len(counts) > _MOST_SITES:
            self.unfused = {x for x in computed if x.size < _WORTH_COMPILING and x not in self.sites}

    def _find_variables(self, computed: Sequence[Tensor], steps: Sequence[object]) -> None:
        numbers: defaultdict[object, list[Uniform]] = defaultdict(list)
        for tensor, step, following in zip(computed, steps, [*steps[1:], *steps[:1]], strict=True):
            for position, (base, _) in enumerate(tensor.operands):
                if type(base) is Uniform:
                    numbers[None if tensor in self.unfused else (step, position, following)].append(base)
        for alike in numbers.values():
            if len(alike) > _MANY_NUMBERS and len({number.value.tobytes() for number in alike}) > _MANY_NUMBERS:
                self.variables.update(alike)
