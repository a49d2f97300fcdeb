"""NumPy's rules for storing into an array: how the value is cast, and how far it may broadcast."""

import math
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, RangeError, ShapeError, UnsupportedError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import builder_of, cast, contents, converted, gather, handles, known, lifted
from nbgraph.graph import Shape
from nbgraph.loops.numbers import BOOL
from nbgraph.primitives import Broadcast, Constant, Elementwise, Full, Index


def fitted(user: str, target: Handle, value: Any, shape: Shape) -> Handle:
    """The value with the target's dtype and this shape. As in an assignment, any cast goes."""
    return _stretched(user, stored(user, target, value), known(user, shape))


def stored(user: str, target: Handle, value: Any, *, is_element: bool = False) -> Handle:
    """The value with the target's dtype. A Python number, also in a list, must fit that."""
    if isinstance(value, Handle):
        return cast(value, target.dtype)
    builder, is_sequence = target._builder, isinstance(value, list | tuple | range)
    if is_sequence and builder_of(contents([value])) is not None:
        return lifted(builder, value, user, target.dtype)
    if isinstance(value, Deferred):
        if target.dtype.kind not in "iu" or math.isfinite(value._sample()):
            return converted(builder, value, target.dtype, user)
        value = value._pinned()
    if is_sequence or type(value) in (bool, int, float) or (is_element and isinstance(value, np.number)):
        array = _as_numpy_stores(user, value, target.dtype, is_sequence)
        return builder._apply(Constant(array) if array.ndim else Full.of(array))
    return converted(builder, gather(user, [target, value])[1][1], target.dtype, user)


def _as_numpy_stores(user: str, value: Any, dtype: np.dtype, is_sequence: bool) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            return np.array(value, dtype) if is_sequence else np.array([value], dtype).reshape(())
    except (OverflowError, TypeError, ValueError) as error:
        kind = (
            RangeError if isinstance(error, OverflowError) else DTypeError if type(error) is TypeError else DomainError
        )
        raise kind(
            f"{user}: the value cannot be stored as {dtype}: {error}. Write to an array of another dtype."
        ) from None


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


def target_of(user: str, out: Any) -> Handle:
    if not isinstance(out, Handle):
        raise UnsupportedError(
            f"{user} would write a traced value into a plain {type(out).__name__}, which later calls would not repeat. "
            "Pass that array as an argument, or write to a copy that np.array makes inside the function."
        )
    return out


def write_result(user: str, out: Any, result: Any, casting: Any, where: Any = True, *, broadcasts: bool = True) -> Any:
    """What `out=` does with a result, and what the function then returns."""
    if not isinstance(out, Handle | np.ndarray):
        raise DTypeError(f"{user}: out= must be an array, not a {type(out).__name__}")
    given, (out, result) = out, handles(user, [out, result])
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
    return given
