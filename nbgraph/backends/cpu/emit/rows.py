"""The loops of any nest: tasks, then rows, then each row's phases."""

from collections.abc import Callable, Iterator, Sequence

from nbgraph.backends.cpu.emit.accumulators import Accumulator, CompensatedAccumulator, fold_lanes
from nbgraph.backends.cpu.emit.scope import Bounds, Scope
from nbgraph.backends.cpu.emit.staging import Stage
from nbgraph.backends.cpu.ir import Pointer, Variable, Vector, minimum
from nbgraph.backends.cpu.strategy import BAND, BANDED_COLUMNS, KEPT_BYTES, InnerLoop, RowKernel
from nbgraph.loops.nest import Reduce
from nbgraph.loops.reductions import REDUCTIONS, State


def emit_rows(kernel: RowKernel, scope: Scope, first: Vector, last: Vector) -> None:
    kept = {value: scope.code.stack(KEPT_BYTES) for loop in kernel.loops for value in loop.phase.recalled}
    stage = Stage(kernel, scope.code)

    def row(scope: Scope) -> None:
        scope.compute()
        for loop in kernel.loops:
            _PhaseEmitter(loop, scope, kept).emit()
            scope.compute()

    def rows(scope: Scope, axes: Sequence[int], bounds: dict[int, Bounds]) -> None:
        if not axes:
            stage.recall(scope, bounds)
            row(scope)
            return
        scope.compute()
        axis, *others = axes
        if len(axes) == 2:
            stage.fill(scope, bounds)
        if len(axes) == 2 and kernel.is_paired:
            _in_pairs(kernel, scope, axis, bounds)
        elif axis == kernel.across and kernel.is_banded:
            _reduce_in_bands(kernel, scope, bounds[axis])
        elif axis == kernel.across and kernel.width:
            for inner in scope.vector_loop(axis, bounds[axis], kernel.width):
                rows(inner, others, bounds)
        elif not others and kernel.carried:
            for inner in _carrying(scope, axis, kernel.carried):
                row(inner)
        else:
            with scope.loop(axis, bounds[axis]) as inner:
                rows(inner, others, bounds)

    scope.compute()
    with scope.code.loop(first, last) as task:
        rows(scope, [tile.axis for tile in kernel.tiles], scope.tile_bounds(task, kernel.tiles))
    if kernel.width and kernel.width.streams:
        scope.code.drain()


def _carrying(scope: Scope, axis: int, carried: Sequence[tuple[int, int]]) -> Iterator[Scope]:
    """A loop in which what one index stores reaches the next one's load in a register."""
    first, lanes = scope.at(axis, scope.word(0)), scope.lanes.count if scope.lanes else 1
    first.compute(load for load, _ in carried)
    running = {load: Variable(first.values[load].raw.spread(lanes)) for load, _ in carried}
    with scope.loop(axis, scope.whole(axis)) as inner:
        inner.values.update({load: inner.machine.number(cell.value) for load, cell in running.items()})
        yield inner
        for load, stored in carried:
            running[load].value = inner.values[stored].raw.spread(lanes)


def _in_pairs(kernel: RowKernel, scope: Scope, axis: int, bounds: dict[int, Bounds]) -> None:
    """Two rows of a stencil side by side. An odd row is its own partner, and is stored twice."""
    (start, stop), across = bounds[axis], kernel.across
    assert across is not None and kernel.width
    with scope.code.loop(start, stop, 2) as top:
        rows = scope.at(axis, top), scope.at(axis, minimum(top + 1, stop - 1))
        for row in rows:
            row.compute()
        for column in scope.vector_loop(across, bounds[across], kernel.width):
            points = [row.at(across, column.indices[across], column.lanes) for row in rows]
            for point in points:
                point.compute()
            for point in points:
                point.store(*kernel.template.stores)


