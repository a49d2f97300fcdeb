"""How a processor should run a nest: which axis lies in the lanes, how wide they are, and what one task covers."""

from collections.abc import Sequence

from nbgraph.backends.cpu.strategy.kernel import (
    BAND,
    BANDED_COLUMNS,
    KEPT_BYTES,
    STAGED_LENGTH,
    STRIPS_SYMBOL,
    THIN_BYTES,
    InnerLoop,
    Kernel,
    Launch,
    ProductKernel,
    RowKernel,
    StripKernel,
    ThinKernel,
    Tile,
    Width,
    staged_lines,
)
from nbgraph.backends.cpu.strategy.prepacking import Constants
from nbgraph.backends.cpu.strategy.product import product_chunks, product_launch
from nbgraph.backends.cpu.strategy.rows import row_launch
from nbgraph.backends.cpu.strategy.thin import thin_launch
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.chunking import split_reductions
from nbgraph.loops.narrowing import narrow_reductions
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_contraction
from nbgraph.loops.unrolling import LARGEST_UNROLLED_COST, unroll_inner_axes, unroll_short_rows

__all__ = [
    "BAND",
    "BANDED_COLUMNS",
    "KEPT_BYTES",
    "STAGED_LENGTH",
    "STRIPS_SYMBOL",
    "THIN_BYTES",
    "Constants",
    "InnerLoop",
    "Kernel",
    "Launch",
    "ProductKernel",
    "RowKernel",
    "StripKernel",
    "ThinKernel",
    "Tile",
    "Width",
    "chunks",
    "launch_of",
    "split",
    "staged_lines",
]

_LONGEST_UNROLLED = 16
_WORK_WORTH_UNROLLING, _GAIN_WORTH_UNROLLING = 1 << 18, 0.8
"""A longer body takes longer to compile, so it must save some microseconds in each call."""


def launch_of(
    nest: Nest, homes: Sequence[tuple[int, int]], target: Target, threads: int = 1, constants: Constants | None = None
) -> Launch:
    """The number of threads may change how rows are dealt to tasks, but never the order of a sum."""
    if product := find_contraction(nest):
        return product_launch(nest, product, homes, target, threads, constants or {})
    if thin := thin_launch(nest, homes, target, threads):
        return thin
    if nest.is_loose:
        return row_launch(narrow_reductions(unroll_short_rows(nest)).loosened(), homes, target)
    nest = unroll_short_rows(nest)
    looped = row_launch(narrow_reductions(nest), homes, target)
    if looped.work < _WORK_WORTH_UNROLLING or (unrolled := _written_out(nest)) is nest:
        return looped
    launch = row_launch(narrow_reductions(unrolled), homes, target)
    return launch if launch.work < _GAIN_WORTH_UNROLLING * looped.work else looped


def _written_out(nest: Nest) -> Nest:
    """Without its axes of up to a few vectors, so that lanes can run across rows and move them in bundles."""
    volume = nest.volume(nest.inner_axes)
    if nest.reductions and volume <= _LONGEST_UNROLLED and volume * nest.body_cost <= LARGEST_UNROLLED_COST:
        return unroll_short_rows(unroll_inner_axes(nest))
    return unroll_short_rows(nest, _LONGEST_UNROLLED)


def split(nest: Nest, scratch: int) -> tuple[list[Nest], int]:
    """Nests that do the same with work for more threads, and the bytes that they need of the buffer `scratch`."""
    return split_reductions(nest, product_chunks if find_contraction(nest) else chunks, scratch)


def chunks(rows: int, length: int, walks_columns: bool) -> int:
    """A long reduction is cut to give threads something to share, and a walk down columns to keep it in few pages."""
    if walks_columns:
        return min(length // 128, (1 << 17) // rows) if length >= 512 else 1
    most = min(max(length >> 14, 32 // rows), 256 // rows)  # each chunk ends by folding its lanes
    return min(length // 2048, most) if rows < 16 and length >= 8192 else 1
