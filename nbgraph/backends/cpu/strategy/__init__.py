"""How a processor should run a nest: which axis lies in the lanes, how wide they are, and what one task covers."""

from collections.abc import Sequence

from nbgraph.backends.cpu.strategy.kernel import (
    KEPT_BYTES,
    STAGED_LENGTH,
    STAGED_LINES,
    THIN_BYTES,
    InnerLoop,
    Kernel,
    Launch,
    ProductKernel,
    RowKernel,
    ThinKernel,
    Tile,
    Width,
)
from nbgraph.backends.cpu.strategy.product import product_launch
from nbgraph.backends.cpu.strategy.rows import row_launch
from nbgraph.backends.cpu.strategy.thin import thin_launch
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_contraction
from nbgraph.loops.restructure import unroll_short_rows

__all__ = [
    "KEPT_BYTES",
    "STAGED_LENGTH",
    "STAGED_LINES",
    "THIN_BYTES",
    "InnerLoop",
    "Kernel",
    "Launch",
    "ProductKernel",
    "RowKernel",
    "ThinKernel",
    "Tile",
    "Width",
    "chunks",
    "launch_of",
]


def launch_of(nest: Nest, homes: Sequence[tuple[int, int]], target: Target, threads: int = 1) -> Launch:
    """The number of threads may change how rows are dealt to tasks, but never the order of a sum."""
    if product := find_contraction(nest):
        return product_launch(nest, product, homes, target, threads)
    return thin_launch(nest, homes, target, threads) or row_launch(unroll_short_rows(nest), homes, target)


def chunks(rows: int, length: int, walks_columns: bool) -> int:
    """A long reduction is cut to give threads something to share, and a walk down columns to keep it in few pages."""
    if walks_columns:
        return min(length // 128, (1 << 17) // rows) if length >= 512 else 1
    return min(length // 2048, 256 // rows) if rows < 16 and length >= 8192 else 1
