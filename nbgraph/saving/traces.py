"""What a file has of a trace beside its graph: its arguments, the arithmetic on its numbers, and its results."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nbgraph.backends.cpu.native import Recording
from nbgraph.frontend.tracing.cells import ArgumentCell, Member
from nbgraph.frontend.tracing.decisions import Decision
from nbgraph.frontend.tracing.returning import Argument, Computed, Fresh, Leaf, Number, Origin, Returned, Same
from nbgraph.frontend.tracing.variants import Blueprint, Decider
from nbgraph.graph import Type, nodes_of
from nbgraph.loops.numbers import INT64
from nbgraph.memory.layout import Layout
from nbgraph.primitives import AddUpdate, Full, Held, Input, Node, Span, Stateful, Value, Window
from nbgraph.runtime.compiler import Source
from nbgraph.runtime.recording import SharedSpan
from nbgraph.saving import parameters
from nbgraph.saving.arithmetic import ARITHMETIC, Arithmetic
from nbgraph.saving.codecs import FLAG, TEXT, optional, record, require, row, sequence, union
from nbgraph.saving.data import ARRAY, AXES, AXIS, COUNT, LITERAL, NUMBER_TYPE, OFFSET, TREE, USERS_LAYOUT, leaf_count
from nbgraph.saving.guard import Room
from nbgraph.saving.parameters import PARAMETER, Parameters
from nbgraph.saving.verification import closed, is_order
from nbgraph.saving.vocabulary import NODE, VALUE

_KINDS = {Type((), INT64): int, Type((), np.dtype(np.float64)): float}

Group = tuple[tuple[int, int], ...]
"""Arguments that share elements: the position of each, and its distance in bytes from the first."""


def groups_of(groups: Sequence[Mapping[int, Layout]]) -> tuple[Group, ...]:
    return tuple(sorted(tuple((at, layout.offset) for at, layout in group.items()) for group in groups))


@dataclass(frozen=True)
class Call:
    """How a trace's graph is called. Its inputs are the arrays among the arguments, and then the exports."""

    name: str
    parameters: Parameters
    arithmetic: Arithmetic
    bound: tuple[tuple[Node, Node], ...]
    written: tuple[int, ...]
    groups: tuple[Group, ...]  # only those that are written to
    decisions: tuple[Decision, ...]
    returned: Returned

    @classmethod
    def of(cls, name: str, parameters: Parameters, arithmetic: Arithmetic, blueprint: Blueprint) -> "Call":
        decisions, groups = tuple(blueprint.decisions), groups_of([span.members for span in blueprint.spans])
        needed = {*blueprint.source.inputs, *nodes_of([*blueprint.source.roots, *(x.value for x in decisions)])}
        bound = tuple(pair for pair in blueprint.bound.items() if pair[0] in needed)
        written = tuple(sorted(blueprint.written))
        return cls(name, parameters, arithmetic, bound, written, groups, decisions, blueprint.returned)

    @property
    def roots(self) -> list[Value]:
        """What it needs beyond the graph's outputs and effects."""
        return [*(decision.value for decision in self.decisions), *(new.first for _, new in self.bound)]


