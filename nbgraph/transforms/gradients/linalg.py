"""The gradients of sorting and factorisations. One that reads a triangle of its matrix has a gradient only there."""

from collections.abc import Callable
from typing import Any

from nbgraph.errors import UnsupportedError
from nbgraph.primitives import Put, Routine, Take
from nbgraph.transforms.gradients.rules import CUT_OFF, unbroadcast
from nbgraph.transforms.gradients.sweep import Pulled, Step, rule, through
from nbgraph.transforms.gradients.terms import Term, where


def _call(like: Routine, function: str, *operands: Term, **options: Any) -> list[Term]:
    routine = Routine(f"linalg.{function}", tuple(options.items()), reads=len(operands), line=like.line)
    return operands[0].tape.apply(routine, *operands)


def _as_rows(x: Term, like: Term) -> Term:
    """A vector for each matrix, as each of its rows."""
    return x.spread([like.ndim - 2], like.shape)


def _as_columns(x: Term, like: Term) -> Term:
    return x.spread([like.ndim - 1], like.shape)


def _below(x: Term) -> Term:
    """How far each element lies below the diagonal."""
    return x.tape.positions(x.shape, x.ndim - 2) - x.tape.positions(x.shape, x.ndim - 1)


def _lower_half(x: Term) -> Term:
    """The lower triangle, with half of the diagonal."""
    return where(_below(x) == 0, x * 0.5, where(_below(x) > 0, x, 0))


def _in_triangle(x: Term, is_upper: bool) -> Term:
    lower = _lower_half(x + x.mT)
    return lower.mT if is_upper else lower


def _spectral(diagonal: Term | None, couplings: Term, values: Term) -> Term:
    """Off the diagonal, the couplings over the gaps between the values."""
    gaps = _as_rows(values, couplings) - _as_columns(values, couplings)
    return where(_below(couplings) == 0, 0 if diagonal is None else _as_rows(diagonal, couplings), couplings / gaps)


def _solve(routine: Routine, step: Step) -> Pulled:
    a, b = step.operands[:2]
    pulled = _call(routine, "solve", a.mT, step.g)[0]
    return unbroadcast(-pulled @ step.y.mT, a.shape), unbroadcast(pulled, b.shape)


def _log_determinant(routine: Routine, a: Term, g: Term | None) -> Pulled:
    return [g and g.spread([a.ndim - 2, a.ndim - 1], a.shape) * _call(routine, "inv", a)[0].mT]


def _cholesky(routine: Routine, step: Step) -> Pulled:
    is_upper = dict(routine.options)["upper"]
    factor, g = (step.y, step.g.mT) if is_upper else (step.y.mT, step.g)
    half = _call(routine, "solve", factor, _lower_half(factor @ g))[0]
    return [_in_triangle(_call(routine, "solve", factor, half.mT)[0], is_upper)]


def _eigh(routine: Routine, step: Step) -> Pulled:
    (values, vectors, _), (by_values, by_vectors, _) = step.results, step.cotangents
    inner = _spectral(by_values, vectors.mT @ by_vectors if by_vectors else vectors.like(0), values)
    return [_in_triangle(vectors @ inner @ vectors.mT, dict(routine.options)["UPLO"].upper() == "U")]


def _singular_values(routine: Routine, step: Step) -> Pulled:
    u, _, vt, _ = _call(routine, "svd", step.operands[0], full_matrices=False, hermitian=False)
    return [(u * _as_rows(step.g, u)) @ vt]


def _svd(routine: Routine, step: Step) -> Pulled:
    (u, s, vt, _), (by_u, by_s, by_vt, _) = step.results, step.cotangents
    fewer, has_vectors = s.shape[-1], bool(by_u or by_vt)
    if dict(routine.options)["hermitian"] or (has_vectors and max(u.shape[-1], vt.shape[-2]) > fewer):
        raise UnsupportedError("linalg.svd has a gradient only with full_matrices=False and hermitian=False. Say so.")
    if not has_vectors:
        return _singular_values(routine, step)
    by_u, by_vt = by_u or u.like(0), by_vt or vt.like(0)
    left, right = u.mT @ by_u, vt @ by_vt.mT
    couplings = (left - left.mT) * _as_rows(s, left) + _as_columns(s, left) * (right - right.mT)
    total = u @ _spectral(by_s, couplings, s * s) @ vt
    if u.shape[-2] > fewer:
        total += ((by_u - u @ left) / _as_rows(s, u)) @ vt
    if vt.shape[-1] > fewer:
        total += u @ ((by_vt - right.mT @ vt) / _as_columns(s, vt))
    return [total]


def _rearranged(routine: Routine, step: Step) -> Pulled:
    """The element of each rank gets the cotangent of the result that has that rank. Equal ones rank as they lie."""
    (x, *_), axis = step.operands, dict(routine.options)["axis"]

    def by_rank(values: Term) -> list[Term]:
        order = values.apply(Routine("argsort", (("kind", "stable"), ("axis", axis)), reads=1, line=routine.line))
        return [order if each == axis else x.tape.positions(x.shape, each) for each in range(x.ndim)]

    ranked = step.g if routine.function == "sort" else step.g.apply(Take(x.ndim), *by_rank(step.y))
    return [x.like(0).apply(Put(x.ndim), ranked, *by_rank(x))]


GRADIENTS: dict[str, Callable[[Routine, Step], Pulled]] = {
    "sort": _rearranged,
    "partition": _rearranged,
    "linalg.solve": _solve,
    "linalg.inv": lambda routine, step: [-step.y.mT @ step.g @ step.y.mT],
    "linalg.det": lambda routine, step: _log_determinant(routine, step.operands[0], step.g * step.y),
    "linalg.slogdet": lambda routine, step: _log_determinant(routine, step.operands[0], step.cotangents[1]),
    "linalg.cholesky": _cholesky,
    "linalg.eigh": _eigh,
    "linalg.eigvalsh": lambda routine, step: through(
        lambda a, *_: _call(routine, "eigh", a, **dict(routine.options))[0], step
    ),
    "linalg.svd": _svd,
    "linalg.svdvals": _singular_values,
}


@rule(Routine)
def _routine(routine: Routine, step: Step) -> Pulled:
    if routine.function not in GRADIENTS:
        raise UnsupportedError(f"{routine.name} has no gradient. Use np.linalg.solve, eigh or svd. {CUT_OFF}")
    return GRADIENTS[routine.function](routine, step)
