"""How a GPU should run a nest: which threads share a row, what each holds in registers, and what cuBLAS does."""

from functools import partial

from nbgraph.backends.cuda.strategy.gemm import Gemm, gemms_of, split_product
from nbgraph.backends.cuda.strategy.kernel import BLOCK, Homes, Launch, Target
from nbgraph.backends.cuda.strategy.rows import row_launch
from nbgraph.backends.cuda.strategy.scans import split_scan
from nbgraph.backends.cuda.strategy.scatters import split_scatter
from nbgraph.backends.cuda.strategy.serial import serial_launch
from nbgraph.backends.cuda.strategy.tiles import product_launch, transpose_launch
from nbgraph.loops.chunking import split_reductions
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_contraction, find_product
from nbgraph.loops.unrolling import unroll_short_rows

__all__ = ["Gemm", "Homes", "Launch", "Target", "chunks", "launches_of", "split"]

_LONGEST_LONE_ROW = 1 << 15
_LONGEST_LONE_COLUMN = 1 << 10


def launches_of(nest: Nest, homes: Homes, target: Target, *, has_blas: bool, is_aligned: bool) -> list[Launch | Gemm]:
    """Unless every base `is_aligned` for the widest access, kernels move one element at a time."""
    if nest.serial:
        return [serial_launch(nest, homes, target)]
    if product := find_product(nest, kinds="biuf"):
        if not (has_blas and (found := gemms_of(nest, product, homes))):
            return [product_launch(nest, product, homes, target)]
        gemms, epilogue = found
        return [*gemms, row_launch(epilogue, homes, target, is_aligned)] if epilogue else [*gemms]
    if nest.reductions:
        return [row_launch(unroll_short_rows(nest), homes, target, is_aligned)]
    return [transpose_launch(nest, homes) or row_launch(nest, homes, target, is_aligned)]


def split(target: Target, nest: Nest, scratch: int) -> tuple[list[Nest], int]:
    """Nests that do the same with more threads or with cuBLAS, and the bytes that they need of the buffer `scratch`."""
    if nest.serial and nest.stores[0].shift is not None:
        return split_scatter(nest, target, scratch)
    if nest.serial:
        return split_scan(nest, target), 0
    if not find_contraction(nest):
        return split_reductions(nest, partial(chunks, target), scratch)
    product = find_product(nest)
    return split_product(nest, product, scratch) if product else ([nest], 0)


def chunks(target: Target, rows: int, length: int, walks_columns: bool) -> int:
    """Blocks cannot wait for each other, so a reduction with too few rows to fill the card takes two launches."""
    if walks_columns:
        return min(length // 128, target.capacity // max(rows, 1)) if length >= _LONGEST_LONE_COLUMN else 1
    blocks = 2 * target.capacity // BLOCK
    return min(length // 4096, blocks // max(rows, 1)) if length >= _LONGEST_LONE_ROW else 1
