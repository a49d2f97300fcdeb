"""The loops of a matrix times one vector or a few. The sums gather on the stack, where the epilogue finds them.

The rows of memory that are read side by side lie far apart, so that each is followed by the next of its own stream.
"""

import itertools

from nbgraph.backends.cpu.emit.product import finish_row, matrices
from nbgraph.backends.cpu.emit.scope import Bounds, Scope
from nbgraph.backends.cpu.ir import Pointer, Variable, Vector, concatenate, fma, minimum
from nbgraph.backends.cpu.strategy import THIN_BYTES, ThinKernel

_BLOCK_STEPS = 256
_PITCH = THIN_BYTES + 192  # the sums of several vectors lie in different sets of the cache


def emit_thin(kernel: ThinKernel, scope: Scope, first: Vector, last: Vector) -> None:
    m, sums = kernel.product.m, scope.code.stack(kernel.vectors * _PITCH)
    with matrices(kernel, scope, first, last) as (matrix, bounds):
        columns = bounds[kernel.product.n]
        (_add_rows if kernel.is_across else _take_dots)(kernel, matrix, columns, sums)
        with matrix.loops({} if m is None else {m: matrix.whole(m)}) as row:
            finish_row(kernel, row, columns, kernel.width, sums + (0 if m is None else row.indices[m] * _PITCH))


def _lefts(kernel: ThinKernel, point: Scope) -> list[Vector]:
    m, load = kernel.product.m, kernel.template.load(kernel.product.left)
    return [(point if m is None else point.at(m, point.word(i))).load(load) for i in range(kernel.vectors)]


def _add_rows(kernel: ThinKernel, scope: Scope, columns: Bounds, sums: Pointer) -> None:
    """Adds multiples of a few rows of the matrix at a time to all the sums."""
    code, n, k, matrix = scope.code, kernel.product.n, kernel.product.k, kernel.template.load(kernel.product.right)
    dtype, depth, lanes = matrix.dtype, scope.whole(k)[1], kernel.reading.narrow

    def cells(column: Vector) -> list[Pointer]:
        return [sums + i * _PITCH + (column - columns[0]) * dtype.itemsize for i in range(kernel.vectors)]

    with code.loop(*columns, lanes) as column:
        for cell in cells(column):
            cell.store(code.constant(0, dtype, lanes))
    apart = depth // kernel.streams
    for start, stop, count in [(0, apart, kernel.streams)] + [(apart * kernel.streams, depth, 1)] * kernel.has_odd_rows:
        with code.loop(start, stop) as step:
            lefts = [_lefts(kernel, scope.at(k, step + i * apart)) for i in range(count)]
            for point in scope.vector_loop(n, columns, kernel.reading):
                rights = [point.at(k, step + i * apart).load(matrix) for i in range(count)]
                for cell, numbers in zip(cells(point.indices[n]), zip(*lefts, strict=True), strict=True):
                    total = numbers[0] * rights[0]
                    for number, right in zip(numbers[1:], rights[1:], strict=True):
                        total = fma(number, right, total)
                    cell.store(cell.load(dtype, total.lanes) + total)


def _take_dots(kernel: ThinKernel, scope: Scope, columns: Bounds, sums: Pointer) -> None:
    """Takes a few columns at a time through the depth. Past the last it repeats that one."""
    code, n, k, matrix = scope.code, kernel.product.n, kernel.product.k, kernel.template.load(kernel.product.right)
    dtype, depth, width, count = matrix.dtype, scope.whole(k)[1], kernel.reading, kernel.streams

    def zeros(lanes: int, number: int) -> list[Variable[Vector]]:
        return [Variable(code.constant(0, dtype, lanes)) for _ in range(number)]

    apart = (columns[1] - columns[0] + count - 1) // count
    with code.loop(columns[0], columns[0] + apart) as column:
        indices = [minimum(column + i * apart, columns[1] - 1) for i in range(count)]
        totals = zeros(count, kernel.vectors)
        with code.loop(0, depth, _BLOCK_STEPS * width.wide) as front:
            parts = zeros(width.wide, count * kernel.vectors)
            for point in scope.vector_loop(k, (front, minimum(front + _BLOCK_STEPS * width.wide, depth)), width):
                lefts, rights = _lefts(kernel, point), [point.at(n, index).load(matrix) for index in indices]
                for part, (left, right) in zip(parts, itertools.product(lefts, rights), strict=True):
                    part.value = fma(left, right, part.value)
            for i, total in enumerate(totals):
                total.value += _folded(concatenate([part.value for part in parts[i * count : (i + 1) * count]]), count)
        for i, total in enumerate(totals):
            for lane in range(count):
                (sums + i * _PITCH + (column + lane * apart - columns[0]) * dtype.itemsize).store(
                    total.value.lane(lane)
                )


def _folded(vector: Vector, parts: int) -> Vector:
    """Adds the upper half of each of its equal parts to the lower, until each is one lane."""
    while vector.lanes > parts:
        half = vector.lanes // parts // 2
        lower = [lane for lane in range(vector.lanes) if not lane & half]
        vector = vector.shuffle(lower) + vector.shuffle([lane + half for lane in lower])
    return vector
