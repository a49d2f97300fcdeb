"""What a traced mask selects. Its length is data, so as much as possible is done on all the elements instead."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import ALL, from_front, index, to_front
from nbgraph.frontend.numpy_rules.operands import broadcast, cast
from nbgraph.frontend.numpy_rules.places import Cut, Place, take
from nbgraph.frontend.numpy_rules.positions import extent_of, filled, guarded, iota, on_axis
from nbgraph.frontend.numpy_rules.reductions import count_nonzero
from nbgraph.frontend.numpy_rules.shape_values import to_shape
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc, where
from nbgraph.frontend.numpy_rules.writing import assign, stored
from nbgraph.loops.numbers import INT64
from nbgraph.primitives import Cumulate, Put, Reshape, ShapeOf


def flattened(x: Handle) -> Handle:
    return x if x.ndim == 1 else x._apply(Reshape((-1,)))


def coordinates(x: Handle, axis: int) -> Handle:
    """Each element's index along this axis."""
    row = iota(x, extent_of(x, axis))
    return row if x.ndim == 1 else broadcast("indexing", [on_axis(row, axis, x.ndim), x])[0]


def ranks(mask: Handle) -> Handle:
    """For each element, the position in the selection of the last chosen one up to it."""
    counts = cast(flattened(mask), INT64)._apply(Cumulate("add", 0))
    shape = mask.shape if mask._has_fixed_shape else mask._apply(ShapeOf())
    return apply_ufunc(np.subtract, [counts if mask.ndim == 1 else to_shape(Reshape, "indexing", counts, shape), 1])


class Selected(NamedTuple):
    """`values[:, ..., :, mask]`, with `at` slices."""

    values: Handle
    mask: Handle
    at: int = 0

    @classmethod
    def of(cls, cut: Cut) -> "Selected":
        """For a key whose only array is a mask. The values are a view."""
        (mask, _, axes), builder = cut.chosen[0], cut.view._builder
        mask = mask if isinstance(mask, Handle) else builder._capture(mask)
        return cls(from_front(cut.view, len(axes), cut.at), mask if mask.ndim else flattened(mask), cut.at)

    @property
    def axes(self) -> range:
        return range(self.at, self.at + self.mask.ndim)

    @property
    def after(self) -> int:
        """How many axes follow the selected one."""
        return self.values.ndim - self.axes.stop

    @property
    def spread_mask(self) -> Handle:
        """It broadcasts against the values."""
        return index(self.mask, (..., *[None] * self.after)) if self.after else self.mask

    def length(self) -> Handle:
        count: Handle = count_nonzero(self.mask)
        return count

    def snapshot(self) -> "Selected":
        """Later writes to the array or the mask do not reach it."""
        values, mask = (x._laid_out_as(x) for x in (self.values, self.mask))
        return Selected(values, mask, self.at)

    def aligned(self, operand: Any) -> Any:
        """What does to the values what the operand does to the selection, or `None` if that takes its length."""
        other = operand._pending if isinstance(operand, Handle) else None
        if other is not None:
            original = self.mask._builder._facts.original
            is_alike = other.after == self.after and original(other.mask._value) == original(self.mask._value)
            return other.values if is_alike else None
        shape, array = operand.shape if isinstance(operand, Handle | np.ndarray) else (), operand
        if (at := len(shape) - self.after - 1) < 0:
            return operand
        return array[(*[ALL] * at, *[None] * (self.mask.ndim - 1), ...)] if shape[at] == 1 else None

    def packed(self, stop: int | Handle | None = None) -> Handle:
        """The selection up to `stop`. With none it is as long as it could be, and arbitrary after its end."""
        if self.values.ndim == self.mask.ndim:
            return self._compacted(self.values, stop)
        found = [self._compacted(coordinates(self.mask, axis), stop) for axis in range(self.mask.ndim)]
        return Place(to_front(self.values, self.axes), found, self.at).read()

    def _compacted(self, values: Handle, stop: int | Handle | None) -> Handle:
        """If any element is left out, then the last place is free to take all those."""
        row = filled(values, 0, values.dtype, extent_of(flattened(self.mask), 0))
        return index(row._apply(Put(1), values, where(self.mask, ranks(self.mask), -1)), slice(stop))

    def decided(self) -> Handle:
        return self.packed(self.mask._builder._decided("Selecting by a mask", self.length()))

    def assign(self, user: str, value: Any) -> None:
        if not (isinstance(value, Handle) and value._pending):
            value = stored(user, self.values, value)
        if self.values.ndim == self.mask.ndim and value.ndim > 1:
            raise ShapeError(f"{user}: a mask of all axes takes a number or a row, not {value.ndim} axes. Use ravel.")
        dense = self.aligned(value)
        assign(user, self.values, self._dealt(user, value) if dense is None else dense, self.spread_mask)

    def _dealt(self, user: str, value: Handle) -> Any:
        """Its items, each in the place of the chosen element whose turn it is."""
        axis, other = value.ndim - self.after - 1, value._pending
        turns: Any = ranks(self.mask)
        length: Any
        if other is not None and other.at == axis:
            value, length = other.packed(), other.length()
            is_bad, turns = (length != self.length()) & (length != 1), turns * (length != 1)
        elif axis < 0 or (length := value.shape[axis]) == 1:
            return self.aligned(value._settled())
        else:
            is_bad = self.length() != length
        given = "the selection that is assigned has" if other else f"a value of shape {value.shape} has"
        message = (
            f"{user}: the mask selects another number of elements than {given}. Give one for each, or one for all."
        )
        return take(value, guarded(turns, is_bad, ShapeError, message), axis, check=False)


def masked(x: Handle, mask: Handle, at: int = 0) -> Handle:
    return x._builder._selection(Selected(x, mask, at))


def mask_behind(indices: Sequence[Any]) -> Handle | None:
    """The mask whose `np.nonzero` the first of these are, if nothing has needed their length."""
    selections = [item._pending if isinstance(item, Handle) else None for item in indices]
    if (first := selections[0]) is None or len(selections) < first.mask.ndim:
        return None
    original = first.mask._builder._facts.original
    for axis, each in enumerate(selections[: first.mask.ndim]):
        wanted = coordinates(first.mask, axis), first.mask
        if each is None or any(original(a._value) != original(b._value) for a, b in zip(each[:2], wanted, strict=True)):
            return None
    return first.mask
