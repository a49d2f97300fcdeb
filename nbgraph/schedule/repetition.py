"""What an unrolled Python loop leaves in a graph, so that its turns can share their kernels."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from nbgraph.errors import SourceLine
from nbgraph.loops.tensors import Computed, Tensor, Uniform, Write

_MANY_NUMBERS = 8
_MANY_TURNS = 16


class Repetition:
    def __init__(self, lines: Mapping[Tensor, SourceLine | None]) -> None:
        numbers: defaultdict[SourceLine | None, list[Uniform]] = defaultdict(list)
        sites: dict[Tensor, tuple[object, ...]] = {}
        for tensor, line in lines.items():
            if isinstance(tensor, Uniform):
                numbers[line].append(tensor)
            elif isinstance(tensor, Computed) and not isinstance(tensor, Write):
                sites[tensor] = line, getattr(tensor, "function", type(tensor))

        self.variables: set[Tensor] = set()
        """The numbers of a line that has many different ones. Kernels take them as arguments."""
        for alike in numbers.values():
            if len({number.value.tobytes() for number in alike}) > _MANY_NUMBERS:
                self.variables.update(alike)

        counts = Counter(sites.values())
        self.sites = {tensor: site for tensor, site in sites.items() if counts[site] >= _MANY_TURNS}
        """The tensors of a loop. Those that stand at the same place in their turns have equal sites."""
