"""Operators made again: on other operands, or in another graph. The old ones stay valid."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

from nbgraph.errors import DTypeError, GraphError, ShapeError
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.sources import enclosed, with_extras
from nbgraph.frontend.var import Opr, Var, vars_of
from nbgraph.graph import Note
from nbgraph.primitives import AddUpdate, Check, Input, Node, ShapeHint, Stateful, Value


@overload
def replace_vars(outputs: Var, replacements: Mapping[Var, Var]) -> Var: ...  # type: ignore[overload-overlap]
@overload
def replace_vars(outputs: Iterable[Var], replacements: Mapping[Var, Var]) -> list[Var]: ...
def replace_vars(outputs: Any, replacements: Mapping[Var, Var]) -> Var | list[Var]:
    """The outputs as they would be with each new var in place of the old one.

    All are replaced at once and taken as they are, so `{a: b, b: a}` swaps, and `{x: x + 1}` adds once. A var that an
    operator reads must keep its dtype, and every extent that the operator may have been built upon.
    """
    return _replaced("replace_vars", outputs, _pairs("replace_vars", replacements))


@overload
def replace_oprs(outputs: Var, replacements: Mapping[Opr, Opr]) -> Var: ...  # type: ignore[overload-overlap]
@overload
def replace_oprs(outputs: Iterable[Var], replacements: Mapping[Opr, Opr]) -> list[Var]: ...
def replace_oprs(outputs: Any, replacements: Mapping[Opr, Opr]) -> Var | list[Var]:
    """As `replace_vars`, for all outputs of each operator, slot by slot."""
    pairs: list[tuple[Var, Var]] = []
    for old, new in _pairs("replace_oprs", replacements):
        if not (isinstance(old, Opr) and isinstance(new, Opr)):
            raise GraphError(f"replace_oprs takes operators, not {old!r} and {new!r}. That of a var is var.opr.")
        if len(old.outputs) != len(new.outputs):
            raise GraphError(
                f"replace_oprs: {old!r} has {len(old.outputs)} outputs, but {new!r} has {len(new.outputs)}. "
                "Name the outputs to replace with replace_vars."
            )
        pairs += zip(old.outputs, new.outputs, strict=True)
    return _replaced("replace_oprs", outputs, pairs)


@overload
def copy_to_graph(outputs: Var, other: Graph) -> Var: ...  # type: ignore[overload-overlap]
@overload
def copy_to_graph(outputs: Iterable[Var], other: Graph) -> list[Var]: ...
def copy_to_graph(outputs: Any, other: Graph) -> Var | list[Var]:
    """The outputs, built again in another graph with all that they need.

    Shared values stay the same memory. An input becomes the one of that name, which is declared if there is none.
    """
    wanted = vars_of("copy_to_graph", outputs)
    if not isinstance(other, Graph):
        raise GraphError(f"copy_to_graph copies into a Graph, not a {type(other).__name__}")
    if not wanted:
        return []
    if (graph := wanted[0].graph) is other:
        raise GraphError("copy_to_graph: the vars are in that graph already. To change them there, use replace_vars.")
    copies: dict[Value, Value] = {}
    for node in with_extras([var._value for var in wanted], graph._extras)[0]:
        if isinstance(node.operation, Input):
            copy = _declared_again(graph, node, other)
        else:
            _bring_notes(enclosed([node]), graph, other)
            copy = _made_again(other, node, graph._notes[node.id], [copies[value] for value in node.inputs])
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    for old, new in copies.items():
        other._depend(new, [copies[extra] for extra in graph._extras.get(old, ())])
    results = [other._var(copies[var._value]) for var in wanted]
    return results[0] if isinstance(outputs, Var) else results


def _bring_notes(nodes: Iterable[Node], graph: Graph, other: Graph) -> None:
    """A body is closed, so both graphs can hold the same one."""
    for node in nodes:
        if node.source not in other._notes:
            other._notes[node.source] = graph._notes[node.source]._replace(number=other._numbered)
            other._numbered += 1 + len(node.types)


def _pairs(user: str, replacements: object) -> list[tuple[Any, Any]]:
    if not isinstance(replacements, Mapping):
        raise GraphError(f"{user} takes its replacements as a dict {{old: new}}, not a {type(replacements).__name__}")
    return list(replacements.items())


def _replaced(user: str, outputs: Any, pairs: Sequence[tuple[Var, Var]]) -> Var | list[Var]:
    wanted = vars_of(user, outputs)
    vars_of(user, [*wanted, *(var for pair in pairs for var in pair)])
    if not wanted:
        return []
    given = {old._value: new._value for old, new in pairs if old is not new}
    results = _Replacement(user, wanted[0].graph, given).of([var._value for var in wanted])
    return results[0] if isinstance(outputs, Var) else results


class _Replacement:
    def __init__(self, user: str, graph: Graph, given: Mapping[Value, Value]) -> None:
        self._user, self._graph, self._given = user, graph, given
        self._again: dict[Value, Value] = {}  # the outputs of the operators that were made again
        self._fitted: dict[Value, Value] = {}  # the replacements, as operators may read them

    def of(self, outputs: Sequence[Value]) -> list[Var]:
        graph = self._graph
        nodes, replaced = self._reached(outputs)
        for node in nodes:
            if any(value in self._given or value in self._again for value in node.inputs):
                self._again.update(zip(node.outputs, self._rebuilt(node).outputs, strict=True))
        holders = [value for node in nodes for value in node.outputs if value in graph._extras]
        for holder in holders:
            self._require_movable(holder, replaced)
        moves = [(self._again[value], graph._extras[value]) for value in holders if value in self._again]
        moves += [(self._given[value], self._inherited(value)) for value in replaced]
        for heir, extras in moves:
            graph._depend(heir, list(map(self._new, extras)))
        return [graph._var(self._new(value)) for value in outputs]

    def _new(self, value: Value) -> Value:
        return self._given.get(value) or self._again.get(value, value)

    def _inherited(self, value: Value) -> list[Value]:
        """A check of an operator's operands is part of that operator, and goes when it does."""
        return [extra for extra in self._graph._extras.get(value, ()) if not _is_check(extra)]

    def _reached(self, outputs: Sequence[Value]) -> tuple[list[Node], list[Value]]:
        """The nodes that are still needed, producers first, and the replaced values at which the walk ends."""
        pending, nodes, replaced = list(outputs), set[Node](), dict[Value, None]()
        while pending:
            if (value := pending.pop()) in self._given:
                pending += () if value in replaced else self._inherited(value)
                replaced[value] = None
            elif (node := value.node) not in nodes:
                nodes.add(node)
                pending += (*node.inputs, *self._graph._extras_of(node))
        return sorted(nodes, key=lambda node: node.id), list(replaced)

    def _rebuilt(self, node: Node) -> Node:
        operands = [self._fit(value) if value in self._given else self._new(value) for value in node.inputs]
        if isinstance(node.operation, AddUpdate) and not isinstance(operands[0].node.operation, Stateful):
            old, new = map(self._graph._var, (node.inputs[0], operands[0]))
            raise GraphError(f"{self._user}: add_update writes to {old!r}, so {new!r} must be a shared value too")
        return _made_again(self._graph, node, self._graph._notes[node.id], operands)

    def _fit(self, value: Value) -> Value:
        """Rules turn known extents into plain numbers, such as a mean's count, which no later tool can tell apart."""
        if value not in self._fitted:
            old, new = map(self._graph._var, (value, self._given[value]))
            refusal = f"{self._user}: {new!r} cannot stand for {old!r}, on whose"
            if new.dtype != old.dtype:
                raise DTypeError(f"{refusal} dtype operators were built. Convert it with astype.")
            promised = (None,) * old.ndim if old._note.is_elastic else old.shape
            extents = [pair for pair in zip(promised, new.shape, strict=False) if pair[0] is not None]
            if new.ndim != old.ndim or any(extent not in (None, known) for known, extent in extents):
                raise ShapeError(
                    f"{refusal} shape operators were built. Reshape it, or build them on an input that has None for "
                    "each extent that is to change."
                )
            may_differ = any(extent is None or new._note.is_elastic for _, extent in extents)
            self._fitted[value] = (new._apply(ShapeHint(promised, self._user)) if may_differ else new)._value
        return self._fitted[value]

    def _require_movable(self, holder: Value, replaced: Sequence[Value]) -> None:
        var = self._graph._var
        for extra in self._graph._extras[holder]:
            if holder not in self._again and holder not in self._given and self._new(extra) != extra:
                raise GraphError(
                    f"{self._user}: {var(extra)!r} would change, but it is a dependency of {var(holder)!r}, which is "
                    "kept. Replace that too."
                )
            for value in replaced if _is_check(extra) else ():
                if self._written(extra) < self._written(value) < self._written(holder):
                    raise GraphError(
                        f"{self._user}: {var(value)!r} lies between {var(holder)!r} and the check of its operands, "
                        "which would not see the replacement. Replace the operand that you gave it."
                    )

    def _written(self, value: Value) -> int:
        """When the user wrote it."""
        note = self._graph._notes[value.node.id]
        return (note.origin or note).key


