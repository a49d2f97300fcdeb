"""The way through: specialise, cut into stages if need be, simplify, schedule, record."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from nbgraph.errors import Error
from nbgraph.graph import Note, Rewritten, limits
from nbgraph.primitives import AddUpdate, Control, Node, Primitive, Value
from nbgraph.runtime.collector import pausing_collector
from nbgraph.runtime.devices import chunks_on, recording_of, split_on
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.schedule import Output, Program, Request, schedule
from nbgraph.transforms import (
    Stages,
    assign_in_bodies,
    cut_into_stages,
    first_unknown,
    is_swapped,
    prune,
    simplify,
    specialise,
    swap_bytes,
    updates_before,
)
from nbgraph.transforms.control import Pass


class Guard(Protocol):
    """Checks each compilation of a source that no front end has made."""

    def compiling(self) -> contextlib.AbstractContextManager[None]: ...

    def check_graph(self, roots: Sequence[Value]) -> None:
        """Once its shapes are settled, and before anything is lowered."""

    def check_program(self, program: Program, inputs: Sequence[Node]) -> None:
        """Before any machine code is made."""


@dataclass(frozen=True)
class Source:
    """A function as its user wrote it, or a later stage of one. Shared values come after the caller's inputs."""

    inputs: tuple[Node, ...]
    outputs: tuple[Output, ...]
    effects: tuple[Value, ...]
    notes: Mapping[int, Note]  # by the ids of nodes
    stage: int = 0
    dynamic: frozenset[int] = frozenset()  # the ids of the nodes whose shapes an earlier stage could not know
    gpu: int | None = None  # where its arrays may lie, if its options name no GPU but its operators do
    guard: Guard | None = None

    @property
    def roots(self) -> list[Value]:
        return [*(output.value for output in self.outputs), *self.effects]


class Rest(NamedTuple):
    """What is left once a program has run. Its source takes that program's inputs, and then the stages' own."""

    stages: Stages
    source: Source


class Compiled(NamedTuple):
    recording: ProgramRecording
    rest: Rest | None


@pausing_collector
def compile_source(
    source: Source, bound: Mapping[Node, Node], options: Options, known: Mapping[Value, np.ndarray] = {}
) -> Compiled:
    """`bound` replaces the nodes that stand for arrays with nodes that know those arrays' layouts."""
    with source.guard.compiling() if source.guard else contextlib.nullcontext():
        program, rest = plan_program(source, bound, options, known)
        limits.require_few_arrays(program.inputs + len(program.held) + len(program.results))
        return Compiled(recording_of(program, options, source.stage, source.gpu), rest)


def plan_program(
    source: Source, bound: Mapping[Node, Node], options: Options, known: Mapping[Value, np.ndarray] = {}
) -> tuple[Program, Rest | None]:
    with _naming_the_operators_line(source):
        specialised = specialise(source.roots, bound, known)
        values, rest = specialised.values, None
        now = _moved(source, values, [bound.get(node, node) for node in source.inputs])
        if source.guard:
            source.guard.check_graph(now.roots)
        notes, updates = source.notes, updates_before(now.roots) if AddUpdate in specialised.kinds else {}
        if specialised.has_unknowns and first_unknown(now.roots):
            now, rest = _cut(now)

        def simplified(roots: Sequence[Value]) -> Rewritten[Primitive]:
            return simplify(roots, lambda x: (notes[x.source].device, notes[x.source].priority, updates.get(x.source)))

        passes: list[Pass] = [simplified] if options.opt_level >= 1 else []
        if any(issubclass(kind, Control) for kind in specialised.kinds):
            assigning = partial(assign_in_bodies, simplify=passes[0] if passes else None)
            passes = [prune, *passes, assigning] if passes else [assigning]
        for transform in passes:
            changed = transform(now.roots)
            now = _moved(now, changed, now.inputs)
            values = {written: changed.get(value, value) for written, value in values.items()}
        if any(is_swapped(node.operation) for node in (*now.inputs, *bound.values())):
            changed, inputs = swap_bytes(now.inputs, [output.value for output in now.outputs], now.effects)
            now = _moved(now, changed, inputs)
            values = {written: changed.get(value, value) for written, value in values.items()}
        program = schedule(
            Request(
                now.inputs,
                now.outputs,
                now.effects,
                now.notes,
                options.home,
                chunks_on,
                split_on,
                fuses=options.opt_level >= 2,
                dynamic=now.dynamic,
                settled=specialised.settled,
                written=values,
            )
        )
        if source.guard:
            source.guard.check_program(program, now.inputs)
    return program, rest


@contextlib.contextmanager
def _naming_the_operators_line(source: Source) -> Iterator[None]:
    """The traceback shows the call, so the message names where the operator was written."""
    try:
        yield
    except Error as error:
        error.line = error.line if error.node is None else source.notes[error.node].line
        raise


def _moved(source: Source, values: Mapping[Value, Value], inputs: Sequence[Node]) -> Source:
    outputs = tuple(Output(values[value], order) for value, order in source.outputs)
    return dataclasses.replace(
        source, inputs=tuple(inputs), outputs=outputs, effects=tuple(map(values.__getitem__, source.effects))
    )


def _cut(source: Source) -> tuple[Source, Rest]:
    stages = cut_into_stages(source.roots, lambda node: source.notes[node.source].priority)
    later = _moved(source, stages.later, (*source.inputs, *stages.inputs))
    later = dataclasses.replace(later, stage=source.stage + 1, dynamic=source.dynamic | stages.unknown)
    return dataclasses.replace(source, outputs=tuple(map(Output, stages.carried)), effects=()), Rest(stages, later)
