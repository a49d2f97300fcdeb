"""The primitives that read no other value's elements."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nbgraph.errors import GraphError, InternalError
from nbgraph.graph import Type
from nbgraph.loops.building import uniform
from nbgraph.loops.tensors import Blank, Given, View
from nbgraph.memory.layout import Layout, native
from nbgraph.memory.order import Order
from nbgraph.primitives.base import Primitive


@dataclass(frozen=True, eq=False)
class Input(Primitive):
    """An array that each call supplies. Its layout, and with that its byte order, is known once a call is."""

    type: Type
    copy: bool = False  # into the arena, before anything reads it
    layout: Layout | None = None

    is_pure = False

    @property
    def name(self) -> str:
        return "copy_input" if self.copy else "input"

    def infer(self, *operands: Type) -> Type:
        return self.type

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        raise GraphError(f"The value depends on an input of type {self.type}, for which no array is given")

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        if self.layout is None:
            raise InternalError("An input is lowered before its layout is known")
        return View(Given(result.extents, result.dtype, ()), self.layout)


class State(Protocol):
    @property
    def value(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Stateful(Input):
    """An input whose array comes from a shared value and not from the caller."""

    state: State

    @property
    def name(self) -> str:
        return "shared"

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.asarray(self.state.value, self.type.dtype)


@dataclass(frozen=True, eq=False)
class Held(Primitive):
    """A user's array, read where it lies on each call."""

    array: np.ndarray

    def infer(self, *operands: Type) -> Type:
        return Type(self.array.shape, native(self.array.dtype))

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.asarray(self.array, native(self.array.dtype))

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return View(
            Given(result.extents, result.dtype, (), self.array, isinstance(self, Constant)), Layout.of(self.array)
        )


class Constant(Held):
    """An array that nobody else can change, so that what follows from it may be computed once."""


@dataclass(frozen=True)
class Full(Primitive):
    """One number at every position."""

    type: Type
    bits: bytes  # so that 0.0 differs from -0.0, and NaN equals itself

    @classmethod
    def of(cls, value: np.generic | np.ndarray, shape: tuple[int, ...] = ()) -> "Full":
        return cls(Type(shape, value.dtype), value.tobytes())

    @property
    def value(self) -> np.generic:
        return np.frombuffer(self.bits, self.type.dtype)[0]  # type: ignore[no-any-return]

    def infer(self, *operands: Type) -> Type:
        return self.type

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.value, self.type.extents)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return uniform(self.value, result.extents)


@dataclass(frozen=True)
class Empty(Primitive):
    """Memory for a loop or a branch to fill."""

    type: Type

    is_pure = False

    def infer(self, *operands: Type) -> Type:
        return self.type

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.zeros(self.type.extents, self.type.dtype)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return Blank(result.extents, result.dtype, ()).whole()
