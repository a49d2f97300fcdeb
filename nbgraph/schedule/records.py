"""What a program tells of its vars and operators. Few are ever asked about, so a record is made when one is."""

from collections.abc import Iterator, Mapping, Sequence

from nbgraph.graph import Type
from nbgraph.loops.tensors import Uniform
from nbgraph.primitives import Node, Value
from nbgraph.schedule.program import Buffer, Dependency, OprRecord, Place, Storage, VarKey, VarRecord
from nbgraph.schedule.storage import dynamic_views
from nbgraph.schedule.work import Works

_STORAGE: dict[str, Storage] = {"arena": "static", "dynamic": "dynamic"}


class Records:
    """It keeps the scheduled nodes and where their values lie, and nothing else of the scheduler's."""

    def __init__(self, works: Works, buffers: Sequence[Buffer]) -> None:
        lowered, request, numbers = works.lowered, works.lowered.request, works.numbers
        self._notes, self._settled, self._unknown = request.notes, request.settled, request.dynamic
        self._dynamic = dynamic_views(lowered)
        self._numbers = {value: base.value for value, (base, _) in lowered.views.items() if type(base) is Uniform}
        self._places = {
            value: Place(buffers[number], layout)
            for value, (base, layout) in lowered.views.items()
            if (number := numbers.get(base.root)) is not None
        }
        self._vars: dict[Value, VarRecord] = {}

    def var(self, value: Value) -> VarRecord:
        return self._vars.get(value) or self._vars.setdefault(value, self._var(value))

    def _var(self, value: Value) -> VarRecord:
        note = self._notes[value.node.source]
        known = note.var_id(value.slot), note.var_name(value.slot), value.type
        if value in self._numbers or (place := self._places.get(value)) is None:
            return VarRecord(*known, number=self._numbers.get(value))
        is_dynamic = value in self._dynamic or value.node.source in self._unknown
        return VarRecord(*known, place, "dynamic" if is_dynamic else _STORAGE.get(place.buffer.home, "persistent"))

    def oprs(self, nodes: Sequence[Node], copies: Mapping[Value, Place]) -> tuple[OprRecord, ...]:
        """For the step that copies a var into a result, that is where the var lies."""
        return tuple(self._opr(node, copies) for node in nodes)

    def _opr(self, node: Node, copies: Mapping[Value, Place]) -> OprRecord:
        primitive = node.operation
        inputs = list(map(Dependency, primitive.roles(len(node.inputs)), map(self.var, node.inputs)))
        inputs += (Dependency(role, self.var(x), numbers) for role, x, numbers in self._settled.get(node.source, ()))
        outputs = tuple(
            self.var(x)._replace(place=copies[x], storage="persistent", number=None) if x in copies else self.var(x)
            for x in node.outputs
        )
        return OprRecord(self._notes[node.source], primitive.name, type(primitive).__name__, tuple(inputs), outputs)

    def named(self, key: VarKey, fate: Value | Type) -> VarRecord:
        """A var keeps its name when a rewrite merges it with another, or does without it."""
        note, slot = self._notes[key[0]], key[1]
        rest = (fate,) if isinstance(fate, Type) else self.var(fate)[2:]
        return VarRecord(note.var_id(slot), note.var_name(slot), *rest)


class Vars(Mapping[VarKey, VarRecord]):
    """The vars as their user wrote them. Each has become a scheduled value, or left only its type."""

    def __init__(self, records: Records, fates: Mapping[VarKey, Value | Type]) -> None:
        self._records, self._fates = records, fates

    def __getitem__(self, key: VarKey) -> VarRecord:
        return self._records.named(key, self._fates[key])

    def __iter__(self) -> Iterator[VarKey]:
        return iter(self._fates)

    def __len__(self) -> int:
        return len(self._fates)