def _is_check(value: Value) -> bool:
    return isinstance(value.node.operation, Check)


def _made_again(graph: Graph, node: Node, note: Note, operands: Sequence[Value]) -> Node:
    return _heir_of(note, graph._apply_all(node.operation, *map(graph._var, operands))[0])


def _heir_of(note: Note, var: Var) -> Node:
    node, fresh = var._value.node, var._note
    var.graph._annotate(
        node,
        line=note.line,
        device=note.device,
        priority=note.priority,
        names=note.names,
        origin=note.origin or note,
        is_literal=fresh.is_literal if node.inputs else note.is_literal,
        is_elastic=note.is_elastic or fresh.is_elastic,
    )
    return node


def _declared_again(graph: Graph, node: Node, other: Graph) -> Node:
    primitive, note = node.operation, graph._notes[node.id]
    assert isinstance(primitive, Input)
    if isinstance(primitive, Stateful):
        state = next(state for state, value in graph._shared.values() if value.node is node)
        if id(state) not in other._shared:
            other._shared[id(state)] = state, Value(other._node(primitive))
            _heir_of(note, other._var(other._shared[id(state)][1]))
        return other._shared[id(state)][1].node
    name = note.var_name(0)
    if namesake := other._inputs.get(name):
        if namesake.types != node.types:
            raise GraphError(
                f"copy_to_graph: the input {name!r} is {primitive.type}, but {namesake.types[0]} in the other graph. "
                "Rename one of them."
            )
        return namesake
    if other.eager and not graph.eager:
        raise GraphError(f"copy_to_graph: an eager graph needs a value for the input {name!r}. Declare it there first.")
    value = graph._arrays[Value(node)] if other.eager else None
    return _heir_of(note, other.input(name, *primitive.type, copy=primitive.copy, value=value))
