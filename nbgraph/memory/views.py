"""Views into the memory of an array that may itself be strided."""

import functools
from collections.abc import Container, Iterator, Sequence
from types import SimpleNamespace

import numpy as np

from nbgraph.memory.layout import Layout, Overlap, overlap

_NOWHERE = np.empty(1, np.uint8)
_MOST_WORK = 100_000


def address_of(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


def view_from(array: np.ndarray, layout: Layout, writeable: bool = True) -> np.ndarray:
    """The array at `layout`, counted from the first element of `array`. The caller vouches that it lies inside."""
    interface = {
        "version": 3,
        "data": (address_of(array) + layout.offset, not (writeable and array.flags.writeable)),
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": layout.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


@functools.lru_cache(maxsize=1024)
def may_share(a: Layout, b: Layout) -> bool:
    """Whether two layouts in one buffer have a byte in common, or that is too hard to rule out."""
    if overlap(a, b) is Overlap.DISJOINT:
        return False
    try:  # NumPy's solver looks at addresses only, so the arrays need no memory
        return np.shares_memory(view_from(_NOWHERE, a), view_from(_NOWHERE, b), max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def meetings(spans: Sequence[tuple[int, int]], chosen: Container[int]) -> Iterator[tuple[int, int]]:
    """The position of each chosen span with that of each other one that it meets, in time that goes by their number."""
    open_spans: list[int] = []
    open_chosen: list[int] = []
    for (low, _), at in sorted((span, at) for at, span in enumerate(spans) if span[0] < span[1]):
        open_chosen = [other for other in open_chosen if spans[other][1] > low]
        yield from ((other, at) for other in open_chosen)
        if at in chosen:
            open_spans = [other for other in open_spans if spans[other][1] > low]
            yield from ((at, other) for other in open_spans)
            open_chosen.append(at)
        open_spans.append(at)
