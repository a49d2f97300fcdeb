"""The loops of a matrix product or a convolution.

A task goes through the depth in *blocks*. It packs a block of the right factor into *panels*, each a few vectors of
columns wide, which together stay in the second cache. Each *strip* of the left factor's rows stays in the first while
it is multiplied with them all. The sums gather on the stack. In the last block, the epilogue takes each *group* of
strips from there as soon as it is complete.
"""

import contextlib
import functools
import operator
from collections.abc import Iterator

from nbgraph.backends.cpu.emit.lanes import Lanes
from nbgraph.backends.cpu.emit.packing import Block, pack_left, pack_right
from nbgraph.backends.cpu.emit.scope import Bounds, Scope
from nbgraph.backends.cpu.emit.strips import Memory, Part, Walk, call_strips
from nbgraph.backends.cpu.ir import I64, Pointer, Vector, maximum, minimum, select
from nbgraph.backends.cpu.strategy import ProductKernel, ThinKernel, Width


def emit_product(kernel: ProductKernel, scope: Scope, first: Vector, last: Vector) -> None:
    emitter = _ProductEmitter(kernel, scope)
    with matrices(kernel, scope, first, last) as (matrix, bounds):
        emitter.emit(matrix, bounds[kernel.product.m], bounds[kernel.product.n])


@contextlib.contextmanager
def matrices(
    kernel: ProductKernel | ThinKernel, scope: Scope, first: Vector, last: Vector
) -> Iterator[tuple[Scope, dict[int, Bounds]]]:
    """Each index of the batch axes in each task, with the task's bounds."""
    scope.compute()
    with scope.code.loop(first, last) as task:
        bounds = scope.tile_bounds(task, kernel.tiles)
        batch = (tile.axis for tile in kernel.tiles if tile.axis not in (kernel.product.m, kernel.product.n))
        with scope.loops({axis: bounds[axis] for axis in batch}) as matrix:
            yield matrix, bounds


