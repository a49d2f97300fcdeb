"""What nbgraph's own functions demand of their arguments, with the errors that say so."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from nbgraph.errors import ArgumentError, DTypeError, ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import dtype_named, integer
from nbgraph.graph import Type


def require_callable(user: str, function: object) -> None:
    if not callable(function):
        raise ArgumentError(f"{user} takes a function, not {function!r}")


def type_named(user: str, shape: int | Sequence[int | None], dtype: DTypeLike) -> Type:
    given: Any = shape if isinstance(shape, tuple | list) or getattr(shape, "ndim", 0) > 0 else (shape,)
    extents = tuple(None if extent is None else integer(user, "an extent", extent) for extent in given)
    if any(extent is not None and extent < 0 for extent in extents):
        raise ShapeError(f"{user}: shape {shape} has a negative extent. For any length, say None.")
    return Type(extents, dtype_named(dtype, user, of_memory=True))


def require_target(user: str, target: Handle) -> None:
    if target.ndim:
        raise ShapeError(
            f"{user}: a gradient is of a scalar, but the target has shape {target.shape}. Take its .sum()."
        )
    if target.dtype.kind != "f":
        raise DTypeError(f"{user}: a gradient is of a float, but the target is {target.dtype}. Compute it in floats.")


def require_variable(user: str, role: str, variable: Handle) -> None:
    if variable.dtype.kind != "f":
        raise DTypeError(
            f"{user}: {role} is {variable.dtype}, but a gradient can only be taken by floats. Convert it with astype, "
            "or write 2.0 for 2."
        )