def _reduce_in_bands(kernel: RowKernel, scope: Scope, columns: Bounds) -> None:
    """Goes along a tile of columns, a few indices of the inner axis at a time, so that memory is read in long runs."""
    (loop, last), code = kernel.loops, scope.code
    assert kernel.across is not None and kernel.width
    start, stop = scope.whole(loop.axes[0])
    with code.loop(start, stop, BAND) as first:
        for row in scope.vector_loop(kernel.across, columns, kernel.width):
            assert row.lanes and row.lanes.repeated is not None
            row.compute()
            emitter, slot = _PhaseEmitter(loop, row, {}), row.indices[kernel.across] + row.lanes.repeated - columns[0]
            totals = emitter.accumulators(row.lanes.count, of_blocks=True)
            cells = [cell for total in totals.values() for cell in total.cells]
            sizes = (cell.value.dtype.itemsize for cell in cells)
            shelves = [code.stack((BANDED_COLUMNS + kernel.width.wide) * size) + slot * size for size in sizes]
            states = emitter.reduce(row, (first, minimum(first + BAND, stop)))
            with code.when(first > start):
                for cell, shelf in zip(cells, shelves, strict=True):
                    cell.value = shelf.load(cell.value.dtype, row.lanes.count)
            for index, total in totals.items():
                total.merge(states[index])
            for cell, shelf in zip(cells, shelves, strict=True):
                shelf.store(cell.value)
            with code.when(first + BAND >= stop):
                emitter.conclude({index: total.state for index, total in totals.items()})
                row.compute()
                _PhaseEmitter(last, row, {}).emit()