class _ProductEmitter:
    def __init__(self, kernel: ProductKernel, scope: Scope) -> None:
        self.kernel, self.product, self.code, sizes = kernel, kernel.product, scope.code, kernel.blocking
        self.dtype, self.pitch = kernel.template.body[self.product.result].dtype, scope.word(sizes.pitch)
        is_prepacked = kernel.template.streams[kernel.template.load(self.product.right).access].origin.base is None
        self.panels = None if is_prepacked else self.code.stack(scope.word(sizes.right_bytes))
        self.strips = self.code.stack(scope.word(sizes.left_bytes)) if kernel.strips.is_packed else None
        self.sums = self.code.stack(scope.word(sizes.sums_bytes))

    def emit(self, scope: Scope, rows: Bounds, columns: Bounds) -> None:
        if self.kernel.is_symmetric:
            rows = rows[0], minimum(rows[1], columns[1])
        with self.code.when(rows[0] < rows[1]), self._blocks(scope) as (block, is_first, is_last):
            panels = self._packed(block, columns)
            with self._groups(scope, rows) as group:
                sums = self.sums + select(is_first & is_last, 0, (group[0] - rows[0]) * self.pitch)
                self._multiply(block, group, rows[1] - rows[0], columns, panels, sums, ~is_first)
                with self.code.when(is_last):
                    self._finish(scope, group, columns, sums)

    def _packed(self, block: Block, columns: Bounds) -> Pointer:
        """The block's first panel. A factor that comes packed reads as the address of each of its rows."""
        if self.panels is not None:
            pack_right(self.kernel, block, columns, self.panels)
            return self.panels
        corner = block.scope
        for axis, (start, _) in {self.product.n: columns, **block.bounds}.items():
            corner = corner.at(axis, start)
        return Pointer.at(corner.load(self.kernel.template.load(self.product.right)))

    @contextlib.contextmanager
    def _blocks(self, scope: Scope) -> Iterator[tuple[Block, Vector, Vector]]:
        """Each block, and whether it is the first and the last."""
        cut, depth, size = self.kernel.cut, self.product.depth, scope.word(self.kernel.blocking.depth)
        with (
            scope.loops({axis: scope.whole(axis) for axis in depth if axis < cut}) as outer,
            self.code.loop(*scope.whole(cut), size) as front,
        ):
            is_first, is_last = front == 0, front + size >= scope.whole(cut)[1]
            for axis in (axis for axis in depth if axis < cut):
                is_first &= outer.indices[axis] == 0
                is_last &= outer.indices[axis] == scope.whole(axis)[1] - 1
            part = front, minimum(front + size, scope.whole(cut)[1])
            inner = {axis: scope.whole(axis) for axis in depth if axis > cut}
            yield Block(outer, {cut: part} | inner), is_first, is_last

    @contextlib.contextmanager
    def _groups(self, scope: Scope, rows: Bounds) -> Iterator[Bounds]:
        """The last group takes in what is too little for a strip."""
        size, end = scope.word(self.kernel.blocking.group), maximum(rows[1] - self.kernel.strips.rows, rows[0]) + 1
        with self.code.loop(rows[0], end, size) as top:
            yield top, select(top + size < end, top + size, rows[1])

    def _multiply(
        self, block: Block, rows: Bounds, height: Vector, columns: Bounds, panels: Pointer, sums: Pointer, adds: Vector
    ) -> None:
        kernel, corner, walks = self.kernel, block.scope, []
        stream = kernel.template.streams[kernel.template.load(self.product.left).access]
        for axis, (start, stop) in {self.product.m: rows, **block.bounds}.items():
            corner = corner if kernel.row_line and axis == self.product.m else corner.at(axis, start)
            walks.append(Walk(stop - start, corner.word(stream.strides[axis])))
        left, steps = corner.pointer(stream), functools.reduce(operator.mul, (walk.length for walk in walks[1:]))
        if self.strips is not None:
            pack_left(kernel, block, rows, left := self.strips)
            walks[0] = Walk(walks[0].length, corner.word(kernel.blocking.strip_bytes))
        if kernel.strips.walks == 1:
            walks[1:] = [Walk(steps, walks[-1].stride)]
        width, spacing = columns[1] - columns[0], corner.word(kernel.blocking.panel_bytes)
        skipped = rows[0] - (columns[0] if kernel.is_symmetric else rows[1])
        if kernel.row_line:
            axis, length = kernel.row_line
            walks.append(Walk(corner.word(length), corner.word(stream.strides[axis])))
        part = Part(adds.astype(I64), width, spacing, self.pitch, skipped, rows[0], height)
        call_strips(Memory(left, panels, sums), part, walks)

    def _finish(self, scope: Scope, rows: Bounds, columns: Bounds, sums: Pointer) -> None:
        """Of a symmetric product, a sum above the diagonal serves two elements, and one below it none."""
        kernel, m, itemsize = self.kernel, self.product.m, self.dtype.itemsize
        scope.compute()
        with scope.loop(m, rows) as row:
            start = maximum(columns[0], row.indices[m]) if kernel.is_symmetric else columns[0]
            first = sums + (row.indices[m] - rows[0]) * self.pitch + (start - columns[0]) * itemsize
            finish_row(kernel, row, (start, columns[1]), kernel.width, first)
        if kernel.is_symmetric:
            with scope.loop(m, (maximum(columns[0], rows[0]), columns[1])) as row:
                first = sums + (row.indices[m] - columns[0]) * itemsize
                finish_row(
                    kernel,
                    row,
                    (rows[0], minimum(rows[1], row.indices[m])),
                    kernel.width._replace(wide=kernel.width.narrow),
                    first,
                    self.pitch,
                )


def finish_row(
    kernel: ProductKernel | ThinKernel,
    row: Scope,
    columns: Bounds,
    width: Width,
    first: Pointer,
    spacing: Vector | None = None,
) -> None:
    """The epilogue of some columns, whose sums are adjacent unless they have a spacing."""
    result, axis = kernel.product.result, kernel.product.n
    dtype = kernel.template.body[result].dtype
    stride = dtype.itemsize if spacing is None else spacing
    (start, stop), stores = columns, kernel.template.stores

    def computed(point: Scope) -> Scope:
        assert point.lanes is not None
        (sums,) = point.lanes.load(first + (point.indices[axis] - start) * stride, dtype, stride)
        point.values[result] = point.machine.number(sums)
        point.compute()
        return point

    row.compute()
    if not width.backs_up:
        for point in row.vector_loop(axis, columns, width):
            computed(point).store(*stores)
        return
    # The last vector is computed before the others overwrite anything, so it may store some elements a second time.
    lanes = Lanes(row.code, axis, width.wide)
    last = computed(row.at(axis, stop - width.wide, lanes))
    with row.code.loop(start, stop - width.wide, width.wide) as index:
        computed(row.at(axis, index, lanes)).store(*stores)
    last.store(*stores)
