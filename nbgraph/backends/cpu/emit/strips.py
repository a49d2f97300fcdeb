"""The inside of a product: a packed block times each *strip* of the left factor's rows, with the sums in registers.

It is a function of its own, because the sums take nearly all vector registers. Inlined, they would share those with
whatever LLVM hoists out of the packing and the epilogue, and some would live on the stack.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbgraph.backends.cpu.ir import BOOL, Pointer, Variable, Vector, fma, minimum
from nbgraph.backends.cpu.strategy import ProductKernel

_SYMBOL = "multiply_strips"
_SHORT_STRIP = 4  # for the last rows. Fewer would only wait for the latency of their sums


class Walk(NamedTuple):
    """The left factor along one axis."""

    length: Vector
    stride: Vector


def multiply_strips(
    kernel: ProductKernel, left: Pointer, packed: Pointer, tile: Pointer, adds: Vector, walks: Sequence[Walk]
) -> None:
    """Puts the product into the tile, or `adds` it. The first walk is along the rows, and the others are the depth.

    This defines the function and calls it. With one caller, LLVM moves the constant arguments into its body.
    """
    words = [word for walk in walks for word in walk]
    body, parameters = left.code.module.function(
        _SYMBOL, None, Pointer, Pointer, Pointer, BOOL, *(word.dtype for word in words), inline=False
    )
    _strips(kernel, *parameters)
    body.finish()
    left.code.call(_SYMBOL, None, left, packed, tile, adds, *words)


def _strips(kernel: ProductKernel, left: Pointer, packed: Pointer, tile: Pointer, adds: Vector, *words: Vector) -> None:
    code, dtype, columns = left.code, kernel.template.body[kernel.product.result].dtype, kernel.columns
    (height, stride), *depth = map(Walk, words[::2], words[1::2])
    row_bytes = columns * dtype.itemsize

    def strip(row: Vector, count: int, unrolled: int) -> None:
        """Past the last row it repeats that row, into a part of the tile that nobody reads."""
        lefts = [left + minimum(row + i, height - 1) * stride for i in range(count)]
        sums = [Variable(code.constant(0, dtype, columns)) for _ in lefts]
        for step, offset in _steps(depth, unrolled, code.word(0), code.word(0)):
            right = (packed + step * row_bytes).load(dtype, columns)
            for start, total in zip(lefts, sums, strict=True):
                total.value = fma((start + offset).load(dtype), right, total.value)
        cells = [tile + (row + i) * row_bytes for i in range(count)]
        with code.when(adds):
            for cell, total in zip(cells, sums, strict=True):
                total.value += cell.load(dtype, columns)
        for cell, total in zip(cells, sums, strict=True):
            cell.store(total.value)

    with code.loop(0, height, kernel.strip) as row:
        with code.branch(height - row > _SHORT_STRIP, likely=True) as (full, short):
            with full:
                strip(row, kernel.strip, kernel.unrolled)
            with short:
                strip(row, _SHORT_STRIP, 1)


def _steps(depth: Sequence[Walk], unrolled: int, step: Vector, offset: Vector) -> Iterator[tuple[Vector, Vector]]:
    """Counts through the depth in C order, with the left factor's offset. The last axis is unrolled."""
    code, ((length, stride), *inner) = step.code, depth
    if inner:
        with code.loop(0, length) as index:
            yield from _steps(inner, unrolled, step * length + index, offset + index * stride)
        return
    split = length & -unrolled
    for start, stop, count in ((code.word(0), split, unrolled), (split, length, 1)):
        with code.loop(start, stop, count) as index:
            yield from ((step * length + index + i, offset + (index + i) * stride) for i in range(count))
