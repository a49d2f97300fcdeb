"""NumPy's rules for storing into an array: how the value is cast, and how far it may broadcast."""

from typing import Any

import numpy as np

from nbgraph.errors import DTypeError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import cast, converted, gather, handles, known
from nbgraph.graph import Shape
from nbgraph.loops.numbers import BOOL
from nbgraph.primitives import Broadcast, Elementwise, Index


def fitted(user: str, target: Handle, value: Any, shape: Shape) -> Handle:
    """The value with the target's dtype and this shape. As in an assignment, any cast goes."""
    builder, (_, operand) = gather(user, [target, value])
    x = converted(builder, operand, target.dtype, user)
    return _stretched(user, x, known(user, shape))


def _stretched(user: str, x: Handle, shape: tuple[int, ...]) -> Handle:
    if x.shape == shape:
        return x
    given, extra = x.shape, x.ndim - len(shape)
    if extra > 0 and set(given[:extra]) == {1}:
        x = x._apply(Index.of((0,) * extra + (slice(None),) * len(shape)))
    if x.ndim > len(shape) or any(old not in (1, new) for old, new in zip(x.shape[::-1], shape[::-1], strict=False)):
        raise ShapeError(
            f"{user}: a value of shape {given} does not broadcast to the shape {shape} that it is written to. "
            "Reshape or slice one of the two."
        )
    return x._apply(Broadcast(shape, user))


def assign(user: str, target: Handle, value: Any, where: Any = True) -> None:
    """`np.copyto`, with any cast."""
    new = fitted(user, target, value, target.shape)
    if where is not True:
        builder, (_, mask) = gather(user, [target, where])
        if isinstance(mask, Handle) and mask.dtype != BOOL:
            raise DTypeError(f"{user}: where= must be made of bools, not {mask!r}. Compare it with 0.")
        chosen = _stretched(user, converted(builder, mask, BOOL, user), known(user, target.shape))
        new = chosen._apply(Elementwise("where"), new, target)
    target._write(user, new)


def write_result(
    user: str, out: Any, result: Any, casting: Any, where: Any = True, *, broadcasts: bool = True
) -> Handle:
    """What `out=` does with a result, and what the function then returns."""
    if not isinstance(out, Handle):
        raise UnsupportedError(
            f"{user} would write a traced value into a plain {type(out).__name__}, which later calls would not repeat. "
            "Pass that array as an argument, or write to a copy that np.array makes inside the function."
        )
    _, result = handles(user, [out, result])
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise DTypeError(
            f"{user}: casting={casting!r} does not let a {result.dtype} result be written into {out!r}. "
            "Convert with astype."
        )
    if result.ndim > out.ndim or not (broadcasts or result.shape == out.shape):
        raise ShapeError(f"{user}: a result of shape {result.shape} does not fit into shape {out.shape}")
    if out._is_scalar:
        raise DTypeError(f"{user}: out= must be an array, not a NumPy scalar")
    assign(user, out, cast(result, out.dtype), where)
    return out
