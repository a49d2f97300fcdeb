"""The reverse sweep: from the cotangents of some values to those of the variables that they follow from."""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from nbgraph.errors import Error
from nbgraph.primitives import (
    Cond,
    Control,
    Elementwise,
    Identity,
    Node,
    Postponed,
    Primitive,
    Value,
    ViewPrimitive,
)
from nbgraph.primitives.base import DATA, with_roles
from nbgraph.primitives.differential import Emit
from nbgraph.transforms.gradients.cotangents import Cotangents, Placed
from nbgraph.transforms.gradients.terms import Tape, Term
from nbgraph.transforms.specialise import is_settled

WHERE = Elementwise("where")


class Step(NamedTuple):
    """A node that the sweep has reached."""

    operands: Sequence[Term]
    results: Sequence[Term]
    cotangents: Sequence[Term | None]  # of the results, of which at least one is not 0
    wanted: Sequence[bool]  # of each operand, whether it follows from the variables
    sums: Cotangents

    @property
    def g(self) -> Term:
        return next(g for g in self.cotangents if g is not None)

    @property
    def y(self) -> Term:
        return self.results[0]

    @property
    def tape(self) -> Tape:
        return self.y.tape


Pulled = Sequence[Term | Placed | None]
"""A cotangent for each of the first operands. `None` is 0, and one that is not wanted is dropped unread."""

RULES: dict[type[Primitive], Callable[[Any, Step], Pulled]] = {}
_FOR_ANY_SHAPE = set[object]()

_Rule = TypeVar("_Rule", bound=Callable[[Any, Step], Pulled])


