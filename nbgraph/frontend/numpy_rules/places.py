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
from nbgraph.frontend.numpy_rules.operands import (
    array_of,
    broadcast,
    builder_of,
    contents,
    handles,
    known,
    lifted,
    sample,
)
from nbgraph.frontend.numpy_rules.positions import extent_of, guarded, position, positions
from nbgraph.frontend.numpy_rules.writing import fitted
from nbgraph.graph import Shape
from nbgraph.primitives import Constant, Take
from nbgraph.primitives.arrays import require_plain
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
    require_plain(item, "An index")
    return item


def _array_of_sequence(item: Any) -> Any:
    if (builder := builder_of(contents([item]))) is not None:
        return lifted(builder, item, "An index")
    array = array_of(item, "An index")
    return array if array.size else array.astype(np.int64)


def is_array(item: Any) -> bool:
    """Whether this entry makes the indexing advanced. A var with no axes counts as an integer."""
    if isinstance(item, Handle):
        return is_mask(item) or item.ndim > 0 or not (item._is_scalar or item._is_var)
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

    @property
    def mask(self) -> Any:
        """The key's only array, if that is a mask with the very shape of its axes."""
        (item, _, axes), *others = self.chosen
        if others or not is_mask(item):
            return None
        pairs = zip(item.shape, self.view.shape[: len(axes)], strict=False)
        return item if all(None in pair or pair[0] == pair[1] for pair in pairs) else None

    @classmethod
    def of(cls, x: Handle, entries: Sequence[Any]) -> "Cut":
        taken = [0 if item is None or item is ... else item.ndim if is_mask(item) else 1 for item in entries]
        basic, chosen, firsts, axis, kept = list[Any](), list[Chosen](), list[int](), 0, 0
        for item in expanded(x, entries, sum(taken)):
            width = 0 if item is None else item.ndim if is_mask(item) else 1
            if _is_advanced(item):
                firsts.append(kept)
            if is_array(item):
                item = _fitting_mask(item, x, axis) if is_mask(item) else item
                chosen.append(Chosen(item, axis, range(kept, kept + (width or 1))))
            basic += ([ALL] * width or [None]) if is_array(item) else [item]
            axis, kept = axis + width, chosen[-1].axes.stop if is_array(item) else kept + (not _is_advanced(item))
        is_adjacent = sum(flag for flag, _ in itertools.groupby(map(_is_advanced, entries))) == 1
        view = x if all(item is ALL for item in basic) else view_at(x, resolved(x, basic))
        return cls(to_front(view, [axis for each in chosen for axis in each.axes]), chosen, firsts[0] * is_adjacent)


def _is_advanced(item: Any) -> bool:
    """Beside an array, an integer has a say in where the result's axes go."""
    return not (item is None or item is ... or type(item) is slice)


def _fitting_mask(mask: Any, x: Handle, first: int) -> Any:
    message = (
        f"A mask of shape {mask.shape} does not match shape {x.shape} from axis {first} on. "
        "Slice one of the two, or broadcast the mask."
    )
    for axis, length in enumerate(mask.shape):
        own: Any = extent_of(mask, axis) if isinstance(mask, Handle) else length
        is_bad = (own != extent_of(x, first + axis)) & (own != 0)
        if isinstance(is_bad, Handle):
            mask = guarded(handles("indexing", [x, mask])[1], is_bad, IndexingError, message)
        elif is_bad:
            raise IndexingError(message)
    return mask


def require_broadcasting(shapes: Sequence[Shape]) -> Shape:
    try:
        return broadcast_shape("indexing", shapes)
    except ShapeError:
        raise IndexingError(
            f"Index arrays of shapes {listed(shapes)} do not broadcast. For every combination, use np.ix_."
        ) from None


class Place(NamedTuple):
    """`view[indices]`, whose first axes NumPy shows after `at` of the others."""

    view: Handle
    indices: Sequence[Handle]
    at: int = 0

    @classmethod
    def of(cls, x: Handle, cut: Cut) -> "Place":
        arrays = [pair for each in cut.chosen for pair in _integers_of(x, each)]
        is_used = 0 not in require_broadcasting([array.shape for array, _ in arrays])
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
    if isinstance(item, Handle):
        return [(part, None) for part in np.nonzero(np.atleast_1d(chosen.item))]
    x._builder._rely_on(item)
    return [(x._builder._apply(Constant(part)), None) for part in np.nonzero(np.array(item, ndmin=1))]


def place_along(x: Handle, indices: Any, axis: int, *, check: bool = True) -> Place:
    """`x[:, ..., :, indices]`. Unless checked, an index counts from the end if it is negative, and is then clamped."""
    if not isinstance(indices, Handle | np.ndarray):
        indices = position(indices, x, axis)
    return Place(to_front(x, [axis]), [positions(indices, x, axis, is_used=check)], axis)


def take(x: Handle, indices: Any, axis: int, *, check: bool = True) -> Handle:
    return place_along(x, indices, axis, check=check).read()
