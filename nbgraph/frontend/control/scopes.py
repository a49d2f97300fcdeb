"""A body is traced by the builder around it, on placeholders. Then its nodes are cut out as a closed graph."""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from nbgraph.errors import Error, GraphError, TraceError
from nbgraph.frontend.control.leaves import located
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.handle import Builder
from nbgraph.frontend.tracing.cells import ArgumentCell, Cell
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.graph import Type, limits
from nbgraph.graph.node import next_id
from nbgraph.memory.layout import Layout
from nbgraph.primitives import AddUpdate, Body, Control, Full, Input, Node, Reshape, Span, Value


class Scope(ABC):
    """One run of the user's code for a body. It leaves the builder as it found it, but for nodes that nothing reads."""

    def __init__(self, user: str, builder: Builder) -> None:
        self.user, self.builder, self._name = user, builder, located(user)
        self.inputs: dict[Node, None] = {}
        self.outputs: list[Value] = []
        self.effects: list[Value] = []
        self._start = next_id()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        if self.builder._open_bodies == limits.DEEPEST_BODIES:
            raise limits.bodies_too_deep(self.user)
        self.builder._open_bodies += 1
        try:
            with self._entered():
                yield
        finally:
            self.builder._open_bodies -= 1

    @abstractmethod
    def _entered(self) -> contextlib.AbstractContextManager[None]: ...

    def placeholder(self, type: Type, like: Value | None = None) -> Value:
        """The body's next input. What is computed from it runs where `like` would have it run."""
        value, notes = self.builder._emit(Input(type)), self.builder._notes
        if like is not None:
            model = notes[like.node.id]
            notes[value.node.id] = notes[value.node.id]._replace(device=model.device, is_elastic=model.is_elastic)
        self.inputs[value.node] = None
        return value

    def owns(self, node: Node) -> bool:
        """What stands for the caller's memory is outside, wherever it was first needed."""
        return node in self.inputs or (node.id > self._start and not isinstance(node.operation, Input | Span))

    def made(self, cell: Cell) -> bool:
        return cell.birth > self._start and not isinstance(cell, ArgumentCell)

    def block(self, cell: Cell, turn: int = 0) -> Hashable:
        """Names its memory. What the body makes is new on each turn."""
        return (cell, turn) if self.made(cell) else cell

    def leak(self) -> Error:
        return TraceError(
            f"A value that was made in the body of {self._name} is used outside that run of the body, where it stands "
            "for no data. Return it from the body, or write it into an array, and do not keep it in a variable, an "
            "attribute or a list outside."
        )

    def _reach(self) -> tuple[list[Node], list[Value], list[Value]]:
        """The nodes to clone, the outer values that they read, and the extra dependencies of those nodes."""
        pending, nodes, outer, extras = [*self.outputs, *self.effects], set[Node](), set[Value](), set[Value]()
        while pending:
            value = pending.pop()
            if not (self.owns(node := value.node) or isinstance(node.operation, Full)):
                outer.add(value)
            elif node not in nodes:
                nodes.add(node)
                more = self.builder._extras_of(node)
                extras.update(more)
                pending += (*node.inputs, *more)
        return sorted(nodes - self.inputs.keys(), key=lambda node: node.id), _in_order(outer), _in_order(extras)


def _in_order(values: set[Value]) -> list[Value]:
    return sorted(values, key=lambda value: (value.node.id, value.slot))


def closed(scopes: Sequence[Scope], last: Sequence[Value] = ()) -> tuple[tuple[Body, ...], list[Value]]:
    """A body for each scope, and the operands that all of them take after their placeholders, ending with `last`."""
    reached = [scope._reach() for scope in scopes]
    operands = [*_in_order({value for _, outer, _ in reached for value in outer} - set(last)), *last]
    bodies = []
    for scope, (nodes, _, extras) in zip(scopes, reached, strict=True):
        new = {Value(node): Value(node) for node in scope.inputs}
        new.update({value: scope.placeholder(value.type, value) for value in operands})
        for node in nodes:
            if isinstance(node.operation, AddUpdate):
                raise GraphError(
                    f"{scope.user}: a body cannot add_update a shared value. Carry the change out, and update once.",
                    scope.builder._notes[node.id].line,
                )
            clone = Node(node.operation, map(new.__getitem__, node.inputs), node.source)
            new.update(zip(node.outputs, clone.outputs, strict=True))
        effects = dict.fromkeys(map(new.__getitem__, (*scope.effects, *extras)))
        bodies.append(Body(tuple(scope.inputs), tuple(map(new.__getitem__, scope.outputs)), tuple(effects)))
    return tuple(bodies), operands


