"""NumPy's functions that read or write at arrays of indices, and those that make such arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, Error, IndexingError, ShapeError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.composing import in_c_order
from nbgraph.frontend.numpy_rules.counting import as_int64
from nbgraph.frontend.numpy_rules.masks import flattened
from nbgraph.frontend.numpy_rules.operands import (
    axis_of,
    broadcast,
    cast,
    common_dtype,
    converted,
    gather,
    handles,
    integers,
    lifted,
    sample,
)
from nbgraph.frontend.numpy_rules.places import Place, entry, require_broadcasting, take
from nbgraph.frontend.numpy_rules.positions import (
    checked,
    extent_of,
    guarded,
    iota,
    on_axis,
    surely_lies_in,
    unravelled,
)
from nbgraph.frontend.numpy_rules.registry import implements
from nbgraph.frontend.numpy_rules.writing import assign, fitted, target_of
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.primitives import Copy, Elementwise


def integers_for(user: str, like: Handle, thing: Any) -> Any:
    """An index, or an array of them, in which a bool counts as a number."""
    try:
        item = entry(thing)
    except IndexingError:
        item = None
    if not isinstance(item, Handle | Deferred | np.ndarray | int | np.integer):
        raise DTypeError(f"{user}: the indices must be integers, not {thing!r}. Convert them with astype.")
    is_mask = isinstance(item, Handle | np.ndarray) and item.dtype == BOOL
    return _whole(user, like, item) if is_mask else item


def _whole(user: str, like: Handle, thing: Any) -> Any:
    return cast(handles(user, [like, thing])[1], INT64)


def _by_mode(user: str, numbers: Any, extent: Any, mode: str) -> Any:
    if mode not in ("wrap", "clip"):
        raise DomainError(f"{user}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return numbers % extent if mode == "wrap" else np.minimum(np.maximum(numbers, 0), extent - 1)


def confined(user: str, indices: Any, x: Handle, axis: int, mode: str) -> Any:
    """Indices for an axis of `x`, which are yet to be checked. Only an empty axis can fail those of another mode."""
    return indices if mode == "raise" else _by_mode(user, _whole(user, x, indices), extent_of(x, axis), mode)


def _below(user: str, what: str, numbers: Any, extent: int, mode: str, error: type[Error] = DomainError) -> Any:
    """For the functions in which no index counts from the end."""
    if mode != "raise":
        return _by_mode(user, numbers, extent, mode)
    if surely_lies_in(numbers, 0, extent - 1):
        return numbers
    message = f"{user}: {what} is out of bounds: it must lie in range({extent})"
    return guarded(numbers, (numbers < 0) | (numbers >= extent), error, message)


@implements(np.take)
def take_(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Handle:
    x = a if isinstance(a, Handle) else handles("take", [a, indices])[0]
    x, axis = (flattened(x), 0) if axis is None or not x.ndim else (x, axis_of("take", axis, x))
    return in_c_order(take(x, confined("take", integers_for("take", x, indices), x, axis, mode), axis))._as_scalar()


def _along_axis(user: str, x: Handle, indices: Handle, axis: int) -> Place:
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"{user}: the indices must be integers, not {indices!r}. Convert them with astype.")
    if indices.ndim != x.ndim:
        raise ShapeError(f"{user}: the indices, {indices!r}, must have as many axes as {x!r}. Use keepdims=True.")
    key = [
        checked(indices, x, axis) if each == axis else on_axis(iota(x, extent_of(x, each)), each, x.ndim)
        for each in range(x.ndim)
    ]
    require_broadcasting([each.shape for each in key])
    return Place(x, broadcast(user, key))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Handle:
    x, chosen = handles("take_along_axis", [arr, indices])
    x, axis = (flattened(x), 0) if axis is None else (x, axis_of("take_along_axis", axis, x))
    return _along_axis("take_along_axis", x, chosen, axis).read()


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    user = "put_along_axis"
    x, chosen = handles(user, [target_of(user, arr), indices])
    if axis is None:
        place = _along_axis(user, flattened(x), chosen, 0)
        target: Any = x
        target.flat[place.indices[0]] = fitted(user, x, values, place.shape)
    else:
        _along_axis(user, x, chosen, axis_of(user, axis, x)).write(user, values)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    x = target_of("copyto", dst)
    _, (_, source) = gather("copyto", [x, src])
    dtype = source.dtype if isinstance(source, Handle) else np.result_type(x.dtype, type(sample(source))())
    if not np.can_cast(dtype, x.dtype, casting):
        raise DTypeError(
            f"copyto: casting={casting!r} does not let {dtype} be written into {x!r}. Convert with astype."
        )
    assign("copyto", x, source, where)


@implements(np.choose)
def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Handle:
    builder, (selector, *operands) = gather("choose", [a, *choices])
    if not operands:
        raise ShapeError("choose needs at least one choice")
    selector = selector if isinstance(selector, Handle) else lifted(builder, selector, "choose")
    numbers = _below("choose", "an index", as_int64("choose", selector), len(operands), mode)
    dtype = common_dtype(operands)
    *others, result = (converted(builder, operand, dtype, "choose") for operand in operands)
    for number, other in enumerate(others or [result]):
        test, *pair = broadcast("choose", [numbers == number, other, result])
        result = test._apply(Elementwise("where"), *pair)
    return in_c_order(result)._as_scalar()


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    rows: list[Any] = [each if isinstance(each, Handle) else entry(each) for each in args]
    if any(np.ndim(row) != 1 for row in rows):
        raise ShapeError("ix_: each sequence must have one axis")
    rows = [np.nonzero(row)[0] if row.dtype == BOOL else row for row in rows]
    return tuple(on_axis(row, axis, len(rows)) for axis, row in enumerate(rows))


def _direction(user: str, order: str) -> int:
    if order not in ("C", "F"):
        raise DomainError(f"{user}: order must be 'C' or 'F', not {order!r}")
    return 1 if order == "C" else -1


@implements(np.unravel_index)
def unravel_index(indices: Handle, shape: Any, order: str = "C") -> tuple[Handle, ...]:
    user = "unravel_index"
    extents, step = integers(user, "shape", shape), _direction(user, order)
    numbers = _below(user, "an index", as_int64(user, indices), math.prod(extents), "raise")
    copy = numbers._apply(Copy(INT64, tuple(range(numbers.ndim))))._as_scalar()
    return tuple(unravelled(copy, extents[::step])[::step]) if extents else ()


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    user = "ravel_multi_index"
    extents, step, parts = integers(user, "dims", dims), _direction(user, order), handles(user, list(multi_index))
    modes: Sequence[str] = [mode] * len(extents) if isinstance(mode, str) else mode
    if not len(parts) == len(extents) == len(modes):
        raise ShapeError(f"{user}: the shape {extents} needs {len(extents)} arrays of indices, and a mode or as many")
    total: Any = 0
    for axis in range(len(extents))[::step]:
        numbers = as_int64(user, parts[axis])
        total = total * extents[axis] + _below(user, f"an index for axis {axis}", numbers, extents[axis], modes[axis])
    return total
