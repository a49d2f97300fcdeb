"""The few instructions that a back end implements, and the arithmetic syntax that formulas use to reach them."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

BOOL: np.dtype = np.dtype(np.bool_)
INT64: np.dtype = np.dtype(np.int64)
FLOAT64: np.dtype = np.dtype(np.float64)


class Machine(Protocol):
    """Emits instructions on values of its own kind. Operands share one dtype, but for the condition of `where`.

    | instruction | rule |
    |---|---|
    | add subtract multiply negative | IEEE 754, rounded once each; integers wrap |
    | divide sqrt fabs floor ceil trunc rint copysign | IEEE 754, floats only |
    | fma | `a*b + c`, rounded once or twice |
    | less less_equal equal not_equal | only `not_equal` holds for NaN |
    | and or xor invert where | |
    | quotient | of integers, truncated; the divisor is neither 0 nor -1 |
    | shift_left shift_right | by less than the width |
    | integer_power | wraps; the exponent is not negative |
    | gcd | of unsigned integers; that of 0 and 0 is 0 |
    | cast | as in C, but any nonzero number is true |
    | reinterpret | the bits of a float as the signed integer of its width, or the other way |

    Any other name is the function of C's math library that has that name.
    """

    def constant(self, value: float, dtype: np.dtype) -> Any: ...

    def instruction(self, name: str, dtype: np.dtype, operands: "tuple[Number, ...]") -> Any: ...


def _binary(name: str, dtype: np.dtype | None = None, *, swap: bool = False) -> "Callable[[Any, Any], Number]":
    def method(self: "Number", other: "Number | float") -> "Number":
        a, b = self, self.like(other)
        return b.apply(name, a, dtype=dtype) if swap else a.apply(name, b, dtype=dtype)

    return method


class Number:
    """A value inside a kernel. Each operator emits one instruction, and a Python number takes the other's dtype."""

    __slots__ = ("dtype", "machine", "raw")

    def __init__(self, machine: Machine, raw: Any, dtype: np.dtype) -> None:
        self.machine, self.raw, self.dtype = machine, raw, dtype

    @classmethod
    def constant(cls, machine: Machine, value: float, dtype: np.dtype) -> "Number":
        return cls(machine, machine.constant(value, dtype), dtype)

    @property
    def kind(self) -> str:
        return self.dtype.kind

    def like(self, other: "Number | float") -> "Number":
        return other if isinstance(other, Number) else Number.constant(self.machine, other, self.dtype)

    def apply(self, name: str, *others: "Number | float", dtype: np.dtype | None = None) -> "Number":
        dtype = self.dtype if dtype is None else dtype
        return Number(self.machine, self.machine.instruction(name, dtype, (self, *map(self.like, others))), dtype)

    def astype(self, dtype: np.dtype) -> "Number":
        return self if dtype == self.dtype else self.apply("cast", dtype=dtype)

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("multiply")
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swap=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swap=True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lt__, __gt__ = _binary("less", BOOL), _binary("less", BOOL, swap=True)
    __le__, __ge__ = _binary("less_equal", BOOL), _binary("less_equal", BOOL, swap=True)
    __eq__, __ne__ = _binary("equal", BOOL), _binary("not_equal", BOOL)  # type: ignore[assignment]

    def __neg__(self) -> "Number":
        return self.apply("negative")

    def __invert__(self) -> "Number":
        return self.apply("invert")


def where(condition: Number, if_true: Number | float, if_false: Number | float) -> Number:
    """One of the two choices must be a `Number`."""
    model = next(choice for choice in (if_true, if_false) if isinstance(choice, Number))
    return condition.apply("where", model.like(if_true), model.like(if_false), dtype=model.dtype)
