"""How a processor should run a nest: which axis lies in the lanes, how wide they are, and what one task covers."""

from collections.abc import Sequence

from nbgraph.backends.cpu.strategy.kernel import (
    KEPT_BYTES,
    PACKED_BYTES,
    STAGED_LENGTH,
    STAGED_LINES,
    TILE_ROWS,
    InnerLoop,
    Launch,
    ProductKernel,
    RowKernel,
    Tile,
    Width,
)
from nbgraph.backends.cpu.strategy.product import product_launch
from nbgraph.backends.cpu.strategy.rows import row_launch
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_contraction
from nbgraph.loops.restructure import unroll_short_rows

__all__ = [
    "KEPT_BYTES",
    "PACKED_BYTES",
    "STAGED_LENGTH",
    "STAGED_LINES",
    "TILE_ROWS",
    "InnerLoop",
    "Launch",
    "ProductKernel",
    "RowKernel",
    "Tile",
    "Width",
    "chunks",
    "launch_of",
]


def launch_of(nest: Nest, homes: Sequence[tuple[int, int]], target: Target) -> Launch:
    if product := find_contraction(nest):
        return product_launch(nest, product, homes, target)
    return row_launch(unroll_short_rows(nest), homes, target)


def chunks(rows: int, length: int, walks_columns: bool) -> int:
    """A long reduction is cut to give threads something to share, and a walk down columns to keep it in few pages."""
    if walks_columns:
        return min(length // 128, (1 << 17) // rows) if length >= 512 else 1
    return min(length // 2048, 256 // rows) if rows < 16 and length >= 8192 else 1
