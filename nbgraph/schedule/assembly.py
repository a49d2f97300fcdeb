"""Gives every buffer its base, and writes down the ordered steps as a `Program`."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from nbgraph.loops.tensors import Alias, Given, Run, Tensor, Uniform, View, Write
from nbgraph.memory.layout import Layout
from nbgraph.primitives import Node, Value, While
from nbgraph.schedule.nesting import Nested, inlined
from nbgraph.schedule.program import Block, Buffer, Dependency, OprRecord, Place, Program, Step, Storage, VarRecord
from nbgraph.schedule.storage import dynamic_tensors, dynamic_views, place_in_arena
from nbgraph.schedule.work import Work, Works

_NAMED_OPERATORS = 4
_UNUSED = Buffer("arena", 0)
_STORAGE: dict[str, Storage] = {"arena": "static", "dynamic": "dynamic"}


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

    records = _Records(works, [buffers.get(number, _UNUSED) for number in range(works.count())])
    positions = {work: at for at, work in enumerate(ordered)}
    steps = tuple(records.step(work, positions) for work in ordered)
    return Program(
        steps=steps,
        buffers=tuple(records.buffers),
        plan=plan,
        arenas=arenas,
        inputs=len(inputs),
        held=tuple(held.values()),
        constants=frozenset(at for at, x in enumerate(held) if x.is_constant),
        results=tuple(lowered.results.values()),
        blocks={buffers[numbers[x]].base: Block(records.owner(x), x.nbytes, stream) for x, stream in dynamic.items()},
        updated=tuple(dict.fromkeys(x.buffer.base for step in steps for x in step.changes if x.buffer.home == "input")),
        vars={value.key: record for value, record in records.vars.items()},
    )


class _Records:
    def __init__(self, works: Works, buffers: list[Buffer]) -> None:
        self.works, self.lowered, self.request, self.buffers = works, works.lowered, works.lowered.request, buffers
        self.dynamic = dynamic_views(self.lowered)
        self.vars = {value: self._var(value) for value in self.lowered.views}

    def place(self, view: View) -> Place:
        return Place(self.buffers[self.works.numbers[view.base.root]], view.layout)

    def _var(self, value: Value) -> VarRecord:
        note, view = self.request.notes[value.node.source], self.lowered.views.get(value)
        known = note.var_id(value.slot), note.var_name(value.slot), value.type
        if view is not None and isinstance(view.base, Uniform):
            return VarRecord(*known, number=view.base.value)
        if view is None or view.base.root not in self.works.numbers:
            return VarRecord(*known)
        place = self.place(view)
        is_dynamic = value in self.dynamic or value.node.source in self.request.dynamic
        return VarRecord(*known, place, "dynamic" if is_dynamic else _STORAGE.get(place.buffer.home, "persistent"))

    def owner(self, tensor: Tensor) -> VarRecord:
        outputs = self.lowered.makers[tensor].outputs
        return self.vars[next((value for value in outputs if self.lowered.views[value].base is tensor), outputs[0])]

    def _output(self, value: Value, stored: Sequence[Tensor]) -> VarRecord:
        """For the step that copies a var into a result, that is where the var lies."""
        made = next((tensor for tensor in stored if self.lowered.copied_out.get(tensor) == value), None)
        if made is None:
            return self.vars[value]
        place = Place(self.buffers[self.works.numbers[made]], self.lowered.results[made])
        return self.vars[value]._replace(place=place, storage="persistent", number=None)

    def _opr(self, node: Node, stored: Sequence[Tensor]) -> OprRecord:
        primitive = node.operation
        roles = primitive.roles(len(node.inputs))
        inputs = [Dependency(role, self.vars[value]) for role, value in zip(roles, node.inputs, strict=True)]
        inputs += (
            Dependency(role, self._var(x), numbers) for role, x, numbers in self.request.settled.get(node.source, ())
        )
        outputs = tuple(self._output(value, stored) for value in node.outputs)
        return OprRecord(
            self.request.notes[node.source], primitive.name, type(primitive).__name__, tuple(inputs), outputs
        )

    def step(self, work: Work, positions: dict[Work, int]) -> Step:
        tensor, oprs = work.tensor, tuple(self._opr(node, work.stored) for node in work.nodes)
        waits = {positions[need] for need in work.needs if need.stream != work.stream}
        reads = tuple(self.buffers[buffer] for buffer in work.reads)
        step = partial(Step, _name(oprs), oprs=oprs, stream=work.stream, reads=reads, waits=tuple(sorted(waits)))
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
        outputs = tuple(self.place(self._written(each)) for each in work.stored)
        return step("kernel", outputs=outputs, scratch=scratch, nests=work.nests)

    def _written(self, tensor: Tensor) -> View:
        if not isinstance(tensor, Write):
            return tensor.whole()
        return self.lowered.views[Value(self.lowered.makers[tensor])] if tensor.is_shifted else tensor.target


def _name(oprs: Sequence[OprRecord]) -> str:
    *others, last = (opr.name for opr in oprs)
    names = [*(name for name in dict.fromkeys(others) if name != last), last]
    if len(names) > _NAMED_OPERATORS:
        names[_NAMED_OPERATORS - 2 : -1] = ["..."]
    return "+".join(names)
