"""Functions that move elements and compute none. Each gives a view wherever NumPy does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.basic_indexing import ALL, index
from nbgraph.frontend.numpy_rules.operands import (
    axes_of,
    axis_of,
    common_dtype,
    converted,
    copied,
    dtype_named,
    gather,
    handles,
    integer,
    integers,
    is_several,
    known,
    lifted,
    memory_order,
    sample,
)
from nbgraph.frontend.numpy_rules.registry import Data, described, implements
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape, to_shape
from nbgraph.primitives import (
    Broadcast,
    Concatenate,
    Count,
    Elementwise,
    Index,
    Iota,
    Reshape,
    ShapeOf,
    Transpose,
)


def along(x: Handle, axis: int, item: int | slice) -> Data:
    return index(x, (*[ALL] * axis, item, ...))


@implements(np.copy)
def copy(a: Handle, order: str | None = "K", subok: bool = False) -> Handle:
    return copied("copy", a, a.dtype, order)


@implements(np.astype)
def astype(
    x: Handle, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Handle:
    wanted = dtype_named(dtype, "astype")
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise UnsupportedError(f"astype: casting={casting!r} is not supported. Leave it out.")
    if not np.can_cast(x.dtype, wanted, casting):
        raise DTypeError(f"astype: casting={casting!r} does not allow {x.dtype} to become {wanted}. Leave it out.")
    fits = order == "K" or any(map(x._lies_in, "CF" if order == "A" else [order]))
    may_keep = not copy and wanted == x.dtype and not x._is_swapped
    result = x if may_keep and fits else copied("astype", x, wanted, order)._scalar_if(x)
    return result._view_or_copy_of("astype", x, is_dense=order != "A") if may_keep and order != "K" else result


def _require_layout(user: str, x: Handle, order: str | None) -> None:
    if order in ("A", "K") and (x._is_var or not x._has_sure_layout) and x.ndim > 1:
        raise UnsupportedError(f"{user}: order={order!r} goes by how {x!r} lies, which is not settled. Say 'C' or 'F'.")


def _is_fortran(user: str, x: Handle, order: str | None) -> bool:
    if order == "K":
        raise DomainError(f"{user}: order='K' has no meaning here. Say 'C' or 'F'.")
    _require_layout(user, x, order)
    return order == "F" or memory_order(user, x, order or "C") != tuple(range(x.ndim))


@implements(np.reshape)
def reshape(a: Handle, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> Handle:
    """`None` may stand for -1, so that the shape of a var with one unknown extent is a shape."""
    if copy:
        return reshape(copied("reshape", a, a.dtype, order or "C"), shape, order)
    if copy is not None and not a._is_var and 0 not in a.shape:
        if not (result := reshape(a, shape, order))._shares_memory(np.may_share_memory, a):
            raise DomainError(f"reshape: copy=False, but {a!r} lies so that shape {shape} takes a copy")
        return result
    items = [-1 if extent is None else extent for extent in shape] if isinstance(shape, tuple | list) else shape
    if _is_fortran("reshape", a, order):
        return transpose(reshape(transpose(a), integers("reshape", "a shape in Fortran order", items)[::-1]))
    return to_shape(Reshape, "reshape", a, items)._view_or_copy_of("reshape", a)._scalar_if(a)


def _as_it_lies(user: str, a: Handle) -> tuple[int, ...]:
    """The order in which a ufunc would walk its axes."""
    _require_layout(user, a, "K")
    return a._apply(Elementwise("isnan"))._axis_order()


def flatten(a: Handle, order: str | None = "C") -> Handle:
    if order == "K":
        return flatten(transpose(a, _as_it_lies("flatten", a)))
    return reshape(copy(transpose(a) if _is_fortran("flatten", a, order) else a, "C"), -1)


@implements(np.ravel)
def ravel(a: Handle, order: str | None = "C") -> Handle:
    if order == "K":
        return ravel(transpose(a, _as_it_lies("ravel", a)))
    is_view = a._lies_in("F" if _is_fortran("ravel", a, order) else "C")
    return reshape(a, -1, order) if is_view else flatten(a, order)._view_or_copy_of("ravel", a, is_dense=True)


@implements(np.transpose)
def transpose(a: Handle, axes: Any = None) -> Handle:
    order = tuple(range(a.ndim))[::-1] if axes is None else axes_of("transpose", axes, a)
    return a._apply(Transpose(order))._scalar_if(a)


@implements(np.swapaxes)
def swapaxes(a: Handle, axis1: int, axis2: int) -> Handle:
    first, second = axis_of("swapaxes", axis1, a), axis_of("swapaxes", axis2, a)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Handle, /) -> Handle:
    return swapaxes(x, -2, -1)


@implements(np.moveaxis)
def moveaxis(a: Handle, source: Any, destination: Any) -> Handle:
    old, new = axes_of("moveaxis", source, a), axes_of("moveaxis", destination, a)
    if len(old) != len(new):
        raise ShapeError(f"moveaxis: source {source} and destination {destination} must name equally many axes")
    others = (axis for axis in range(a.ndim) if axis not in old)
    return transpose(a, [old[new.index(axis)] if axis in new else next(others) for axis in range(a.ndim)])


@implements(np.rollaxis)
def rollaxis(a: Handle, axis: int, start: int = 0) -> Handle:
    source, before = axis_of("rollaxis", axis, a), a.ndim if start == a.ndim else axis_of("rollaxis", start, a)
    return moveaxis(a, source, before - (source < before))


@implements(np.expand_dims)
def expand_dims(a: Handle, axis: Any) -> Handle:
    added = len(integers("expand_dims", "axis", axis))
    axes = axes_of("expand_dims", axis, a, added)
    view = a._apply(Index.of(tuple(None if each in axes else ALL for each in range(a.ndim + added))))
    return reshape(a, view.shape) if 0 in a.shape and not a._is_var else view  # as in NumPy, which shows in the strides


@implements(np.squeeze)
def squeeze(a: Handle, axis: Any = None) -> Handle:
    if axis is None:
        axis = [each for each, extent in enumerate(known("squeeze", a.shape)) if extent == 1]
    axes = axes_of("squeeze", axis, a)
    if any(a.shape[each] != 1 for each in axes):
        raise ShapeError(f"squeeze: axis {axis} of shape {a.shape} must have extent 1")
    return (
        held_to_its_shape("squeeze", a)
        ._apply(Index.of(tuple(0 if each in axes else ALL for each in range(a.ndim))))
        ._scalar_if(a)
    )


@implements(np.broadcast_to)
def broadcast_to(array: Handle, shape: Any, subok: bool = False) -> Handle:
    return to_shape(Broadcast, "broadcast_to", array, shape)


@implements(np.flip)
def flip(m: Handle, axis: Any = None) -> Handle:
    axes = axes_of("flip", axis, m)
    return index(m, tuple(slice(None, None, -1) if each in axes else ALL for each in range(m.ndim)))


@implements(np.fliplr)
def fliplr(m: Handle) -> Handle:
    return flip(m, 1)


@implements(np.flipud)
def flipud(m: Handle) -> Handle:
    return flip(m, 0)


@implements(np.rot90)
def rot90(m: Handle, k: int = 1, axes: Any = (0, 1)) -> Handle:
    plane, turns = axes_of("rot90", axes, m), integer("rot90", "k", k) % 4
    if len(plane) != 2:
        raise ShapeError(f"rot90: axes must be the two of a plane, not {axes}")
    flipped = flip(m, [(), plane[1], plane, plane[0]][turns])
    return swapaxes(flipped, *plane) if turns % 2 else flipped


def at_least(rank: int, x: Handle) -> Data:
    return expand_dims(x, range(rank - x.ndim)) if x.ndim < rank else x


def _one_or_all(arrays: Sequence[Handle]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@implements(np.atleast_1d)
def atleast_1d(*arys: Handle) -> Any:
    return _one_or_all([at_least(1, x) for x in arys])


@implements(np.atleast_2d)
def atleast_2d(*arys: Handle) -> Any:
    return _one_or_all([at_least(2, x) for x in arys])


@implements(np.atleast_3d)
def atleast_3d(*arys: Handle) -> Any:
    return _one_or_all([x if x.ndim > 2 else at_least(2, x)[..., None] for x in arys])


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Handle:
    builder, operands = gather("concatenate", list(arrays))
    dtype = getattr(out, "dtype", None) if dtype is None else dtype
    wanted = dtype_named(common_dtype(operands) if dtype is None else dtype, "concatenate")
    dtypes = (x.dtype if isinstance(x, Handle) else np.result_type(wanted, type(sample(x))()) for x in operands)
    if not all(np.can_cast(each, wanted, casting) for each in dtypes):
        raise DTypeError(f"concatenate: ({described(operands)}) cannot become {wanted}. Convert them with astype.")
    parts = [converted(builder, x, wanted, "concatenate") for x in operands]
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    first, *others = parts
    return first._apply(Concatenate(axis_of("concatenate", axis, first)), *others)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Handle:
    parts = handles("stack", list(arrays))
    if len({part.shape for part in parts}) > 1:
        raise ShapeError(f"stack: ({described(parts)}) must have one shape. To join unequal ones, use concatenate.")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)


def _shift(a: Handle, given: Any) -> int | Handle:
    if not isinstance(given, Handle | Deferred) or (isinstance(given, Deferred) and given._can_be_pinned):
        return integer("roll", "shift", given)
    shift = lifted(a._builder, given, "roll")
    if shift.ndim or shift.dtype.kind not in "iu":
        raise DTypeError(f"roll: shift must be made of integers, not {given!r}")
    return shift


def _rolled_by(x: Handle, shift: Data, axis: int) -> Any:
    extent = known("roll", x.shape[axis : axis + 1])[0]
    period = (np.uint64 if shift.dtype.kind == "u" else np.int64)(max(extent, 1))
    places: Any = x._builder._apply(Iota(extent))
    places = places - (shift % period).astype(np.int64)
    return np.take(x, np.where(places < 0, places + extent, places), axis)  # type: ignore[call-overload]


@implements(np.roll)
def roll(a: Handle, shift: Any, axis: Any = None) -> Handle:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape if a._has_fixed_shape else a._apply(ShapeOf()))
    shifts = [_shift(a, each) for each in (shift if is_several(shift) else [shift])]
    axes = [axis_of("roll", each, a) for each in integers("roll", "axis", axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ShapeError(f"roll: shift {shift} and axis {axis} must be equally long, or one of them a single number")
    rolled = a
    for at, each in np.broadcast(range(len(shifts)), axes):
        if isinstance(amount := shifts[at], Handle):
            rolled = _rolled_by(rolled, amount, int(each))
            continue
        extent: Any = a.shape[each] if a._has_fixed_shape else a._apply(Count((int(each),)))
        cut = -amount % np.maximum(extent, 1)
        if isinstance(cut, Handle) or cut:
            rolled = concatenate([along(rolled, each, slice(cut, None)), along(rolled, each, slice(cut))], each)
    if rolled is a:
        return copy(a)
    return rolled._laid_out_as(a) if a._has_fixed_shape else to_shape(Reshape, "roll", rolled, a._apply(ShapeOf()))
