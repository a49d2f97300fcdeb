"""Brings whatever an operator is given to one dtype and one shape, by NumPy's rules for weak numbers (NEP 50)."""

import functools
import math
import operator
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nbgraph.backends.cuda.foreign import is_on_gpu
from nbgraph.errors import AxisError, DeviceError, DomainError, DTypeError, RangeError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Builder, Deferred, Handle
from nbgraph.graph import Shape, Type, limits
from nbgraph.memory.order import Order
from nbgraph.primitives import Broadcast, Cast, Concatenate, Copy, Full, Index
from nbgraph.primitives.arrays import require_plain
from nbgraph.primitives.base import broadcast_shape, supported
from nbgraph.runtime.arrays import checked, computed_as, in_native_order

Weak = float | Deferred
Operand = Handle | Weak
_TRACED = (Handle, Deferred)
_INT = frozenset({int})
_FLOAT64 = np.dtype(np.float64)


def builder_of(things: Iterable[object]) -> Builder | None:
    for thing in things:
        if isinstance(thing, _TRACED):
            return thing._builder
    return None


def sample(number: Weak) -> Any:
    return number._sample() if isinstance(number, Deferred) else number


def pinned(thing: Any) -> Any:
    return thing._pinned() if isinstance(thing, Deferred) else thing


_PLAIN = frozenset({bool, int, float, complex, str, type(None), type(Ellipsis), np.float64, np.float32, np.int64})


def contents(things: Sequence[Any], depth: int = 0) -> list[Any]:
    """What nested tuples, lists and slices hold, but for the commonest plain numbers, over which it is quick."""
    if depth > limits.DEEPEST_CONTAINERS:
        raise limits.containers_too_deep()
    found: list[Any] = []
    for thing in () if _PLAIN.issuperset(map(type, things)) else things:
        if (kind := type(thing)) is slice:
            found += contents((thing.start, thing.stop, thing.step), depth + 1)
        elif issubclass(kind, tuple | list):
            found += contents(thing, depth + 1)
        elif kind not in _PLAIN:
            found.append(thing)
    return found


def _require_on_host(thing: Any, user: str) -> None:
    if is_on_gpu(thing):
        raise DeviceError(
            f"{user}: a {type(thing).__name__} lies on a GPU, and is no argument of a compiled function. Pass it as "
            "an argument, and not through a global or a closure. In a graph, use an input or a shared value."
        )


def array_of(thing: Any, user: str) -> np.ndarray:
    _require_on_host(thing, user)
    return in_native_order(checked(thing, user))


def operand_of(builder: Builder, thing: Any, user: str) -> Operand:
    if isinstance(thing, Handle):
        return thing
    if isinstance(thing, Deferred):
        value = thing._sample()
        return thing._as_handle(supported(value.dtype, user)) if isinstance(value, np.generic) else thing
    if type(thing) in (bool, int, float):
        return thing  # type: ignore[no-any-return]
    if isinstance(thing, np.ndarray):
        require_plain(thing, user)
        computed_as(thing.dtype, user)
        return builder._capture(thing)
    if isinstance(thing, list | tuple) and builder_of(contents(thing)) is not None:
        return lifted(builder, thing, user)
    if not isinstance(thing, np.generic | int | float | complex | list | tuple | range):
        _require_on_host(thing, user)
        require_plain(thing, user)
        raise UnsupportedError(
            f"{user}: an operand is a {type(thing).__name__}, not an array or a number. Convert it with np.asarray."
        )
    array = array_of(thing, user)
    return builder._capture(array) if array.ndim else builder._apply(Full.of(array))


def lifted(builder: Builder, thing: Any, user: str, dtype: np.dtype | None = None) -> Handle:
    """`np.asarray(thing, dtype)`, where lists may hold traced values. No number is weak here."""
    if not isinstance(thing, list | tuple) or builder_of(contents(thing)) is None:
        operand = operand_of(builder, thing, user)
        return converted(builder, operand, dtype or _natural_dtype(operand, user), user)
    dtype = dtype or _natural_dtype(thing, user)
    rows = [lifted(builder, each, user, dtype) for each in thing]
    if len({row.shape for row in rows}) > 1:
        shapes = ", ".join(map(str, dict.fromkeys(row.shape for row in rows)))
        raise ShapeError(f"{user}: a list has items of shapes {shapes}. Give each of the nested lists the same length.")
    first, *others = (row._apply(Index.of((None, *[slice(None)] * row.ndim))) for row in rows)
    return first._apply(Concatenate(0), *others)._apply(Copy(dtype, tuple(range(first.ndim))))


def _natural_dtype(thing: Any, user: str) -> np.dtype:
    if isinstance(thing, list | tuple) and builder_of(contents(thing)) is not None:
        return functools.reduce(np.promote_types, (_natural_dtype(each, user) for each in thing))
    array = thing if isinstance(thing, Handle | np.ndarray) else array_of(sample(thing), user)
    return computed_as(array.dtype, user)


def gather(user: str, things: Sequence[Any]) -> tuple[Builder, list[Operand]]:
    """Arrays and NumPy's scalars become handles. Python's numbers stay weak."""
    builder = builder_of(things)
    if builder is None:
        raise UnsupportedError(f"{user}: a traced value can only be an operand here, not a shape, an axis or an option")
    for thing in things:
        if isinstance(thing, Handle) and thing._builder is not builder:
            builder._meet_stranger(user, thing)
    return builder, [operand_of(builder, thing, user) for thing in things]


def handles(user: str, things: Sequence[Any]) -> list[Handle]:
    """For the functions that begin by making an array of each operand."""
    builder, operands = gather(user, things)
    return [x if isinstance(x, Handle) else converted(builder, x, np.result_type(sample(x)), user) for x in operands]


