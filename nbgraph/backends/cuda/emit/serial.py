"""The threads of a nest with serial axes. A thread sees its own stores in order, and no other touches its elements."""

from nbgraph.backends.cuda.emit.instructions import Variables
from nbgraph.backends.cuda.emit.scope import Point, Scope, text
from nbgraph.backends.cuda.strategy.kernel import SerialKernel


def emit_serial(kernel: SerialKernel, scope: Scope) -> None:
    code, template, turns, carried = scope.code, scope.template, kernel.turns, kernel.carried
    (store,), position = template.stores, code.let(f"{scope.block} * {kernel.threads} + {scope.thread}")
    (((row,), is_a_row),) = scope.vectors(kernel.rows, position, 1, Point({}))
    with code.when(is_a_row):
        scope.compute((value for value, axes in enumerate(template.dependence) if axes.isdisjoint(turns.axes)), [row])
        if carried is not None:
            scope.compute([carried], [start := Point(row.indices)])
            carry = Variables(scope.machine, (start.values[carried],))
        with code.loop(0, text(turns.count), len(turns.may_overrun)) as first:
            taken = scope.vectors(turns, first, 1, row)
            scope.compute(kernel.early, [point for (point,), _ in taken])
            for (point,), is_inside in taken:
                with code.when(is_inside):  # a block of its own, so that no later turn reuses what this one loads
                    if carried is not None:
                        (point.values[carried],) = carry.read()
                    scope.compute(range(len(template.body)), [point])
                    scope.store(store, [point])
                    if carried is not None:
                        carry.write((point.values[store.value],))
