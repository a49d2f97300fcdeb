"""The normal form that every primitive lowers to, and that fusion works on.

A computed tensor is a C-ordered array that may never come to exist. Reshapes, transposes, broadcasts and slices
have all become the layout through which an operand is read.

Tensors never change. They are not frozen only because that makes each three times as slow to build.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from nbgraph.memory.layout import Layout
from nbgraph.memory.order import dense

_serials = itertools.count()


class View(NamedTuple):
    """Elements of a tensor. The layout counts bytes from the tensor's first element."""

    base: "Tensor"
    layout: Layout


@dataclass(eq=False)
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
        return View(self, dense(self.shape, self.dtype))


@dataclass(eq=False)
class Given(Tensor):
    """Memory that exists before the first step: an input or, with `array`, one that the program holds."""

    array: np.ndarray | None = None
    is_constant: bool = False  # the array never changes


@dataclass(eq=False)
class Uniform(Tensor):
    """One number, which kernels hold as a constant."""

    value: np.generic


class Position(Tensor):
    """No memory: what is read is the number of the byte itself. Only a `Map` reads it."""


class Blank(Tensor):
    """Memory that has no contents before its first successor."""


class Computed(Tensor):
    """What fusion either stores or inlines."""


class Pick(Computed):
    """The elements of its first operand, each taken from as many bytes further on as its second one says."""


@dataclass(eq=False)
class Map(Computed):
    """A scalar function of operands that have this shape."""

    function: str


@dataclass(eq=False)
class Fold(Computed):
    """A reduction of operands that have this shape, followed by the axes to reduce."""

    reduction: str
    length: int = field(init=False)  # how many elements each result takes in

    def __post_init__(self) -> None:
        self.length = math.prod(self.operands[0].layout.shape[len(self.shape) :])


@dataclass(eq=False)
class Join(Computed):
    """Operands one after the other along an axis."""

    axis: int

    @functools.cached_property
    def _edges(self) -> list[int]:
        return [0, *itertools.accumulate(layout.shape[self.axis] for _, layout in self.operands)]

    def parts_between(self, low: int, high: int) -> list[tuple[View, range]]:
        """The operands that have any of the indices from `low` to `high` inclusive, each with all of its own."""
        edges = self._edges
        met = range(max(bisect.bisect_right(edges, low) - 1, 0), min(bisect.bisect_right(edges, high), len(edges) - 1))
        return [(self.operands[at], span) for at in met if (span := range(edges[at], edges[at + 1]))]


@dataclass(eq=False)
class Alias(Tensor):
    """Its operand's memory, from the time of a step of its own. Views of it count bytes as views of `memory` do."""

    memory: Tensor

    @property
    def root(self) -> Tensor:
        return self.memory


@dataclass(eq=False, kw_only=True)
class Successor(Tensor):
    """The memory of `target`'s tensor, once a step has changed it there. Views of the two count bytes alike."""

    target: View
    memory: Tensor

    @property
    def root(self) -> Tensor:
        return self.memory


@dataclass(eq=False, kw_only=True)
class Write(Successor, Map):
    """A map that is stored over its target.

    If it `is_shifted`, its last operand is none of the function's, but says as for a `Pick` where each element goes,
    and where an operand that is the target is read. Along the `serial_axes`, an element may be one that was written
    before, so they run in order.
    """

    is_shifted: bool = False
    serial_axes: tuple[int, ...] = ()

    @classmethod
    def over(cls, target: View, function: str, operands: tuple[View, ...], **details: Any) -> "Write":
        shape, dtype = target.layout.shape, target.layout.dtype
        return cls(shape, dtype, operands, function, target=target, memory=target.base.root, **details)


class Action(Protocol):
    """Python code among the kernels."""

    keeps: bool  # it may hold on to its operands
    adopts: bool  # it returns its one result, and is given no memory for that
    is_conditional: bool  # it does nothing if its first operand, an int64 with no axes, is 0
    writes_operands: bool  # nothing stops it, so that a check may name it

    def run(self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> np.ndarray | None: ...


@dataclass(eq=False)
class Run(Tensor):
    """A host step. It has no elements, and serves as the token by which others wait for it."""

    action: Action


@dataclass(eq=False)
class Produced(Tensor):
    """What the `Run` that it comes after fills in. It may take the memory of that run's operand `overwrites`."""

    overwrites: int | None = None
