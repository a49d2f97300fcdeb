"""Which results may overwrite an operand, how long each block of the arena lives, and where it lies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nbgraph.loops.nest import Nest
from nbgraph.memory.planner import Plan, plan
from nbgraph.schedule.ordering import last_readers
from nbgraph.schedule.program import Buffer


@dataclass(frozen=True, eq=False)
class Work:
    """What a step does to the numbered buffers."""

    reads: tuple[int, ...]
    writes: int | None = None
    nests: tuple[Nest, ...] = ()
    scratch: int | None = None


def may_overwrite(nests: Sequence[Nest], buffer: int) -> bool:
    """Whether each element of the buffer is read only by the iteration that writes the same bytes of the result.

    Equal spans are not enough: `x + x.T` would read what it has already overwritten.
    """
    if any(nest.reductions for nest in nests):
        return False
    for nest in nests:
        (store,) = nest.stores
        target = nest.accesses[store.access]
        for load in nest.loads.values():
            source = nest.accesses[load.access]
            is_same = (source.offset, source.strides) == (target.offset, target.strides)
            if source.buffer == buffer and not (
                is_same and load.dtype.itemsize == nest.body[store.value].dtype.itemsize
            ):
                return False
    return True


def place_in_arena(works: Sequence[Work], sizes: Mapping[int, int]) -> tuple[Plan, dict[int, Buffer]]:
    """`sizes` names the buffers of the arena. One that takes over another's block becomes the same `Buffer`."""
    last = last_readers(works)
    blocks: dict[int, int] = {}
    lifetimes: list[list[int]] = []
    for at, work in enumerate(works):
        for buffer in (work.writes, work.scratch):
            if buffer is None or buffer not in sizes:
                continue
            dying = (read for read in work.reads if last[read] == at and sizes.get(read) == sizes[buffer])
            victim = next((read for read in dying if may_overwrite(work.nests, read)), None)
            if victim is None:
                lifetimes.append([at, at, sizes[buffer]])
            blocks[buffer] = len(lifetimes) - 1 if victim is None else blocks[victim]
            lifetimes[blocks[buffer]][1] = last.get(buffer, at) + 1
    solved = plan(lifetimes)
    placed = [Buffer("arena", 0, offset) for offset in solved.offsets]
    return solved, {buffer: placed[block] for buffer, block in blocks.items()}
