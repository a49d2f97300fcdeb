"""A trace builds on the strides of an argument that it writes to or returns a view of. Others take a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.backends.cpu.native import aligned_bytes
from nbgraph.errors import LayoutError
from nbgraph.frontend.tracing.captures import place_in
from nbgraph.frontend.tracing.trees import flatten, rebuild
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import view_from


def relaid(name: str, array: Any, layout: Layout, *, is_written: bool) -> np.ndarray:
    """A copy at the saved layout."""
    if layout.may_repeat or (is_written and Layout.of(array).may_repeat) or not isinstance(array, np.ndarray):
        raise LayoutError(
            f"The function was saved with {name!r} of strides {layout.strides}, on which it builds, and this array of "
            f"strides {array.strides} cannot be copied to those. Pass one with the saved strides."
        )
    low, high = layout.span()
    copy = layout._replace(offset=-low).view(aligned_bytes(high - low))
    copy[...] = array
    return copy


def on_originals(result: Any, copies: Sequence[tuple[np.ndarray, np.ndarray]]) -> Any:
    """With each view of a copy turned into one of its original, if strides can say that."""

    def moved(leaf: Any) -> Any:
        for copy, original in copies if isinstance(leaf, np.ndarray) else ():
            if leaf is copy:
                return original
            is_view = leaf.dtype == copy.dtype and np.may_share_memory(leaf, copy)
            if is_view and (layout := _restrided(place_in(copy, leaf), Layout.of(copy), original.strides)):
                return view_from(original, layout._replace(dtype=original.dtype), leaf.flags.writeable)
        return leaf

    leaves: list[Any] = []
    tree = flatten(result, leaves)
    new = {id(leaf): moved(leaf) for leaf in leaves}
    return rebuild(tree, (new[id(leaf)] for leaf in leaves))


def _restrided(view: Layout, whole: Layout, strides: tuple[int, ...]) -> Layout | None:
    """The same elements of the whole, if it had these strides. A step of the view must be a step in its indices."""
    first = _index_at(view.offset, whole)
    steps = [stride if extent > 1 else 0 for extent, stride in zip(view.shape, view.strides, strict=True)]
    moves = np.array([_index_at(view.offset + step, whole) - first for step in steps], np.int64).reshape(-1, len(first))
    reaches = moves * (np.array(view.shape, np.int64)[:, None] - 1)
    lowest, highest = first + reaches.clip(max=0).sum(0), first + reaches.clip(min=0).sum(0)
    if (lowest < 0).any() or (highest >= whole.shape).any():
        return None
    return Layout(view.shape, moves @ strides, view.dtype, first @ strides)


def _index_at(byte: int, whole: Layout) -> np.ndarray:
    """Of the element there, in a layout that repeats none."""
    index, rest = np.zeros(len(whole.shape), np.int64), byte - whole.span().low
    for axis in sorted(range(len(index)), key=lambda axis: -abs(whole.strides[axis])):
        if (extent := whole.shape[axis]) > 1:
            steps, rest = divmod(rest, abs(whole.strides[axis]))
            index[axis] = steps if whole.strides[axis] > 0 else extent - 1 - steps
    return index
