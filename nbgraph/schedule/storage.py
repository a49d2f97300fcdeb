"""Which buffers are dynamic, which results overwrite an operand, and where the others lie in the arena."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from nbgraph.graph import Device
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_contraction
from nbgraph.loops.tensors import Blank, Produced, Tensor
from nbgraph.memory.planner import ALIGNMENT, Plan, plan
from nbgraph.primitives import Value
from nbgraph.schedule.lowering import Lowered
from nbgraph.schedule.ordering import last_users
from nbgraph.schedule.program import Buffer
from nbgraph.schedule.work import Work, Works


def dynamic_tensors(works: Works) -> dict[Tensor, Device]:
    """Those that the program would keep in the arena, but that are marked or that another stream reads."""
    lowered = works.lowered
    homes = {tensor: work.stream for work in works.all for tensor in work.made if tensor not in lowered.results}
    found = {lowered.views[value].base.root for value in lowered.dynamic}
    found.update(x.root for work in works.all for x in work.sources if homes.get(x.root, work.stream) != work.stream)
    return {tensor: stream for tensor, stream in homes.items() if tensor in found}


def dynamic_views(lowered: Lowered) -> set[Value]:
    """Being dynamic spreads among the views that share memory, but not through the persistent var that has it."""
    firsts: dict[Value, Value] = {}
    for value, parent in lowered.parents.items():
        firsts[value] = firsts.get(parent, value)
    marked = {firsts[value] for value in lowered.dynamic if value in firsts}
    return {value for value, first in firsts.items() if first in marked}


def _in_the_way(nests: Sequence[Nest], result: int) -> set[int | None]:
    """The buffers of which some element is read by another iteration than the one that writes its bytes of the result.

    Equal spans are not enough: `x + x.T` would read what it has already overwritten. And a merged kernel may still
    write to a buffer itself, though nothing reads that afterwards.
    """
    found: set[int | None] = set()
    for nest in nests:
        stores = [(nest.accesses[store.access], nest.body[store.value].dtype) for store in nest.stores]
        found.update(x.buffer for x, _ in stores)
        places = {(x.offset, x.strides, dtype.itemsize) for x, dtype in stores if x.buffer == result}
        for load in nest.loads.values():
            source = nest.accesses[load.access]
            is_same = (source.offset, source.strides, load.dtype.itemsize) in places
            if load.operands or not is_same:
                found.add(source.buffer)
    return found


def _victims(work: Work, tensor: Tensor, numbers: Mapping[Tensor, int]) -> list[int]:
    """The buffers that this result could be written over, if nothing else needed them."""
    if isinstance(tensor, Blank):
        return []
    if not isinstance(tensor, Produced):
        # A product's epilogue is elementwise too, but on a GPU its sums may pass through the result first.
        if any(x.reductions and not (work.stream.kind == "cpu" and find_contraction(x)) for x in work.nests):
            return []
        unsafe = _in_the_way(work.nests, numbers[tensor])
        return [buffer for buffer in work.reads if buffer not in unsafe]
    if tensor.overwrites is None:
        return []
    view = work.tensor.operands[tensor.overwrites]
    is_whole = view.layout.is_contiguous and (view.layout.size, view.layout.nbytes) == (
        tensor.size,
        view.base.root.nbytes,
    )
    is_alone = sum(x.base.root is view.base.root for x in work.tensor.operands) == 1  # it vouches for no other input
    return [numbers[view.base.root]] if is_whole and is_alone else []


def place_in_arena(
    works: Sequence[Work], sizes: Mapping[int, int], numbers: Mapping[Tensor, int]
) -> tuple[Plan, Counter[int | None], dict[int, Buffer]]:
    """`sizes` names the buffers of the arena. One that takes over another's block becomes the same `Buffer`.

    Streams keep no common time, so each has a part of its device's arena to itself.
    """
    last = last_users(works)
    lifetimes: defaultdict[Device, list[list[int]]] = defaultdict(list)
    blocks: dict[int, tuple[Device, int]] = {}
    for at, work in enumerate(works):
        own = lifetimes[work.stream]
        dying = {buffer for buffer in work.reads if last[buffer] == at and buffer in sizes}
        for buffer, tensor in [*zip(work.writes, work.made, strict=True), (work.scratch, None)]:
            if buffer is None or buffer not in sizes:
                continue
            candidates = _victims(work, tensor, numbers) if dying and tensor else []
            victim = next((each for each in candidates if each in dying and sizes[each] == sizes[buffer]), None)
            dying -= {victim}
            if victim is None:
                own.append([at, at, sizes[buffer]])
            blocks[buffer] = (work.stream, len(own) - 1) if victim is None else blocks[victim]
            own[blocks[buffer][1]][1] = last.get(buffer, at) + 1

    whole, placed, arenas = Plan((), 0, 0, 0), {}, Counter[int | None]()
    for stream, own in lifetimes.items():
        part = plan(own)
        offsets = tuple(whole.arena_bytes + offset for offset in part.offsets)
        placed[stream] = [
            Buffer("arena", 0, arenas[stream.gpu] + offset, stream.gpu, size + -size % ALIGNMENT)
            for offset, (_, _, size) in zip(part.offsets, own, strict=True)
        ]
        arenas[stream.gpu] += part.arena_bytes
        whole = Plan(
            whole.offsets + offsets,
            whole.arena_bytes + part.arena_bytes,
            whole.lower_bound_bytes + part.lower_bound_bytes,
            whole.unshared_bytes + part.unshared_bytes,
        )
    return whole, arenas, {buffer: placed[stream][block] for buffer, (stream, block) in blocks.items()}
