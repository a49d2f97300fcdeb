"""Transposed operands, which a task turns round on the stack, so that it reads each of their cache lines once."""

from collections.abc import Mapping

from nbgraph.backends.cpu.emit.scope import Bounds, Scope
from nbgraph.backends.cpu.ir import Code, Pointer, minimum
from nbgraph.backends.cpu.strategy import STAGED_LENGTH, RowKernel, staged_lines
from nbgraph.backends.cpu.strategy.bundles import PIECE_BYTES


class Stage:
    """Holds the part of each staged load that lies in the kernel's last two tiles."""

    def __init__(self, kernel: RowKernel, code: Code) -> None:
        self._kernel, self._axes = kernel, [tile.axis for tile in kernel.tiles[-2:]]
        self._loads = {index: kernel.template.load(index) for index in kernel.staged}
        self._pitch = STAGED_LENGTH + max((tile.least for tile in kernel.tiles), default=0)
        self._tiles = {}
        for index, op in self._loads.items():
            lines = staged_lines(op.dtype.itemsize) + kernel.tiles[-2].least
            self._tiles[index] = code.stack(lines * self._pitch * op.dtype.itemsize)

    def _cell(self, index: int, point: Scope, bounds: Mapping[int, Bounds]) -> Pointer:
        line, place = (point.indices[axis] - bounds[axis][0] for axis in self._axes)
        return self._tiles[index] + (line * self._pitch + place) * self._loads[index].dtype.itemsize

    def fill(self, scope: Scope, bounds: Mapping[int, Bounds]) -> None:
        for index, op in self._loads.items():
            (down, across), itemsize, width = self._axes, op.dtype.itemsize, self._kernel.width
            assert width
            stream, size = scope.template.streams[op.access], PIECE_BYTES // itemsize
            count = min(width.narrow, scope.code.target.vector_bytes // itemsize)
            start, stop = bounds[down]
            for column in scope.vector_loop(across, bounds[across], width._replace(narrow=count, has_body=False)):
                assert column.lanes
                with scope.code.loop(start, stop, size) as line:
                    point = column.at(down, minimum(line, stop - size))
                    vectors = column.lanes.load(
                        point.pointer(stream), op.dtype, point.stride(stream, across), range(size)
                    )
                    cell = self._cell(index, point, bounds)
                    for row, vector in enumerate(vectors):
                        (cell + row * self._pitch * itemsize).store(vector)

    def recall(self, point: Scope, bounds: Mapping[int, Bounds]) -> None:
        for index, op in self._loads.items():
            assert point.lanes
            point.values[index] = point.machine.number(
                self._cell(index, point, bounds).load(op.dtype, point.lanes.count)
            )
