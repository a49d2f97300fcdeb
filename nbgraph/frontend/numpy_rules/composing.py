"""What the composite rules are built from, beside NumPy's own functions."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, Error, IndexingError, TraceError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import broadcast, cast, contents, converted, gather, known, memory_order
from nbgraph.frontend.numpy_rules.positions import filled
from nbgraph.frontend.numpy_rules.registry import Data
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape
from nbgraph.frontend.numpy_rules.shapes import along, concatenate, copy, moveaxis
from nbgraph.loops.numbers import FLOAT64
from nbgraph.memory.order import c_order
from nbgraph.primitives import Copy, Index, Reduce, Routine, Take

_MOST_SLICES = 8


def asked(user: str, function: Callable[..., Any], *positional: Any, **keywords: Any) -> Any:
    """What NumPy says of plain arguments or small stand-ins, with its complaints as ours."""
    try:
        with np.errstate(all="ignore"):
            return function(*positional, **keywords)
    except Error:
        raise
    except (IndexError, TypeError, ValueError) as error:
        kind = DTypeError if isinstance(error, TypeError) else DomainError
        raise (IndexingError if isinstance(error, IndexError) else kind)(f"{user}: {error}") from None


@functools.cache
def named_tuple_of(function: Callable[..., Any]) -> Any:
    """The class of its result, for which NumPy has no public name."""
    return type(function(np.ones((1, 1))))


def plain(user: str, beside: Handle, thing: Any) -> np.ndarray:
    """A copy of an argument whose elements the rule builds on."""
    if any(isinstance(part, Handle) for part in contents([thing])):
        raise TraceError(f"{user}: where the elements go depends on the data here. Give plain integers, or use a mask.")
    array = np.asarray(asked(user, np.array, thing))
    if isinstance(thing, np.ndarray):
        beside._builder._rely_on(thing)
    return array


def inexact(x: Handle) -> Data:
    return x if x.dtype.kind == "f" else cast(x, FLOAT64)


def as_if_copied(x: Data) -> Data:
    """Where NumPy begins with a copy, in which the repeated axes of a broadcast view get a place in the order."""
    return x._laid_out_as(x) if x.ndim > 1 else x


def measured(user: str, x: Handle, axis: int) -> tuple[Data, int]:
    """For a rule that builds on one extent: `x` held to that, and the extent."""
    return held_to_its_shape(user, x), known(user, (x.shape[axis],))[0]


def in_order(x: Data, order: str | None = "C") -> Data:
    """A new array, laid out like this."""
    return x if order == "K" or not x.ndim else copy(x, order)


def in_c_order(x: Handle) -> Handle:
    """As `in_order`, for a value that is new already. A row stays as it is, and so may stay a lazy selection."""
    return x if x.ndim < 2 else x._apply(Copy(x.dtype, c_order(x.shape)))


def in_order_of(x: Handle, model: Handle) -> Data:
    """A new array, in Fortran's order if the model has only that, and else in C's."""
    return copy(x, "C" if memory_order("", model, "A") == tuple(range(model.ndim)) else "F")._as_fortran_as([model])


def stretched(x: Data, axis: int, length: int) -> Data:
    """An axis of extent 1 with this length instead, whether or not the other extents are known."""
    return broadcast("broadcast", [x, filled(x, 0, x.dtype, length, *[1] * (x.ndim - axis - 1))])[0]


def slab(user: str, x: Handle, axes: tuple[int, ...], value: Any) -> Data:
    """The value with the dtype and the shape of `x`, but for an extent of 1 along these axes."""
    builder, (_, operand) = gather(user, [x, value])
    key = tuple(None if axis in axes else slice(None) for axis in range(x.ndim))
    model = x._apply(Reduce("sum", axes))._apply(Index.of(key))  # only its shape is read
    return broadcast(user, [converted(builder, operand, x.dtype, user), model])[0]


def picked(x: Data, indices: Data, axis: int = 0) -> Data:
    """`np.take` at indices that need no check."""
    taken = (moveaxis(x, axis, 0) if axis else x)._apply(Take(1), indices)
    return moveaxis(taken, range(indices.ndim), range(axis, axis + indices.ndim)) if axis else taken


def rearranged(x: Handle, positions: np.ndarray, axis: int) -> Data:
    """`np.take` at plain positions. A few runs of neighbours or repeats are slices, which kernels read faster."""
    steps, runs, start = np.diff(positions), list[Handle](), 0
    while start < len(positions) and len(runs) < _MOST_SLICES:
        first = int(positions[start])
        step = int(steps[start]) if start < len(steps) and abs(steps[start]) <= 1 else 1
        length = 1 + int(np.append(steps[start:] != step, True).argmax())
        low = min(first, first + step * (length - 1))
        run = along(x, axis, slice(low, low + (length if step else 1)))
        runs.append(along(run, axis, slice(None, None, step)) if step else stretched(run, axis, length))
        start += length
    if start < len(positions):
        return picked(x, x._builder._capture(positions.astype(np.int64)), axis)
    return concatenate(runs or [along(x, axis, slice(0))], axis)


def on_host(function: str, *operands: Handle, **options: Any) -> list[Data]:
    primitive = Routine(function, tuple(options.items()), reads=len(operands))
    return list(operands[0]._builder._apply_all(primitive, *operands)[:-1])
