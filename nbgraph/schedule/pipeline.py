"""Lower, fuse, order, place: and the `Program` that records the outcome."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from nbgraph.errors import SourceLine
from nbgraph.loops.product import find_contraction
from nbgraph.loops.restructure import Chunks, split_reductions
from nbgraph.loops.tensors import Given, Tensor, View
from nbgraph.primitives import Input, Node, ViewPrimitive
from nbgraph.schedule.fusion import fuse
from nbgraph.schedule.groups import Group
from nbgraph.schedule.lowering import Lowered, Output, lower
from nbgraph.schedule.ordering import order
from nbgraph.schedule.pieces import nests_of
from nbgraph.schedule.program import Buffer, Opr, Place, Program, Step
from nbgraph.schedule.storage import Work, place_in_arena

_NAMED_OPERATORS = 4


def schedule(
    inputs: Sequence[Node],
    outputs: Sequence[Output],
    lines: Mapping[int, SourceLine | None],
    chunks: Chunks,
    *,
    inline: bool,
) -> Program:
    """Without `inline`, each operator is a step of its own. `lines` goes by the ids of the nodes as written."""
    lowered = lower(outputs)
    groups = fuse(lowered.makers, lowered.required, chunks, inline=inline)
    assembly = _Assembly(lowered, lines)
    for group in groups:
        assembly.add_kernel(group, chunks)
    for position, view in lowered.lent.items():
        assembly.add_callback(position, view, outputs[position].value.node)
    return assembly.program(inputs, list_views=not inline)


class _Assembly:
    """Gives each stored tensor a number, which stands for its buffer until the arena is planned."""

    def __init__(self, lowered: Lowered, lines: Mapping[int, SourceLine | None]) -> None:
        self.lowered, self.lines = lowered, lines
        self.counter = itertools.count()
        self.numbers: defaultdict[Tensor, int] = defaultdict(self.counter.__next__)
        self.sizes: dict[int, int] = {}
        self.works: dict[Work, tuple[list[Node], View, int | None]] = {}

    def add_kernel(self, group: Group, chunks: Chunks) -> None:
        written, scratch, scratch_bytes = self.numbers[group.root], next(self.counter), 0
        nests = []
        for piece in nests_of(group, self.numbers.__getitem__):
            split, used = ([piece], 0) if find_contraction(piece) else split_reductions(piece, chunks, scratch)
            nests += split
            scratch_bytes = max(scratch_bytes, used)
        if group.root not in self.lowered.results:
            self.sizes[written] = group.root.nbytes
        if scratch_bytes:
            self.sizes[scratch] = scratch_bytes
        touched = dict.fromkeys(access.buffer for nest in nests for access in nest.accesses)
        reads = tuple(buffer for buffer in touched if buffer is not None and buffer not in (written, scratch))
        nodes = sorted({self.lowered.makers[tensor] for tensor in (group.root, *group.members)}, key=lambda n: n.id)
        self.works[Work(reads, written, tuple(nests), scratch)] = nodes, group.root.whole(), None

    def add_callback(self, position: int, view: View, node: Node) -> None:
        self.works[Work((self.numbers[view.base],))] = [node], view, position

    def program(self, inputs: Sequence[Node], *, list_views: bool) -> Program:
        lowered, numbers = self.lowered, self.numbers
        works = order(list(self.works), self.sizes)
        plan, buffers = place_in_arena(works, self.sizes)

        held = {tensor: tensor.array for tensor in numbers if isinstance(tensor, Given) and tensor.array is not None}
        for slot, node in enumerate(inputs, 1):
            if node in lowered.inputs:
                buffers[numbers[lowered.inputs[node]]] = Buffer("input", slot)
        for slot, tensor in enumerate([*held, *lowered.results], 1 + len(inputs)):
            buffers[numbers[tensor]] = Buffer("held" if tensor in held else "result", slot)
        table = tuple(buffers.get(number, Buffer("arena", 0)) for number in range(next(self.counter)))
        places = {
            value: Place(table[numbers[base]], layout)
            for value, (base, layout) in lowered.views.items()
            if base in numbers
        }

        views: defaultdict[int | None, list[Step]] = defaultdict(list)  # each comes right after the step that it views
        for value, place in places.items() if list_views else ():
            base, primitive = lowered.views[value].base, value.node.operation
            if isinstance(primitive, ViewPrimitive) and lowered.makers[base] is not value.node:
                step = Step(primitive.name, "view", (self._opr(value.node),), place, (place.buffer,))
                views[None if isinstance(base, Given) else numbers[base]].append(step)
        steps = views.pop(None, [])
        for work in works:
            steps += [self._step(work, table), *views[work.writes]]
        by_key = {value.key: place for value, place in places.items()}
        return Program(
            tuple(steps), table, plan, len(inputs), tuple(held.values()), tuple(lowered.results.values()), by_key
        )

    def _opr(self, node: Node) -> Opr:
        name = "copy_input" if isinstance(node.operation, Input) and node.operation.copy else node.operation.name
        return Opr(node.id, name, node.types, node.source, self.lines.get(node.source))

    def _step(self, work: Work, table: tuple[Buffer, ...]) -> Step:
        nodes, view, callback = self.works[work]
        oprs, reads = tuple(map(self._opr, nodes)), tuple(table[buffer] for buffer in work.reads)
        place = Place(table[self.numbers[view.base]], view.layout)
        if callback is not None:
            return Step("callback", "host", oprs, place, reads, callback=callback)
        *others, last = (opr.name for opr in oprs)
        names = [*(name for name in dict.fromkeys(others) if name != last), last]
        if len(names) > _NAMED_OPERATORS:
            names[_NAMED_OPERATORS - 2 : -1] = ["..."]
        return Step("+".join(names), "kernel", oprs, place, reads, work.nests)
