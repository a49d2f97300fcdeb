"""What `np.linalg` does with LAPACK, as host steps, and the norms."""

import functools
import math
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, LinAlgError, UnsupportedError
from nbgraph.frontend.numpy_rules.composing import as_if_copied, asked, inexact, named_tuple_of, on_host, plain
from nbgraph.frontend.numpy_rules.operands import axes_of, cast, common_dtype, integer, known, pinned
from nbgraph.frontend.numpy_rules.reductions import with_axes_kept
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, Data, Sized, described, implements

_LAPACK = "the factorisation"


def _routine(function: Any, *operands: Data, **options: Any) -> list[Data]:
    floats = list(map(inexact, operands))
    results = on_host(f"linalg.{function.__name__}", *(cast(x, common_dtype(floats)) for x in floats), **options)
    if max(x.ndim for x in floats) > 3:  # the axes of a stack keep their order in memory
        stack = functools.reduce(np.add, (x.sum((-2, -1)) for x in floats))._axis_order()
        results = [x._builder._handle(x._value, (*stack, *range(len(stack), x.ndim))) for x in results]
    return [x._as_scalar() for x in results]


def _checked(function: Any, a: Data, **options: Any) -> dict[str, Any]:
    """Options as plain data, which NumPy accepts."""
    data = {key: x if x is None or isinstance(x, str) else plain(key, a, x).tolist() for key, x in options.items()}
    asked(f"linalg.{function.__name__}", function, np.ones((1, 1)), **data)
    return data


@implements(np.linalg.solve, host_step=_LAPACK)
def solve(a: Data, b: Data) -> Data:
    (x,) = _routine(np.linalg.solve, a, b[:, None] if b.ndim == 1 else b)
    return x[..., 0] if b.ndim == 1 else x


@implements(np.linalg.inv, host_step=_LAPACK)
def inv(a: Data) -> Data:
    return _routine(np.linalg.inv, a)[0]


@implements(np.linalg.det, host_step=_LAPACK)
def det(a: Data) -> Data:
    return _routine(np.linalg.det, a)[0]


@implements(np.linalg.slogdet, host_step=_LAPACK)
def slogdet(a: Data) -> Any:
    return named_tuple_of(np.linalg.slogdet)(*_routine(np.linalg.slogdet, a))


@implements(np.linalg.cholesky, host_step=_LAPACK)
def cholesky(a: Data, /, *, upper: bool = False) -> Data:
    return _routine(np.linalg.cholesky, a, upper=bool(upper))[0]


@implements(np.linalg.eigh, host_step=_LAPACK)
def eigh(a: Data, UPLO: str = "L") -> Any:
    return named_tuple_of(np.linalg.eigh)(*_routine(np.linalg.eigh, a, **_checked(np.linalg.eigh, a, UPLO=UPLO)))


@implements(np.linalg.eigvalsh, host_step=_LAPACK)
def eigvalsh(a: Data, UPLO: str = "L") -> Data:
    return _routine(np.linalg.eigvalsh, a, **_checked(np.linalg.eigvalsh, a, UPLO=UPLO))[0]


