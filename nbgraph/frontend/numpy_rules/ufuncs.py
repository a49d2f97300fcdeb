"""Elementwise functions. NumPy itself says which dtypes a ufunc computes in."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.errors import DomainError, DTypeError
from nbgraph.frontend.handle import Builder, Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import (
    Operand,
    broadcast,
    cast,
    common_dtype,
    converted,
    dtype_named,
    gather,
    in_range,
    integer,
    known,
    memory_order,
    pinned,
    sample,
)
from nbgraph.frontend.numpy_rules.registry import NO_VALUE, described, implements
from nbgraph.graph import Type
from nbgraph.loops.numbers import BOOL, FLOAT64, INT64
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives import Copy, Elementwise
from nbgraph.primitives.base import DTYPES, supported

UFUNCS = frozenset(row.reference for row in FUNCTIONS.values() if isinstance(row.reference, np.ufunc))
"""Those that are rows of the scalar table."""

_SUPPORTED = frozenset(DTYPES)
_POWER = np.power  # in a trace, reading an attribute of NumPy runs Python code
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def elementwise(function: str, *operands: Handle) -> Handle:
    """A row of the scalar table, on operands that have their dtypes already."""
    first, *others = broadcast(function, operands)
    return first._apply(Elementwise(function), *others)._as_scalar()


def gather_as(dtype: np.dtype, user: str, things: Sequence[Any]) -> list[Handle]:
    builder, operands = gather(user, things)
    return [converted(builder, operand, dtype, user) for operand in operands]


def promoted(function: str, things: Sequence[Any]) -> Handle:
    """A row that NumPy has no ufunc for. Where it is for floats only, other operands become float64."""
    _, operands = gather(function, things)
    dtype = common_dtype(operands)
    dtype = dtype if dtype.kind in FUNCTIONS[function].kinds else FLOAT64
    return elementwise(function, *gather_as(dtype, function, operands))


def loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Operand], dtype: Any = None, casting: Any = "same_kind"
) -> tuple[np.dtype, ...]:
    """The dtypes to which NumPy converts the operands."""
    kinds: list[Any] = [x.dtype if isinstance(x, Handle) else type(sample(x)) for x in operands]
    wanted = None if dtype is None else dtype_named(dtype, ufunc.__name__)
    try:
        resolved = _resolved(ufunc, wanted, casting, *kinds)
    except (TypeError, ValueError) as error:
        raise DTypeError(f"{ufunc.__name__}({described(operands)}): {error}") from None
    for each in () if _SUPPORTED.issuperset(resolved) else resolved:
        supported(each, f"{ufunc.__name__}({described(operands)})")
    return resolved[: ufunc.nin]


@functools.lru_cache(maxsize=1024, typed=True)  # the type `float` and the dtype float64 are equal
def _resolved(ufunc: np.ufunc, wanted: np.dtype | None, casting: Any, *kinds: Any) -> tuple[np.dtype, ...]:
    given = (*(BOOL if kind is bool else kind for kind in kinds), *[None] * ufunc.nout)
    resolved = ufunc.resolve_dtypes(given, signature=(*[None] * ufunc.nin, *[wanted] * ufunc.nout), casting=casting)
    return tuple(supported(each, "") if each in _SUPPORTED else each for each in resolved)


class Row(NamedTuple):
    primitive: Elementwise
    takes: np.dtype
    gives: np.dtype


@functools.lru_cache(maxsize=1024, typed=True)
def row_for(ufunc: np.ufunc, *kinds: Any) -> Row | None:
    """For these dtypes and types of Python numbers, if `apply_ufunc` would cast no array and apply just that row."""
    if ufunc not in UFUNCS or ufunc is _POWER or len(kinds) != ufunc.nin:
        return None
    try:
        *dtypes, _ = resolved = _resolved(ufunc, None, "same_kind", *kinds)
    except (TypeError, ValueError):
        return None
    arrays = [kind for kind in kinds if isinstance(kind, np.dtype)]
    may_pass_range = ufunc in COMPARISONS and len(arrays) < len(kinds)
    if len({*dtypes, *arrays}) > 1 or not _SUPPORTED.issuperset(resolved) or (may_pass_range and dtypes[0].kind != "f"):
        return None
    primitive = Elementwise(ufunc.__name__)
    return Row(primitive, dtypes[0], primitive.infer(*[Type((), dtype) for dtype in dtypes]).dtype)


def apply_ufunc(ufunc: np.ufunc, things: Sequence[Any], dtype: Any = None, casting: Any = "same_kind") -> Handle:
    name = ufunc.__name__
    builder, operands = gather(name, things)
    dtypes = loop_dtypes(ufunc, operands, dtype, casting)
    if ufunc in COMPARISONS and dtypes[0].kind in "iu" and any(map(_is_computed, operands)):  # it may be any int
        return apply_ufunc(ufunc, [converted(builder, x, INT64, name) if _is_computed(x) else x for x in operands])
    if ufunc in COMPARISONS and not all(isinstance(x, Handle) or in_range(x, dtypes[0]) for x in operands):
        return _compare_beyond_range(builder, ufunc, operands)
    if ufunc is _POWER:
        return _power(builder, operands, dtypes[0])
    given = [x for x in operands if isinstance(x, Handle)]
    shape = known(name, given[0].shape) if len(given) == 1 and given[0]._has_fixed_shape else ()
    arrays = [converted(builder, operand, each, name, shape) for operand, each in zip(operands, dtypes, strict=True)]
    return elementwise(name, *arrays) if len(set(dtypes)) == 1 else _compare_signs(ufunc, arrays)._as_one_loop(arrays)


def _is_computed(operand: Operand) -> bool:
    return isinstance(operand, Deferred) and not operand._can_be_pinned


def _compare_beyond_range(builder: Builder, ufunc: np.ufunc, operands: Sequence[Operand]) -> Handle:
    """Every element compares with such a number as 0 does."""
    x = next(operand for operand in operands if isinstance(operand, Handle))
    answer = ufunc(*(0 if operand is x else float(np.sign(pinned(operand))) for operand in operands))
    return elementwise("equal" if answer else "not_equal", x, x)


def _compare_signs(ufunc: np.ufunc, pair: Sequence[Handle]) -> Handle:
    """An int64 and a uint64 have no common dtype, yet NumPy compares them exactly."""
    signed = next(x for x in pair if x.dtype.kind == "i")
    as_unsigned = elementwise(ufunc.__name__, *(cast(x, np.dtype(np.uint64)) for x in pair))
    if ufunc(*(-1 if x is signed else 0 for x in pair)):
        return elementwise("logical_or", as_unsigned, apply_ufunc(np.less, [signed, 0]))
    return elementwise("logical_and", as_unsigned, apply_ufunc(np.greater_equal, [signed, 0]))


def _power(builder: Builder, operands: Sequence[Operand], dtype: np.dtype) -> Handle:
    if _is_computed(operands[1]):
        operands = [operands[0], converted(builder, operands[1], dtype, "power")]
    base = converted(builder, operands[0], dtype, "power")
    exponent = converted(builder, pinned(operands[1]), dtype, "power")
    number = None if isinstance(operands[1], Handle) else pinned(operands[1])
    if number is not None and number < 0 and dtype.kind != "f":
        raise DomainError(NEGATIVE_POWER)
    if number in (3, 4):
        square = elementwise("square", base)
        return elementwise("multiply", square, base if number == 3 else square)
    if number in _EASY_POWERS:
        return elementwise(_EASY_POWERS[number], base)
    if dtype.kind == "i" and number is None:
        return _checked_power(builder, *broadcast("power", [base, exponent]))
    result = elementwise("power", base, exponent)
    if dtype.kind == "f" and number is None and not exponent.ndim:  # NumPy's root shows at -0.0 and -inf
        return elementwise("where", apply_ufunc(np.equal, [exponent, 0.5]), elementwise("sqrt", base), result)
    return result


_EASY_POWERS = {-1: "reciprocal", 0.5: "sqrt", 1: "positive", 2: "square"}
NEGATIVE_POWER = "power: integers to negative integer powers are not allowed. Convert the base to a float dtype."


def _checked_power(builder: Builder, base: Handle, exponent: Handle) -> Handle:
    """The check is a step of its own, and the power may be computed or folded before it."""
    check = builder._check(apply_ufunc(np.less, [exponent, 0]), DomainError, NEGATIVE_POWER)
    result = elementwise("power", base, elementwise("relu", exponent))
    builder._depend(result._value, [check])
    return result._as_one_loop([base, exponent])


@implements(np.where)
def where(condition: Any, x: Any = NO_VALUE, y: Any = NO_VALUE, /) -> Any:
    if x is NO_VALUE:
        return np.nonzero(condition)
    if y is NO_VALUE:
        raise DomainError("where takes a condition alone, or with both x and y")
    builder, (test, *choices) = gather("where", [condition, x, y])
    dtype = common_dtype(choices)
    operands = [converted(builder, test, BOOL, "where"), *(converted(builder, c, dtype, "where") for c in choices)]
    first, *others = broadcast("where", operands)
    return first._apply(Elementwise("where"), *others)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Handle:
    """A Python integer that no element can pass is no bound at all."""
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise DomainError("clip: min and max are other names for a_min and a_max. Give the bounds in one way.")
    limits = {"maximum": min if a_min is None else a_min, "minimum": max if a_max is None else a_max}
    limits = {function: limit for function, limit in limits.items() if limit is not None}
    builder, (x, *bounds) = gather("clip", [a, *limits.values()])
    x = x if isinstance(x, Handle) else converted(builder, x, np.result_type(sample(x)), "clip")
    active = {
        function: bound
        for function, bound in zip(limits, bounds, strict=True)
        if isinstance(bound, Handle) or in_range(bound, x.dtype) or (pinned(bound) > 0) == (function == "maximum")
    }
    if not active:
        return x._apply(Copy(x.dtype))._as_one_loop([x])._as_scalar()
    dtype = common_dtype([x, *active.values()])
    operands = [converted(builder, each, dtype, "clip") for each in (x, *active.values())]
    result = operands[0]
    for function, bound in zip(active, operands[1:], strict=True):
        result = elementwise(function, result, bound)
    return result._as_one_loop(operands)


@implements(np.round, np.around)
def round_(a: Handle, decimals: int = 0, out: Any = None) -> Handle:
    places = integer("round", "decimals", decimals)
    if a.dtype.kind in "iu" and places >= 0:
        return a._apply(Copy(a.dtype))._as_scalar()
    if places == 0 or a.dtype.kind == "b":
        return apply_ufunc(np.rint, [a])
    there, back = (np.multiply, np.divide) if places > 0 else (np.divide, np.multiply)
    scale = math.prod([10.0] * min(abs(places), 309))  # rounded step by step, as NumPy's is
    rounded = apply_ufunc(back, [apply_ufunc(np.rint, [apply_ufunc(there, [a, scale])]), scale])
    return rounded._apply(Copy(a.dtype, memory_order("round", a, "A")))._as_fortran_as([a])._as_scalar()
