"""The proof that a plan is safe. It shares no code with the planner, so that they cannot share a mistake."""

from bisect import bisect_left
from collections.abc import Sequence

from nbgraph.errors import InternalError


def check_plan(
    lifetimes: Sequence[tuple[int, int, int]], offsets: Sequence[int], arena_bytes: int, alignment: int
) -> None:
    """Raises `InternalError` unless each buffer is aligned, in the arena, and alone in its bytes while it lives."""
    if len(offsets) != len(lifetimes):
        raise InternalError(f"The plan has {len(offsets)} offsets for {len(lifetimes)} buffers")
    events: list[tuple[int, bool, tuple[int, int, int]]] = []
    for index, ((start, end, size), offset) in enumerate(zip(lifetimes, offsets, strict=True)):
        if offset % alignment or not 0 <= offset <= arena_bytes - size:
            raise InternalError(
                f"The plan puts buffer {index}, of {size} bytes, at offset {offset}: "
                f"not an aligned place in an arena of {arena_bytes} bytes with alignment {alignment}"
            )
        if start < end and size:
            block = (offset, offset + size, index)
            events += (start, True, block), (end, False, block)

    # The live blocks are sorted and disjoint, so a new one can only run into its two neighbours.
    live: list[tuple[int, int, int]] = []
    for time, is_birth, block in sorted(events):
        position = bisect_left(live, block)
        if not is_birth:
            del live[position]
            continue
        low, high, index = block
        for other_low, other_high, other in live[max(position - 1, 0) : position + 1]:
            if other_low < high and low < other_high:
                raise InternalError(
                    f"The plan gives byte {max(low, other_low)} to both buffers {other} and {index} at time {time}"
                )
        live.insert(position, block)
