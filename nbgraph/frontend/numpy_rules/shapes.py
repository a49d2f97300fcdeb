"""Functions that move elements and compute none. Each gives a view wherever NumPy does."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import index
from nbgraph.frontend.numpy_rules.operands import (
    axes_of,
    axis_of,
    common_dtype,
    converted,
    dtype_named,
    gather,
    handles,
    integer,
    integers,
    known,
    memory_order,
    pinned,
)
from nbgraph.frontend.numpy_rules.registry import described, implements
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape, to_shape
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc
from nbgraph.graph import Shape
from nbgraph.primitives import Broadcast, Concatenate, Copy, Count, Index, Reshape, ShapeOf, Transpose

_ALL = slice(None)


def along(x: Handle, axis: int, item: int | slice) -> Handle:
    return index(x, (*[_ALL] * axis, item, ...))


@implements(np.copy)
def copy(a: Handle, order: str | None = "K") -> Handle:
    return a._apply(Copy(a.dtype, memory_order("copy", a, order)))


@implements(np.astype)
def astype(x: Handle, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True) -> Handle:
    wanted = dtype_named(dtype, "astype")
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise UnsupportedError(f"astype: casting={casting!r} is not supported. Leave it out.")
    if not np.can_cast(x.dtype, wanted, casting):
        raise DTypeError(f"astype: casting={casting!r} does not allow {x.dtype} to become {wanted}. Leave it out.")
    fits = order == "K" or any(map(x._lies_in, "CF" if order == "A" else [order]))
    if not copy and wanted == x.dtype and fits:
        return x
    return x._apply(Copy(wanted, memory_order("astype", x, order)))._scalar_if(x)


def _is_fortran(user: str, x: Handle, order: str | None) -> bool:
    if order == "K":
        raise UnsupportedError(f"{user}: order='K' is not supported. Say 'C' or 'F'.")
    return order == "F" or memory_order(user, x, order or "C") != tuple(range(x.ndim))


@implements(np.reshape)
def reshape(a: Handle, shape: Any, order: str | None = "C") -> Handle:
    """`None` may stand for -1, so that the shape of a var with one unknown extent is a shape."""
    items = [-1 if extent is None else extent for extent in shape] if isinstance(shape, tuple | list) else shape
    if _is_fortran("reshape", a, order):
        return transpose(reshape(transpose(a), integers("reshape", "a shape in Fortran order", items)[::-1]))
    return to_shape(Reshape, "reshape", a, items)._scalar_if(a)


def flatten(a: Handle, order: str | None = "C") -> Handle:
    return reshape(copy(transpose(a) if _is_fortran("flatten", a, order) else a, "C"), -1)


@implements(np.ravel)
def ravel(a: Handle, order: str | None = "C") -> Handle:
    is_view = a._lies_in("F" if _is_fortran("ravel", a, order) else "C")
    return reshape(a, -1, order) if is_view else flatten(a, order)


@implements(np.transpose)
def transpose(a: Handle, axes: Any = None) -> Handle:
    order = tuple(range(a.ndim))[::-1] if axes is None else axes_of("transpose", axes, a)
    return a._apply(Transpose(order))._scalar_if(a)


@implements(np.swapaxes)
def swapaxes(a: Handle, axis1: int, axis2: int) -> Handle:
    first, second = axis_of("swapaxes", axis1, a), axis_of("swapaxes", axis2, a)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@implements(np.matrix_transpose)
def matrix_transpose(x: Handle, /) -> Handle:
    return swapaxes(x, -2, -1)


@implements(np.moveaxis)
def moveaxis(a: Handle, source: Any, destination: Any) -> Handle:
    old, new = axes_of("moveaxis", source, a), axes_of("moveaxis", destination, a)
    if len(old) != len(new):
        raise ShapeError(f"moveaxis: source {source} and destination {destination} must name equally many axes")
    others = (axis for axis in range(a.ndim) if axis not in old)
    return transpose(a, [old[new.index(axis)] if axis in new else next(others) for axis in range(a.ndim)])


@implements(np.expand_dims)
def expand_dims(a: Handle, axis: Any) -> Handle:
    added = len(integers("expand_dims", "axis", axis))
    axes = axes_of("expand_dims", axis, a, added)
    return a._apply(Index.of(tuple(None if each in axes else _ALL for each in range(a.ndim + added))))


@implements(np.squeeze)
def squeeze(a: Handle, axis: Any = None) -> Handle:
    if axis is None:
        axis = [each for each, extent in enumerate(known("squeeze", a.shape)) if extent == 1]
    axes = axes_of("squeeze", axis, a)
    if any(a.shape[each] != 1 for each in axes):
        raise ShapeError(f"squeeze: axis {axis} of shape {a.shape} must have extent 1")
    return (
        held_to_its_shape("squeeze", a)
        ._apply(Index.of(tuple(0 if each in axes else _ALL for each in range(a.ndim))))
        ._scalar_if(a)
    )


@implements(np.broadcast_to)
def broadcast_to(array: Handle, shape: Any) -> Handle:
    return to_shape(Broadcast, "broadcast_to", array, shape)


@implements(np.flip)
def flip(m: Handle, axis: Any = None) -> Handle:
    axes = axes_of("flip", axis, m)
    return index(m, tuple(slice(None, None, -1) if each in axes else _ALL for each in range(m.ndim)))


def _at_least(rank: int, x: Handle) -> Handle:
    return expand_dims(x, range(rank - x.ndim)) if x.ndim < rank else x


@implements(np.atleast_1d)
def atleast_1d(array: Handle, /) -> Handle:
    return _at_least(1, array)


@implements(np.atleast_2d)
def atleast_2d(array: Handle, /) -> Handle:
    return _at_least(2, array)


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, out: None = None, *, dtype: Any = None) -> Handle:
    builder, operands = gather("concatenate", list(arrays))
    wanted = dtype_named(common_dtype(operands) if dtype is None else dtype, "concatenate")
    if not all(np.can_cast(x.dtype, wanted, "same_kind") for x in operands if isinstance(x, Handle)):
        raise DTypeError(f"concatenate: ({described(operands)}) cannot become {wanted}. Convert them with astype.")
    parts = [converted(builder, x, wanted, "concatenate") for x in operands]
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    first, *others = parts
    return first._apply(Concatenate(axis_of("concatenate", axis, first)), *others)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: None = None, *, dtype: Any = None) -> Handle:
    parts = handles("stack", list(arrays))
    if len({part.shape for part in parts}) > 1:
        raise ShapeError(f"stack: ({described(parts)}) must have one shape. To join unequal ones, use concatenate.")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Handle:
    return concatenate(map(atleast_2d, handles("vstack", list(tup))), 0, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Handle:
    parts = [atleast_1d(part) for part in handles("hstack", list(tup))]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@implements(np.column_stack)
def column_stack(tup: Any) -> Handle:
    parts = handles("column_stack", list(tup))
    return concatenate([part if part.ndim > 1 else transpose(atleast_2d(part)) for part in parts], 1)


@implements(np.split)
def split(ary: Handle, indices_or_sections: Any, axis: int = 0) -> list[Handle]:
    axis = axis_of("split", axis, ary)
    cuts: Sequence[int] = integers("split", "indices_or_sections", indices_or_sections)
    if np.ndim(pinned(indices_or_sections)) == 0:
        (extent,), (sections,) = known("split", ary.shape[axis : axis + 1]), cuts
        if sections < 1 or extent % sections:
            raise ShapeError(f"split: axis {axis} of shape {ary.shape} does not divide into {sections} equal parts")
        ary = held_to_its_shape("split", ary)
        cuts = [extent // sections * section for section in range(1, sections)]
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@implements(np.roll)
def roll(a: Handle, shift: Any, axis: Any = None) -> Handle:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape if a._has_fixed_shape else a._apply(ShapeOf()))
    shifts, axes = (
        integers("roll", "shift", shift),
        [axis_of("roll", each, a) for each in integers("roll", "axis", axis)],
    )
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ShapeError(f"roll: shift {shift} and axis {axis} must be equally long, or one of them a single number")
    rolled = a
    for amount, each in np.broadcast(shifts, axes):
        extent: Any = a.shape[each] if a._has_fixed_shape else a._apply(Count((int(each),)))
        cut = -int(amount) % np.maximum(extent, 1)
        if isinstance(cut, Handle) or cut:
            rolled = concatenate([along(rolled, each, slice(cut, None)), along(rolled, each, slice(cut))], each)
    if rolled is a:
        return copy(a)
    return rolled._laid_out_as(a) if a._has_fixed_shape else to_shape(Reshape, "roll", rolled, a._apply(ShapeOf()))


@implements(np.diff)
def diff(a: Handle, n: int = 1, axis: int = -1) -> Handle:
    times, axis = integer("diff", "n", n), axis_of("diff", axis, a)
    if times < 0:
        raise DomainError(f"diff: n must not be negative, but is {times}")
    for _ in range(times):
        pair = [along(a, axis, slice(1, None)), along(a, axis, slice(-1))]
        a = apply_ufunc(np.not_equal if a.dtype.kind == "b" else np.subtract, pair)
    return a


@implements(np.shape)
def shape(a: Handle) -> Shape:
    return a.shape


@implements(np.ndim)
def ndim(a: Handle) -> int:
    return a.ndim


@implements(np.size)
def size(a: Handle, axis: Any = None) -> int:
    return math.prod(known("size", tuple(a.shape[each] for each in axes_of("size", axis, a))))
