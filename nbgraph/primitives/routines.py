"""NumPy's own sorting and LAPACK routines as host steps. One is plain data: a name and its keywords."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, LinAlgError, ShapeError
from nbgraph.graph import Shape, Type
from nbgraph.loops.numbers import INT64
from nbgraph.primitives.base import agreed, broadcast_shape, listed
from nbgraph.primitives.hosted import Arrays, Hosted


def _like(x: Type, *shapes: Shape) -> list[Type]:
    return [Type(shape, x.dtype) for shape in shapes]


def _matrices(x: Type) -> tuple[Shape, int | None, int | None, int | None]:
    """The stack's shape, the rows, the columns, and the fewer of those two."""
    if len(x.shape) < 2:
        raise LinAlgError(f"shape {x.shape} is no matrix, nor a stack of them. Add an axis.")
    rows, columns = x.shape[-2:]
    return x.shape[:-2], rows, columns, None if rows is None or columns is None else min(rows, columns)


def _square(x: Type) -> Shape:
    _, rows, columns, fewer = _matrices(x)
    if fewer is not None and rows != columns:
        raise LinAlgError(f"the last two axes of shape {x.shape} must be equally long. For others, see lstsq and pinv.")
    return x.shape


def _equations(a: Type, b: Type) -> None:
    if len({_matrices(a)[1], _matrices(b)[1]} - {None}) > 1:
        raise ShapeError(f"shapes {listed([a.shape, b.shape])} must have equally many rows")


def _solve(a: Type, b: Type) -> list[Type]:
    stacks = [_square(a)[:-2], b.shape[:-2]]
    _equations(a, b)
    return _like(a, (*broadcast_shape("the stacks", stacks), *b.shape[-2:]))


def _qr(a: Type, mode: str) -> list[Type]:
    stack, rows, columns, fewer = _matrices(a)
    inner = rows if mode == "complete" else fewer
    return _like(a, (*stack, rows, inner), (*stack, inner, columns))[mode == "r" :]


def _svd(a: Type, full_matrices: bool, hermitian: bool) -> list[Type]:
    stack, rows, columns, fewer = _matrices(a)
    left, right = (rows, columns) if full_matrices else (fewer, fewer)
    return _like(a, (*stack, rows, left), (*stack, fewer), (*stack, right, columns))


def _lstsq(a: Type, b: Type, rcond: float | None) -> list[Type]:
    _equations(a, b)
    (_, rows, columns, fewer), sides = _matrices(a), b.shape[-1]
    residuals = None if fewer is None else 0 if rows == fewer else sides
    return [*_like(a, (columns, sides), (residuals,)), Type((), np.dtype(np.int32)), *_like(a, (fewer,))]


def _partition(x: Type, kth: tuple[int, ...], axis: int) -> list[Type]:
    if (extent := x.shape[axis]) and not all(-extent <= each < extent for each in kth):
        raise DomainError(f"kth {kth} is out of bounds for axis {axis} of shape {x.shape}")
    return [x]


ROUTINES: dict[str, Callable[..., Sequence[Type]]] = {
    "sort": lambda x, **options: [x],
    "argsort": lambda x, **options: [Type(x.shape, INT64)],
    "partition": _partition,
    "argpartition": lambda x, **options: [Type(_partition(x, **options)[0].shape, INT64)],
    "lexsort": lambda *keys, axis: [Type(agreed("the keys", [key.shape for key in keys]), INT64)],
    "linalg.solve": _solve,  # the right side is a matrix
    "linalg.inv": lambda a: _like(a, _square(a)),
    "linalg.det": lambda a: _like(a, _square(a)[:-2]),
    "linalg.slogdet": lambda a: _like(a, _square(a)[:-2]) * 2,
    "linalg.cholesky": lambda a, upper: _like(a, _square(a)),
    "linalg.eigh": lambda a, UPLO: _like(a, _square(a)[:-1], a.shape),
    "linalg.eigvalsh": lambda a, UPLO: _like(a, _square(a)[:-1]),
    "linalg.qr": _qr,
    "linalg.svd": _svd,
    "linalg.svdvals": lambda a: _like(a, (*a.shape[:-2], _matrices(a)[3])),
    "linalg.pinv": lambda a, **options: _like(a, (*a.shape[:-2], *_matrices(a)[2:0:-1])),
    "linalg.lstsq": _lstsq,  # of two matrices
}
"""The types of each one's results, by its name in NumPy. The operands of `linalg` share one float dtype."""


@dataclass(frozen=True, eq=False)
class Routine(Hosted):
    """`numpy.<function>(*operands, **options)`."""

    function: str
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def name(self) -> str:
        return self.function

    def made(self, *operands: Type) -> tuple[Type, ...]:
        try:
            return tuple(ROUTINES[self.function](*operands[: self.reads], **dict(self.options)))
        except (LinAlgError, ShapeError, DomainError) as error:
            raise type(error)(f"{self.name}: {error.args[0]}") from None

    def run(self, operands: Arrays, results: Arrays) -> None:
        if self.function in ("sort", "partition") and operands[0].strides == results[0].strides:
            results[0][...] = operands[0]  # the one copy, which NumPy's function would make elsewhere
            getattr(results[0], self.function)(**dict(self.options))
            return
        arguments = [operands] if self.function == "lexsort" else operands
        try:
            with np.errstate(all="ignore"):
                returned = operator.attrgetter(self.function)(np)(*arguments, **dict(self.options))
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"{self.name}: {error}", self.line) from None
        for result, array in zip(results, returned if isinstance(returned, tuple) else [returned], strict=True):
            result[...] = array if np.size(array) else 0  # `lstsq` has no residuals unless the rank is full
