"""All that decides a kernel's source, as hashable data, and the numbers with which it is launched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nbgraph.loops.phases import Phase
from nbgraph.loops.product import Product
from nbgraph.loops.template import Argument, Template

WARP = 32
BLOCK = 256
WIDEST_ACCESS = 16
"""Threads in a warp and in a usual block, and the bytes that one thread can move in one instruction."""

PRODUCT_SIDE = 16
"""A product's block is a square of threads with this side, and takes in as many terms between barriers."""

Homes = Sequence[tuple[int, int]]
"""The base and the offset of each buffer."""


class Target(NamedTuple):
    compute_capability: tuple[int, int]
    capacity: int  # about how many threads it takes to keep the card busy

    def is_busy_with(self, threads: int) -> bool:
        """Whether so many, each with a long loop, do better than several passes that fill the card."""
        return 4 * threads >= self.capacity


@dataclass(frozen=True)
class Walk:
    """Some axes, flattened and cut into `count` vectors of `width` neighbours. A thread takes several at a time."""

    axes: tuple[int, ...]  # outermost first
    width: int
    wide: tuple[int, ...]  # the accesses that move a vector in one instruction
    count: Argument
    may_overrun: tuple[bool, ...]  # for each of the vectors that a thread takes at a time


@dataclass(frozen=True)
class InnerLoop:
    phase: Phase
    walk: Walk
    repeats: bool  # if not, the team holds the whole row in its registers
    is_long: bool  # whether float sums need compensation


@dataclass(frozen=True)
class RowKernel:
    """A block has `slots` teams, and the threads of a team share the inner loops of the same rows."""

    template: Template
    rows: Walk
    loops: tuple[InnerLoop, ...]
    slots: int
    team: int
    is_along: bool  # whether neighbouring threads are of one team, and so walk along a row

    @property
    def threads(self) -> int:
        return self.slots * self.team


@dataclass(frozen=True)
class SerialKernel:
    """A thread has one of the `rows`, and takes its `turns` in order, several to a trip of its loop."""

    template: Template
    rows: Walk
    turns: Walk
    early: tuple[int, ...]  # the values that no store changes, and that a trip so computes first for all its turns
    carried: int | None  # the load for which the last turn's result stays in a register
    threads: int


@dataclass(frozen=True)
class TransposeKernel:
    """A block stores a square with its threads along `across`, but reads `staged` with them along `down`."""

    template: Template
    down: int
    across: int
    staged: tuple[int, ...]
    threads: int = BLOCK


@dataclass(frozen=True)
class ProductKernel:
    """Each thread keeps `reach` by `reach` sums."""

    template: Template
    product: Product
    reach: int
    is_dense_in_k: tuple[bool, bool]  # of the left factor and the right
    threads: int = PRODUCT_SIDE**2


Kernel = RowKernel | SerialKernel | TransposeKernel | ProductKernel


class Launch(NamedTuple):
    kernel: Kernel
    arguments: tuple[int, ...]
    blocks: int


def parts(whole: int, size: int) -> int:
    return -(-whole // size)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
