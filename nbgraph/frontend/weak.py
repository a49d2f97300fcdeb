"""A Python number that a loop or a branch computes. Kernels do its arithmetic, and its type is as weak as Python's."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import DivisionError, DomainError, Error, RangeError
from nbgraph.frontend.handle import TRACED, Deferred, Handle, PlainArrayError
from nbgraph.frontend.numpy_rules import call_function, call_ufunc
from nbgraph.frontend.numpy_rules.operands import cast, converted, pinned, sample
from nbgraph.frontend.numpy_rules.positions import surely_lies_in
from nbgraph.frontend.numpy_rules.ufuncs import COMPARISONS
from nbgraph.loops.numbers import BOOL, INT64

_SMALL_STEP = 2**16  # a counter that moves by less would take days to overflow, so it goes unchecked
_LOWEST = -(2**63)
_AS_NUMPY = "For NumPy's arithmetic, start with a NumPy scalar such as np.int64(0) or np.float64(0)."

Fault = tuple[Any, type[Error], str]


def _operators(function: Callable[[Any, Any], Any], ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def apply(self: "WeakScalar", other: Any, *operands: Any) -> Any:
        if type(sample(other)) in (bool, int, float):
            return self._derive(function, ufunc, operands)
        return ufunc(*operands) if isinstance(other, Handle | Deferred | np.generic | np.ndarray) else NotImplemented

    return lambda self, other: apply(self, other, self, other), lambda self, other: apply(self, other, other, self)


def _unary(function: Callable[[Any], Any], ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self: self._derive(function, ufunc, (self,))


def _on_value(function: Any) -> Callable[..., Any]:
    return lambda self, *others, **keywords: function(self._pinned(), *others)


class WeakScalar(Deferred):
    """Held as a bool, an int64 or a float64. Where Python would raise an error or need more bits, a call raises one."""

    _can_be_pinned = False

    def __init__(self, handle: Handle, *, is_decidable: bool = False) -> None:
        self._builder, self._handle = handle._builder, handle
        self._is_decidable = is_decidable  # it follows from the sizes of selections, so a trace may depend on it

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._sample())

    def __repr__(self) -> str:
        return f"{TRACED} Python {self.__class__.__name__}"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def _sample(self) -> Any:
        return self._handle.dtype.type(1).item()

    def _pinned(self) -> Any:
        if self._is_decidable:
            return self._builder._decided("Using the size of a selection", self._handle)
        raise PlainArrayError(
            f"The value of {self!r} is needed, but a loop or a branch computes it, or a gradient is taken by it, so it "
            "is not known while compiling. Branch with ng.cond, use NumPy's functions (np.exp, np.logical_and and "
            "np.int64, not math.exp, `and` and int), and index a plain array with np.take."
        )

    def _as_handle(self, dtype: np.dtype) -> Handle:
        x: Any = self._handle
        if dtype.kind not in "iu" or dtype == x.dtype or x.dtype == BOOL:
            return cast(x, dtype)
        limits = np.iinfo(dtype)
        is_outside = ~((x > limits.min - 1) & (x < limits.max + 1))
        return _checked(cast(x, dtype), [(is_outside, RangeError, f"A Python number is out of bounds for {dtype}.")])

    def _derive(self, function: Callable[..., Any], ufunc: np.ufunc, numbers: Sequence[Any]) -> "WeakScalar":
        examples = [type(sample(number))(1) for number in numbers]
        if ufunc is np.power and type(numbers[1]) is int and numbers[1] < 0:
            examples[1] = -1
        dtype = np.result_type(*examples, function(*examples))
        operands = [converted(self._builder, number, dtype, ufunc.__name__) for number in numbers]
        result = _as_in_python(ufunc, numbers, operands)
        is_decidable = all(number._is_decidable for number in numbers if type(number) is WeakScalar)
        return WeakScalar(_checked(result, list(_faults(ufunc, numbers, operands, result))), is_decidable=is_decidable)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if any(isinstance(x, Handle) for x in (*operands, *keywords.get("out", ()))):
            return NotImplemented
        if "out" in keywords:
            return type(self._handle).__array_ufunc__(self._handle, ufunc, method, *operands, **keywords)  # type: ignore[attr-defined]
        return call_ufunc(ufunc, method, operands, keywords)

    def __array_function__(self, function: Any, types: Any, positional: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if any(issubclass(kind, Handle) for kind in types):
            return NotImplemented
        if function not in (np.where, np.clip):  # the others begin by making an array of each number
            positional = [x._handle if type(x) is WeakScalar else x for x in positional]
        return call_function(function, positional, keywords)

    def __copy__(self, memo: object = None) -> "WeakScalar":
        return self

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __deepcopy__ = __copy__
    __add__, __radd__ = _operators(operator.add, np.add)
    __sub__, __rsub__ = _operators(operator.sub, np.subtract)
    __mul__, __rmul__ = _operators(operator.mul, np.multiply)
    __truediv__, __rtruediv__ = _operators(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, np.floor_divide)
    __mod__, __rmod__ = _operators(operator.mod, np.remainder)
    __pow__, __rpow__ = _operators(operator.pow, np.power)
    __and__, __rand__ = _operators(operator.and_, np.bitwise_and)
    __or__, __ror__ = _operators(operator.or_, np.bitwise_or)
    __xor__, __rxor__ = _operators(operator.xor, np.bitwise_xor)
    __lshift__, __rlshift__ = _operators(operator.lshift, np.left_shift)
    __rshift__, __rrshift__ = _operators(operator.rshift, np.right_shift)
    __lt__, __gt__ = _operators(operator.lt, np.less)
    __le__, __ge__ = _operators(operator.le, np.less_equal)
    __eq__, __ne__ = _operators(operator.eq, np.equal)[0], _operators(operator.ne, np.not_equal)[0]
    __neg__, __pos__ = _unary(operator.neg, np.negative), _unary(operator.pos, np.positive)
    __abs__, __invert__ = _unary(abs, np.absolute), _unary(lambda number: ~+number, np.invert)
    __bool__, __index__, __int__, __float__ = map(_on_value, (bool, operator.index, int, float))
    __floor__, __ceil__, __trunc__ = map(_on_value, (math.floor, math.ceil, math.trunc))
    __complex__, __round__, __hash__, __array__ = map(_on_value, (complex, round, hash, np.array))


def _as_in_python(ufunc: np.ufunc, numbers: Sequence[Any], operands: Sequence[Any]) -> Any:
    """The operands are the numbers in their common dtype."""
    kinds = [type(sample(number)) for number in numbers]
    if ufunc is np.power and kinds[1] is float:  # for 0.5 NumPy takes the root, which keeps the sign of these two
        base, exponent = operands
        return np.where((exponent == 0.5) & ((base == 0) | np.isinf(base)), abs(base), base) ** exponent
    if ufunc in COMPARISONS and {*kinds} == {int, float} and not any(map(_is_small, numbers)):
        lost = _rounding_error(numbers[kinds.index(int)], operands[kinds.index(int)])
        is_tie = operands[0] == operands[1]
        operands = [np.where(is_tie, lost if kind is int else 0.0, x) for kind, x in zip(kinds, operands, strict=True)]
    return ufunc(*operands)


def _rounding_error(number: Any, rounded: Any) -> Any:
    """What an int has lost in becoming a float. Each of its halves becomes one exactly."""
    if type(number) is not WeakScalar:
        return float(pinned(number) - int(float(number))) if abs(number) > 2**53 else 0.0
    whole: Any = number._handle
    return ((whole >> 32 << 32) - rounded) + (whole & 0xFFFFFFFF)


def _faults(ufunc: np.ufunc, numbers: Sequence[Any], operands: Sequence[Any], result: Any) -> Iterator[Fault]:
    """The cases in which Python's answer is not NumPy's."""
    name, last = ufunc.__name__, numbers[-1]
    is_computed = type(last) is WeakScalar
    if ufunc in (np.divide, np.floor_divide, np.remainder) and (is_computed or not last):
        yield operands[1] == 0, DivisionError, f"{name}: a Python number is divided by zero."
    if ufunc in (np.left_shift, np.right_shift) and (is_computed or last < 0):
        yield operands[1] < 0, DomainError, f"{name}: a Python int is shifted by a negative count."
    if ufunc is np.power and result.dtype != INT64:
        is_lost = np.isfinite(operands[0]) & np.isfinite(operands[1]) & ~np.isfinite(result)
        yield is_lost, DomainError, "power: of two Python numbers, it is complex, infinite or too large."
    may_negate = ufunc in (np.negative, np.absolute) or (ufunc is np.floor_divide and (is_computed or last == -1))
    if may_negate and result.dtype == INT64 and not surely_lies_in(operands[0], _LOWEST + 1, np.inf):
        is_lost = (result == _LOWEST) & (operands[-1] < 0)
        yield is_lost, RangeError, f"{name}: a Python int needs more than 64 bits."
    is_counting = ufunc in (np.add, np.subtract) and any(_is_small(number) for number in numbers)
    if (
        result.dtype == INT64
        and ufunc in (np.add, np.subtract, np.multiply, np.power, np.left_shift)
        and not is_counting
    ):
        a, b = (x.astype(np.float64) for x in operands)
        estimate = a * np.exp2(np.minimum(b, 64)) if ufunc is np.left_shift else ufunc(a, b)
        yield abs(estimate - result) > 2.0**62, RangeError, f"{name}: a Python int needs more than 64 bits."


def _is_small(number: Any) -> bool:
    return type(sample(number)) is bool or (type(number) is not WeakScalar and bool(abs(number) < _SMALL_STEP))


def _checked(result: Handle, faults: Sequence[Fault]) -> Handle:
    builder = result._builder
    tokens = [builder._check(is_bad, error, f"{message} {_AS_NUMPY}") for is_bad, error, message in faults]
    builder._depend(result._value, tokens)
    return result
