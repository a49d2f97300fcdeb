"""A graph built by hand, as a function of its named inputs. Only a call of a new kind comes through here."""

import contextlib
import dataclasses
import itertools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.backends.cpu.native import ArrayPattern, CellBinding, Entry, Region, SequencePattern, Signature, Variant
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import GraphError
from nbgraph.graph import nodes_of
from nbgraph.memory.layout import Layout
from nbgraph.primitives import AddUpdate, Stateful
from nbgraph.runtime import freezing, inputs
from nbgraph.runtime.arena import Arena
from nbgraph.runtime.arrays import AnyArray, layout_of, on_host, pattern_of
from nbgraph.runtime.compiler import Source
from nbgraph.runtime.cuda import CudaRecording
from nbgraph.runtime.device_calls import DeviceCalls, placed
from nbgraph.runtime.executable import Executable, Latest
from nbgraph.runtime.options import Options
from nbgraph.runtime.plans import Planned, Plans, run_stages
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.runtime.state import Shared


class GraphFunction(Executable):
    """The arrays of a call are the caller's and then the shared values', and the lists below go by their positions."""

    def __init__(self, source: Source, options: Options, *, returns_one: bool) -> None:
        self._options, self._returns_one, self._result_count = options, returns_one, len(source.outputs)
        self._names = [source.notes[node.source].var_name(0) for node in source.inputs]
        self._states: list[Shared] = [x.operation.state for x in source.inputs if isinstance(x.operation, Stateful)]  # type: ignore[misc]
        self._declared = [node.types[0] for node in source.inputs[: len(source.inputs) - len(self._states)]]
        written = {node.inputs[0].node for node in nodes_of(source.roots) if isinstance(node.operation, AddUpdate)}
        self._updated = [at for at, node in enumerate(source.inputs) if node in written]

        self._lock = threading.RLock()
        miss = self._miss if options.gpu is None else self._call_on_device
        self._entry = Entry(miss, options.frames(has_updates=bool(self._updated)))
        self._device_calls: DeviceCalls[CudaRecording] = DeviceCalls(options.gpu or 0)
        self._bindings: tuple[CellBinding, ...] | None = None
        self._installed: dict[tuple[Planned, Signature], Variant] = {}
        self._stage_turns, self._earlier_stages = Arena(), list[Latest]()
        self.__call__ = self._entry.function

        self._plans: Plans | None = Plans(source, options, returns_one, self._forget)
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

    def _freeze(self, planned: Planned, layouts: Sequence[Layout]) -> None:
        if planned.later is not None:
            raise freezing.unknown_shape(planned.later[1].source)
        freezing.freeze(planned.recording, self._entry)
        self._plans = None
        patterns = tuple(ArrayPattern(np.ndarray, layout) for layout in layouts)
        results = [ArrayPattern(np.ndarray, layout, writeable=True) for layout in planned.recording.program.results]
        for keywords in {(), tuple(self._names[: len(layouts)])}:
            self._install(planned, Signature(patterns, keywords), self._layouts)
            if results:
                out = results[0] if self._returns_one else SequencePattern(tuple, tuple(results))
                self._install(planned, Signature((*patterns, out), (*keywords, "out")), self._layouts)

    def _latest(self) -> list[Latest]:
        with self._lock:
            recording, bases = self._entry.latest or (self._first and self._first.recording, None)
            recordings = (planned.recording for planned in (self._plans.all.values() if self._plans else ()))
            if on_gpu := [each for each in recordings if isinstance(each, CudaRecording)]:
                recording = max(on_gpu, key=lambda each: each.replay.latest[0])
                return [Latest(recording.program, recording.replay.latest[1])]
        if not isinstance(recording, ProgramRecording):
            raise GraphError("The function has shapes of unknown extent, so nothing is planned before its first call")
        return [*self._earlier_stages, Latest(recording.program, bases and recording.latest_bases(bases))]

    def _forget(self, planned: Planned | None = None) -> None:
        """Removes the variants of one plan, or of all."""
        with self._lock:
            self._device_calls.clear()
            for key in [key for key in self._installed if planned in (None, key[0])]:
                self._entry.remove(self._installed.pop(key))

    def _shared_arrays(self) -> list[np.ndarray]:
        """Variants hold these arrays, so after a rebinding they are made again. The plans stay."""
        if self._bindings is None or any(each.cell.cell_contents is not each.value for each in self._bindings):
            bindings = tuple(state._binding() for state in self._states)
            arrays: dict[int, Any] = {at: each.value for at, each in enumerate(bindings, len(self._declared))}
            for at in self._updated:
                inputs.require_writeable(arrays[at], f"add_update: the shared value {self._names[at]!r}")
                if twins := [other for other in arrays if other != at and np.shares_memory(arrays[at], arrays[other])]:
                    raise GraphError(
                        f"add_update: the shared values {self._names[at]!r} and {self._names[twins[0]]!r} overlap in "
                        "memory, so their reads and writes have no order. Share the array once, and slice the var."
                    )
            self._forget()
            self._bindings = bindings
            self._entry.watch(bindings)
        return [each.value for each in self._bindings]  # type: ignore[misc]

    def _call_on_device(self, /, *positional: Any, **keywords: Any) -> Any:
        """The native entry leaves every call with an array on a GPU to this, so it is kept short."""
        recording, _, arrays, _ = self._device_calls.find(positional, keywords)
        return self._miss(*positional, **keywords) if recording is None else recording.run_on_device(arrays)

    def _miss(self, /, *positional: Any, **keywords: Any) -> Any:
        names, count = self._names[: len(self._declared)], len(self._declared)
        named = {name: argument for name, argument in keywords.items() if name != "out"}
        given = [placed(argument, self._options.gpu) for argument in inputs.in_order(names, positional, named)]
        arrays = [
            inputs.fitted(x, f"input {name!r}", declared)
            for x, name, declared in zip(given, names, self._declared, strict=True)
        ]
        out = keywords.get("out")
        outs = None if out is None else inputs.destinations(out, self._result_count, returns_one=self._returns_one)
        is_usual = all(isinstance(argument, AnyArray | np.generic) for argument in given)
        is_usual &= list(keywords) == names[len(positional) :] + ["out"] * (outs is not None)

        with self._lock:
            arrays += self._shared_arrays()
            for at, updated in itertools.product(range(count), self._updated):
                if isinstance(array := arrays[at], np.ndarray) and np.may_share_memory(array, arrays[updated]):
                    arrays[at], is_usual = array.copy(), False  # the caller's value is the one from before the call
            planned, layouts = self._planned_for(arrays), tuple(map(layout_of, arrays))
            recording = planned.recording
            is_usual &= not planned.is_keyed_on_values and planned.later is None
            if outs is not None and planned.later is None:
                inputs.require_fit(outs, recording.program.results)
            writes_there = outs is not None and planned.later is None and _are_plain_and_apart(outs, arrays)
            on_device = recording if isinstance(recording, CudaRecording) and DeviceArray in map(type, given) else None
            if is_usual and on_device and outs is None and not self._states:
                self._device_calls.remember(self._device_calls.find(positional, keywords)[1], on_device)
            elif is_usual and not on_device and (outs is None or writes_there):
                patterns = [*map(pattern_of, given), *([] if outs is None else [_pattern_of_out(out)])]
                self._install(planned, Signature(tuple(patterns), tuple(keywords)), layouts)

        if planned.later is not None:
            results = self._run_stages(planned, arrays)
        elif on_device:
            results = on_device.run_on_device(arrays)
        elif writes_there:
            return self._entry.run(recording, arrays, outs)
        else:
            results = self._entry.run(recording, arrays)
        return results if outs is None else self._copied_into(outs, results)

    def _planned_for(self, arrays: Sequence[AnyArray]) -> Planned:
        if self._plans is not None:
            return self._plans.for_arrays(arrays)
        assert self._first is not None
        freezing.require_frozen_layouts(self._names, self._layouts, list(map(layout_of, arrays)))
        return self._first

    def _install(self, planned: Planned, signature: Signature, layouts: Sequence[Layout]) -> None:
        """It applies only while what it writes to is apart from everything else that it touches."""
        if (planned, signature) in self._installed:
            return
        recording, gives_results = planned.recording, "out" in signature.keywords
        regions = [Region(base, *layout.span()) for base, layout in enumerate(layouts, 1)]
        first = 1 + len(layouts) + len(recording.held)
        outs = [Region(base, *x.span()) for base, x in enumerate(recording.program.results, first) if gives_results]
        apart = [(regions[at], regions[updated]) for at in range(len(self._declared)) for updated in self._updated]
        apart += [*itertools.product(outs, regions), *itertools.combinations(outs, 2)]
        shared: list[Any] = [binding.value for binding in self._bindings or ()]
        holding = dataclasses.replace(recording, held=(*shared, *recording.held))
        self._installed[planned, signature] = variant = Variant(signature, None, holding, gives_results, tuple(apart))
        self._entry.install(variant)

    def _run_stages(self, planned: Planned, arrays: list[Any]) -> Any:
        with self._stage_turns._turn() if self._updated else contextlib.nullcontext():
            self._earlier_stages = history = list[Latest]()
            return run_stages(self._entry, planned, arrays, history)

    def _copied_into(self, outs: list[np.ndarray], results: Any) -> Any:
        computed = [on_host(result) for result in ([results] if self._returns_one else results)]
        inputs.require_fit(outs, list(map(layout_of, computed)))
        for destination, result in zip(outs, computed, strict=True):
            destination[...] = result
        return outs[0] if self._returns_one else tuple(outs)


def _are_plain_and_apart(outs: Sequence[np.ndarray], arrays: Sequence[AnyArray]) -> bool:
    """Whether kernels may write straight into these, which they would do while they still read the others."""
    others = [array for array in arrays if isinstance(array, np.ndarray)]
    return all(out.flags.c_contiguous and not any(np.may_share_memory(out, x) for x in others) for out in outs)


def _pattern_of_out(out: Any) -> ArrayPattern | SequencePattern:
    if isinstance(out, np.ndarray):
        return ArrayPattern(type(out), layout_of(out), writeable=True)
    return SequencePattern(type(out), tuple(map(_pattern_of_out, out)))
