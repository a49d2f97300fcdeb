"""The syntax in which gradient rules are written. It is as strict as the primitives: nothing broadcasts by itself."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import InternalError
from nbgraph.graph import Type
from nbgraph.primitives import (
    Absorbing,
    Broadcast,
    Cast,
    Concatenate,
    Elementwise,
    Full,
    Index,
    Input,
    Iota,
    Matmul,
    Node,
    Primitive,
    Reduce,
    Reshape,
    Transpose,
    Value,
    ViewPrimitive,
)
from nbgraph.primitives.differential import Emit


class Tape:
    """Where the nodes of a gradient go."""

    def __init__(self, emit: Emit, *, is_masked: bool = False) -> None:
        self.emit = emit
        self.is_masked = is_masked  # the sweep has passed a `where`, so a cotangent may be 0 for what was not picked
        self.origin: Node | None = None  # the node on whose behalf others are made now
        self.effects: list[Value] = []  # the host steps and checks that users' rules have made

    def is_fixed(self, value: Value) -> bool:
        """Whether a rule may build on its extents."""
        return value.type.is_concrete

    def call(self, function: Callable[..., Any], terms: Sequence["Term"]) -> list["Term | None"]:
        """Runs a user's rule, which takes and gives the front end's handles."""
        raise InternalError("A user's gradient is met after its graph was built")

    @contextlib.contextmanager
    def on_behalf_of(self, node: Node) -> Iterator[None]:
        outer, self.origin = self.origin, node
        try:
            yield
        finally:
            self.origin = outer

    def apply(self, primitive: Primitive, *operands: "Term") -> list["Term"]:
        return self.terms(self.emit(primitive, [x.value for x in operands]).outputs)

    def terms(self, values: Iterable[Value]) -> list["Term"]:
        return [Term(self, value) for value in values]

    def full(self, number: Any, shape: Sequence[int], dtype: np.dtype) -> "Term":
        return self.apply(Full.of(np.asarray(number, dtype), tuple(shape)))[0]

    def input(self, declared: Type) -> "Term":
        return self.apply(Input(declared))[0]

    def positions(self, shape: Sequence[int], axis: int) -> "Term":
        """Each element's index along the axis."""
        counted = self.apply(Iota(shape[axis]))[0]
        return counted.reshape([n if each == axis else 1 for each, n in enumerate(shape)]).broadcast(shape)


def _binary(function: str, *, swap: bool = False) -> Callable[["Term", "Term | float"], "Term"]:
    return lambda self, other: self.like(other).map(function, self) if swap else self.map(function, other)


class Term:
    """A value on a tape. `*` and `/` keep a zero beside NaN and inf, so that what was not picked stays out."""

    __slots__ = ("tape", "value")

    def __init__(self, tape: Tape, value: Value) -> None:
        self.tape, self.value = tape, value

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.type.extents

    @property
    def dtype(self) -> np.dtype:
        return self.value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def number(self) -> Any:
        """What all its elements are, if that is plain to see."""
        source = self.value.node.operation
        return source.value if isinstance(source, Full) else None

    def apply(self, primitive: Primitive, *others: "Term") -> "Term":
        if isinstance(primitive, ViewPrimitive) and not others and self.number is not None:
            return self.tape.full(self.number, primitive.infer(self.value.type).extents, self.dtype)
        return self.tape.apply(primitive, self, *others)[0]

    def like(self, other: "Term | float") -> "Term":
        """A number gets this term's shape and dtype."""
        if isinstance(other, Term):
            return other
        if self.tape.is_fixed(self.value):
            return self.tape.full(other, self.shape, self.dtype)
        return self.tape.full(other, (), self.dtype).apply(Broadcast(None), self)

    def map(self, function: str, *others: "Term | float") -> "Term":
        return self.apply(Elementwise(function), *map(self.like, others))

    def _scaled(self, function: str, other: "Term") -> "Term":
        if other.number == 1:
            return self
        is_harmless = other.number is not None and 0 < abs(other.number) < math.inf
        return self.apply((Elementwise if is_harmless else Absorbing)(function), other)

    def __mul__(self, other: "Term | float") -> "Term":
        other = self.like(other)
        return self._scaled("multiply", other) if self.number is None else other._scaled("multiply", self)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self._scaled("divide", self.like(other))

    def __neg__(self) -> "Term":
        return self.map("negative")

    def __matmul__(self, other: "Term") -> "Term":
        return self.apply(Matmul(), other)

    __rmul__ = __mul__
    __add__ = __radd__ = _binary("add")
    __sub__, __rsub__, __pow__ = _binary("subtract"), _binary("subtract", swap=True), _binary("power")
    __lt__, __gt__ = _binary("less"), _binary("greater")
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]

    def astype(self, dtype: np.dtype) -> "Term":
        return self if dtype == self.dtype else self.apply(Cast(dtype))

    def reshape(self, shape: Iterable[int]) -> "Term":
        return self if (extents := tuple(shape)) == self.shape else self.apply(Reshape(extents))

    def broadcast(self, shape: Iterable[int]) -> "Term":
        return self if (extents := tuple(shape)) == self.shape else self.apply(Broadcast(extents))

    def transpose(self, axes: Iterable[int]) -> "Term":
        return self if (order := tuple(axes)) == tuple(range(self.ndim)) else self.apply(Transpose(order))

    @property
    def mT(self) -> "Term":
        return self.transpose([*range(self.ndim - 2), self.ndim - 1, self.ndim - 2])

    def along(self, axis: int, item: int | slice) -> "Term":
        axis %= self.ndim
        return self.apply(Index.of(tuple(item if each == axis else slice(None) for each in range(self.ndim))))

    def flip(self, axis: int) -> "Term":
        return self.along(axis, slice(None, None, -1))

    def sum(self, axes: Iterable[int]) -> "Term":
        """Of bools, whether any holds."""
        return self.apply(Reduce("sum", summed)) if (summed := tuple(axes)) else self

    def spread(self, axes: Sequence[int], shape: Sequence[int]) -> "Term":
        """Repeated along these axes of the shape, which it lacks."""
        return self.reshape(1 if axis in axes else n for axis, n in enumerate(shape)).broadcast(shape)


def where(condition: Term, if_true: Term | float, if_false: Term | float) -> Term:
    """One of the two choices must be a term."""
    model = next(choice for choice in (if_true, if_false) if isinstance(choice, Term))
    return condition.apply(Elementwise("where"), model.like(if_true), model.like(if_false))


def concatenate(parts: Sequence[Term], axis: int) -> Term:
    first, *others = [part for part in parts if part.shape[axis]] or parts[:1]
    return first.apply(Concatenate(axis), *others) if others else first
