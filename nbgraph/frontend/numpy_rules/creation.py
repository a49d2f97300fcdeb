"""New arrays in the likeness of a traced one."""

from typing import Any

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import broadcast, converted, dtype_named, gather, memory_order
from nbgraph.frontend.numpy_rules.registry import implements
from nbgraph.frontend.numpy_rules.shape_values import to_shape
from nbgraph.primitives import Broadcast, Copy, ShapeOf


@implements(np.full_like)
def full_like(a: Handle, fill_value: Any, dtype: Any = None, order: str = "K") -> Handle:
    wanted = a.dtype if dtype is None else dtype_named(dtype, "full_like")
    builder, (_, fill) = gather("full_like", [a, fill_value])
    value = converted(builder, fill, wanted, "full_like")
    filled, _ = broadcast("full_like", [value, a])
    if filled.shape != a.shape:
        raise ShapeError(f"full_like: the fill value does not broadcast to shape {a.shape}")
    if value.ndim and not a._has_fixed_shape:
        filled = to_shape(Broadcast, "full_like", value, a._apply(ShapeOf()))
    return filled._laid_out_as(a)._apply(Copy(wanted, memory_order("full_like", a, order)))


@implements(np.zeros_like)
def zeros_like(a: Handle, dtype: Any = None, order: str = "K") -> Handle:
    return full_like(a, 0, dtype, order)


@implements(np.ones_like)
def ones_like(a: Handle, dtype: Any = None, order: str = "K") -> Handle:
    return full_like(a, 1, dtype, order)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    return np.result_type(
        *(
            x.dtype if isinstance(x, Handle) else x._pinned() if isinstance(x, Deferred) else x
            for x in arrays_and_dtypes
        )
    )
