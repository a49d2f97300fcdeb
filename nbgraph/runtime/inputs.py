"""Checks a call's arrays against what a hand-built graph declares, before anything runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.backends.cuda.arrays import DeviceArray, outline
from nbgraph.errors import ArgumentError, DeviceError, DTypeError, RangeError, ReadOnlyError, ShapeError
from nbgraph.graph import Type
from nbgraph.memory.layout import Layout, native
from nbgraph.primitives.arrays import require_plain
from nbgraph.runtime.arrays import AnyArray, checked_anywhere, overlaps
from nbgraph.runtime.device_calls import placed


def in_order(names: Sequence[str], positional: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
    rest = names[len(positional) :]
    if len(positional) > len(names) or set(keywords) != set(rest):
        raise ArgumentError(
            f"The function takes one array for each of its inputs {list(names)}, by position or by name. "
            f"It was given {len(positional)} by position and {list(keywords)} by name."
        )
    return [*positional, *(keywords[name] for name in rest)]


def fitted(argument: Any, user: str, declared: Type) -> AnyArray:
    """An array must have the declared dtype, in either byte order. Numbers and lists take it, if of its kind."""
    kind = type(argument)
    if issubclass(kind, int | float | list | tuple | range) and not issubclass(kind, np.generic):
        argument = _converted(argument, declared.dtype, user)
    elif not issubclass(kind, AnyArray | np.generic):
        require_plain(argument, user)
        raise ArgumentError(
            f"{user} takes an ndarray, not a {kind.__name__}. Convert it with np.asarray or, inside jit, call the "
            "compiled function through ng.host_call."
        )
    array = checked_anywhere(argument, user)
    if native(array.dtype) != declared.dtype:
        raise DTypeError(f"{user} is declared as {declared}, but the array is {array.dtype}. Convert it with astype.")
    extents = zip(declared.shape, array.shape, strict=False)
    if array.ndim != len(declared.shape) or any(wanted not in (None, extent) for wanted, extent in extents):
        raise ShapeError(
            f"{user} is declared with shape {declared.shape}, but the array has shape {array.shape}. "
            "Declare an extent as None to allow any."
        )
    return array


def _converted(numbers: Any, dtype: np.dtype, user: str) -> np.ndarray:
    try:
        natural = np.asarray(numbers)
        fits = natural.size == 0 or natural.dtype.kind in {"b": "b", "f": "biuf"}.get(dtype.kind, "biu")
        with np.errstate(over="ignore"):
            return np.asarray(numbers, dtype) if fits else natural
    except OverflowError as error:
        raise RangeError(f"{user}: {error}") from None
    except ValueError as error:
        raise ShapeError(f"{user}: {error}") from None


def require_writeable(array: AnyArray, user: str) -> None:
    array = outline(array)
    if not array.flags.writeable or Layout.of(array).may_repeat:
        cause = "may repeat its elements" if array.flags.writeable else "is read-only"
        raise ReadOnlyError(f"{user} is written to, but its array {cause}. Give it a .copy().")


def destinations(out: Any, count: int, gpu: int | None, *, returns_one: bool) -> list[AnyArray]:
    """The arrays of `out=`."""
    arrays = [placed(each, gpu) for each in (out if type(out) in (tuple, list) and not returns_one else [out])]
    if len(arrays) != count or not all(issubclass(type(array), AnyArray) for array in arrays):
        wanted = "one ndarray" if returns_one and count else f"a tuple of {count} ndarrays"
        raise ArgumentError(f"out= must be {wanted}, as the function returns, not this {type(out).__name__}")
    for array in arrays:
        require_writeable(checked_anywhere(array, "out="), "out=")
        if isinstance(array, DeviceArray) and not outline(array).flags.c_contiguous:
            raise DeviceError(f"out= on a GPU must be C-contiguous, but it has the strides {array.strides}")
    if any(np.shares_memory(outline(arrays[a]), outline(arrays[b])) for a, b in overlaps(arrays, range(1, count))):
        raise ArgumentError("Two arrays of out= share memory, so neither could hold its result")
    return arrays


def require_fit(arrays: Sequence[AnyArray], results: Sequence[Layout]) -> None:
    for array, result in zip(arrays, results, strict=True):
        if (array.shape, native(array.dtype)) != (result.shape, result.dtype):
            raise (DTypeError if native(array.dtype) != result.dtype else ShapeError)(
                f"out= has shape {array.shape} and dtype {array.dtype}, but the result has shape {result.shape} "
                f"and dtype {result.dtype}"
            )
