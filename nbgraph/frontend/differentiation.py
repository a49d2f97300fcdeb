"""Runs the reverse sweep in a builder, and readies what it has made for compiling."""

import contextlib
import contextvars
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from nbgraph.errors import DTypeError, Error, GraphError, ShapeError
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.numpy_rules.operands import lifted
from nbgraph.frontend.sources import enclosed, with_extras
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.graph import Rewritten, nodes_of, rewrite
from nbgraph.primitives import AddUpdate, Control, Identity, Input, Node, Primitive, Stateful, Value, VirtualGrad
from nbgraph.runtime.compiler import Source
from nbgraph.schedule import Output
from nbgraph.transforms.gradients import Sweep, Tape, Term, join_forward_runs

if TYPE_CHECKING:
    from nbgraph.frontend.graph import Graph

_TARGET: contextvars.ContextVar[Handle | None] = contextvars.ContextVar("target", default=None)


def gradient_target() -> Any:
    """Inside the `gradient` of an `Operator`: the scalar that is being differentiated."""
    if (target := _TARGET.get()) is None:
        raise GraphError("gradient_target: no gradient is being taken. Call it inside the gradient= of an ng.Operator.")
    return target


def require_target(user: str, target: Handle) -> None:
    if target.ndim:
        raise ShapeError(
            f"{user}: a gradient is of a scalar, but the target has shape {target.shape}. Take its .sum()."
        )
    if target.dtype.kind != "f":
        raise DTypeError(f"{user}: a gradient is of a float, but the target is {target.dtype}. Compute it in floats.")


def require_variable(user: str, role: str, variable: Handle) -> None:
    if variable.dtype.kind != "f":
        raise DTypeError(
            f"{user}: {role} is {variable.dtype}, but a gradient can only be taken by floats. Convert it with astype, "
            "or write 2.0 for 2."
        )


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


def finished(builder: Builder, source: Source) -> Source:
    """With virtual gradients expanded, and with one forward run for each loop or branch that is differentiated."""
    nodes = nodes_of(source.roots)
    if virtual := [node for node in nodes if isinstance(node.operation, VirtualGrad)]:
        source = _expanded(builder, source, virtual)
    return (
        _moved(source, join_forward_runs(source.roots))
        if any(isinstance(x.operation, Control) for x in nodes)
        else source
    )


def _moved(source: Source, values: Rewritten[Primitive], effects: Sequence[Value] = ()) -> Source:
    outputs = tuple(Output(values[value], order) for value, order in source.outputs)
    return dataclasses.replace(source, outputs=outputs, effects=(*map(values.__getitem__, source.effects), *effects))


def _expanded(builder: Builder, source: Source, virtual: Sequence[Node]) -> Source:
    """One sweep serves all inputs and shared values by which a target is differentiated."""
    variables: defaultdict[int, list[Value]] = defaultdict(list)
    for target, variable in (node.inputs for node in virtual if not node.inputs[1].node.inputs):
        variables[target.node.source].append(variable)
    found, effects = dict[tuple[Value, ...], Value](), list[Value]()

    def expand(node: Node) -> Node | None:
        if not isinstance(node.operation, VirtualGrad):
            return None
        if node.inputs not in found:
            target, variable = node.inputs
            tape, wanted = BuildersTape(builder, target), [variable, *variables[target.node.source]]
            found.update(((target, x), g) for x, g in zip(wanted, tape.gradients(wanted), strict=True))
            effects.extend(tape.effects)
        return Node(Identity(), [found[node.inputs]], node.source)

    source = _moved(source, rewrite(source.roots, [expand]), effects)
    nodes = nodes_of(source.roots)
    added = [node for node in nodes if isinstance(node.operation, Input) and node not in source.inputs]
    if missing := [builder._notes[node.id].var_name(0) for node in added if not isinstance(node.operation, Stateful)]:
        raise GraphError(f"compile: the gradient of an operator needs the inputs {missing}. Add them to inputs=.")
    notes = {node.source: builder._notes[node.source] for node in (*nodes, *enclosed(nodes))}
    return dataclasses.replace(source, inputs=(*source.inputs, *added), notes={**source.notes, **notes})
