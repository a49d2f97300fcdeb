"""All that decides a kernel's machine code, as hashable data, and the numbers with which it is launched."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbgraph.loops.phases import Phase
from nbgraph.loops.product import Contraction, ThinProduct
from nbgraph.loops.template import Argument, Template

KEPT_BYTES = 32 << 10
"""The most that a value takes of the stack while it is kept between phases."""

THIN_BYTES = 8 << 10
"""The most that a task of a thin product takes of it for the sums of each vector."""

BAND, BANDED_COLUMNS = 8, 1024
"""A large reduction down columns reads so many lines side by side, and holds at most so many totals."""

STAGED_LENGTH = 256
"""The elements of a transposed operand's tile along the lanes."""

STRIPS_SYMBOL = "multiply_strips"
"""The name by which a product calls its `StripKernel`."""

TASK_WORK = 1 << 17
"""Additions of float32 elements that are worth a task: a few microseconds."""


class Width(NamedTuple):
    """`narrow` lanes fill a register. LLVM splits `wide` lanes into independent chains, which hide latency."""

    narrow: int
    wide: int
    has_body: bool
    has_tail: bool
    backs_up: bool = False  # whether the last vector overlaps the one before, and so needs no mask to be read
    rereads: bool = False  # whether it may then read what that one has stored
    used: int | None = None  # the extent, if it is known and does not fill the only vector
    streams: bool = False  # whether stores go past the caches
    is_folded: bool = False  # whether the lanes are in the order of `Lanes.arranged`


def any_extent(narrow: int, wide: int) -> Width:
    return Width(narrow, wide, has_body=True, has_tail=True)


class Tile(NamedTuple):
    """A task covers `size` indices of the axis, or all with `None`. The outermost needs no `number` of tiles."""

    axis: int
    size: Argument | None
    number: Argument | None
    least: int = 1  # fewer indices than this at the end of the axis belong to the tile before


class InnerLoop(NamedTuple):
    phase: Phase
    axes: tuple[int, ...]  # outermost first
    width: Width | None  # if the lanes run along the last of them
    block: int  # if not 0, the last axis is reduced in blocks of this length
    covered: int  # how many of the last axes one block runs over
    is_unrolled: bool  # whether those, a small window, are written out


class RowKernel(NamedTuple):
    template: Template
    tiles: tuple[Tile, ...]  # the row axes, outermost first
    across: int | None  # the one that has the lanes, if any
    width: Width | None
    loops: tuple[InnerLoop, ...]
    staged: tuple[int, ...]  # loads that are contiguous along the last tile but one, and are transposed on the stack
    carried: tuple[tuple[int, int], ...]  # loads, and the values stored there at the last tile's previous index
    is_banded: bool  # whether the only reduction's totals wait on the stack between bands of its axis
    is_paired: bool  # whether two indices of the last tile but one go side by side


class Blocking(NamedTuple):
    """How a task of a product goes through its part, and the bytes that it needs of the stack for that."""

    depth: Argument  # indices of the cut axis in a block
    group: Argument  # rows that are multiplied, and after the last block finished, together
    panel_bytes: Argument
    right_bytes: Argument  # of all panels
    strip_bytes: Argument  # of a packed strip of the left factor
    left_bytes: Argument
    pitch: Argument  # from one row of the sums to the next
    sums_bytes: Argument


class StripKernel(NamedTuple):
    """The inside of a product. It knows so little of the nest that most products share one."""

    dtype: np.dtype
    rows: int  # of sums in registers
    columns: int  # lanes in each
    is_packed: bool  # the left factor. If not, it is read where it lies
    walks: int  # the loops in which that goes through a block
    step: int | None  # its stride in the last of them, if that is known
    depth: int | None  # if the whole of it is so short that it is written out
    has_lines: bool = False  # whether its rows run on from one line to the next, as an image's windows do
    ahead: int = 0  # the steps by which it fetches panels ahead, if they come from memory and not from packing


@dataclass(frozen=True)
class ProductKernel:
    template: Template
    tiles: tuple[Tile, ...]
    product: Contraction
    strips: StripKernel
    line: Argument | None  # the columns in each of the product's lines. In the template, `n` has those of all lines
    row_line: tuple[int, Argument] | None  # likewise for the left factor: the axis of its lines, and their rows
    cut: int  # a packed block takes one index of each depth axis before this one, and all of those after it
    blocking: Blocking
    panel: Width
    width: Width  # of the epilogue
    transposing: Width | None  # along the depth, if the right factor is packed by transposing it in registers
    is_symmetric: bool  # whether the sums below the diagonal are taken from above it


@dataclass(frozen=True)
class ThinKernel:
    template: Template
    tiles: tuple[Tile, ...]
    product: ThinProduct
    vectors: int
    is_across: bool  # whether the lanes run along `n`, and not along the depth
    streams: int  # rows of the matrix in memory that are read side by side
    has_odd_rows: bool  # whether some are left over when the lanes run across
    reading: Width
    width: Width  # of the epilogue


Kernel = RowKernel | ProductKernel | StripKernel | ThinKernel


class Launch(NamedTuple):
    kernel: RowKernel | ProductKernel | ThinKernel
    arguments: tuple[int, ...]
    tasks: int
    work: float
    held: object = None  # memory whose address is among the arguments


def staged_lines(itemsize: int) -> int:
    """The elements of a transposed operand's tile across the lanes: a few of its cache lines."""
    return 256 // max(itemsize, 4)
