"""Gives every buffer its base, and writes down the ordered steps as a `Program`."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from nbgraph.loops.tensors import Alias, Given, Run, Tensor, View, Write
from nbgraph.memory.layout import Layout
from nbgraph.primitives import Node, Value, While
from nbgraph.schedule.nesting import Nested, inlined
from nbgraph.schedule.program import Block, Buffer, Place, Program, Step, VarRecord
from nbgraph.schedule.records import Records, Vars
from nbgraph.schedule.storage import dynamic_tensors, place_in_arena
from nbgraph.schedule.work import Work, Works

_NAMED_OPERATORS = 4
_UNUSED = Buffer("arena", 0)


def assemble(works: Works, ordered: Sequence[Work]) -> Program:
    lowered, numbers, inputs = works.lowered, works.numbers, works.lowered.request.inputs
    dynamic = dynamic_tensors(works)
    leaving = {numbers[tensor] for tensor in dynamic}
    static = {buffer: size for buffer, size in works.sizes.items() if buffer not in leaving}
    plan, arenas, buffers = place_in_arena(ordered, static, numbers)

    held = {x: x.array for x in lowered.makers if isinstance(x, Given) and x.array is not None}
    for base, node in enumerate(inputs, 1):
        if node in lowered.inputs:
            buffers[numbers[lowered.inputs[node]]] = Buffer("input", base)
    for base, tensor in enumerate([*held, *lowered.results, *dynamic], 1 + len(inputs)):
        home = "held" if tensor in held else "dynamic" if tensor in dynamic else "result"
        buffers[numbers[tensor]] = Buffer(home, base)  # type: ignore[arg-type]

    writer = _Steps(works, [buffers.get(number, _UNUSED) for number in range(works.count())])
    positions = {work: at for at, work in enumerate(ordered)}
    steps = tuple(writer.step(work, positions) for work in ordered)
    fates = {old.key: new if new in lowered.views else old.type for old, new in lowered.request.written.items()}
    return Program(
        steps=steps,
        buffers=tuple(writer.buffers),
        plan=plan,
        arenas=arenas,
        inputs=len(inputs),
        held=tuple(held.values()),
        constants=frozenset(at for at, x in enumerate(held) if x.is_constant),
        results=tuple(lowered.results.values()),
        blocks={buffers[numbers[x]].base: Block(writer.owner(x), x.nbytes, stream) for x, stream in dynamic.items()},
        updated=tuple(dict.fromkeys(x.buffer.base for step in steps for x in step.changes if x.buffer.home == "input")),
        vars=Vars(writer.records, fates),
    )


class _Steps:
    def __init__(self, works: Works, buffers: list[Buffer]) -> None:
        self.works, self.lowered, self.buffers = works, works.lowered, buffers
        self.records = Records(works, buffers)

    def place(self, view: View) -> Place:
        return Place(self.buffers[self.works.numbers[view.base.root]], view.layout)

    def owner(self, tensor: Tensor) -> VarRecord:
        outputs = self.lowered.makers[tensor].outputs
        return self.records.var(next((x for x in outputs if self.lowered.views[x].base is tensor), outputs[0]))

    def step(self, work: Work, positions: dict[Work, int]) -> Step:
        tensor, copied, results = work.tensor, self.lowered.copied_out, self.lowered.results
        copies = {copied[x]: self.place(View(x, results[x])) for x in reversed(work.stored) if x in copied}
        waits = sorted({positions[need] for need in work.needs if need.stream != work.stream})
        step = partial(
            Step,
            _name(work.nodes),
            describe=partial(self.records.oprs, work.nodes, copies),
            stream=work.stream,
            reads=tuple(map(self.buffers.__getitem__, work.reads)),
            waits=tuple(waits),
        )
        if isinstance(tensor, Run):
            outputs = tuple(self.place(made.whole()) for made in work.made)
            operands = tuple(map(self.place, tensor.operands))
            kind: Literal["check", "host"] = "check" if tensor.action.is_conditional else "host"
            return step(kind, outputs=outputs, action=tensor.action, operands=operands)
        if isinstance(tensor, Alias | Given):
            output = self.place(self.lowered.views[work.nodes[0].outputs[0]])
            return step("view" if isinstance(tensor, Alias) else "source", outputs=(output,))
        scratch = None
        if work.scratch is not None:
            scratch = Place(self.buffers[work.scratch], Layout((self.works.sizes[work.scratch],), None, "uint8"))
        if isinstance(tensor, Nested):
            assert scratch is not None
            places, control = [self.place(view) for view in tensor.operands], tensor.control
            return step(
                "loop" if isinstance(control, While) else "branch",
                outputs=tuple(places[: control.carries]),
                scratch=scratch,
                operands=(self.place(tensor.condition),),
                bodies=inlined(tensor, scratch.buffer, [place.buffer for place in places], self.buffers),
                count=control.count if isinstance(control, While) else None,
            )
        outputs = tuple([self.place(self._written(each)) for each in work.stored])
        return step("kernel", outputs=outputs, scratch=scratch, nests=work.nests)

    def _written(self, tensor: Tensor) -> View:
        if not isinstance(tensor, Write):
            return tensor.whole()
        return self.lowered.views[Value(self.lowered.makers[tensor])] if tensor.is_shifted else tensor.target


def _name(nodes: Sequence[Node]) -> str:
    last = nodes[-1].operation.name
    names = [*{name: None for node in nodes if (name := node.operation.name) != last}, last]
    if len(names) > _NAMED_OPERATORS:
        names[_NAMED_OPERATORS - 2 : -1] = ["..."]
    return "+".join(names)