def common_dtype(operands: Sequence[Operand]) -> np.dtype:
    """A weak number counts by its kind alone."""
    return np.result_type(*(x.dtype if isinstance(x, Handle) else type(sample(x))() for x in operands))


def dtype_named(dtype: DTypeLike, user: str, *, of_memory: bool = False) -> np.dtype:
    """That of a user's memory may have either byte order."""
    try:
        named = np.dtype(dtype)
    except TypeError as error:
        raise DTypeError(f"{user}: {error}") from None
    return computed_as(named, user) if of_memory else supported(named, user)


def in_range(number: Weak, dtype: np.dtype) -> bool:
    value = sample(number)
    return dtype.kind not in "iu" or not isinstance(value, int) or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def cast(x: Handle, dtype: np.dtype) -> Handle:
    return x if x.dtype == dtype else x._apply(Cast(dtype))


def converted(builder: Builder, operand: Operand, dtype: np.dtype, user: str, shape: tuple[int, ...] = ()) -> Handle:
    """A number that is known may take the shape that it is about to be broadcast to."""
    dtype = supported(dtype, user)
    if isinstance(operand, Handle):
        return cast(operand, dtype)
    bits = bits_of(operand, dtype, user)
    return (
        operand._as_handle(dtype) if isinstance(operand, Deferred) else builder._apply(Full(Type(shape, dtype), bits))
    )


def bits_of(operand: Weak, dtype: np.dtype, user: str) -> bytes:
    """A Python number as an element of this dtype, which it must fit."""
    number = sample(operand)
    try:
        return _bits_of(number, math.copysign(1, number) if type(number) is float else 1, dtype)
    except (OverflowError, ValueError):
        raise RangeError(
            f"{user}: the Python number {pinned(operand)} is out of bounds for {dtype}. "
            "Convert the array to a wider dtype with astype."
        ) from None


@functools.lru_cache(maxsize=1024, typed=True)
def _bits_of(number: float, sign: float, dtype: np.dtype) -> bytes:
    """The sign keeps the two zeros apart in the cache."""
    if dtype == _FLOAT64:  # which holds whatever Python does
        return struct.pack("d", float(number))
    with np.errstate(all="ignore"):
        return np.asarray(number, dtype).tobytes()


def _stretched(user: str, x: Handle, shape: Shape, everything: Sequence[Handle]) -> Handle:
    if not all(each._has_fixed_shape for each in everything):
        others = [other for other in everything if other is not x and other.shape]
        return x._apply(Broadcast(None, user), *others) if others else x
    if x.shape == shape:
        return x
    extents = tuple(map(operator.index, shape))  # type: ignore[arg-type]
    if isinstance(source := x._value.node.operation, Full):
        return x._builder._apply(Full.of(source.value, extents))
    return x._apply(Broadcast(extents, user))


def broadcast(user: str, operands: Sequence[Handle]) -> list[Handle]:
    shapes = [operand.shape for operand in operands]
    if shapes.count(shapes[0]) == len(shapes) and all(operand._has_fixed_shape for operand in operands):
        return list(operands)
    shape = broadcast_shape(user, shapes)
    return [_stretched(user, operand, shape, operands) for operand in operands]


def is_several(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0


def integers(user: str, what: str, value: Any) -> tuple[int, ...]:
    """One integer or several."""
    if type(value) is tuple and _INT.issuperset(map(type, value)):
        return value
    items = value if is_several(value) else (value,)
    if not all(hasattr(pinned(item), "__index__") for item in items):
        raise DTypeError(f"{user}: {what} must be made of integers, not {value!r}")
    return tuple(map(operator.index, items))


def integer(user: str, what: str, value: Any) -> int:
    if not hasattr(pinned(value), "__index__") or getattr(value, "ndim", 0) > 0:
        raise DTypeError(f"{user}: {what} must be one integer, not {value!r}")
    return operator.index(value)


def axes_of(user: str, axis: Any, x: Handle, added: int = 0) -> tuple[int, ...]:
    """Axes counted from 0, in the order given. `None` is all of them."""
    rank = x.ndim + added
    if type(axis) is int and -rank <= axis < rank:
        return (axis % rank,)
    given = range(rank) if axis is None else integers(user, "axis", axis)
    if any(not -rank <= each < rank for each in given):
        raise AxisError(
            f"{user}: axis {axis} is out of bounds for shape {x.shape}. It must lie in range({-rank}, {rank})."
        )
    axes = tuple(each % rank for each in given)
    if len(set(axes)) < len(axes):
        raise ShapeError(f"{user}: axis {axis} names an axis of shape {x.shape} twice")
    return axes


def axis_of(user: str, axis: Any, x: Handle, added: int = 0) -> int:
    return axes_of(user, integer(user, "axis", axis), x, added)[0]


def memory_order(user: str, x: Handle, order: str | None) -> Order | None:
    """The axes from outermost to innermost, or `None` to keep those of `x`."""
    if order not in (None, "C", "F", "A", "K"):
        raise DomainError(f"{user}: order must be 'C', 'F', 'A' or 'K', not {order!r}")
    is_fortran = order == "F" or (order == "A" and x._lies_in("F") and not x._lies_in("C"))
    return None if order in (None, "K") else tuple(range(x.ndim))[:: -1 if is_fortran else 1]


def copied(user: str, x: Handle, dtype: np.dtype, order: str | None) -> Handle:
    result = x._apply(Copy(dtype, memory_order(user, x, order)))
    return result._as_fortran_as([x]) if order == "A" else result


def known(user: str, shape: Shape) -> tuple[int, ...]:
    if None in shape:
        raise ShapeError(
            f"{user} needs to know the extents {shape}. Declare them in the graph's input, in place of None."
        )
    return shape  # type: ignore[return-value]
