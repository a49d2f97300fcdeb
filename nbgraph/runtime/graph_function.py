"""A graph built by hand, as a function of its named inputs. Only a call of a new kind comes through here."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.backends.cpu.native import (
    Apart,
    ArrayPattern,
    CellBinding,
    Entry,
    Region,
    SequencePattern,
    Signature,
    Variant,
)
from nbgraph.backends.cuda.arrays import DeviceArray, assign, outline
from nbgraph.errors import DeviceError, GraphError
from nbgraph.graph import Type, nodes_of
from nbgraph.locks import new_lock
from nbgraph.memory.layout import Layout
from nbgraph.primitives import AddUpdate, Stateful
from nbgraph.runtime import freezing, inputs
from nbgraph.runtime.arena import Arena
from nbgraph.runtime.arrays import AnyArray, gpu_of, layout_of, overlaps, pattern_of, start_of
from nbgraph.runtime.compiler import Source
from nbgraph.runtime.cuda import CudaRecording
from nbgraph.runtime.device_calls import DeviceCalls, placed
from nbgraph.runtime.executable import Executable, Latest, distinct
from nbgraph.runtime.options import Options
from nbgraph.runtime.plans import Planned, Plans, run_stages
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.runtime.state import Shared
from nbgraph.shields import shielded


class _DeviceCall(NamedTuple):
    """What serves one kind of call that has an array on a GPU, so long as nothing that it writes to overlaps."""

    recording: CudaRecording
    bindings: tuple[CellBinding, ...]
    to_host: bool
    apart: tuple[tuple[int, int, range], ...]  # two positions, and the distances at which those arrays overlap


class GraphFunction(Executable):
    """The arrays of a call are the caller's and then the shared values', and the lists below go by their positions."""

    def __init__(self, source: Source, options: Options, *, returns_one: bool) -> None:
        self._source, self._options = source, options
        self._returns_one, self._result_count = returns_one, len(source.outputs)
        self._names = [source.notes[node.source].var_name(0) for node in source.inputs]
        self._states: list[Shared] = [x.operation.state for x in source.inputs if isinstance(x.operation, Stateful)]  # type: ignore[misc]
        self._declared = [node.types[0] for node in source.inputs[: len(source.inputs) - len(self._states)]]
        nodes = nodes_of(source.roots)
        written = {node.inputs[0].node for node in nodes if isinstance(node.operation, AddUpdate)}
        self._updated = [at for at, node in enumerate(source.inputs) if node in written]
        if self._updated and options.arena is None:
            options = dataclasses.replace(options, arena=Arena())
        devices = (options.home, *(source.notes[node.source].device for node in nodes))
        self._gpu = next((device.gpu for device in devices if device and device.gpu is not None), None)

        self._lock = new_lock()
        miss = self._miss if self._gpu is None else self._call_on_device
        self._entry = Entry(miss, options.frames())
        self._device_calls: DeviceCalls[_DeviceCall] = DeviceCalls(self._gpu or 0)
        self._bindings: tuple[CellBinding, ...] | None = None
        self._installed: dict[tuple[Planned, Signature], Variant] = {}
        self._stage_turns, self._stages = Arena(), list[Latest]()
        self.__call__ = self._entry.function

        self._plans: Plans | None = Plans(
            dataclasses.replace(source, gpu=self._gpu), options, returns_one, self._forget
        )
        self._first: Planned | None = None
        self._layouts: tuple[Layout, ...] = ()
        if options.record_level == 2:
            freezing.require_known_shapes(source)
        if all(declared.is_concrete for declared in self._declared) and not self._plans.deciding:
            usual = [Layout(declared.extents, None, declared.dtype) for declared in self._declared]
            self._layouts = (*usual, *map(layout_of, self._shared_arrays()))
            self._first = self._plans.for_layouts(self._layouts, {})
            if options.record_level == 2:
                self._freeze(self._first, usual)

    def __repr__(self) -> str:
        return f"<nbgraph.Executable of ({', '.join(self._names[: len(self._declared)])})>"

    @property
    def inputs(self) -> dict[str, Type]:
        return dict(zip(self._names, self._declared, strict=False))

    @property
    def shared(self) -> dict[str, Shared]:
        return dict(zip(distinct(self._names[len(self._declared) :]), self._states, strict=True))

    def _freeze(self, planned: Planned, layouts: Sequence[Layout]) -> None:
        if planned.later is not None:
            raise freezing.unknown_shape(planned.later[1].source)
        freezing.freeze(planned.recording, self._entry)
        self._plans = None
        patterns = tuple(ArrayPattern(np.ndarray, layout) for layout in layouts)
        results = [ArrayPattern(np.ndarray, layout, writeable=True) for layout in planned.recording.program.results]
        for keywords in (tuple(self._names[first : len(layouts)]) for first in range(len(layouts) + 1)):
            self._install(planned, Signature(patterns, keywords), self._layouts)
            if results:
                out = results[0] if self._returns_one else SequencePattern(tuple, tuple(results))
                self._install(planned, Signature((*patterns, out), (*keywords, "out")), self._layouts)

    def _latest(self) -> list[Latest]:
        with self._lock:
            if self._stages:
                return self._stages
            recording, bases = self._entry.latest or (self._first and self._first.recording, None)
            plans = self._plans.all.values() if self._plans else [self._first]
            if on_gpu := [x.recording for x in plans if x and isinstance(x.recording, CudaRecording)]:
                return [max(on_gpu, key=lambda each: each.runner.latest.number).latest]
        if not isinstance(recording, ProgramRecording):
            raise GraphError("The function has shapes of unknown extent, so nothing is planned before its first call")
        return [Latest(recording.program, bases and recording.latest_bases(bases))]

    def _forget(self, planned: Planned | None = None) -> None:
        """Removes the variants of one plan, or of all."""
        with self._lock, shielded():
            self._device_calls.clear()
            for key in [key for key in self._installed if planned in (None, key[0])]:
                self._entry.remove(self._installed.pop(key))

    def _shared_arrays(self) -> list[AnyArray]:
        """Variants hold these arrays, so after a rebinding they are made again. The plans stay."""
        if self._bindings is None or any(each.cell.cell_contents is not each.value for each in self._bindings):
            bindings = tuple(state._binding() for state in self._states)
            arrays: dict[int, Any] = {at: each.value for at, each in enumerate(bindings, len(self._declared))}
            for at, array in arrays.items():
                if gpu_of(array) not in (None, self._gpu):
                    raise DeviceError(
                        f"The shared value {self._names[at]!r} lies on {array.device}, but the function runs on "
                        f"{'the CPU' if self._gpu is None else f'cuda:{self._gpu}'}. Compile it with "
                        f"device={array.device!r}, or rebind the value to its .to_numpy()."
                    )
                arrays[at] = outline(array)
            for at in self._updated:
                inputs.require_writeable(arrays[at], f"add_update: the shared value {self._names[at]!r}")
            shared, first = list(arrays.values()), len(self._declared)
            for at, other in overlaps(shared, [at - first for at in self._updated]):
                if np.shares_memory(shared[at], shared[other]):
                    one, twin = self._names[first + at], self._names[first + other]
                    raise GraphError(
                        f"add_update: the shared values {one!r} and {twin!r} overlap in "
                        "memory, so their reads and writes have no order. Share the array once, and slice the var."
                    )
            self._forget()
            self._entry.watch(bindings)
            self._bindings = bindings  # last, so that after Ctrl-C all this is done again
        return [each.value for each in self._bindings]  # type: ignore[misc]

    def _call_on_device(self, /, *positional: Any, **keywords: Any) -> Any:
        """The native entry leaves every call with an array on a GPU to this, so it is kept short."""
        call, _, arrays, _ = self._device_calls.find(positional, keywords)
        if call is None:
            return self._miss(*positional, **keywords)
        if not (call.bindings or "out" in keywords):
            return call.recording.run_on_device(arrays)
        count = len(self._declared)
        arrays[count:count] = [each.value for each in call.bindings]
        is_rebound = any(each.cell.cell_contents is not each.value for each in call.bindings)
        if is_rebound or any(start_of(arrays[a]) - start_of(arrays[b]) in near for a, b, near in call.apart):
            return self._miss(*positional, **keywords)
        count += len(call.bindings)
        results = call.recording.run_on_device(arrays[:count], arrays[count:] or None, to_host=call.to_host)
        return self._given_back(keywords["out"]) if keywords.get("out") is not None else results

    def _miss(self, /, *positional: Any, **keywords: Any) -> Any:
        names, count = self._names[: len(self._declared)], len(self._declared)
        named = {name: argument for name, argument in keywords.items() if name != "out"}
        given = [placed(argument, self._gpu) for argument in inputs.in_order(names, positional, named)]
        arrays = [
            inputs.fitted(x, f"input {name!r}", declared)
            for x, name, declared in zip(given, names, self._declared, strict=True)
        ]
        out, outs = keywords.get("out"), None
        if out is not None:
            outs = inputs.destinations(out, self._result_count, self._gpu, returns_one=self._returns_one)
        is_usual = all(isinstance(argument, AnyArray | np.generic) for argument in given)
        if not is_usual or list(keywords) != names[len(positional) :] + ["out"] * (outs is not None):
            return self(*arrays) if out is None else self(*arrays, out=out)  # in this form, a variant may serve it
        to_host = DeviceArray not in map(type, (*given, *(outs or ())))

        with self._lock:
            arrays += self._shared_arrays()
            for at in {at for _, at in overlaps(arrays, self._updated) if at < count}:
                arrays[at], is_usual = arrays[at].copy(), False  # the caller's value is the one from before the call
            planned, layouts = self._planned_for(arrays), tuple(map(layout_of, arrays))
            recording = planned.recording
            if outs is not None and planned.later is None:
                inputs.require_fit(outs, recording.program.results)
            writes_there = outs is not None and planned.later is None and _are_plain_and_apart(outs, arrays)
            is_usual &= not planned.is_keyed_on_values and planned.later is None and (outs is None or writes_there)
            is_native = to_host and DeviceArray not in map(type, arrays)
            if is_usual and is_native:
                patterns = [*map(pattern_of, given), *([] if outs is None else [_pattern_of_out(out)])]
                self._install(planned, Signature(tuple(patterns), tuple(keywords)), layouts)
            elif is_usual and all(type(each) is DeviceArray for each in outs or ()):  # a key misses a read-only flag
                call = self._device_call(recording, [*layouts, *map(layout_of, outs or ())], to_host)
                self._device_calls.remember(self._device_calls.find(positional, keywords)[1], call)
            if planned.later is None:
                self._stages = []

        there: Any = outs if writes_there else None
        if planned.later is not None:
            results = self._run_stages(planned, arrays, to_host, outs)
        elif isinstance(recording, CudaRecording) and not is_native:
            results = recording.run_on_device(arrays, there, to_host=to_host)
        else:
            results = self._entry.run(recording, arrays, there)
        if outs is None:
            return results
        if not writes_there:
            for destination, result in zip(outs, [results] if self._returns_one else results, strict=True):
                assign(destination, result)
        return self._given_back(out)

    def _device_call(self, recording: ProgramRecording, layouts: Sequence[Layout], to_host: bool) -> _DeviceCall:
        """The layouts are those of the inputs, the shared values and `out=`."""
        assert isinstance(recording, CudaRecording)
        spans = [layout.span() for layout in layouts]
        pairs = [(a, b) for these, those in self._sides_apart(len(layouts)) for a in these for b in those if a != b]
        apart = [(a, b, range(spans[b].low - spans[a].high + 1, spans[b].high - spans[a].low)) for a, b in pairs]
        return _DeviceCall(recording, self._bindings or (), to_host, tuple(apart))

    def _sides_apart(self, count: int) -> list[tuple[Sequence[int], Sequence[int]]]:
        """What is written to, and what it must not meet, among so many arrays. Results follow the shared values."""
        return [(self._updated, range(len(self._declared))), (range(len(self._names), count), range(count))]

    def _planned_for(self, arrays: Sequence[AnyArray]) -> Planned:
        if self._plans is not None:
            return self._plans.for_arrays(arrays)
        assert self._first is not None
        freezing.require_frozen_layouts(self._names, self._layouts, list(map(layout_of, arrays)))
        return self._first

    def _install(self, planned: Planned, signature: Signature, layouts: Sequence[Layout]) -> None:
        """It applies only while what it writes to is apart from everything else that it touches."""
        shared: list[Any] = [binding.value for binding in self._bindings or ()]
        if (planned, signature) in self._installed or DeviceArray in map(type, shared):
            return
        recording, gives_results = planned.recording, "out" in signature.keywords
        regions = [Region(base, *layout.span()) for base, layout in enumerate(layouts, 1)]
        first = 1 + len(layouts) + len(recording.held)
        regions += [Region(base, *x.span()) for base, x in enumerate(recording.program.results, first) if gives_results]
        apart = [Apart(*([regions[at] for at in side] for side in sides)) for sides in self._sides_apart(len(regions))]
        holding = dataclasses.replace(recording, held=(*shared, *recording.held))
        variant = Variant(signature, None, holding, gives_results, tuple(apart))
        with shielded():
            self._entry.install(variant)
            self._installed[planned, signature] = variant

    def _run_stages(self, planned: Planned, arrays: list[Any], to_host: bool, outs: Sequence[AnyArray] | None) -> Any:
        def run() -> Any:
            self._stages = history = list[Latest]()
            return run_stages(self._entry, planned, arrays, history, to_host, outs)

        return self._stage_turns._frames.in_turn(run) if self._updated else run()

    def _given_back(self, out: Any) -> Any:
        return out if self._returns_one else tuple(out) if type(out) in (tuple, list) else (out,)


def _are_plain_and_apart(outs: Sequence[AnyArray], arrays: Sequence[AnyArray]) -> bool:
    """Whether kernels may write straight into these, which they would do while they still read the others."""
    are_plain = all(outline(out).flags.c_contiguous and out.dtype.isnative for out in outs)
    return are_plain and all(other < len(outs) for _, other in overlaps([*outs, *arrays], range(len(outs))))


def _pattern_of_out(out: Any) -> ArrayPattern | SequencePattern:
    if isinstance(out, np.ndarray):
        return ArrayPattern(out.__class__, layout_of(out), writeable=True)
    return SequencePattern(type(out), tuple(map(_pattern_of_out, out)))