class SavedTrace:
    """A call and a graph that fit each other."""

    def __init__(self, call: Call, source: Source) -> None:
        self.call, self.source = call, source
        count = call.parameters.leaves.count(parameters.Array())
        self._nodes = closed(
            [*source.roots, *call.roots],
            [*source.inputs, *(old for old, _ in call.bound if old not in source.inputs)],
            without=(Stateful, AddUpdate),
        )
        require(len(source.inputs) == count + len(call.arithmetic.exports), "an input for each array and each export")
        require(all(node.types[0] in _KINDS for node in source.inputs[count:]), "an int64 or a float64 for each export")
        self.layouts = tuple(map(_layout, source.inputs))[:count]
        self.kinds = [_KINDS[node.types[0]] for node in source.inputs[count:]]
        call.arithmetic.check(sum(isinstance(leaf, parameters.Number) for leaf in call.parameters.leaves))

        members = [at for group in call.groups for at, _ in group]
        require(max((*call.written, *members), default=-1) < count, "the positions of arrays")
        self.spans = list(map(self._span, call.groups))
        self.rooms: dict[int, Room] = {next(iter(x.members)): x.span.span() for x in self.spans}
        self.pinned = {*call.written, *members, *self._check_spans(), *self._viewed()}
        """The arguments whose strides the graph or the results build on."""
        self._check_bound(members)

    @functools.cached_property
    def blueprint(self) -> Blueprint:
        call = self.call
        written = frozenset(call.written)
        return Blueprint(self.source, dict(call.bound), written, self.spans, call.decisions, call.returned)

    def _span(self, group: Group) -> SharedSpan:
        layouts = {at: self.layouts[at]._replace(offset=distance) for at, distance in group}
        written = frozenset(layouts.keys() & self.call.written)
        require(len(layouts) > 1 and written and not group[0][1], "a group of several arguments that is written to")
        cell = ArgumentCell([Member(at, self.source.inputs[at].first, x) for at, x in layouts.items()])
        require(cell.refusal is None, "a group that shares whole elements")
        return SharedSpan(cell.span, layouts, written)

    def _check_spans(self) -> set[int]:
        """A span is the one view that counts bytes, in the memory of an argument. Gives those arguments."""
        positions = {node: at for at, node in enumerate(self.source.inputs[: len(self.layouts)])}
        found, replaced = set(), {old for old, _ in self.call.bound}
        for node in self._nodes:
            if isinstance(span := node.operation, Span):
                argument = node.inputs[0].node
                require(argument in positions and argument not in replaced, "an argument as the operand of a span")
                found.add(at := positions[argument])
                require(span.layout._lies_in(self.rooms.get(at, self.layouts[at].span())), "a span inside its argument")
        return found

    def _check_bound(self, members: Sequence[int]) -> None:
        for old, new in self.call.bound:
            if old in self.source.inputs:
                is_read = isinstance(new.operation, Window) and isinstance(new.inputs[0].node.operation, Span)
                require(is_read and self.source.inputs.index(old) in members, "a window for a member of a group")
            else:
                require(isinstance(new.operation, Held | Full), "an array for an input that is no argument")
            require(old.types == new.types, "a replacement of the input's type")

    def _viewed(self) -> set[int]:
        returned = self.call.returned
        require(len(returned.picks) == leaf_count(returned.tree), "a pick for each place in the result")
        require(max(returned.picks, default=-1) < len(returned.leaves), "picks among the leaves")
        require(all(leaf.source < len(returned.sources) for leaf in returned.leaves), "leaves of sources")
        require(len(returned.scalars) == len(self.source.outputs), "a flag for each output")
        counts = {Argument: len(self.layouts), Computed: len(self.source.outputs), Number: len(self.source.inputs)}
        for origin in returned.sources:
            if isinstance(origin, Argument | Computed | Number):
                require(origin.position < counts[type(origin)], "a result that the function has")
        origins = (returned.sources[leaf.source] for leaf in returned.leaves if leaf.layout is not None)
        return {origin.position for origin in origins if isinstance(origin, Argument)}

    def check_results(self, recording: Recording) -> None:
        """Only a compilation tells the layouts of the outputs for sure."""
        require(not any(x.as_scalar and x.layout.shape for x in recording.results), "scalars that have no axes")
        for leaf in self.call.returned.leaves:
            if leaf.layout is not None:
                room = self._room(self.call.returned.sources[leaf.source], recording)
                require(leaf.layout._lies_in(room), "a result that lies inside the array that it is a view of")

    @staticmethod
    def check_decisions(deciders: Sequence[Decider]) -> None:
        require(all(x.recording.results[0].layout.size == 1 for x in deciders), "one number from each decision")

    def _room(self, origin: Origin, recording: Recording) -> Room:
        match origin:
            case Argument(position):
                return self.layouts[position].span()
            case Computed(position):
                return recording.results[position].layout.span()
            case Same(np.ndarray() as array):
                return Layout.of(array).span()
            case Fresh(array):
                return 0, array.nbytes
        return 0, 0


def _layout(node: Node) -> Layout:
    given = node.operation
    require(type(given) is Input and given.layout is not None and not given.copy, "inputs with layouts")
    return given.layout  # type: ignore[attr-defined, no-any-return]


def _fresh(array: np.ndarray, order: tuple[int, ...]) -> Fresh:
    require(is_order(order, array.ndim), "an order of all axes")
    return Fresh(array, order)


_ORIGIN = union(
    "result",
    {
        "argument": (Argument, record(Argument, position=COUNT)),
        "output": (Computed, record(Computed, position=COUNT)),
        "number": (Number, record(Number, position=COUNT, type=NUMBER_TYPE)),
        "value": (Same, record(Same, value=LITERAL)),
        "array": (np.ndarray, record(Same, array=ARRAY.of("value"))),
        "fresh": (Fresh, record(_fresh, array=ARRAY, order=AXES)),
    },
    lambda origin: np.ndarray if isinstance(origin, Same) and isinstance(origin.value, np.ndarray) else type(origin),
)
_LEAF = record(
    Leaf,
    source=COUNT,
    layout=optional(USERS_LAYOUT).unless(None),
    writeable=FLAG.unless(True),
    shift=optional(row(COUNT, OFFSET)).unless(None),
    as_number=FLAG.of("is_number").unless(False),
    length=optional(row(AXIS, COUNT)).unless(None),
)
CALL = record(
    Call,
    name=TEXT,
    parameters=sequence(PARAMETER).converted(lambda parameters: parameters.each, Parameters),
    arithmetic=ARITHMETIC,
    bound=sequence(row(NODE, NODE)).unless(()),
    written=sequence(COUNT).unless(()),
    groups=sequence(sequence(row(COUNT, OFFSET))).unless(()),
    decisions=sequence(record(Decision, value=VALUE, number=LITERAL)).unless(()),
    result=record(
        Returned,
        tree=TREE,
        picks=sequence(COUNT),
        leaves=sequence(_LEAF),
        sources=sequence(_ORIGIN),
        scalars=sequence(FLAG),
    ).of("returned"),
)
