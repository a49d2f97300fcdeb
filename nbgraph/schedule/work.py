"""Steps before they have an order, and buffers before they have a place. A stored tensor's number stands for both."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nbgraph.graph import Device
from nbgraph.loops.merging import joined_pieces
from nbgraph.loops.nest import Nest
from nbgraph.loops.tensors import Alias, Blank, Given, Produced, Run, Successor, Tensor, Write
from nbgraph.primitives import Node
from nbgraph.schedule.groups import Group
from nbgraph.schedule.lowering import Lowered
from nbgraph.schedule.nesting import Nested
from nbgraph.schedule.pieces import nests_of
from nbgraph.schedule.versions import version_of

_STEPS = frozenset({Alias, Run, Nested})
_LEFT_BY_STEPS = frozenset({Produced, Successor})
_SERIAL = operator.attrgetter("serial")


@dataclass(eq=False)
class Work:
    tensor: Tensor
    nodes: list[Node]
    stream: Device
    priority: int
    sources: list[Tensor]  # whose elements it reads
    made: list[Tensor] = field(default_factory=list)  # the tensors that it fills, and that have memory of their own
    stored: list[Tensor] = field(default_factory=list)  # all that its nests store
    nests: tuple[Nest, ...] = ()
    scratch: int | None = None
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    needs: "list[Work]" = field(default_factory=list)


class Works:
    def __init__(self, lowered: Lowered, groups: Sequence[Group]) -> None:
        self.lowered, self._counter = lowered, itertools.count()
        self.numbers: defaultdict[Tensor, int] = defaultdict(self._counter.__next__)
        self.sizes: dict[int, int] = {}  # of the buffers that the program must find memory for
        works = {group.root: self._kernel(group) for group in groups}
        for tensor, node in lowered.makers.items():
            is_listed = type(tensor) is Given and (not lowered.request.fuses or lowered.request.priority_of(node))
            if type(tensor) in _STEPS or (is_listed and lowered.views[node.outputs[0]].base is tensor):
                works[tensor] = self._work(tensor, [node], [operand.base for operand in tensor.operands])
        self.all = [works[tensor] for tensor in sorted(works, key=_SERIAL)]
        for tensor in sorted([x for x in lowered.makers if type(x) in _LEFT_BY_STEPS], key=_SERIAL):
            works[tensor] = works[tensor.after[0]]
            works[tensor].made += _brought_about(tensor)
        order_shows = any(isinstance(work.tensor, Run) for work in self.all)
        for work in self.all:
            earlier = _steps_behind(work.tensor, works) if order_shows else work.sources
            used = [tensor.root for tensor in work.sources]
            if isinstance(work.tensor, Write):
                earlier, used = [*earlier, work.tensor.target.base], [*used, work.tensor.root]
            elif isinstance(work.tensor, Nested):
                work.scratch = next(self._counter)
                self.sizes[work.scratch] = work.tensor.arena_bytes
            work.needs = [works[tensor] for tensor in (*earlier, *work.tensor.after) if tensor in works]
            work.reads = tuple({self.numbers[root]: None for root in used if root not in work.made})
            work.writes = tuple(map(self.numbers.__getitem__, work.made))
            self.sizes |= {self.numbers[x]: x.nbytes for x in work.made if x not in lowered.results}

    def count(self) -> int:
        """More than any buffer's number."""
        return next(self._counter)

    def _work(self, tensor: Tensor, nodes: list[Node], sources: list[Tensor]) -> Work:
        request, maker = self.lowered.request, self.lowered.makers[tensor]
        return Work(tensor, nodes, request.device_of(maker), request.priority_of(maker), sources)

    def _kernel(self, group: Group) -> Work:
        root, touched = group.root, dict[Tensor, None]()

        def number_of(tensor: Tensor) -> int:
            touched[tensor] = None
            return self.numbers[tensor.root]

        pieces = list(nests_of(group, number_of))
        nodes = sorted({self.lowered.makers[tensor] for tensor in (root, *group.members)}, key=lambda node: node.id)
        work = self._work(root, nodes, [tensor for tensor in touched if tensor is not root])
        work.made, work.stored = _brought_about(root), [root]
        work.nests = tuple(joined_pieces(pieces) if work.stream.kind == "cpu" else pieces)
        del group.term  # its terms refer back to it, and would wait for the garbage collector
        return work

    def split(self) -> None:
        """Last of all, each device has its say on the nests."""
        for work in (each for each in self.all if each.nests):
            scratch, pieces, work.nests = next(self._counter), work.nests, ()
            for piece in pieces:
                nests, used = self.lowered.request.split(work.stream, piece, scratch)
                work.nests += tuple(nests)
                if used:
                    work.scratch, self.sizes[scratch] = scratch, max(used, self.sizes.get(scratch, 0))


def _brought_about(tensor: Tensor) -> list[Tensor]:
    """The memory that comes to be with this tensor: its own, or a blank that it is the first to write to."""
    if not isinstance(tensor, Successor):
        return [tensor]
    return [tensor.memory] if isinstance(version_of(tensor.target.base), Blank) else []


def _steps_behind(tensor: Tensor, works: Mapping[Tensor, Work]) -> list[Tensor]:
    """The nearest tensors with steps that it follows from, even those of which it happens to read no element."""
    pending, found = [tensor], dict[Tensor, None]()
    while pending:
        for base, _ in pending.pop().operands:
            if base not in found and base not in works:
                pending.append(base)
            found[base] = None
    return [each for each in found if each in works]
