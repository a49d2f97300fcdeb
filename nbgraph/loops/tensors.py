"""The normal form that every primitive lowers to, and that fusion works on.

A computed tensor is a C-ordered array that may never come to exist. Reshapes, transposes, broadcasts and slices
have all become the layout through which an operand is read.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from nbgraph.memory.layout import Layout
from nbgraph.memory.order import dense

_serials = itertools.count()


class View(NamedTuple):
    """Elements of a tensor. The layout counts bytes from the tensor's first element."""

    base: "Tensor"
    layout: Layout


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple[int, ...]
    dtype: np.dtype
    operands: tuple[View, ...]
    after: "tuple[Tensor, ...]" = field(default=(), kw_only=True)  # not read, but finished first
    serial: int = field(default_factory=_serials.__next__, kw_only=True)  # larger than any operand's

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def root(self) -> "Tensor":
        """The tensor whose memory it lies in."""
        return self

    def whole(self) -> View:
        return View(self, dense(self.shape, self.dtype, tuple(range(len(self.shape)))))


@dataclass(frozen=True, eq=False)
class Given(Tensor):
    """Memory that exists before the first step: an input or, with `array`, one that the program holds."""

    array: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Uniform(Tensor):
    """One number, which kernels hold as a constant."""

    value: np.generic


@dataclass(frozen=True, eq=False)
class Map(Tensor):
    """A scalar function of operands that have this shape."""

    function: str


@dataclass(frozen=True, eq=False)
class Fold(Tensor):
    """A reduction of operands that have this shape, followed by the axes to reduce."""

    reduction: str

    @property
    def length(self) -> int:
        """How many elements each result takes in."""
        return math.prod(self.operands[0].layout.shape[len(self.shape) :])


@dataclass(frozen=True, eq=False)
class Join(Tensor):
    """Operands one after the other along an axis."""

    axis: int


@dataclass(frozen=True, eq=False)
class Alias(Tensor):
    """Its operand's memory, from the time of a step of its own. Views of it count bytes as views of `memory` do."""

    memory: Tensor

    @property
    def root(self) -> Tensor:
        return self.memory


@dataclass(frozen=True, eq=False)
class Write(Map):
    """A map that is stored over `target`. Views of it count bytes as views of the target's tensor do."""

    target: View

    @property
    def root(self) -> Tensor:
        return self.target.base


class Action(Protocol):
    """Python code among the kernels."""

    keeps: bool  # it may hold on to its operands
    adopts: bool  # it returns its one result, and is given no memory for that
    writes_operands: bool  # nothing stops it, so that a check may name it

    def run(self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> np.ndarray | None: ...


@dataclass(frozen=True, eq=False)
class Run(Tensor):
    """A host step. It has no elements, and serves as the token by which others wait for it."""

    action: Action


@dataclass(frozen=True, eq=False)
class Produced(Tensor):
    """What the `Run` that it comes after fills in. It may take the memory of that run's operand `overwrites`."""

    overwrites: int | None = None
