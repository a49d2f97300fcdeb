"""The threads of any nest: each takes its rows, then its share of each of their phases."""

import contextlib
from collections.abc import Iterator

from nbgraph.backends.cuda.emit.instructions import Variables
from nbgraph.backends.cuda.emit.scope import Point, Scope, Vector, text
from nbgraph.backends.cuda.emit.teams import Team
from nbgraph.backends.cuda.strategy.kernel import InnerLoop, RowKernel
from nbgraph.loops.nest import Reduce
from nbgraph.loops.numbers import BOOL, where
from nbgraph.loops.reductions import REDUCTIONS, CompensatedSum, State


def emit_rows(kernel: RowKernel, scope: Scope) -> None:
    """Threads past the last row repeat it and store nothing, so that every one of them reaches each barrier.

    In place, they may read that row half overwritten. No other row sees the result, and any index in it is clamped.
    """
    team = Team(kernel, scope)
    first = scope.code.let(f"{scope.block} * {kernel.slots * len(kernel.rows.may_overrun)} + {team.slot}")
    rows = scope.vectors(kernel.rows, first, kernel.slots, Point({}))
    for loop in kernel.loops:
        emitter = _PhaseEmitter(kernel, loop, scope, team, rows)
        if loop.phase.reductions:
            emitter.reduce()
        else:
            emitter.store()


class _PhaseEmitter:
    def __init__(self, kernel: RowKernel, loop: InnerLoop, scope: Scope, team: Team, rows: list[Vector]) -> None:
        self.kernel, self.loop, self.scope, self.team, self.rows = kernel, loop, scope, team, rows
        self.points = [point for vector in rows for point in vector.points]
        phase, dependence = loop.phase, scope.template.dependence
        scope.compute((value for value in phase.values if dependence[value].isdisjoint(phase.axes)), self.points)

    @contextlib.contextmanager
    def _trip(self) -> Iterator[list[list[Vector]]]:
        """The vectors that a thread takes at a time from each of its rows, with the phase's values computed."""
        scope, walk, size, member = self.scope, self.loop.walk, self.kernel.team, self.team.member
        looping = scope.code.loop(member, text(walk.count), size * len(walk.may_overrun))
        with looping if self.loop.repeats else contextlib.nullcontext(member) as first:
            taken = [scope.vectors(walk, first, size, row) for row in self.points]
            points = [point for vectors in taken for vector in vectors for point in vector.points]
            scope.compute(self.loop.phase.values, points)
            yield taken

    def store(self) -> None:
        if not self.loop.walk.axes:
            is_leader = f"({self.team.member} == 0)" if self.kernel.team > 1 else None
            for points, is_inside in self.rows:
                self._store(points, is_inside, is_leader)
            return
        (row,) = self.rows
        with self._trip() as taken:
            for side_by_side in zip(*taken, strict=True):
                points = [point for vector in side_by_side for point in vector.points]
                self._store(points, row.is_inside, side_by_side[0].is_inside)

    def _store(self, points: list[Point], *conditions: str | None) -> None:
        with self.scope.code.when(*conditions):
            for store in self.loop.phase.stores:
                self.scope.store(store, points)

    def reduce(self) -> None:
        body = self.scope.template.body
        totals = {
            (row, index): _Total(self.scope, op, self.loop)
            for index in self.loop.phase.reductions
            if isinstance(op := body[index], Reduce)
            for row in range(len(self.points))
        }
        with self._trip() as taken:
            for (row, _), total in totals.items():
                total.take_in(taken[row])
        for (row, index), total in totals.items():
            self.points[row].values[index] = self.team.merged(total.reduction, total.state())[-1]


class _Total:
    """One thread's state of one reduction. A long float sum adds up each trip alone, then compensates."""

    def __init__(self, scope: Scope, op: Reduce, loop: InnerLoop) -> None:
        self._machine, self._operands, self.reduction = scope.machine, op.operands, REDUCTIONS[op.reduction]
        dtype = scope.template.body[op.operands[0]].dtype
        self._start = self.reduction.start(scope.machine, dtype)
        self._is_compensated = loop.is_long and self.reduction.function == "add" and dtype.kind == "f"
        self._variables = Variables(scope.machine, self._start * (2 if self._is_compensated else 1))

    def take_in(self, vectors: list[Vector]) -> None:
        state = self._start if self._is_compensated else self._variables.read()
        for points, is_inside in vectors:
            before = state
            for point in points:
                state = self.reduction.step(state, tuple(point.values[operand] for operand in self._operands))
            if is_inside:
                counts = self._machine.number(is_inside, BOOL)
                state = tuple(where(counts, new, old) for new, old in zip(state, before, strict=True))
        if self._is_compensated:
            total = CompensatedSum(*self._variables.read()).plus(state[0])
            state = total.total, total.error
        self._variables.write(state)

    def state(self) -> State:
        state = self._variables.read()
        return (CompensatedSum(*state).result(),) if self._is_compensated else state
