"""What NumPy's rules are written against: a handle on a value, and the builder that makes more of them.

A `Var` and the tracer of `jit` are both handles, so both follow one set of rules.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nbgraph.errors import SourceLine, users_line
from nbgraph.graph import Shape
from nbgraph.primitives import Node, Primitive, Value
from nbgraph.schedule import Output


class Handle:
    _is_scalar = False

    def __init__(self, builder: "Builder", value: Value) -> None:
        self._builder, self._value = builder, value

    @property
    def shape(self) -> Shape:
        return self._value.type.shape

    @property
    def dtype(self) -> np.dtype:
        return self._value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _apply(self, primitive: Primitive, *others: "Handle") -> "Handle":
        return self._builder._apply(primitive, self, *others)

    # NumPy tells apart what a pure graph does not. Only a tracer gives the next four a meaning.

    def _as_scalar(self) -> "Handle":
        """With no axes, NumPy would give this value as a scalar, not as an array."""
        return self

    def _scalar_if(self, other: "Handle") -> "Handle":
        """The methods of a NumPy scalar give scalars."""
        return self._as_scalar() if other._is_scalar else self

    def _laid_out_as(self, other: "Handle") -> "Handle":
        """NumPy would put this value into an `empty_like(other)`."""
        return self

    def _lies_in(self, order: str) -> bool:
        """Whether NumPy would have the elements contiguous in the order `"C"` or `"F"`."""
        return order == "C"


class Deferred(ABC):
    """A number whose value each call supplies."""

    _builder: "Builder"

    @abstractmethod
    def _sample(self) -> Any:
        """Its value in the call that is being traced. Only its type may be relied on."""

    @abstractmethod
    def _pinned(self) -> Any:
        """Its value, on which the trace is specialised from now on."""

    @abstractmethod
    def _as_handle(self, dtype: np.dtype) -> Handle: ...


class Builder(ABC):
    def __init__(self) -> None:
        self._lines: dict[int, SourceLine | None] = {}
        self._checks: dict[Node, Output] = {}  # callbacks that refuse what a node was given, at run time

    def _value(self, primitive: Primitive, *operands: Handle) -> Value:
        node = Node(primitive, [operand._value for operand in operands])
        self._lines[node.id] = users_line()
        return Value(node)

    @abstractmethod
    def _apply(self, primitive: Primitive, *operands: Handle) -> Handle: ...

    @abstractmethod
    def _capture(self, array: np.ndarray) -> Handle:
        """A plain array that an operator meets beside this builder's values."""