class _PhaseEmitter:
    """The lanes run either across rows, as `row` has them already, or along this phase's last axis."""

    def __init__(self, loop: InnerLoop, row: Scope, kept: dict[int, Pointer]) -> None:
        self.loop, self.phase, self.row, self.kept = loop, loop.phase, row, kept
        body = row.template.body
        self.reductions = {index: op for index in self.phase.reductions if isinstance(op := body[index], Reduce)}
        self.found = {  # a search finds the extreme itself on the way
            index: search
            for search, op in self.reductions.items()
            if REDUCTIONS[op.reduction].finds_index
            for index, other in self.reductions.items()
            if other.operands == op.operands[:1] and other.reduction == op.reduction.removeprefix("arg")
        }
        self.reductions = {index: op for index, op in self.reductions.items() if index not in self.found}
        self.lanes = loop.width.narrow if loop.width else row.lanes.count if row.lanes else 1

    def emit(self) -> None:
        axes = self.loop.axes
        if not axes:
            self._visit(self.row)
        elif not self.reductions:
            self._nested(self.row, axes[:-1], self._sweep)
        else:
            row = self.row
            self.conclude(self._reduce_in_blocks() if self.loop.block else self.reduce(row, row.whole(axes[-1])))

    def conclude(self, states: dict[int, State]) -> None:
        """Gives the row the results of the phase's reductions."""
        for index, op in self.reductions.items():
            lanes = 1 if self.loop.width else self.lanes
            states[index] = fold_lanes(self.row.machine, REDUCTIONS[op.reduction], states[index], lanes)
            self.row.values[index] = states[index][-1].astype(op.dtype)
        self.row.values.update({index: states[search][0] for index, search in self.found.items()})

    def _nested(self, scope: Scope, axes: Sequence[int], innermost: Callable[[Scope], None]) -> None:
        if not axes:
            innermost(scope)
            return
        with scope.loop(axes[0], scope.whole(axes[0])) as inner:
            inner.compute(self.phase.values)
            self._nested(inner, axes[1:], innermost)

    def _points(self, scope: Scope, bounds: Bounds) -> Iterator[Scope]:
        if self.loop.width:
            yield from scope.vector_loop(self.loop.axes[-1], bounds, self.loop.width)
        else:
            with scope.loop(self.loop.axes[-1], bounds) as inner:
                yield inner

    def _block(self, scope: Scope, axes: Sequence[int], bounds: Bounds) -> Iterator[Scope]:
        """The points of these axes, with the last one inside the bounds."""
        if not axes:
            yield scope
        elif self.loop.is_unrolled and isinstance(extent := scope.template.extents[axes[0]], int):
            for index in range(extent):
                yield from self._block(scope.at(axes[0], scope.word(index)), axes[1:], bounds)
        elif len(axes) == 1:
            yield from self._points(scope, bounds)
        else:
            with scope.loop(axes[0], scope.whole(axes[0])) as inner:
                inner.compute(self.phase.values)
                yield from self._block(inner, axes[1:], bounds)

    def _sweep(self, scope: Scope) -> None:
        for point in self._points(scope, scope.whole(self.loop.axes[-1])):
            self._visit(point)

    def _visit(self, point: Scope) -> None:
        """Computes the phase's values at one position, and stores those that leave it."""
        body, lanes = point.template.body, point.lanes.count if point.lanes else 1

        def shelf(value: int) -> Pointer:
            spacing = body[value].dtype.itemsize * (1 if self.loop.width else lanes)
            return self.kept[value] + point.indices[self.loop.axes[-1]] * spacing

        for value in self.phase.recalled:
            point.values[value] = point.machine.number(shelf(value).load(body[value].dtype, lanes))
        point.compute(self.phase.values)
        for value in self.phase.values:
            if value in self.kept and value not in self.phase.recalled:
                vector = point.values[value].raw.spread(lanes)
                if self.loop.width and point.lanes and point.lanes.rereads:
                    point.lanes.store(shelf(value), [vector], vector.dtype.itemsize)
                else:
                    shelf(value).store(vector)
        point.store(*self.phase.stores)

    def accumulators(self, lanes: int, *, of_blocks: bool = False) -> dict[int, Accumulator]:
        accumulators, machine = {}, self.row.machine
        for index, op in self.reductions.items():
            reduction, dtypes = REDUCTIONS[op.reduction], [self.row.template.body[x].dtype for x in op.operands]
            dtype = op.dtype if of_blocks and not reduction.finds_index else dtypes[0]
            is_compensated = of_blocks and reduction.function == "add" and dtype.kind == "f"
            kind = CompensatedAccumulator if is_compensated else Accumulator
            accumulators[index] = kind(machine, reduction, reduction.start(machine, dtype, dtypes[-1]), lanes)
        return accumulators

    def reduce(self, scope: Scope, bounds: Bounds) -> dict[int, State]:
        """The states after one block: the axes that it covers, with the last one inside the bounds."""
        width = self.loop.width
        narrow = self.accumulators(self.lanes)
        wide = self.accumulators(width.wide) if width and width.has_body else narrow
        for point in self._block(scope, self.loop.axes[-self.loop.covered :], bounds):
            self._visit(point)
            mask = point.lanes.mask if width and point.lanes else None
            for index, op in self.reductions.items():
                (wide if mask is None else narrow)[index].step(tuple(point.values[x] for x in op.operands), mask)
        states = {}
        for index, accumulator in wide.items():
            reduction, dtype = accumulator.reduction, self.reductions[index].dtype
            state = fold_lanes(scope.machine, reduction, accumulator.with_room(dtype), self.lanes)
            if wide is not narrow and width and width.has_tail:
                state = reduction.merge(state, narrow[index].with_room(dtype))
            states[index] = (*state[:-1], state[-1] if reduction.finds_index else state[-1].astype(dtype))
        return states

    def _reduce_in_blocks(self) -> dict[int, State]:
        totals = self.accumulators(self.lanes, of_blocks=True)

        def blocks(scope: Scope) -> None:
            start, stop = scope.whole(self.loop.axes[-1])
            with scope.code.loop(start, stop, self.loop.block) as first:
                for index, state in self.reduce(scope, (first, minimum(first + self.loop.block, stop))).items():
                    totals[index].merge(state)

        self._nested(self.row, self.loop.axes[: -self.loop.covered], blocks)
        return {index: total.state for index, total in totals.items()}
