"""New arrays that are made of traced values, or in the likeness of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, ShapeError
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.numpy_rules import shapes
from nbgraph.frontend.numpy_rules.operands import (
    broadcast,
    builder_of,
    cast,
    common_dtype,
    contents,
    converted,
    copied,
    dtype_named,
    gather,
    integer,
    integers,
    lifted,
    memory_order,
    operand_of,
)
from nbgraph.frontend.numpy_rules.registry import implements
from nbgraph.frontend.numpy_rules.shape_values import to_shape
from nbgraph.memory.order import c_order
from nbgraph.primitives import Broadcast, Copy, Iota, ShapeOf


def _builder(user: str, *things: Any) -> Builder:
    return builder_of(contents(things)) or gather(user, things)[0]


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Handle:
    """A list or a scalar becomes a new array, whatever `copy` says."""
    wanted = None if dtype is None else dtype_named(dtype, "array")
    is_array = isinstance(object, Handle) and not object._is_scalar
    x = object if is_array else lifted(_builder("array", object), object, "array", wanted)
    has_dtype = wanted is None or (wanted == x.dtype and not x._is_swapped)
    fits = is_array and has_dtype and (order not in ("C", "F") or x._lies_in(order))
    if copy is False and not fits:
        raise DomainError("array: copy=False, but this conversion takes a copy. Say copy=None to allow one.")
    if copy or not fits:
        x = copied("array", x, wanted or x.dtype, order)
    if is_array and has_dtype and not copy and order in ("C", "F"):
        x = x._view_or_copy_of(f"A conversion to order {order!r}", object, is_dense=True)
    added = integer("array", "ndmin", ndmin) - x.ndim
    return shapes.expand_dims(x, range(added)) if added > 0 else x


def asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: bool | None = None) -> Handle:
    return array(a, dtype, copy=copy, order=order)


def ascontiguousarray(a: Any, dtype: Any = None) -> Handle:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None) -> Handle:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def _extents(user: str, shape: Any) -> tuple[int, ...]:
    items = shape if isinstance(shape, tuple | list) or np.ndim(shape) else [shape]
    return integers(user, "a shape", [x._builder._decided(user, x) if isinstance(x, Handle) else x for x in items])


def _filled(user: str, value: Handle, extents: tuple[int, ...], order: Sequence[int]) -> Handle:
    return value._apply(Broadcast(extents, user))._apply(Copy(value.dtype, tuple(order)))


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Handle:
    if order not in ("C", "F"):
        raise DomainError(f"full: order must be 'C' or 'F', not {order!r}")
    given, shape = shape, _extents("full", shape)
    rank = len(shape)
    value = lifted(
        _builder("full", given, fill_value), fill_value, "full", None if dtype is None else dtype_named(dtype, "full")
    )
    return _filled("full", value, shape, range(rank)[:: 1 if order == "C" else -1])


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Handle:
    builder = _builder("full_like", a, fill_value)
    a = lifted(builder, a, "full_like")
    wanted = a.dtype if dtype is None else dtype_named(dtype, "full_like")
    value, axes = lifted(builder, fill_value, "full_like", wanted), memory_order("full_like", a, order)
    if shape is not None:
        shape = _extents("full_like", shape)
        rank = len(shape)
        if axes is None and rank == a.ndim:
            axes = a._axis_order()
        is_fortran = order == "F" or (order == "A" and axes != tuple(range(a.ndim)))
        axes = axes if axes and rank == a.ndim else c_order(shape)[:: -1 if is_fortran else 1]
        filled = _filled("full_like", value, shape, axes)
        return filled if order in ("C", "F") else filled._as_fortran_as([a])
    filled, _ = broadcast("full_like", [value, a])
    if filled.shape != a.shape:
        raise ShapeError(f"full_like: the fill value does not broadcast to shape {a.shape}")
    if value.ndim and not a._has_fixed_shape:
        filled = to_shape(Broadcast, "full_like", value, a._apply(ShapeOf()))
    return filled._laid_out_as(a)._apply(Copy(wanted, axes))._as_fortran_as([a] if order == "A" else [])


@implements(np.zeros_like)
def zeros_like(a: Handle, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Handle:
    return full_like(a, 0, dtype, order, subok, shape)


@implements(np.empty_like)
def empty_like(prototype: Handle, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Handle:
    return full_like(prototype, 0, dtype, order, subok, shape)


@implements(np.ones_like)
def ones_like(a: Handle, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Handle:
    return full_like(a, 1, dtype, order, subok, shape)


def _floats(user: str, things: Sequence[Any]) -> list[Any]:
    """In the dtype that they and a Python float have in common."""
    builder = _builder(user, *things)
    operands = [operand_of(builder, thing, user) for thing in things]
    dtype = common_dtype([*operands, 0.0])
    return [converted(builder, operand, dtype, user) for operand in operands]


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    """It rounds as NumPy's does, which divides first where a step is so small that it would be 0."""
    if (count := integer("linspace", "num", num)) < 0:
        raise DomainError(f"linspace: num must not be negative, but is {count}")
    first, last = _floats("linspace", [start, stop])
    width, intervals = last - first, count - bool(endpoint)
    positions: Any = shapes.expand_dims(first._builder._apply(Iota(count)), range(1, 1 + width.ndim))
    numbers: Any = cast(positions, first.dtype)
    step, offsets = np.nan, numbers * width
    if intervals > 0:
        step = width / intervals
        offsets = np.where(np.any(step == 0), numbers / intervals * width, numbers * step)
    samples = offsets + first
    if endpoint and count > 1:
        samples = np.where(positions == count - 1, last, samples)
    samples = np.moveaxis(samples._laid_out_as(offsets), 0, axis)
    if dtype is not None:
        wanted = dtype_named(dtype, "linspace")
        samples = shapes.astype(np.floor(samples) if wanted.kind in "iu" else samples, wanted, copy=False)
    return (samples, step) if retstep else samples


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Handle:
    builder = _builder("logspace", start, stop, base)
    if np.ndim(base):
        raise ShapeError("logspace: base must be one number. For several, raise them to the power of an np.linspace.")
    if builder_of(contents([start, stop])) is None:
        exponents = builder._capture(np.linspace(start, stop, num, endpoint, axis=axis))
    else:
        exponents = linspace(start, stop, num, endpoint, axis=axis)
    powers: Handle = np.power(base, exponents)  # type: ignore[call-overload]
    return powers if dtype is None else shapes.astype(powers, dtype, copy=False)


def joined(user: str, items: Sequence[Any]) -> Handle:
    """`np.r_[items]` or `np.c_[items]`, where Python's numbers are weak."""
    builder = _builder(user, *items)
    operands = [operand_of(builder, item, user) for item in items]
    dtype = common_dtype(operands)
    parts = [converted(builder, operand, dtype, user) for operand in operands]
    if user == "r_":
        return shapes.concatenate([shapes.atleast_1d(part) for part in parts])
    return shapes.concatenate(
        [part if part.ndim > 1 else shapes.transpose(shapes.atleast_2d(part)) for part in parts], -1
    )
