"""What the native entry is told about a function, as plain data.

A running call has a table of *bases*: the addresses of its arena, its inputs, the arrays that it holds and its
results, in that order. Kernels are given (base, offset) pairs and never addresses, so one recording serves any
number of calls at once.
"""

import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from nbgraph.memory.layout import Layout

Owners = tuple[Any, ...]
"""The Python object behind each base: a 64-byte aligned `uint8` array for the arena, then the arrays and numbers.

A result that is `as_scalar` is a 0-d array for a `HostCall`, and already a scalar for `Recording.returns`. A result
that the caller gives stays the array that it is.
"""


@dataclass(frozen=True)
class KernelCall:
    """`int32 function(arguments, bases, first, last)` does tasks `first` to `last` and returns 0.

    Tasks are independent. Threads take `grain` of them at a time; with no more than that, the caller does them all.
    """

    function: int
    arguments: tuple[int, ...]
    tasks: int
    grain: int
    work: float = 0  # an estimate, in additions of float32


@dataclass(frozen=True)
class HostCall:
    """Python code between kernels. An exception ends the call."""

    function: Callable[[Owners], object]


@dataclass(frozen=True)
class Jump:
    """Goes on `distance` rows from here, if the word at `offset` from a base is zero, or if it is not.

    One that goes back has the `work` of a turn, by which a replay knows when to look for a signal.
    """

    base: int
    offset: int
    if_zero: bool
    distance: int
    work: float = 0
    count: float = 1  # how many turns to expect


Row = KernelCall | HostCall | Jump


@dataclass(frozen=True)
class Result:
    """An array that each call allocates, unless the caller gives it.

    To be allocated, its layout must be dense, with positive strides in any order of axes.
    """

    layout: Layout
    as_scalar: bool = False  # a 0-d result that the caller gets as a NumPy scalar, once the steps have run


@dataclass(frozen=True, eq=False)
class Recording:
    """One planned sequence, ready to replay."""

    steps: tuple[Row, ...]
    arena_bytes: int
    held: tuple[np.ndarray, ...]
    results: tuple[Result, ...]
    returns: Literal["single", "tuple"] | Callable[[Owners], object]
    threads: int
    releases_gil: bool
    libraries: tuple[object, ...]  # keeps the kernels linked
    poll: Callable[[], object] | None = field(default=None, kw_only=True)  # may stop a long loop, by raising
    has_default_threads: bool = field(default=False, kw_only=True)  # so the process may allow it fewer


@dataclass(frozen=True)
class ArrayPattern:
    """An array of exactly this type, dtype (by kind, size and byte order), shape and strides: an input."""

    type: type
    layout: Layout
    writeable: bool = False  # if set, a read-only array does not match


@dataclass(frozen=True)
class ScalarPattern:
    """A NumPy scalar of exactly this type: an input."""

    type: type


@dataclass(frozen=True)
class NumberPattern:
    """Any `float`, any `int` or any `bool`, by exact type: a number."""

    type: type


@dataclass(frozen=True)
class StaticPattern:
    """This object, or an equal one of exactly this type."""

    type: type
    value: object


@dataclass(frozen=True)
class SequencePattern:
    """A list, a tuple or a named tuple, of exactly this type."""

    type: type
    items: tuple["Pattern", ...]


@dataclass(frozen=True)
class DictPattern:
    """A `dict` with these keys in this order. Keys are compared as `StaticPattern` says."""

    keys: tuple[StaticPattern, ...]
    items: tuple["Pattern", ...]


Pattern = ArrayPattern | ScalarPattern | NumberPattern | StaticPattern | SequencePattern | DictPattern


@dataclass(frozen=True)
class Signature:
    """The calls that a variant accepts. The last `len(keywords)` arguments are passed by those keywords."""

    arguments: tuple[Pattern, ...]
    keywords: tuple[str, ...]


@dataclass(frozen=True)
class Region:
    """Half-open bytes, counted from the address of a base: an input, a held array or a given result."""

    base: int
    low: int
    high: int


class Apart(NamedTuple):
    """Holds while none of these regions meets any of those, other than itself. An empty region meets nothing."""

    these: Sequence[Region]
    those: Sequence[Region]


@dataclass(frozen=True, eq=False)
class Variant:
    """A recording, and the calls that it is right for.

    Its inputs are the arrays and NumPy scalars of a call, depth first, and then the numbers that `prelude` returns
    when given the call's numbers. If it returns `None`, the variant does not apply. With no prelude, the call's own
    numbers are passed on. A number lies in eight bytes: a `float` as float64, and an `int` or a `bool` as its low
    64 bits.

    With `gives_results`, the last `len(recording.results)` of those arrays are not inputs but the results themselves.
    The variant applies only while all of `apart` hold.
    """

    signature: Signature
    prelude: Callable[..., tuple[float, ...] | None] | None
    recording: Recording
    gives_results: bool = False
    apart: tuple[Apart, ...] = ()


UNBOUND: Any = object()
"""The value of a binding whose name is missing from its namespace, or whose cell is empty."""


@dataclass(frozen=True, eq=False)
class GlobalBinding:
    """Holds while `namespace[name] is value`."""

    namespace: dict[str, Any]
    name: str
    value: object


@dataclass(frozen=True, eq=False)
class CellBinding:
    """Holds while `cell.cell_contents is value`."""

    cell: types.CellType
    value: object


Binding = GlobalBinding | CellBinding
