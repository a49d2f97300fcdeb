"""Copies a block of a product's factors into the order in which the multiplication reads them.

A convolution differs from a matmul only here: its right factor is read from the windows of the image, where they lie.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from nbgraph.backends.cpu.emit.lanes import Lanes, transposed
from nbgraph.backends.cpu.emit.scope import Bounds, Scope
from nbgraph.backends.cpu.ir import I32, Pointer, Variable, Vector, concatenate, maximum, minimum, select
from nbgraph.backends.cpu.strategy import ProductKernel, Width
from nbgraph.loops.nest import Load

_STEPS_AHEAD = 8


class Block(NamedTuple):
    """The part of the depth that is packed at once."""

    scope: Scope  # knows the depth axes before the cut one
    bounds: dict[int, Bounds]  # of the others


@contextlib.contextmanager
def _steps(scope: Scope, block: Block, first: Pointer, spacing: int) -> Iterator[tuple[Scope, Pointer]]:
    """Each position in a block's depth, and its packed row."""
    row = Variable(first)
    with scope.loops(block.bounds) as step:
        yield step, row.value
        row.value += spacing


def _copy_rows(
    block: Block, load: Load, axis: int, bounds: Bounds, packed: Pointer, spacing: Vector, width: Width
) -> None:
    """Deals each step's elements along the axis to parts of the wide size, reading memory in its order.

    A part is copied in whole narrow vectors. The next step overwrites those that are too many.
    """
    code, (start, stop), size, count = packed.code, bounds, width.wide, width.wide + -width.wide % width.narrow
    stream = block.scope.template.streams[load.access]
    ahead = block.scope.word(stream.strides[-1]) * _STEPS_AHEAD
    split = start + maximum(stop - start - (count - size), 0) // size * size
    with _steps(block.scope, block, packed, size * load.dtype.itemsize) as (step, row):
        place = Variable(row)
        for first, last in [(start, split)] * width.has_body + [(split, stop)] * width.has_tail:
            with code.loop(first, last, size) as index:
                part = step.at(axis, index, Lanes(code, axis, count, None if last is split else stop - index))
                (part.pointer(stream) + ahead).prefetch()
                place.value.store(part.load(load))
                place.value += spacing


def pack_left(kernel: ProductKernel, block: Block, rows: Bounds, packed: Pointer) -> None:
    load, spacing = kernel.template.load(kernel.product.left), block.scope.word(kernel.blocking.strip_bytes)
    size = kernel.strips.rows
    width = Width(1 << (size - 1).bit_length(), size, has_body=True, has_tail=True)
    _copy_rows(block, load, kernel.product.m, rows, packed, spacing, width)


def pack_right(kernel: ProductKernel, block: Block, columns: Bounds, packed: Pointer) -> None:
    load, spacing = kernel.template.load(kernel.product.right), block.scope.word(kernel.blocking.panel_bytes)
    if kernel.line is None and not kernel.transposing:
        _copy_rows(block, load, kernel.product.n, columns, packed, spacing, kernel.panel)
        return
    panel, pack = Variable(packed), _transpose_panel if kernel.transposing else _copy_lines
    with packed.code.loop(*columns, kernel.panel.wide) as column:
        pack(kernel, block, load, (column, columns[1]), panel.value)
        panel.value += spacing


def _copy_lines(kernel: ProductKernel, block: Block, load: Load, columns: Bounds, panel: Pointer) -> None:
    """A panel's columns run on from one line to the next."""
    product, code, (column, stop), count = kernel.product, panel.code, columns, kernel.panel.wide
    assert product.lines is not None and kernel.line is not None
    length, row_bytes = block.scope.word(kernel.line), count * load.dtype.itemsize
    lines = column // length, (minimum(column + count, stop) - 1) // length + 1
    with block.scope.loop(product.lines, lines) as line:
        start = column - line.indices[product.lines] * length  # negative if the line starts inside the panel
        with code.branch((start >= 0) & (start + count <= length)) as (alone, shared):
            with alone:
                part = line.at(product.n, start, Lanes(code, product.n, count))
                with _steps(part, block, panel, row_bytes) as (step, row):
                    row.store(step.load(load))
            with shared:
                skipped = maximum(-start, 0)
                is_packed = code.constants(range(count), I32) < skipped.astype(I32)
                part = line.at(product.n, start, Lanes(code, product.n, count, length - start, skipped))
                with _steps(part, block, panel, row_bytes) as (step, row):
                    row.store(select(is_packed, row.load(load.dtype, count), step.load(load)))


def _transpose_panel(kernel: ProductKernel, block: Block, load: Load, columns: Bounds, panel: Pointer) -> None:
    """Takes a piece of each column at a time, for one register of columns. Past the last it repeats that one."""
    assert kernel.transposing is not None
    axis, itemsize, (column, stop), piece = kernel.cut, load.dtype.itemsize, columns, kernel.transposing.narrow
    with panel.code.loop(0, kernel.panel.wide, kernel.panel.narrow) as first:
        indices = [minimum(column + first + i, stop - 1) for i in range(kernel.panel.narrow)]
        for point in block.scope.vector_loop(axis, block.bounds[axis], kernel.transposing):
            pieces, step = (
                [point.at(kernel.product.n, i).load(load) for i in indices],
                point.indices[axis] - block.bounds[axis][0],
            )
            for i, row in enumerate(transposed([concatenate(pieces[j::piece]) for j in range(piece)])):
                (panel + ((step + i) * kernel.panel.wide + first) * itemsize).store(row)
