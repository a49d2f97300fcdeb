"""What the rules share: how they come by the contents of a tensor, and how plain arrays meet traced ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import AxisError, DTypeError, TraceError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import builder_of, lifted

Tensor = Any
"""An ndarray, a NumPy scalar or a traced value. No rule writes to one that it is given."""

Integers = Sequence[int] | None
"""An attribute that may be left out."""

_MOST_DECIDED = 256


def is_traced(x: Tensor) -> bool:
    return isinstance(x, Handle)


def known(x: Tensor) -> np.ndarray:
    """The contents of a tensor or an attribute. Where they follow from the data, the trace is specialised on them."""
    if not isinstance(x, Handle):
        return np.asarray(x)
    numbers: Any = x
    if numbers.size > _MOST_DECIDED:
        raise TraceError(f"A shape follows from all {numbers.size} elements of {x!r}. Make that an initializer.")
    decided = [x._builder._decided("An ONNX operator", numbers[at]) for at in np.ndindex(numbers.shape)]
    return np.array(decided, x.dtype).reshape(numbers.shape)


def integers(x: Tensor) -> list[int]:
    return list(map(int, known(x).ravel().tolist()))


def integer(x: Tensor) -> int:
    return int(known(x).item())


def scalar(x: Tensor) -> Tensor:
    """Exporters write one number with no axes or with one."""
    return x.reshape(())[()]


def together(*tensors: Tensor) -> Sequence[Tensor]:
    """All traced, if any is. A plain array cannot be indexed by a traced one, nor be assigned one."""
    builder = builder_of(tensors)
    return tensors if builder is None else [x if x is None else lifted(builder, x, "ONNX") for x in tensors]


def alike(a: Tensor, b: Tensor) -> Sequence[Tensor]:
    """Two operands of one dtype, in the forms that a trace takes fastest: its own values, and Python's numbers."""
    if a.dtype != b.dtype:
        raise DTypeError(f"The inputs must have one dtype, and have {a.dtype} and {b.dtype}. The model lacks a Cast.")
    if (builder := builder_of((a, b))) is None:
        return a, b
    return [x if is_traced(x) else builder._capture(x) if x.ndim else x.item() for x in (a, b)]


def axis_in(rank: int, axis: int) -> int:
    if not -rank <= axis < rank:
        raise AxisError(f"Axis {axis} is out of bounds. It must lie in range({-rank}, {rank}).")
    return axis % rank


def along(x: Tensor, axis: int, key: Any) -> Tensor:
    return x[(*[slice(None)] * axis_in(x.ndim, axis), key)]


def on_axis(vector: Tensor, axis: int, rank: int) -> Tensor:
    """So that it broadcasts along this axis of a tensor."""
    return vector.reshape(vector.size, *[1] * (rank - 1 - axis_in(rank, axis)))


def as_matrix(x: Tensor, axis: int) -> Tensor:
    """The axes before this one make the rows."""
    if not -x.ndim <= axis <= x.ndim:
        raise AxisError(f"Axis {axis} is out of bounds for shape {x.shape}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def cast(x: Tensor, dtype: np.dtype) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def lowest(dtype: np.dtype) -> Any:
    return dtype.type(False if dtype.kind == "b" else -np.inf if dtype.kind == "f" else np.iinfo(dtype).min)


def highest(dtype: np.dtype) -> Any:
    return dtype.type(True if dtype.kind == "b" else np.inf if dtype.kind == "f" else np.iinfo(dtype).max)


def padded(x: Tensor, widths: Sequence[tuple[int, int]], fill: Tensor = 0) -> Tensor:
    """The widths are for the last axes. A negative one cuts off."""
    for axis, (before, after) in enumerate(widths, x.ndim - len(widths)):
        if max(before, after) > 0:
            number = fill if is_traced(fill) else x.dtype.type(fill)
            margins = [
                np.broadcast_to(number, (*x.shape[:axis], max(n, 0), *x.shape[axis + 1 :])) for n in (before, after)
            ]
            x = np.concatenate([part for part in (margins[0], x, margins[1]) if part.shape[axis]], axis)
        if min(before, after) < 0:
            x = along(x, axis, slice(max(-before, 0), max(x.shape[axis] + min(after, 0), 0)))
    return x
