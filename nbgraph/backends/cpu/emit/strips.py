"""The inside of a product: each *strip* of the left factor's rows times each packed panel, with the sums in registers.

It is a function of its own, because the sums take nearly all vector registers. Inlined, they would share those with
whatever LLVM hoists out of the packing and the epilogue, and some would live on the stack.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbgraph.backends.cpu.ir import Pointer, Variable, Vector, fma, maximum, minimum, select
from nbgraph.backends.cpu.strategy import ProductKernel

_SYMBOL = "multiply_strips"
_SHORT_STRIP = 4  # for the last rows. Fewer would only wait for the latency of their sums


class Walk(NamedTuple):
    """The left factor along one axis. Once it is packed, the stride along its rows is that of whole strips."""

    length: Vector
    stride: Vector


class Strips(NamedTuple):
    left: Pointer
    panels: Pointer
    sums: Pointer
    adds: Vector  # whether the sums hold earlier blocks
    width: Vector  # in columns
    panel_bytes: Vector
    pitch: Vector
    diagonal: Vector  # the column in which the first row meets it


def multiply_strips(kernel: ProductKernel, work: Strips, walks: Sequence[Walk]) -> None:
    """The first walk is along the rows, and the others are the depth.

    This defines the function and calls it. With one caller, LLVM moves the constant arguments into its body.
    """
    code = work.left.code
    values: list[Vector | Pointer] = [*work, *(word for walk in walks for word in walk)]
    kinds = (value.dtype if isinstance(value, Vector) else Pointer for value in values)
    body, parameters = code.module.function(_SYMBOL, None, *kinds, inline=False)
    words = parameters[len(work) :]
    _strips(kernel, Strips(*parameters[: len(work)]), *map(Walk, words[::2], words[1::2]))
    body.finish()
    code.call(_SYMBOL, None, *values)


def _strips(kernel: ProductKernel, work: Strips, rows: Walk, *depth: Walk) -> None:
    code, dtype, columns = work.left.code, kernel.template.body[kernel.product.result].dtype, kernel.columns
    row_bytes = columns * dtype.itemsize

    def strip(row: Vector, count: int, turns: Sequence[int]) -> None:
        """Past the last row it repeats that row, into a part of the sums that nobody reads."""
        if kernel.left == "packed":
            lefts = [work.left + row // kernel.strip * rows.stride + i * dtype.itemsize for i in range(count)]
        else:
            lefts = [work.left + minimum(row + i, rows.length - 1) * rows.stride for i in range(count)]
        first = maximum(row + work.diagonal, 0) // columns if kernel.is_symmetric else 0
        with code.loop(first, (work.width + columns - 1) // columns) as panel:
            cells = [work.sums + (row + i) * work.pitch + panel * row_bytes for i in range(count)]
            for cell in cells:
                cell.prefetch()
            sums = [Variable(code.constant(0, dtype, columns)) for _ in lefts]
            # Each panel fetches one row of the next strip.
            ahead = work.left + (row + count + (panel & 7)) * rows.stride
            for step, offset, prefetches in _steps(depth, turns, code.word(0), code.word(0)):
                if prefetches and kernel.left != "packed":
                    (ahead + offset).prefetch()
                right = (work.panels + panel * work.panel_bytes + step * row_bytes).load(dtype, columns)
                for start, total in zip(lefts, sums, strict=True):
                    total.value = fma((start + offset).load(dtype), right, total.value)
            with code.when(work.adds):
                for cell, total in zip(cells, sums, strict=True):
                    total.value += cell.load(dtype, columns)
            for cell, total in zip(cells, sums, strict=True):
                cell.store(total.value)

    # Two short strips may waste less than a full and a short one, but packed ones start at fixed rows.
    rest = rows.length % kernel.strip
    split = rows.length - select(rest > _SHORT_STRIP, 0, rest)
    if kernel.left != "packed":
        split -= select((rest > 0) & (rest + kernel.strip <= 2 * _SHORT_STRIP), minimum(split, kernel.strip), 0)
    with code.loop(0, split, kernel.strip) as row:
        strip(row, kernel.strip, [kernel.unrolled] + [1] * (kernel.unrolled > 1 and kernel.has_odd_steps))
    with code.loop(split, rows.length, _SHORT_STRIP) as row:
        strip(row, _SHORT_STRIP, [1])


def _steps(depth: Sequence[Walk], turns: Sequence[int], step: Vector, offset: Vector) -> Iterator[tuple[Vector, Vector, bool]]:
    """Counts through the depth in C order, with the left factor's offset and whether it is a turn's second step.

    Along the last axis, one loop after another takes as many turns as it can, each of so many steps.
    """
    code, ((length, stride), *inner) = step.code, depth
    if inner:
        with code.loop(0, length) as index:
            yield from _steps(inner, turns, step * length + index, offset + index * stride)
        return
    start = code.word(0)
    for count in turns:
        with code.loop(start, start := length & -count, count) as index:
            yield from ((step * length + index + i, offset + (index + i) * stride, i == 1) for i in range(count))