def rule(*kinds: type, any_shape: bool = False) -> Callable[[_Rule], _Rule]:
    """A rule serves subclasses too. Unless it is for `any_shape`, it is run only once all extents are known."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(kinds, function))
        _FOR_ANY_SHAPE.update([function] * any_shape)
        return function

    return register


def _rule_for(primitive: Primitive) -> Callable[[Any, Step], Pulled]:
    return next(RULES[kind] for kind in type(primitive).__mro__ if kind in RULES)


class Sweep:
    def __init__(self, tape: Tape, results: Sequence[Value], variables: Collection[Value]) -> None:
        self._tape, self._variables = tape, variables
        self._results, self._nodes = results, _between(variables, results)
        self.varying = _varying(self._nodes, variables)

    @property
    def related(self) -> set[Value]:
        """The values from which a path of floats leads to the results."""
        found = set(self._results)
        for node in (node for node in reversed(self._nodes) if not found.isdisjoint(node.outputs)):
            found.update(itertools.compress(node.inputs, _varying_operands(node, self.varying)))
        return found

    def run(self, seeds: Iterable[tuple[Value, Term]]) -> list[Term | None]:
        """The cotangent of each variable, or `None` for 0. One that follows from another passes its own on."""
        sums, found = Cotangents(), dict[Value, Term | None].fromkeys(self._variables)
        nodes = [node for node in self._nodes if not self.varying.isdisjoint(node.outputs)]
        for node in nodes:
            is_view = isinstance(node.operation, ViewPrimitive) and node.operation.is_pure and Value(node) not in found
            if is_view and self._is_fixed(node):
                sums.see_through(Value(node), node.operation)  # type: ignore[arg-type]
        for value, seed in seeds:
            if value in self.varying:
                sums.add(value, seed)
        for node in reversed(nodes):
            with self._tape.on_behalf_of(node):
                cotangents = list(map(sums.pop, node.outputs))
                found.update((x, g) for x, g in zip(node.outputs, cotangents, strict=True) if x in found)
                wanted = _varying_operands(node, self.varying)
                if any(wanted) and any(cotangents):
                    operands, results = self._tape.terms(node.inputs), self._tape.terms(node.outputs)
                    self._pull(node, Step(operands, results, cotangents, wanted, sums))
        return [found[variable] for variable in self._variables]

    def _is_fixed(self, node: Node) -> bool:
        return is_settled(node) and all(map(self._tape.is_fixed, (*node.inputs, *node.outputs)))

    def _pull(self, node: Node, step: Step) -> None:
        function = _rule_for(node.operation)
        self._tape.is_masked |= node.operation == WHERE
        try:
            is_ready = function in _FOR_ANY_SHAPE or self._is_fixed(node)
            pulled = (function if is_ready else _postponed)(node.operation, step)
        except Error as error:
            error.node = node.source if error.node is None else error.node
            raise
        for operand, is_wanted, cotangent in zip(node.inputs, step.wanted, pulled, strict=False):
            if is_wanted and cotangent is not None:
                step.sums.add(operand, cotangent)


def _between(variables: Collection[Value], results: Iterable[Value]) -> list[Node]:
    """What the results need, producers first, but nothing that is older than every variable."""
    oldest = min((variable.node.id for variable in variables), default=0)
    pending, found = [result.node for result in results], {variable.node for variable in variables}
    pending += (x.node for node in found for x in node.inputs)
    while pending:
        if (node := pending.pop()).id >= oldest and node not in found:
            found.add(node)
            pending += (x.node for x in node.inputs)
    return sorted(found, key=lambda node: node.id)


def _varying_operands(node: Node, varying: set[Value]) -> list[bool]:
    if isinstance(node.operation, Identity) and node.operation.stops_gradient:
        return [False]
    return [role == "data" and x in varying for role, x in with_roles(node)]


def _varying(nodes: Sequence[Node], variables: Iterable[Value]) -> set[Value]:
    """The floats that change with the variables."""
    found = set(variables)
    for node in nodes:
        if not found.isdisjoint(node.inputs) and any(flags := _varying_operands(node, found)):
            control, outputs = node.operation, node.outputs
            slots = varying_in(control, flags)[1] if isinstance(control, Control) else range(len(outputs))
            found.update(outputs[slot] for slot in slots if node.types[slot].dtype.kind == "f")
    return found


def varying_in(control: Control, flags: Sequence[bool]) -> tuple[set[int], set[int]]:
    """Which inputs and which outputs of its bodies change with these operands, in any turn."""
    inputs, outputs = {at for at, flag in enumerate(flags) if flag}, set[int]()
    while True:
        for body in control.bodies:
            variables = [Value(body.inputs[at]) for at in inputs]
            varying = _varying(_between(variables, body.outputs), variables)
            outputs.update(slot for slot, value in enumerate(body.outputs) if value in varying)
        if isinstance(control, Cond):
            return inputs, outputs
        carries = {at for at in inputs | outputs if at < control.carries}
        if carries <= inputs:
            return inputs, outputs | carries
        inputs |= carries


def through(function: Callable[..., Term], step: Step) -> Pulled:
    """The rule for a node whose result is also this function of its operands."""
    variables = {at: step.tape.apply(Identity(), x)[0] for at, x in enumerate(step.operands) if step.wanted[at]}
    result = function(*(variables.get(at, x) for at, x in enumerate(step.operands))).value
    pulled = Sweep(step.tape, [result], [x.value for x in variables.values()]).run([(result, step.g)])
    return list(map(dict(zip(variables, pulled, strict=True)).get, range(len(step.operands))))


@dataclass(frozen=True)
class LateRule:
    """Builds the cotangent of one operand from the node's operands, its results, and the cotangents that are given."""

    primitive: Primitive
    operands: int
    position: int
    is_given: tuple[bool, ...]  # for each result
    is_masked: bool

    def __call__(self, emit: Emit, values: Sequence[Value]) -> Value:
        terms, sums, position = iter(Tape(emit, is_masked=self.is_masked).terms(values)), Cotangents(), self.position
        operands, outputs = [next(terms) for _ in range(self.operands)], [next(terms) for _ in self.is_given]
        cotangents, x = [next(terms) if flag else None for flag in self.is_given], operands[position]
        later = Step(operands, outputs, cotangents, [at == position for at in range(self.operands)], sums)
        for cotangent in filter(None, _rule_for(self.primitive)(self.primitive, later)[position : position + 1]):
            sums.add(x.value, cotangent)
        return (sums.pop(x.value) or x.like(0)).value

    def postponed(self) -> Postponed:
        needs = (
            *self.primitive.roles(self.operands)[: self.operands],
            *DATA * (len(self.is_given) + sum(self.is_given)),
        )
        return Postponed(f"{self.primitive.name}_gradient", self, needs)


def _postponed(primitive: Primitive, step: Step) -> Pulled:
    """Nodes that will run the rule when a call has told the shapes, so that no rule need care for unknown ones."""
    count = sum(role in ("data", "value") for role in primitive.roles(len(step.operands)))
    given, is_given = [*step.results, *filter(None, step.cotangents)], tuple(g is not None for g in step.cotangents)

    def pulled(at: int) -> Term:
        postponed = LateRule(primitive, count, at, is_given, step.tape.is_masked).postponed()
        return step.tape.apply(postponed, *step.operands[:count], *given, step.operands[at])[0]

    return [pulled(at) if is_wanted else None for at, is_wanted in enumerate(step.wanted)]
