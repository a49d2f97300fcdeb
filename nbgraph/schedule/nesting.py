"""Loops and branches. A body is a program of its own that writes to its inputs, and its arena is the step's scratch."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nbgraph.errors import GraphError
from nbgraph.loops.nest import Access, Nest
from nbgraph.loops.tensors import Given, Tensor, View
from nbgraph.memory.layout import Layout
from nbgraph.primitives import Body, Control, Node, While
from nbgraph.primitives.hosted import TOKEN
from nbgraph.schedule.program import Buffer, Place, Program, Step
from nbgraph.schedule.request import Request

Schedule = Callable[[Request], Program]


@dataclass(eq=False)
class Nested(Tensor):
    """Like a `Run`, it serves as its own token. Its operands are the bodies' inputs, then what each of them holds."""

    control: Control
    programs: tuple[Program, ...]

    @property
    def arena_bytes(self) -> int:
        return max(program.plan.arena_bytes for program in self.programs)

    @property
    def condition(self) -> View:
        return self.operands[(self.control.carries if isinstance(self.control, While) else self.control.reads) - 1]


def nested(schedule: Schedule, request: Request, node: Node, operands: Sequence[View]) -> Nested:
    control = node.operation
    assert isinstance(control, Control)
    lent, tokens = operands[: control.reads], operands[control.reads :]
    programs = tuple(_program(schedule, request, node, body, [x.layout for x in lent]) for body in control.bodies)
    held = [
        View(Given(array.shape, array.dtype, (), array, at in program.constants), Layout.of(array))
        for program in programs
        for at, array in enumerate(program.held)
    ]
    after = tuple(token.base for token in tokens)
    return Nested(TOKEN.extents, TOKEN.dtype, (*lent, *held), control, programs, after=after)


def _program(schedule: Schedule, outer: Request, node: Node, body: Body, layouts: Sequence[Layout]) -> Program:
    device = outer.device_of(node)
    program = schedule(
        dataclasses.replace(
            outer,
            inputs=body.inputs,
            outputs=(),
            effects=body.roots,
            device=device,
            dynamic=frozenset(),
            written={},
            layouts=dict(zip(body.inputs, layouts, strict=True)),
        )
    )
    if program.blocks or set(program.streams) - {device}:
        raise GraphError(
            f"{node.operation.name}: a body runs on one stream and in the arena, but this one uses dynamic storage or "
            "another stream. Move those operators out of it, and bring the vars that it reads to one with ops.copy.",
            outer.notes[node.source].line,
        )
    return program


def inlined(
    tensor: Nested, arena: Buffer, operands: Sequence[Buffer], buffers: list[Buffer]
) -> tuple[tuple[Step, ...], ...]:
    """The steps of each body, on the outer program's memory. Their buffers are added to its `buffers`."""
    inputs, held, bodies = operands[: tensor.control.reads], iter(operands[tensor.control.reads :]), []
    for program in tensor.programs:
        bases = [arena, *inputs, *(next(held) for _ in program.held)]
        moved = {
            x: dataclasses.replace(arena, offset=arena.offset + x.offset, nbytes=x.nbytes)
            if x.home == "arena"
            else bases[x.base]
            for x in program.buffers
        }
        bodies.append(tuple(_moved(step, moved, len(buffers)) for step in program.steps))
        buffers += map(moved.__getitem__, program.buffers)
    return tuple(bodies)


def _moved(step: Step, moved: dict[Buffer, Buffer], first: int) -> Step:
    """`first` is the new number of buffer 0."""

    def place(old: Place) -> Place:
        return Place(moved[old.buffer], old.layout)

    def nest(old: Nest) -> Nest:
        accesses = (x if x.buffer is None else Access(first + x.buffer, x.offset, x.strides) for x in old.accesses)
        return dataclasses.replace(old, accesses=tuple(accesses))

    return dataclasses.replace(
        step,
        reads=tuple(map(moved.__getitem__, step.reads)),
        outputs=tuple(map(place, step.outputs)),
        operands=tuple(map(place, step.operands)),
        scratch=step.scratch and place(step.scratch),
        nests=tuple(map(nest, step.nests)),
        bodies=tuple(tuple(_moved(inner, moved, first) for inner in body) for body in step.bodies),
    )
