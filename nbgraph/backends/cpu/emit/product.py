"""The loops of a matrix product.

A task walks over *panels*, each a few vectors of columns wide. A block of the right factor's panel is packed so that
it stays in the first cache, and every *strip* of the left factor's rows, read where it lies, is multiplied with it in
registers. The sums gather in a tile on the stack, from which the epilogue takes them.
"""

from collections.abc import Callable, Sequence

from nbgraph.backends.cpu.emit.lanes import Lanes
from nbgraph.backends.cpu.emit.scope import Bounds, Scope
from nbgraph.backends.cpu.ir import Variable, Vector, fma, minimum
from nbgraph.backends.cpu.strategy import PACKED_BYTES, TILE_ROWS, ProductKernel
from nbgraph.loops.nest import Load


def emit_product(kernel: ProductKernel, scope: Scope, first: Vector, last: Vector) -> None:
    emitter = _ProductEmitter(kernel, scope)
    scope.compute()
    with scope.code.loop(first, last) as task:
        batch = [tile.axis for tile in kernel.tiles if tile.axis not in (kernel.product.m, kernel.product.n)]
        emitter.batch(scope, batch, scope.tile_bounds(task, kernel.tiles))


class _ProductEmitter:
    def __init__(self, kernel: ProductKernel, scope: Scope) -> None:
        self.kernel, self.product, self.code = kernel, kernel.product, scope.code
        left, right = (kernel.template.body[factor] for factor in (self.product.left, self.product.right))
        assert isinstance(left, Load) and isinstance(right, Load)
        self.left, self.right, self.dtype = kernel.template.streams[left.access], right, left.dtype
        self.row_bytes = kernel.columns * self.dtype.itemsize
        self.packed = self.code.stack(PACKED_BYTES)
        self.tile = self.code.stack((TILE_ROWS + kernel.strip) * self.row_bytes)

    def batch(self, scope: Scope, axes: Sequence[int], bounds: dict[int, Bounds]) -> None:
        if axes:
            with scope.loop(axes[0], bounds[axes[0]]) as inner:
                self.batch(inner, axes[1:], bounds)
            return
        rows, depth, block = bounds[self.product.m], scope.whole(self.product.k)[1], scope.word(self.kernel.depth)
        start, stop = bounds[self.product.n]
        with self.code.loop(start, stop, self.kernel.columns) as column:
            with self.code.loop(0, depth, block) as front:
                length = minimum(block, depth - front)
                self._with_lanes(scope, column, stop, lambda panel: self._pack(panel, front, length))
                with self.code.loop(*rows, self.kernel.strip) as row:
                    self._multiply(scope.at(self.product.k, front), row, rows, length)
            self._with_lanes(scope, column, stop, lambda panel: self._finish(panel, rows))

    def _with_lanes(self, scope: Scope, column: Vector, stop: Vector, emit: Callable[[Scope], None]) -> None:
        """Emits a part twice: for a full panel, and for the last one."""
        axis, count = self.product.n, self.kernel.columns
        with self.code.branch(stop - column >= count, likely=True) as (full, partial):
            with full:
                emit(scope.at(axis, column, Lanes(self.code, axis, count)))
            with partial:
                emit(scope.at(axis, column, Lanes(self.code, axis, count, stop - column)))

    def _pack(self, panel: Scope, front: Vector, length: Vector) -> None:
        with self.code.loop(0, length) as step:
            (self.packed + step * self.row_bytes).store(panel.at(self.product.k, front + step).load(self.right))

    def _multiply(self, scope: Scope, row: Vector, rows: Bounds, length: Vector) -> None:
        """One strip. Past the last row it repeats that row, into a part of the tile that nobody reads."""
        code, columns, strip = self.code, self.kernel.columns, range(self.kernel.strip)
        lefts = [scope.at(self.product.m, minimum(row + i, rows[1] - 1)).pointer(self.left) for i in strip]
        sums = [Variable(code.constant(0, self.dtype, columns)) for _ in strip]
        with code.loop(0, length) as step:
            right = (self.packed + step * self.row_bytes).load(self.dtype, columns)
            offset = step * scope.stride(self.left, self.product.k)
            for left, total in zip(lefts, sums, strict=True):
                total.value = fma((left + offset).load(self.dtype), right, total.value)
        cells = [self.tile + (row - rows[0] + i) * self.row_bytes for i in strip]
        with code.when(scope.indices[self.product.k] > 0):
            for cell, total in zip(cells, sums, strict=True):
                total.value += cell.load(self.dtype, columns)
        for cell, total in zip(cells, sums, strict=True):
            cell.store(total.value)

    def _finish(self, panel: Scope, rows: Bounds) -> None:
        panel.compute()
        with panel.loop(self.product.m, rows) as row:
            cell = self.tile + (row.indices[self.product.m] - rows[0]) * self.row_bytes
            row.values[self.product.result] = row.machine.number(cell.load(self.dtype, self.kernel.columns))
            row.compute()
            for store in self.kernel.template.stores:
                row.store(store)
