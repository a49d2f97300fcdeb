"""Joining arrays and cutting them apart, on top of `concatenate` and slices."""

import itertools
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, ShapeError
from nbgraph.frontend.handle import Builder
from nbgraph.frontend.numpy_rules.composing import asked, in_order, in_order_of, measured, plain, rearranged
from nbgraph.frontend.numpy_rules.operands import axis_of, builder_of, contents, handles, integers, lifted, pinned
from nbgraph.frontend.numpy_rules.registry import Data, Sized, described, implements
from nbgraph.frontend.numpy_rules.shapes import along, at_least, concatenate, expand_dims, stack
from nbgraph.frontend.numpy_rules.writing import fitted, stored


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Data:
    return concatenate([at_least(2, x) for x in handles("vstack", list(tup))], 0, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Data:
    parts = [at_least(1, x) for x in handles("hstack", list(tup))]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> Data:
    return concatenate([np.atleast_3d(x) for x in handles("dstack", list(tup))], 2)  # type: ignore[call-overload]


@implements(np.column_stack)
def column_stack(tup: Any) -> Data:
    return concatenate([x if x.ndim > 1 else at_least(2, x).T for x in handles("column_stack", list(tup))], 1)


@implements(np.append)
def append(arr: Data, values: Data, axis: Any = None) -> Data:
    return concatenate([arr, values], axis)


def _depth(blocks: Any) -> int:
    if type(blocks) is tuple:
        raise DTypeError("block: only lists can arrange blocks, not tuples")
    if type(blocks) is not list:
        return 0
    if len(depths := set(map(_depth, blocks))) != 1:
        raise ShapeError("block: the lists must not be empty, and all blocks must lie equally deep in them")
    return depths.pop() + 1


def _assembled(builder: Builder, blocks: Any, depth: int, rank: int) -> Data:
    if not depth:
        return at_least(rank, lifted(builder, blocks, "block"))
    return concatenate([_assembled(builder, each, depth - 1, rank) for each in blocks], -depth)


@implements(np.block)
def block(arrays: Any) -> Data:
    depth, blocks = _depth(arrays), contents([arrays])
    builder, rank = builder_of(blocks), max(depth, *(getattr(x, "ndim", 0) for x in blocks))
    assert builder is not None
    return _assembled(builder, arrays, depth, rank) if depth else arrays.copy()


def _pieces(user: str, x: Data, indices_or_sections: Any, axis: Any) -> list[Data]:
    axis = axis_of(user, axis, x)
    given = plain(user, x, indices_or_sections)
    cuts = integers(user, "indices_or_sections", given.tolist())
    if not given.ndim:
        (x, extent), (sections,) = measured(user, x, axis), cuts
        if sections < 1 or (extent % sections and user != "array_split"):
            raise ShapeError(f"{user}: axis {axis} of shape {x.shape} does not divide into {sections} equal parts")
        cuts = tuple(extent // sections * at + min(at, extent % sections) for at in range(1, sections))
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@implements(np.split)
def split(ary: Data, indices_or_sections: Any, axis: Any = 0) -> list[Data]:
    return _pieces("split", ary, indices_or_sections, axis)


@implements(np.array_split)
def array_split(ary: Data, indices_or_sections: Any, axis: Any = 0) -> list[Data]:
    return _pieces("array_split", ary, indices_or_sections, axis)


@implements(np.hsplit)
def hsplit(ary: Data, indices_or_sections: Any) -> list[Data]:
    return _pieces("hsplit", ary, indices_or_sections, int(ary.ndim > 1))


@implements(np.vsplit)
def vsplit(ary: Data, indices_or_sections: Any) -> list[Data]:
    if ary.ndim < 2:
        raise ShapeError(f"vsplit: shape {ary.shape} has no rows. Use np.split.")
    return _pieces("vsplit", ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Data, indices_or_sections: Any) -> list[Data]:
    return _pieces("dsplit", ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Data, /, *, axis: Any = 0) -> tuple[Data, ...]:
    return tuple(np.moveaxis(x, axis_of("unstack", axis, x), 0))


def _along_or_flat(user: str, x: Data, axis: Any) -> tuple[Data, int, int]:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis_of(user, axis, x))
    return *measured(user, x, axis), axis


def _plain_positions(user: str, x: Data, given: Any) -> Any:
    if isinstance(given, slice):
        return slice(*map(pinned, (given.start, given.stop, given.step)))
    positions = plain(user, x, given)
    return positions if positions.size else positions.astype(int)


@implements(np.delete)
def delete(arr: Data, obj: Any, axis: Any = None) -> Data:
    (x, extent, axis), positions = _along_or_flat("delete", arr, axis), _plain_positions("delete", arr, obj)
    result = rearranged(x, asked("delete", np.delete, np.arange(extent), positions), axis)
    if isinstance(positions, slice) or (positions.size == 1 and positions.dtype != bool):
        return in_order_of(result, x)
    return np.moveaxis(np.moveaxis(result, axis, 0)._laid_out_as(_stack_of(x, axis)), 0, axis)


def _stack_of(x: Data, axis: int) -> Data:
    """An array that has this axis outermost, and the others in their order, as indexing by a mask leaves them."""
    rest = x.sum(axis)
    return concatenate([expand_dims(rest, 0)] * 2) if rest.ndim else x


@implements(np.insert)
def insert(arr: Sized, obj: Any, values: Any, axis: Any = None) -> Data:
    (x, extent, axis), positions = _along_or_flat("insert", arr, axis), _plain_positions("insert", arr, obj)
    count = len(asked("insert", np.insert, np.arange(extent), positions, 0)) - extent
    if count == 1:  # all the values go to the one place
        values = at_least(x.ndim, stored("insert", x, values))
        values = np.moveaxis(values, 0, axis) if isinstance(positions, np.ndarray) and not positions.ndim else values
        if values.ndim > x.ndim:
            raise DomainError(f"insert: values of shape {values.shape} have more axes than {described([x])}")
        count = values.shape[axis]
    new = fitted("insert", x, values, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    sources = np.insert(np.arange(extent), positions, np.arange(extent, extent + count))
    return in_order_of(rearranged(concatenate([x, new], axis), sources, axis), x)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Sized, *args: Any, **kwargs: Any) -> Data:
    """The loop unrolls, as one that the user wrote would."""
    at = axis_of("apply_along_axis", axis, arr)
    rows = np.moveaxis(arr, at, -1)
    if 0 in (outer := rows.shape[:-1]):
        raise ShapeError(f"apply_along_axis: shape {arr.shape} has no row along axis {axis}, so the result has no type")
    _, first, *others = handles(
        "apply_along_axis", [arr, *(func1d(rows[i], *args, **kwargs) for i in np.ndindex(outer))]
    )
    results = [first, *(fitted("apply_along_axis", first, each, first.shape) for each in others)]
    whole = in_order(stack(results)).reshape((*outer, *first.shape))
    return np.moveaxis(whole, range(len(outer), whole.ndim), range(at, at + first.ndim))
