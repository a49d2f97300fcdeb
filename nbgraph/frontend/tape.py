"""The reverse sweep in a builder: its new nodes get notes, and a user's rule gets handles."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from nbgraph.errors import Error, GraphError
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.numpy_rules.operands import lifted
from nbgraph.frontend.sources import with_extras
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.graph import nodes_of
from nbgraph.primitives import AddUpdate, Identity, Input, Node, Primitive, Stateful, Value
from nbgraph.transforms.gradients import Sweep, Tape, Term

if TYPE_CHECKING:
    from nbgraph.frontend.graph import Graph

_TARGET: contextvars.ContextVar[Handle | None] = contextvars.ContextVar("target", default=None)


def gradient_target() -> Any:
    """Inside the `gradient` of an `Operator`: the scalar that is being differentiated."""
    if (target := _TARGET.get()) is None:
        raise GraphError("gradient_target: no gradient is being taken. Call it inside the gradient= of an ng.Operator.")
    return target


class BuildersTape(Tape):
    """A new node has the line and the device of the forward node that it is made for."""

    def __init__(self, builder: Builder, target: Value) -> None:
        super().__init__(self._noted)
        self._builder, self._target, self.origin = builder, target, target.node
        self._graph = None if isinstance(builder, Trace) else cast("Graph", builder)

    def _noted(self, primitive: Primitive, operands: Sequence[Value]) -> Node:
        assert self.origin is not None
        builder, node = self._builder, Node(primitive, operands)
        notes, model = builder._notes, builder._notes[self.origin.source]
        is_elastic = any(notes[x.node.source].is_elastic for x in operands)
        notes[node.id] = model._replace(
            key=node.id,
            number=builder._numbered,
            name=primitive.name,
            names=(),
            origin=model.origin or model,
            is_literal=False,
            is_elastic=model.is_elastic if isinstance(primitive, Input) else is_elastic,
        )
        return builder._counted(node)

    def is_fixed(self, value: Value) -> bool:
        return value.type.is_concrete and not self._builder._notes[value.node.source].is_elastic

    def gradients(self, variables: Sequence[Value]) -> list[Value]:
        """A new value for each variable. What a user's rule must also run is left in `effects`."""
        seed = self.full(1, (), self._target.type.dtype)
        try:
            pulled = Sweep(self, [self._target], variables).run([(self._target, seed)])
        except Error as error:
            error.line = error.line if error.node is None else self._builder._notes[error.node].line
            raise
        results = []
        for variable, g in zip(self.terms(variables), pulled, strict=True):
            with self.on_behalf_of(variable.value.node):
                results.append(self.apply(Identity(), g or variable.like(0))[0].value)
        self._compute(results)
        return results

    def _compute(self, values: Sequence[Value]) -> bool:
        """Whether these have their contents now: in an eager graph, unless they lie in a body."""
        if (graph := self._graph) is None or not graph.eager:
            return False
        due = [x for x in nodes_of(values) if Value(x) not in graph._arrays and not isinstance(x.operation, Stateful)]
        if any(isinstance(node.operation, Input) for node in due):
            return False
        updates = {x.node.inputs[0]: x.node.id for x in graph._arrays if isinstance(x.node.operation, AddUpdate)}
        for node in due:
            note = graph._notes[node.id]
            for role, x in zip(node.operation.roles(len(node.inputs)), node.inputs, strict=True):
                if role == "data" and (note.origin or note).key < updates.get(x, 0):
                    raise GraphError(
                        f"gradients: add_update has changed {graph._var(x)!r} since {(note.origin or note).name} read "
                        "it, and an eager graph keeps no old value. Take all gradients before the first update.",
                        note.line,
                    )
            graph._run_now(node, [graph._contents(graph._var(x)) for x in node.inputs])
        return True

    def call(self, function: Callable[..., Any], terms: Sequence[Term]) -> list[Term | None]:
        builder = self._builder
        values = [self.emit(Identity(), [x.value]).outputs[0] for x in terms]
        is_written = self._target.node.id in builder._notes  # or else it is made again from a virtual gradient
        target = self._target if is_written else self.emit(Identity(), [self._target]).outputs[0]
        with self._apart(values):
            token = _TARGET.set(builder._handle(target)._as_scalar())
            try:
                returned = function(*map(builder._handle, values))
            finally:
                _TARGET.reset(token)
            items = returned if isinstance(returned, tuple | list) else [returned]
            results = [None if x is None else lifted(builder, x, "A gradient")._apply(Identity())._value for x in items]
        if self._graph is not None:
            _, extras = with_extras(filter(None, results), builder._extras)
            self.effects += (extra for extra in extras if extra.node.id > values[0].node.id)
        return [x and Term(self, x) for x in results]

    @contextlib.contextmanager
    def _apart(self, values: Sequence[Value]) -> Iterator[None]:
        """A rule may be for an operator in a body, whose steps are not the builder's and whose values have no data."""
        name, value = ("effects", self.effects) if self._graph is None else ("eager", self._compute(values))
        before = getattr(self._builder, name)
        setattr(self._builder, name, value)
        try:
            yield
        finally:
            setattr(self._builder, name, before)
