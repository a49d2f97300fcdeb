"""Products of vectors and matrices."""

from typing import Any

import numpy as np

from nbgraph.errors import ShapeError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import index
from nbgraph.frontend.numpy_rules.operands import cast, handles
from nbgraph.frontend.numpy_rules.registry import described, implements
from nbgraph.frontend.numpy_rules.shapes import copy, ravel
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc, loop_dtypes
from nbgraph.primitives import Matmul


def matmul(x1: Any, x2: Any, /) -> Handle:
    a, b = handles("matmul", [x1, x2])
    if not (a.ndim and b.ndim):
        raise ShapeError(f"matmul: shapes {a.shape} and {b.shape} must both have an axis. For a scalar, use *.")
    columns, rows = a.shape[-1], b.shape[-min(b.ndim, 2)]
    if columns != rows and None not in (columns, rows):
        raise ShapeError(
            f"matmul: shapes {a.shape} and {b.shape} do not fit, because {columns} columns meet {rows} rows. "
            "Transpose or reshape an operand."
        )
    left, right = map(cast, (a, b), loop_dtypes(np.matmul, [a, b]))
    product = (left if a.ndim > 1 else index(left, None))._apply(
        Matmul(), right if b.ndim > 1 else index(right, (..., None))
    )
    if min(a.ndim, b.ndim) > 1:
        return product
    return index(product, (..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0))._as_scalar()


@implements(np.dot)
def dot(a: Any, b: Any, out: None = None) -> Handle:
    left, right = handles("dot", [a, b])
    if not (left.ndim and right.ndim):
        return apply_ufunc(np.multiply, [left, right])
    if right.ndim > 2 and left.ndim > 1:
        raise UnsupportedError(f"dot({described([left, right])}) is not supported for a stack on the right. Use @.")
    product = matmul(left, right)
    return copy(product, "C") if product.ndim > 1 and not product._lies_in("C") else product


@implements(np.outer)
def outer(a: Any, b: Any, out: None = None) -> Handle:
    left, right = map(ravel, handles("outer", [a, b]))
    return apply_ufunc(np.multiply, [index(left, (..., None)), right])
