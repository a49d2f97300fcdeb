"""Shapes as values, and operators that are told a shape."""

from collections.abc import Sequence
from typing import Any

from nbgraph.errors import DTypeError, IndexingError, ShapeError
from nbgraph.frontend.eager import on_plain_arrays_too
from nbgraph.frontend.numpy_rules.operands import axis_of, builder_of, cast, converted, gather, handles
from nbgraph.frontend.numpy_rules.shape_values import to_shape
from nbgraph.frontend.numpy_rules.shapes import expand_dims
from nbgraph.frontend.validation import type_named
from nbgraph.loops.numbers import INT64
from nbgraph.ops.placement import placeable
from nbgraph.primitives import Count, ReduceTo, SetOneHot, ShapeHint, ShapeOf


@placeable
def shape_of(x: Any) -> Any:
    """The shape as an int64 array. `x` is not computed for it."""
    return on_plain_arrays_too("shape_of", lambda x: handles("shape_of", [x])[0]._apply(ShapeOf()), x)


@placeable
def reduce_to(x: Any, shape: Any) -> Any:
    """Sums over the axes along which `shape` would be broadcast to that of `x`. The dtype stays."""
    parts = shape if isinstance(shape, tuple | list) else [shape]

    def rule(x: Any, *_: Any) -> Any:
        return to_shape(ReduceTo, "reduce_to", handles("reduce_to", [x, *_])[0], shape)

    return on_plain_arrays_too("reduce_to", rule, x, *(part for part in parts if builder_of([part])))


@placeable
def shape_hint(x: Any, shape: Sequence[int | None]) -> Any:
    """`x`, with these extents where its own are unknown. A known extent wins. A call may not break the hint."""

    def rule(given: Any) -> Any:
        (x,) = handles("shape_hint", [given])
        hint = type_named("shape_hint", shape, x.dtype).shape
        if None in x.shape and len(hint) != x.ndim:
            raise ShapeError(f"shape_hint: {hint} has another number of axes than shape {x.shape}")
        return x._apply(ShapeHint(tuple(hint[axis] if known is None else None for axis, known in enumerate(x.shape))))

    return on_plain_arrays_too("shape_hint", rule, x)


@placeable
def set_one_hot(x: Any, index: Any, value: Any, axis: int = -1) -> Any:
    """`x` with `value` at `index` along the axis. Each of the two lacks that axis, or has extent 1 there."""

    def rule(*things: Any) -> Any:
        builder, (_, _, new) = gather("set_one_hot", things)
        x, positions = handles("set_one_hot", things[:2])
        along, values = axis_of("set_one_hot", axis, x), converted(builder, new, x.dtype, "set_one_hot")
        if positions.dtype.kind not in "iu":
            raise DTypeError(f"set_one_hot: index must be made of integers, not {positions!r}. Convert it with astype.")
        extent: Any = x._apply(Count((along,)))
        message = f"set_one_hot: an index is out of bounds for axis {along} of shape {x.shape}"
        check = builder._check((extent <= positions) | (-extent > positions), IndexingError, message)
        rows = (expand_dims(y, along) if y.ndim == x.ndim - 1 else y for y in (cast(positions, INT64), values))
        result = x._apply(SetOneHot(along), *rows)
        builder._depend(result._value, [check])
        return result

    return on_plain_arrays_too("set_one_hot", rule, x, index, value)
