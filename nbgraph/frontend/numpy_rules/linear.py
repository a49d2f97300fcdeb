"""Products of vectors, matrices and tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import LinAlgError, ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import index
from nbgraph.frontend.numpy_rules.composing import asked, in_order, measured
from nbgraph.frontend.numpy_rules.contraction import Term, contracted
from nbgraph.frontend.numpy_rules.operands import axes_of, axis_of, cast, common_dtype, handles, integer
from nbgraph.frontend.numpy_rules.positions import iota
from nbgraph.frontend.numpy_rules.registry import Data, Sized, described, implements
from nbgraph.frontend.numpy_rules.ufuncs import loop_dtypes
from nbgraph.primitives import Matmul


def _require_equal(user: str, a: Handle, b: Handle, pairs: Sequence[tuple[int, int]]) -> None:
    """The axes that a product sums over do not broadcast."""
    for first, second in pairs:
        if None not in (extents := (a.shape[first], b.shape[second])) and extents[0] != extents[1]:
            raise ShapeError(
                f"{user}: shapes {a.shape} and {b.shape} do not fit, because {extents[0]} columns meet {extents[1]} "
                "rows. Transpose or reshape an operand."
            )


def _in_their_loop(ufunc: Any, things: Sequence[Any], ranks: tuple[int, int], dtype: Any, casting: Any) -> list[Data]:
    user = ufunc.__name__
    a, b = handles(user, things)
    if a.ndim < ranks[0] or b.ndim < ranks[1]:
        raise ShapeError(
            f"{user}: shapes {a.shape} and {b.shape} must have at least {ranks[0]} and {ranks[1]} axes. "
            "For a scalar, use *."
        )
    return list(map(cast, (a, b), loop_dtypes(ufunc, [a, b], dtype, casting)))


def matmul(x1: Any, x2: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Data:
    a, b = _in_their_loop(np.matmul, [x1, x2], (1, 1), dtype, casting)
    _require_equal("matmul", a, b, [(-1, -min(b.ndim, 2))])
    product = (a if a.ndim > 1 else index(a, None))._apply(Matmul(), b if b.ndim > 1 else index(b, (..., None)))
    if min(a.ndim, b.ndim) > 1:
        return product
    return index(product, (..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0))._as_scalar()


def vecdot(
    x1: Any, x2: Any, /, *, axis: Any = -1, keepdims: bool = False, dtype: Any = None, casting: Any = "same_kind"
) -> Data:
    pair = _in_their_loop(np.vecdot, [x1, x2], (1, 1), dtype, casting)
    a, b = (np.moveaxis(x, axis_of("vecdot", axis, x), -1) for x in pair)
    _require_equal("vecdot", a, b, [(-1, -1)])
    total = (a * b).sum(-1, a.dtype)
    return np.expand_dims(total, axis) if keepdims else total


def _matvec(x1: Any, x2: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Data:
    matrix, vector = _in_their_loop(vars(np)["matvec"], [x1, x2], (2, 1), dtype, casting)
    return matmul(matrix, vector[..., None])[..., 0]


def _vecmat(x1: Any, x2: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Data:
    vector, matrix = _in_their_loop(vars(np)["vecmat"], [x1, x2], (1, 2), dtype, casting)
    return matmul(vector[..., None, :], matrix)[..., 0, :]


PRODUCT_RULES = {"matmul": matmul, "vecdot": vecdot, "matvec": _matvec, "vecmat": _vecmat}

PRODUCTS: dict[np.ufunc, Any] = {getattr(np, name): rule for name, rule in PRODUCT_RULES.items() if hasattr(np, name)}
"""The generalised ufuncs. The last two came with NumPy 2.2."""


@implements(np.linalg.matmul)
def linalg_matmul(x1: Data, x2: Data, /) -> Data:
    return matmul(x1, x2)


@implements(np.linalg.vecdot)
def linalg_vecdot(x1: Data, x2: Data, /, *, axis: Any = -1) -> Data:
    return vecdot(x1, x2, axis=axis)


def _summed(user: str, a: Handle, b: Handle, pairs: Sequence[tuple[int, int]]) -> Data:
    """The sum of products over these pairs of axes. The other axes of `a` come first, and then those of `b`."""
    _require_equal(user, a, b, pairs)
    dtype, partners = common_dtype([a, b]), {second: first for first, second in pairs}
    left = Term(cast(a, dtype), tuple(range(a.ndim)))
    right = Term(cast(b, dtype), tuple(partners.get(axis, a.ndim + axis) for axis in range(b.ndim)))
    kept = [label for label in (*left.labels, *right.labels) if label not in partners.values()]
    total = contracted(user, [left, right], kept)
    return in_order(total if pairs or dtype.kind != "f" else total + 0.0)  # a sum of one term, too, is never -0.0


@implements(np.dot)
def dot(a: Data, b: Data, out: Any = None) -> Data:
    if not (a.ndim and b.ndim):
        scaled = a * b
        is_for_blas = scaled.ndim == 2 and scaled.dtype.kind == "f" and not scaled._is_pending
        return in_order(scaled) if is_for_blas else scaled
    if b.ndim > 2 and a.ndim > 1:
        return _summed("dot", a, b, [(a.ndim - 1, b.ndim - 2)])
    product = matmul(a, b)
    return in_order(product) if product.ndim > 1 and not product._lies_in("C") else product


@implements(np.vdot)
def vdot(a: Data, b: Data, /) -> Data:
    return matmul(a.ravel(), b.ravel())


@implements(np.inner)
def inner(a: Data, b: Data, /) -> Data:
    return _summed("inner", a, b, [(a.ndim - 1, b.ndim - 1)])._as_scalar() if a.ndim and b.ndim else dot(a, b)


@implements(np.outer)
def outer(a: Data, b: Data, out: Any = None) -> Data:
    return a.ravel()[:, None] * b.ravel()


@implements(np.linalg.outer)
def linalg_outer(x1: Data, x2: Data, /) -> Data:
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ShapeError(f"linalg.outer takes two vectors, not ({described([x1, x2])}). Use np.outer.")
    return outer(x1, x2)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Data, b: Data, axes: Any = 2) -> Data:
    if not isinstance(axes, tuple | list) and not np.ndim(axes):
        count = integer("tensordot", "axes", axes)
        axes = range(-count, 0), range(count)
    first, second = axes_of("tensordot", axes[0], a), axes_of("tensordot", axes[-1], b)
    if len(axes) != 2 or len(first) != len(second):
        raise ShapeError(f"tensordot: axes={axes} must be a number, or two equally long lists")
    return _summed("tensordot", a, b, list(zip(first, second, strict=True)))[...]


@implements(np.kron)
def kron(a: Sized, b: Sized) -> Data:
    if not (a.ndim and b.ndim):
        return a * b
    rank = max(a.ndim, b.ndim)
    a, b = (np.expand_dims(x, range(rank - x.ndim)) for x in (a, b))
    blocks = np.expand_dims(a, [*range(1, 2 * rank, 2)]) * np.expand_dims(b, [*range(0, 2 * rank, 2)])
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements(np.cross)
def cross(a: Data, b: Data, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Data:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    dtype = common_dtype([a, b])
    (a, m), (b, n) = (
        measured("cross", np.moveaxis(x.astype(dtype), axis_of("cross", at, x), 0), 0)
        for x, at in ((a, axisa), (b, axisb))
    )
    asked("cross", np.cross, np.ones(m), np.ones(n))

    def minor(i: int, j: int) -> Data:
        """A vector of two has no third component, not even a zero that would turn an infinity into NaN."""
        if i >= m or j >= n:
            return -(a[j] * b[i])
        return a[i] * b[j] if j >= m or i >= n else a[i] * b[j] - a[j] * b[i]

    if m == n == 2:
        return minor(0, 1)[...].copy()
    result = in_order(np.stack([minor(1, 2), minor(2, 0), minor(0, 1)], -1))
    return np.moveaxis(result, -1, axis_of("cross", axisc, result))


@implements(np.linalg.cross)
def linalg_cross(x1: Data, x2: Data, /, *, axis: Any = -1) -> Data:
    if any(x.shape[axis_of("linalg.cross", axis, x)] not in (3, None) for x in (x1, x2)):
        raise ShapeError(f"linalg.cross takes vectors of three along axis {axis}, not ({described([x1, x2])})")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.matrix_power, host_step="the inverse, for a negative power")
def matrix_power(a: Data, n: Any) -> Data:
    power = integer("linalg.matrix_power", "n", n)
    if a.ndim < 2 or len({*a.shape[-2:]} - {None}) > 1:
        raise LinAlgError(f"linalg.matrix_power: shape {a.shape} is no square matrix, nor a stack of them")
    if not power:
        a, extent = measured("linalg.matrix_power", a, -1)
        return np.full_like(a, iota(a, extent)[:, None] == iota(a, extent))
    square, factors = np.linalg.inv(a) if power < 0 else a, []
    for place, digit in enumerate(f"{abs(power):b}"[::-1]):
        square = square @ square if place else square
        factors += [square] * int(digit)
    return functools.reduce(matmul, factors[::-1] if abs(power) == 3 else factors)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Data:
    factors = handles("linalg.multi_dot", list(arrays))
    if len(factors) == 2:
        return dot(*factors)
    ends = factors[0], factors[-1]
    if len(factors) < 2 or any(x.ndim != 2 for x in factors[1:-1]) or any(x.ndim not in (1, 2) for x in ends):
        raise LinAlgError(
            f"linalg.multi_dot takes two or more matrices, and vectors only at the ends, not ({described(factors)})"
        )
    dtype, terms = common_dtype(factors), list[Term]()
    for at, x in enumerate(factors):
        if at:
            _require_equal("linalg.multi_dot", factors[at - 1], x, [(-1, 0)])
        terms.append(Term(cast(x, dtype), (at, at + 1) if x.ndim == 2 else (at or 1,)))
    kept = [label for label, x in zip((0, len(factors)), ends, strict=True) if x.ndim == 2]
    return in_order(contracted("linalg.multi_dot", terms, kept))._as_scalar()
