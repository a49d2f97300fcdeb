"""The plans of one source. Each is made once for some layouts, and the small integers that others follow from."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nbgraph.backends.cpu.native import Entry
from nbgraph.graph import Device, Type
from nbgraph.locks import new_lock
from nbgraph.memory.layout import Layout, native
from nbgraph.primitives import Input, Node, Value
from nbgraph.primitives.interpreter import evaluate
from nbgraph.runtime.arrays import AnyArray, layout_of, on_host
from nbgraph.runtime.collector import only_adds, pausing_collector
from nbgraph.runtime.compiler import Source, compile_source
from nbgraph.runtime.cuda import CudaRecording
from nbgraph.runtime.executable import Latest
from nbgraph.runtime.inputs import require_fit
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.schedule import OprRecord, Step
from nbgraph.transforms import Stages, can_decide, deciding_inputs

_MOST_PLANS = 256


@dataclass(eq=False)
class Planned:
    recording: ProgramRecording
    later: "tuple[Stages, Plans] | None"
    is_keyed_on_values: bool


class Plans:
    def __init__(
        self,
        source: Source,
        options: Options,
        returns_one: bool,
        forget: Callable[[Planned], None] = lambda planned: None,
    ) -> None:
        self.source, self._options, self._returns_one, self._forget = source, options, returns_one, forget
        deciding = deciding_inputs(source.roots)
        self.deciding = [at for at, node in enumerate(source.inputs) if node in deciding]
        self.all: dict[tuple[Any, ...], Planned] = {}
        self._lock = new_lock()

    def for_arrays(self, arrays: Sequence[AnyArray]) -> Planned:
        values = {at: on_host(arrays[at]) for at in self.deciding if can_decide(arrays[at].dtype, arrays[at].size)}
        return self.for_layouts(tuple(map(layout_of, arrays)), values)

    def for_layouts(self, layouts: tuple[Layout, ...], values: dict[int, Any]) -> Planned:
        key = (*layouts, *(value.tobytes() for value in values.values()))
        with self._lock:
            if (planned := self.all.pop(key, None)) is None:
                planned = self._plan(layouts, values)
            self.all[key] = planned
            if len(self.all) > _MOST_PLANS:
                self._forget(self.all.pop(next(iter(self.all))))
            return planned

    @pausing_collector
    def _plan(self, layouts: tuple[Layout, ...], values: dict[int, Any]) -> Planned:
        if 0 < len(self.all) < _MOST_PLANS:
            only_adds()
        inputs = list(map(_bound, self.source.inputs, layouts))
        known = {Value(inputs[at]): value.copy() for at, value in values.items()}
        recording, rest = compile_source(
            self.source, dict(zip(self.source.inputs, inputs, strict=True)), self._options, known
        )
        if rest is not None:
            return Planned(recording, (rest.stages, Plans(rest.source, self._options, self._returns_one)), bool(values))
        if self._returns_one:
            recording = dataclasses.replace(recording, returns="single" if recording.results else lambda owners: None)
        return Planned(recording, None, bool(values))


def _bound(node: Node, layout: Layout) -> Node:
    assert isinstance(node.operation, Input)
    settled = Type(layout.shape, native(layout.dtype))
    return Node(dataclasses.replace(node.operation, type=settled, layout=layout), (), node.source)


def run_stages(
    entry: Entry,
    planned: Planned,
    arrays: list[Any],
    history: list[Latest],
    to_host: bool,
    outs: Sequence[AnyArray] | None,
) -> Any:
    """The last stage's results. `history` gains an entry for each stage. What they carry stays on a GPU."""
    while True:
        recording = planned.recording
        if outs is not None and planned.later is None:  # before the one stage that has updates
            require_fit(outs, recording.program.results)
        if isinstance(recording, CudaRecording):
            results = recording.run_on_device(arrays, to_host=to_host and planned.later is None)
            history.append(recording.latest)
        else:
            results = entry.run(recording, arrays)
            history.append(Latest(recording.program, recording.latest_bases((entry.latest or (None, ()))[1])))
        if planned.later is None:
            return results
        stages, plans = planned.later
        carried = dict(zip(stages.carried, results, strict=True))
        history[-1] = history[-1]._replace(then=_steps_of(stages, plans.source))
        produced = [
            x
            for node in stages.producers
            for x in evaluate(node.operation, [on_host(carried[each]) for each in node.inputs])
        ]
        arrays = [*arrays, *carried.values(), *produced]
        planned = plans.for_arrays(arrays)


def _steps_of(stages: Stages, source: Source) -> tuple[Step, ...]:
    steps = []
    for node in stages.producers:
        note = source.notes[node.source]
        oprs = [OprRecord(note, note.name, type(node.operation).__name__)]
        steps.append(Step(note.name, "host", partial(tuple, oprs), note.device or Device(), (), ()))
    return tuple(steps)
