"""Python numbers in a trace. Arithmetic among them is recorded for the prelude, and asking for a value pins it."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules import call_function, call_ufunc
from nbgraph.frontend.numpy_rules.operands import cast, pinned
from nbgraph.frontend.tracing.trees import flatten, rebuild
from nbgraph.frontend.weak import WeakScalar
from nbgraph.loops.numbers import FLOAT64, INT64
from nbgraph.primitives.base import DTYPES

if TYPE_CHECKING:
    from nbgraph.frontend.tracing.trace import Trace

_MOST_RUN_TIME_INDICES = 64


def _is_scalar(thing: object) -> bool:
    kind = type(thing)
    return kind in (bool, int, float, TracedNumber) or (isinstance(thing, np.generic) and issubclass(kind, np.generic))


def _plain_if_past(thing: Any) -> Any:
    """A pinned number means the same after its trace, as it must where it has become the key of a cache."""
    return thing._number if type(thing) is TracedNumber and thing._is_pinned and not thing._builder.is_open else thing


def _is_carried(value: object) -> bool:
    return type(value) in (bool, int, float) or (isinstance(value, np.generic) and value.dtype in DTYPES)


def _operators(function: Callable[[Any, Any], Any], symbol: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def apply(self: "TracedNumber", other: Any, swap: bool) -> Any:
        if _is_scalar(other):
            return self._derive(function, f"{{}} {symbol} {{}}", (other, self) if swap else (self, other))
        if isinstance(other, Handle | Deferred | np.ndarray):
            return NotImplemented
        return function(other, self._pinned()) if swap else function(self._pinned(), other)

    return (lambda self, other: apply(self, other, False)), (lambda self, other: apply(self, other, True))


def _unary(function: Callable[[Any], Any], template: str) -> Callable[..., Any]:
    return lambda self: self._derive(function, template, (self,))


def _on_value(function: Any) -> Callable[..., Any]:
    return lambda self, *others: function(self._pinned(), *map(pinned, others))


class TracedNumber(Deferred):
    """A Python number, or a NumPy scalar that follows from such numbers alone."""

    _builder: "Trace"

    def __init__(self, trace: "Trace", name: str, value: Any, parameters: frozenset[str] = frozenset()) -> None:
        self._builder, self._name, self._number = trace, name, value
        self._parameters = parameters or frozenset([name])  # of the prelude, from which it follows

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the user's `isinstance(dt, float)` holds."""
        return type(self._number)

    def _sample(self) -> Any:
        return self._number

    def _pinned(self) -> Any:
        if self._is_pinned:
            return self._number
        prelude, value, self._is_pinned = self._builder.open_prelude(self), self._number, True
        prelude.specialised |= self._parameters
        if value == 0 or value != value:  # `==` confuses the zeros, and knows no NaN
            prelude.require(f"repr({self._name}) == {prelude.constant(repr(value))}")
        else:
            prelude.require(f"{self._name} == {prelude.constant(value)}")
        return value

    def _as_handle(self, dtype: np.dtype) -> Handle:
        trace, name, kind = self._builder, self._name, type(self._number)
        if dtype.kind == "f":
            return cast(trace.number_input(name if kind is float else f"float({name})", FLOAT64), dtype)
        if dtype.kind == "b":
            return cast(trace.number_input(name if kind is bool else f"bool({name})", INT64), dtype)
        whole = name if kind is int else f"int({name})"
        trace.open_prelude(self).require(f"{np.iinfo(dtype).min} <= {whole} <= {np.iinfo(dtype).max}")
        given = trace.number_input(whole, INT64)
        trace.integers[given._value] = self
        return cast(given, dtype)

    def _converted(self, kind: type) -> Any:
        return self._derive(kind, f"{self._builder.open_prelude(self).constant(kind)}({{}})", (self,))

    def _as_index(self, extent: int | None) -> int | Handle:
        """It stays a run-time value only if that is likely to spare traces: not as `n - 1` beside `range(n)`."""
        trace, prelude = self._builder, self._builder.open_prelude(self)
        is_settled = self._parameters <= prelude.specialised or len(trace.numbers) > _MOST_RUN_TIME_INDICES
        if is_settled or extent is None:
            return int(self._pinned())
        if not -extent <= self._number < extent:  # which is no error in a body that does not run
            return self._as_handle(INT64) if trace._is_in_body else int(self._pinned())
        prelude.require(f"{-extent} <= {self._name} < {extent}")
        index = self._as_handle(INT64)
        trace._facts.promise(index._value, -extent, extent - 1)
        return index

    def _derive(self, function: Callable[..., Any], template: str, operands: Sequence[Any]) -> Any:
        operands = [_plain_if_past(operand) for operand in operands]
        if not (traced := [operand for operand in operands if type(operand) is TracedNumber]):
            return function(*operands)
        prelude, value = traced[0]._builder.open_prelude(*operands), None
        try:
            value = function(*(x._number if type(x) is TracedNumber else x for x in operands))
        finally:
            if not _is_carried(value):  # an error, which the user may catch, or a complex number
                for operand in operands:
                    pinned(operand)
        if not _is_carried(value):
            return value
        name = prelude.assign(
            template.format(*(x._name if type(x) is TracedNumber else prelude.constant(x) for x in operands))
        )
        if function is operator.pow:  # the one operator whose result's type depends on values
            prelude.require(f"type({name}) is {prelude.constant(type(value))}")
        result = TracedNumber(
            traced[0]._builder, name, value, frozenset(each for x in traced for each in x._parameters)
        )
        result._is_pinned = all(operand._is_pinned for operand in traced)
        return result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if any(isinstance(x, Handle) for x in (*operands, *keywords.get("out", ()))):
            return NotImplemented
        is_scalar = all(map(_is_scalar, operands))
        if is_scalar and method == "__call__" and not keywords:
            call = f"{self._builder.open_prelude(self).constant(ufunc)}({', '.join(['{}'] * len(operands))})"
            return self._derive(ufunc, call, operands)
        for target in keywords.get("out", ()):  # so that the write is refused if its target outlives the call
            self._builder._capture(target)
        if is_scalar or "out" in keywords:
            return getattr(ufunc, method)(*map(pinned, operands), **keywords)
        return call_ufunc(ufunc, method, operands, keywords)

    def __array_function__(self, function: Any, types: Any, positional: Sequence[Any], keywords: dict[str, Any]) -> Any:
        leaves: list[Any] = []
        tree = flatten((tuple(positional), keywords), leaves)
        is_traced = any(isinstance(leaf, Handle | WeakScalar) for leaf in leaves)  # if in a list, NumPy has not seen it
        if is_traced and not {TracedNumber, np.ndarray}.issuperset(types):
            return NotImplemented
        if is_traced or (function in (np.where, np.clip) and any(type(x) is np.ndarray for x in leaves)):
            return call_function(function, positional, keywords)
        positional, keywords = rebuild(tree, map(pinned, leaves))
        return function(*positional, **keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._pinned(), dtype)

    def __bool__(self) -> bool:
        """A branch depends on the outcome alone, so `if dt > 0` serves every positive `dt`."""
        outcome = bool(self._number)
        self._builder.open_prelude(self).require(self._name if outcome else f"not {self._name}")
        return outcome

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._number, name):
            raise AttributeError(name)
        return getattr(self._number if name in ("dtype", "shape", "ndim", "size") else self._pinned(), name)

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        return self._power(exponent) if modulus is None else pow(*map(pinned, (self, exponent, modulus)))

    def __copy__(self, memo: object = None) -> "TracedNumber":
        return self

    def __repr__(self) -> str:
        return repr(self._pinned() if self._builder.is_open else self._number)

    __deepcopy__ = __copy__
    __add__, __radd__ = _operators(operator.add, "+")
    __sub__, __rsub__ = _operators(operator.sub, "-")
    __mul__, __rmul__ = _operators(operator.mul, "*")
    __truediv__, __rtruediv__ = _operators(operator.truediv, "/")
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, "//")
    __mod__, __rmod__ = _operators(operator.mod, "%")
    _power, __rpow__ = _operators(operator.pow, "**")
    __and__, __rand__ = _operators(operator.and_, "&")
    __or__, __ror__ = _operators(operator.or_, "|")
    __xor__, __rxor__ = _operators(operator.xor, "^")
    __lshift__, __rlshift__ = _operators(operator.lshift, "<<")
    __rshift__, __rrshift__ = _operators(operator.rshift, ">>")
    __lt__, __gt__ = _operators(operator.lt, "<")
    __le__, __ge__ = _operators(operator.le, "<=")
    __eq__, __ne__ = _operators(operator.eq, "==")[0], _operators(operator.ne, "!=")[0]
    __neg__, __pos__ = _unary(operator.neg, "-{}"), _unary(operator.pos, "+{}")
    __abs__, __invert__ = _unary(abs, "abs({})"), _unary(operator.invert, "~{}")
    __index__, __int__, __float__, __complex__ = map(_on_value, (operator.index, int, float, complex))
    __round__, __floor__, __ceil__, __trunc__ = map(_on_value, (round, math.floor, math.ceil, math.trunc))
    __hash__, __str__, __format__, __divmod__ = map(_on_value, (hash, str, format, divmod))
    __rdivmod__ = _on_value(lambda value, other: divmod(other, value))