@implements(np.linalg.qr, host_step=_LAPACK)
def qr(a: Data, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedError(f"linalg.qr takes the modes 'reduced', 'complete' and 'r', not {mode!r}. {WAY_OUT}")
    *q, r = _routine(np.linalg.qr, a, mode=mode)
    if a._has_fixed_shape:  # NumPy cuts it out of a copy of the matrices
        r = r._laid_out_as(np.triu(np.copy(a)[..., : r.shape[-2], :]))
    return named_tuple_of(np.linalg.qr)(*q, r) if q else r


@implements(np.linalg.svdvals, host_step=_LAPACK)
def svdvals(x: Data, /) -> Data:
    return _routine(np.linalg.svdvals, x)[0]


@implements(np.linalg.svd, host_step=_LAPACK)
def svd(a: Data, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if not compute_uv:
        return np.sort(abs(eigvalsh(a)))[..., ::-1] if hermitian else svdvals(a)
    u, s, vh = _routine(np.linalg.svd, a, full_matrices=bool(full_matrices), hermitian=bool(hermitian))
    return named_tuple_of(np.linalg.svd)(u, s, vh.mT.copy().mT if hermitian else vh)


@implements(np.linalg.pinv, host_step=_LAPACK)
def pinv(a: Data, rcond: Any = None, hermitian: bool = False, **rtol: Any) -> Data:
    return _routine(np.linalg.pinv, a, **_checked(np.linalg.pinv, a, rcond=rcond, hermitian=hermitian, **rtol))[0]


@implements(np.linalg.lstsq, host_step=_LAPACK)
def lstsq(a: Sized, b: Data, rcond: Any = None) -> Any:
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError(f"linalg.lstsq takes a matrix, and a vector or a matrix, not ({described([a, b])})")
    sides = b[:, None] if b.ndim == 1 else b
    x, residuals, rank, values = _routine(np.linalg.lstsq, a, sides, rcond=None if rcond is None else float(rcond))
    has_residuals = np.full_like(residuals, rank == x.shape[0], bool)  # the selection costs nothing unless it is used
    return x[:, 0] if b.ndim == 1 else x, residuals[has_residuals], rank, values


@implements(np.polyfit, host_step=_LAPACK)
def polyfit(x: Sized, y: Sized, deg: Any, rcond: Any = None, *, w: Data = None) -> Data:
    """Columns of equal length keep the equations well conditioned."""
    if (degree := integer("polyfit", "deg", deg)) < 0 or x.ndim != 1 or y.shape[:1] != x.shape or not x.size:
        raise DTypeError(
            f"polyfit takes points, a row of values for each, and a degree, not ({described([x, y])}, {deg})"
        )
    x, y, weights = x + 0.0, y + 0.0, 1.0 if w is None else w
    powers = (np.vander(x, degree + 1).T * weights).T
    lengths = np.sqrt(np.square(powers).sum(0))
    scaled = lstsq(powers / lengths, (y.T * weights).T, len(x) * np.finfo(x.dtype).eps if rcond is None else rcond)[0]
    return (scaled.T / lengths).T


@implements(np.linalg.matrix_rank, host_step=_LAPACK)
def matrix_rank(A: Data, tol: Data = None, hermitian: bool = False, *, rtol: Data = None) -> Data:
    if A.ndim < 2 or (tol is not None and rtol is not None):
        raise DomainError(f"linalg.matrix_rank takes matrices, and tol or rtol, not ({described([A, tol, rtol])})")
    values = svd(A, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return (values > tol[..., None]).sum(-1)
    share = (
        max(known("linalg.matrix_rank", A.shape[-2:])) * np.finfo(values.dtype).eps if rtol is None else rtol[..., None]
    )
    return (values > values.max(-1, keepdims=True, initial=0) * share).sum(-1)


@implements(np.linalg.cond, host_step=_LAPACK)
def cond(x: Data, p: Any = None) -> Data:
    if pinned(p) not in (None, 2, -2):
        raise UnsupportedError(f"linalg.cond is compiled for p=2 and p=-2, not for {p!r}. {WAY_OUT}")
    values = svdvals(x)
    ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return np.where(np.isnan(ratio) & ~np.isnan(x).any((-2, -1)), math.inf, ratio)[()]


def _as_floats(x: Data) -> Data:
    return x if x.dtype.kind == "f" else inexact(as_if_copied(x))


def _of_vectors(x: Data, order: Any, axes: tuple[int, ...]) -> Data:
    if isinstance(order, str):
        raise DomainError(f"linalg.norm: vectors have no norm of order {order!r}")
    if order in (None, 2):
        return np.sqrt(np.square(x).sum(axes))
    if math.isinf(order):
        return abs(x).max(axes, initial=0) if order > 0 else abs(x).min(axes)
    if order in (0, 1):
        return (abs(x) if order else x != 0).sum(axes, x.dtype)
    order = x.dtype.type(order)
    return (abs(x) ** float(order)).sum(axes) ** float(1 / order)


def _of_matrices(x: Data, order: Any, axes: tuple[int, ...]) -> Data:
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, axes)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if order == "nuc":
        return svdvals(matrices).sum(-1)
    if order not in (1, -1, 2, -2, math.inf, -math.inf):
        raise DomainError(f"linalg.norm: matrices have no norm of order {order!r}")
    sizes = svdvals(matrices) if abs(order) == 2 else abs(matrices).sum(-2 if abs(order) == 1 else -1)
    return sizes.max(-1, initial=0) if order > 0 else sizes.min(-1)


_SINGULAR_VALUES = "singular values, for the orders 2, -2 and `'nuc'` of matrices"


@implements(np.linalg.norm, host_step=_SINGULAR_VALUES)
def norm(x: Data, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Data:
    axes, order = axes_of("linalg.norm", axis, x), pinned(ord)
    if len(axes) not in (1, 2) and not (axis is None and order is None):
        raise DomainError(f"linalg.norm is taken over one axis or two, not over the axes {axes} of shape {x.shape}")
    result = (_of_matrices if len(axes) == 2 else _of_vectors)(_as_floats(x), order, axes)
    return with_axes_kept(result, axes, keepdims)


@implements(np.linalg.matrix_norm, host_step=_SINGULAR_VALUES)
def matrix_norm(x: Data, /, *, keepdims: bool = False, ord: Any = "fro") -> Data:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Data, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Data:
    axes = axes_of("linalg.vector_norm", axis, x)
    return with_axes_kept(_of_vectors(_as_floats(x), pinned(ord), axes), axes, keepdims)
