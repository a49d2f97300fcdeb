"""The loops of a matrix product or a convolution.

A task walks over *panels*, each a few vectors of columns wide. A block of the right factor's panel is packed so that
it stays in the first cache, and every *strip* of the left factor's rows, read where it lies, is multiplied with it in
registers. The sums gather in a tile on the stack, from which the epilogue takes them.

A convolution differs only in its packing, which reads the windows of the image where they lie.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nbgraph.backends.cpu.emit.lanes import Lanes
from nbgraph.backends.cpu.emit.scope import Bounds, Scope
from nbgraph.backends.cpu.emit.strips import Walk, multiply_strips
from nbgraph.backends.cpu.ir import BOOL, I32, Pointer, Variable, Vector, maximum, minimum, select
from nbgraph.backends.cpu.strategy import PACKED_BYTES, TILE_ROWS, ProductKernel
from nbgraph.loops.nest import Load


def emit_product(kernel: ProductKernel, scope: Scope, first: Vector, last: Vector) -> None:
    emitter = _ProductEmitter(kernel, scope)
    scope.compute()
    with scope.code.loop(first, last) as task:
        batch = [tile.axis for tile in kernel.tiles if tile.axis not in (kernel.product.m, kernel.product.n)]
        emitter.batch(scope, batch, scope.tile_bounds(task, kernel.tiles))


class _Block(NamedTuple):
    """The part of the depth that is packed at once."""

    scope: Scope  # knows the depth axes before the cut one
    bounds: dict[int, Bounds]  # of the others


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
        rows, (start, stop) = bounds[self.product.m], bounds[self.product.n]
        with self.code.loop(start, stop, self.kernel.columns) as column:
            has_sums = Variable(self.code.constant(False, BOOL))
            with self._blocks(scope) as block:
                self._pack(block, column, stop)
                self._multiply(block, rows, has_sums.value)
                has_sums.value = self.code.constant(True, BOOL)
            self._with_lanes(scope, column, stop, lambda panel: self._finish(panel, rows))

    @contextlib.contextmanager
    def _blocks(self, scope: Scope) -> Iterator[_Block]:
        cut, depth, size = self.kernel.cut, self.product.depth, scope.word(self.kernel.block)
        with (
            scope.loops({axis: scope.whole(axis) for axis in depth if axis < cut}) as outer,
            self.code.loop(*scope.whole(cut), size) as front,
        ):
            part = front, minimum(front + size, scope.whole(cut)[1])
            yield _Block(outer, {cut: part} | {axis: scope.whole(axis) for axis in depth if axis > cut})

    @contextlib.contextmanager
    def _steps(self, scope: Scope, block: _Block) -> Iterator[tuple[Scope, Pointer]]:
        """Each position in a block's depth, and its packed row."""
        row = Variable(self.packed)
        with scope.loops(block.bounds) as step:
            yield step, row.value
            row.value += self.row_bytes

    def _with_lanes(self, scope: Scope, column: Vector, stop: Vector, emit: Callable[[Scope], None]) -> None:
        """Emits a part twice: for a full panel, and for the last one."""
        axis, count = self.product.n, self.kernel.columns
        with self.code.branch(stop - column >= count, likely=True) as (full, partial):
            with full:
                emit(scope.at(axis, column, Lanes(self.code, axis, count)))
            with partial:
                emit(scope.at(axis, column, Lanes(self.code, axis, count, stop - column)))

    def _pack(self, block: _Block, column: Vector, stop: Vector) -> None:
        def copy(panel: Scope) -> None:
            with self._steps(panel, block) as (step, row):
                row.store(step.load(self.right))

        if self.product.lines is None or self.kernel.line is None:
            self._with_lanes(block.scope, column, stop, copy)
            return
        code, axis, count, length = self.code, self.product.n, self.kernel.columns, block.scope.word(self.kernel.line)
        lines = column // length, (minimum(column + count, stop) - 1) // length + 1
        with block.scope.loop(self.product.lines, lines) as line:
            start = column - line.indices[self.product.lines] * length  # negative if the line starts inside the panel
            with code.branch((start >= 0) & (start + count <= length)) as (alone, shared):
                with alone:
                    copy(line.at(axis, start, Lanes(code, axis, count)))
                with shared:
                    skipped = maximum(-start, 0)
                    is_packed = code.constants(range(count), I32) < skipped.astype(I32)
                    panel = line.at(axis, start, Lanes(code, axis, count, length - start, skipped))
                    with self._steps(panel, block) as (step, row):
                        row.store(select(is_packed, row.load(self.dtype, count), step.load(self.right)))

    def _multiply(self, block: _Block, rows: Bounds, has_sums: Vector) -> None:
        corner, walks = block.scope, []
        for axis, (start, stop) in {self.product.m: rows, **block.bounds}.items():
            corner = corner.at(axis, start)
            walks.append(Walk(stop - start, corner.word(self.left.strides[axis])))
        if self.kernel.is_left_flat:
            walks[1:] = [Walk(functools.reduce(operator.mul, (walk.length for walk in walks[1:])), walks[-1].stride)]
        multiply_strips(self.kernel, corner.pointer(self.left), self.packed, self.tile, has_sums, walks)

    def _finish(self, panel: Scope, rows: Bounds) -> None:
        panel.compute()
        with panel.loop(self.product.m, rows) as row:
            cell = self.tile + (row.indices[self.product.m] - rows[0]) * self.row_bytes
            row.values[self.product.result] = row.machine.number(cell.load(self.dtype, self.kernel.columns))
            row.compute()
            for store in self.kernel.template.stores:
                row.store(store)