class _GraphScope(Scope):
    builder: Graph

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        graph = self.builder
        was_eager, graph.eager = graph.eager, False
        try:
            yield
        finally:
            graph.eager = was_eager
            for var in list(graph._vars.values()):
                if self.owns(var._value.node):
                    vars(var).setdefault("_leak", self.leak)


class _TraceScope(Scope):
    builder: Trace

    def __init__(self, user: str, writes: "Writes") -> None:
        super().__init__(user, writes.builder)
        self._writes = writes

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        trace, carried = self.builder, self._writes.cells
        outer = trace.effects, trace.journal
        first, twins = len(trace.made), len(trace.twins)
        journal = {cell: (cell.value, cell.layout) for cell in carried}
        trace.effects, trace.journal = self.effects, journal
        try:
            for cell, (value, layout) in carried.items():
                cell.become(self.placeholder(value.type, value), layout)
            with trace.blocks.in_body():
                yield
            self.outputs[:0] = [self._contents(cell, value.type) for cell, (value, _) in carried.items()]
        finally:
            trace.effects, trace.journal = outer
            self._withdraw(first)
            self._part_twins(twins)
            written = {cell: state for cell, state in journal.items() if not self.made(cell)}
            for cell, state in written.items():
                cell.become(*state)
                if cell.doubt is not None:
                    trace.remember(cell)
        self._writes.include(written)

    def _contents(self, cell: Cell, type: Type) -> Value:
        """A write over all of a cell may have left it with another shape."""
        value, _ = cell.contents(self.builder._emit)
        return value if value.type == type else self.builder._emit(Reshape(type.extents), value)

    def _part_twins(self, first: int) -> None:
        """What the body made is gone, and the next run would take it for an outer array."""
        twins = self.builder.twins
        for cell in list(filter(self.made, itertools.islice(reversed(twins), len(twins) - first))):
            for twin in twins.pop(cell):
                del twins[twin][cell]

    def _withdraw(self, first: int) -> None:
        """The tracers that the body made may be alive in a closure, but must not be used any more."""
        trace = self.builder
        lasting = trace.own_tracers() | trace.blocks.promoted_from_outside(self.made)
        for tracer in (reference() for reference in trace.made[first:]):
            if tracer is not None and id(tracer) not in lasting:
                tracer._cell, tracer._read = Cell(tracer._cell.value, tracer._layout), (0, None)
                tracer._cell.spoil(self.leak)


class Writes:
    """The outer arrays that the bodies of one loop or branch write to. They are its first carries.

    Only a run of a body reveals them, after which it must be run again.
    """

    def __init__(self, user: str, builder: Any) -> None:
        self.user, self.builder = user, builder
        self.cells: dict[Cell, tuple[Value, Layout]] = {}  # with their contents beforehand
        self.revision = 0

    def scope(self) -> Scope:
        return _TraceScope(self.user, self) if isinstance(self.builder, Trace) else _GraphScope(self.user, self.builder)

    def include(self, cells: "dict[Cell, Any]") -> None:
        for cell in cells:
            if cell.doubt is not None:  # another run shows whether the body reads it
                self.cells.pop(cell, None)
                self.revision += 1
            elif cell not in self.cells:
                self.cells[cell] = cell.contents(self.builder._emit)
                self.revision += 1

    def apply(self, make: Callable[[int], Control], operands: Sequence[Value]) -> list[Value]:
        """Adds the node that `make` gives for so many written arrays, and returns its other results."""
        builder, values = self.builder, [*(value for value, _ in self.cells.values()), *operands]
        handles = builder._apply_all(make(len(self.cells)), *map(builder._handle, values))
        results = [handle._value for handle in handles[:-1]]
        for (cell, (_, layout)), result in zip(self.cells.items(), results, strict=False):
            builder.will_write(cell)
            cell.become(result, layout)
        return results[len(self.cells) :]
