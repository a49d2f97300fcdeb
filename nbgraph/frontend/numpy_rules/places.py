"""Advanced indexing: the elements that arrays of integers name, to be read or written."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.errors import IndexingError, ShapeError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.basic_indexing import (
    ALL,
    expanded,
    from_front,
    not_an_index,
    resolved,
    to_front,
    view_at,
)
from nbgraph.frontend.numpy_rules.operands import array_of, broadcast, known, sample
from nbgraph.frontend.numpy_rules.positions import constant, position, positions
from nbgraph.frontend.numpy_rules.writing import fitted
from nbgraph.graph import Shape
from nbgraph.primitives import Take
from nbgraph.primitives.base import broadcast_shape, listed


def entry(item: Any) -> Any:
    """An item of a key, with a sequence or a bool as an array."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, Deferred):
        if isinstance(sample(item), int | np.integer) and not isinstance(sample(item), bool):
            return item
        item = item._pinned()
    if isinstance(item, list | tuple | range | bool | np.bool_):
        item = _array_of_sequence(item)
    if isinstance(item, Handle | np.ndarray) and item.dtype.kind not in "biu":
        raise not_an_index(item)
    return item if isinstance(item, Handle) or not isinstance(item, np.ndarray) else array_of(item, "An index")


def _array_of_sequence(item: Any) -> Any:
    if isinstance(item, list | tuple) and _holds_handles(item):
        return np.stack([_array_of_sequence(part) for part in item])
    if isinstance(item, Handle):
        return item
    array = array_of(item, "An index")
    return array if array.size else array.astype(np.int64)


def _holds_handles(items: Sequence[Any]) -> bool:
    return any(isinstance(x, Handle) or (isinstance(x, list | tuple) and _holds_handles(x)) for x in items)


def is_array(item: Any) -> bool:
    """Whether this entry makes the indexing advanced. A var with no axes counts as an integer."""
    if isinstance(item, Handle):
        return is_mask(item) or item.ndim > 0 or not (item._is_scalar or item._can_be_a_shape)
    return isinstance(item, np.ndarray)


def is_mask(item: Any) -> bool:
    return isinstance(item, Handle | np.ndarray) and item.dtype.kind == "b"


class Chosen(NamedTuple):
    """An advanced entry, the first axis of the array that it takes, and the axes of the view that stand for those."""

    item: Any
    axis: int
    axes: range


class Cut(NamedTuple):
    """An array after the basic part of a key, with the axes that the rest takes in front."""

    view: Handle
    chosen: list[Chosen]
    at: int  # how many of the other axes precede theirs in the result

    @classmethod
    def of(cls, x: Handle, entries: Sequence[Any]) -> "Cut":
        taken = [0 if item is None or item is ... else item.ndim if is_mask(item) else 1 for item in entries]
        basic, chosen, firsts, axis, kept = list[Any](), list[Chosen](), list[int](), 0, 0
        for item in expanded(x, entries, sum(taken)):
            width = 0 if item is None else item.ndim if is_mask(item) else 1
            if _is_advanced(item):
                firsts.append(kept)
            if is_array(item):
                _require_fitting_mask(item, x, axis)
                chosen.append(Chosen(item, axis, range(kept, kept + (width or 1))))
            basic += ([ALL] * width or [None]) if is_array(item) else [item]
            axis, kept = axis + width, chosen[-1].axes.stop if is_array(item) else kept + (not _is_advanced(item))
        is_adjacent = sum(flag for flag, _ in itertools.groupby(map(_is_advanced, entries))) == 1
        view = x if all(item is ALL for item in basic) else view_at(x, resolved(x, basic))
        return cls(to_front(view, [axis for each in chosen for axis in each.axes]), chosen, firsts[0] * is_adjacent)


def _is_advanced(item: Any) -> bool:
    """Beside an array, an integer has a say in where the result's axes go."""
    return not (item is None or item is ... or type(item) is slice)


def _require_fitting_mask(item: Any, x: Handle, axis: int) -> None:
    pairs = zip(item.shape, x.shape[axis:], strict=False) if is_mask(item) else ()
    if any(None not in pair and pair[0] not in (pair[1], 0) for pair in pairs):
        raise IndexingError(
            f"A mask of shape {item.shape} does not match shape {x.shape} from axis {axis} on. "
            "Slice one of the two, or broadcast the mask."
        )


class Place(NamedTuple):
    """`view[indices]`, whose first axes NumPy shows after `at` of the others."""

    view: Handle
    indices: Sequence[Handle]
    at: int = 0

    @classmethod
    def of(cls, x: Handle, cut: Cut) -> "Place":
        arrays = [pair for each in cut.chosen for pair in _integers_of(x, each)]
        shapes = [array.shape for array, _ in arrays]
        try:
            is_used = 0 not in broadcast_shape("indexing", shapes)
        except ShapeError:
            raise IndexingError(
                f"Index arrays of shapes {listed(shapes)} do not broadcast. For every combination, use np.ix_."
            ) from None
        indices = [
            array if axis is None else positions(array, x, axis, is_used=is_used or not array.ndim)
            for array, axis in arrays
        ]
        return cls(cut.view, broadcast("indexing", indices), cut.at)

    @property
    def shape(self) -> Shape:
        others = self.view.shape[len(self.indices) :]
        return (*others[: self.at], *self.indices[0].shape, *others[self.at :])

    def read(self) -> Handle:
        taken = self.view._apply(Take(len(self.indices)), *self.indices)
        return from_front(taken, self.indices[0].ndim, self.at)

    def write(self, user: str, value: Any, function: str | None = None) -> None:
        values = fitted(user, self.view, value, known(user, self.shape))
        values = to_front(values, range(self.at, self.at + self.indices[0].ndim))
        self.view._write(user, values, *self.indices, function=function)


def _integers_of(x: Handle, chosen: Chosen) -> list[tuple[Any, int | None]]:
    """Arrays of integers, each with the axis against which it is still to be checked."""
    item = chosen.item
    if not is_mask(item):
        return [(item, chosen.axis)]
    found = np.nonzero(np.atleast_1d(item))
    return [(part if isinstance(part, Handle) else constant(x, part), None) for part in found]


def place_along(x: Handle, indices: Any, axis: int, *, check: bool = True) -> Place:
    """`x[:, ..., :, indices]`. Unless checked, an index counts from the end if it is negative, and is then clamped."""
    if not isinstance(indices, Handle | np.ndarray):
        indices = position(indices, x, axis)
    return Place(to_front(x, [axis]), [positions(indices, x, axis, is_used=check)], axis)


def take(x: Handle, indices: Any, axis: int, *, check: bool = True) -> Handle:
    return place_along(x, indices, axis, check=check).read()
