"""A graph built by hand, as a function of its named inputs. Each new set of layouts is planned and recorded once."""

import dataclasses
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbgraph.backends.cpu.native import Entry, Signature, Variant
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import ArgumentError, DTypeError, GraphError, RangeError, ShapeError
from nbgraph.graph import Type
from nbgraph.memory.layout import Layout
from nbgraph.primitives import Input, Node
from nbgraph.runtime.arrays import AnyArray, checked_anywhere, layout_of, pattern_of
from nbgraph.runtime.compiler import Compiled, Source, compile_source
from nbgraph.runtime.cuda import CudaRecording
from nbgraph.runtime.device_calls import DeviceCalls, placed
from nbgraph.runtime.executable import Executable, Latest
from nbgraph.runtime.options import Options

_MOST_PLANS = 256


@dataclass
class _Plan:
    compiled: Compiled
    variants: list[Variant] = field(default_factory=list)  # one for each way of passing the arguments


class GraphFunction(Executable):
    def __init__(self, source: Source, names: Sequence[str], options: Options, *, returns_one: bool) -> None:
        self._source, self._names, self._options, self._returns_one = source, tuple(names), options, returns_one
        self._plans: dict[tuple[Layout, ...], _Plan] = {}
        self._lock = threading.RLock()
        self._entry = Entry(self._miss if options.gpu is None else self._call_on_device)
        self._device_calls: DeviceCalls[CudaRecording] = DeviceCalls(options.gpu or 0)
        self.__call__ = self._entry.function
        types = [node.types[0] for node in source.inputs]
        if all(declared.is_concrete for declared in types):
            self._plan(tuple(Layout(declared.extents, None, declared.dtype) for declared in types))

    def __repr__(self) -> str:
        return f"<nbgraph.Executable of ({', '.join(self._names)})>"

    def _latest(self) -> Latest:
        with self._lock:
            bases: Sequence[int] | None
            recording, bases = self._entry.latest or (None, None)
            recordings = (plan.compiled.recording for plan in self._plans.values())
            if on_gpu := [each for each in recordings if isinstance(each, CudaRecording)]:
                recording = max(on_gpu, key=lambda each: each.replay.latest[0])
                _, bases = recording.replay.latest
            for plan in self._plans.values():
                if recording is None or plan.compiled.recording is recording:
                    return Latest(plan.compiled.program, bases)
        raise GraphError("The function has inputs of unknown extent, so nothing is planned before its first call")

    def _plan(self, layouts: tuple[Layout, ...]) -> _Plan:
        if layouts not in self._plans:
            bound = {node: _bound(node, layout) for node, layout in zip(self._source.inputs, layouts, strict=True)}
            program, recording = compile_source(self._source, bound, self._options)
            if self._returns_one:
                recording = dataclasses.replace(recording, returns="single" if recording.results else lambda _: None)
            if len(self._plans) >= _MOST_PLANS:
                for variant in self._plans.pop(next(iter(self._plans))).variants:
                    self._entry.remove(variant)
                self._device_calls.clear()
            self._plans[layouts] = _Plan(Compiled(program, recording))
        return self._plans[layouts]

    def _call_on_device(self, /, *positional: Any, **keywords: Any) -> Any:
        """The native entry leaves every call with an array on a GPU to this, so it is kept short."""
        recording, _, arrays, _ = self._device_calls.find(positional, keywords)
        return self._miss(*positional, **keywords) if recording is None else recording.run_on_device(arrays)

    def _miss(self, /, *positional: Any, **keywords: Any) -> Any:
        given = [placed(argument, self._options.gpu) for argument in self._in_order(positional, keywords)]
        arrays = [_fitted(*each) for each in zip(given, self._names, self._source.inputs, strict=True)]
        with self._lock:
            plan = self._plan(tuple(map(layout_of, arrays)))
            recording = plan.compiled.recording
            on_device = recording if isinstance(recording, CudaRecording) and DeviceArray in map(type, given) else None
            is_plain = all(isinstance(argument, AnyArray | np.generic) for argument in given)
            is_plain &= tuple(keywords) == self._names[len(positional) :]
            if is_plain and on_device:
                self._device_calls.remember(self._device_calls.find(positional, keywords)[1], on_device)
            elif is_plain:
                signature = Signature(tuple(map(pattern_of, given)), tuple(keywords))
                if all(variant.signature != signature for variant in plan.variants):
                    plan.variants.append(Variant(signature, None, recording))
                    self._entry.install(plan.variants[-1])
        return on_device.run_on_device(arrays) if on_device else self._entry.run(recording, arrays)

    def _in_order(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        rest = self._names[len(positional) :]
        if len(positional) > len(self._names) or set(keywords) != set(rest):
            raise ArgumentError(
                f"The function takes one array for each of its inputs {list(self._names)}, by position or by name. "
                f"It was given {len(positional)} by position and {list(keywords)} by name."
            )
        return [*positional, *(keywords[name] for name in rest)]


def _bound(node: Node, layout: Layout) -> Node:
    assert isinstance(node.operation, Input)
    return Node(Input(Type(layout.shape, layout.dtype), node.operation.copy, layout), (), node.source)


def _fitted(argument: Any, name: str, node: Node) -> AnyArray:
    """An array must have the declared dtype. Python's numbers and lists take it, if it is of their kind."""
    declared, user = node.types[0], f"input {name!r}"
    if isinstance(argument, int | float | list | tuple) and not isinstance(argument, np.generic):
        argument = _converted(argument, declared.dtype, user)
    elif not isinstance(argument, AnyArray | np.generic):
        raise ArgumentError(f"{user} takes an ndarray, not a {type(argument).__name__}. Convert it with np.asarray.")
    array = checked_anywhere(argument, user)
    if array.dtype != declared.dtype:
        raise DTypeError(f"{user} is declared as {declared}, but the array is {array.dtype}. Convert it with astype.")
    extents = zip(declared.shape, array.shape, strict=False)
    if array.ndim != len(declared.shape) or any(wanted not in (None, extent) for wanted, extent in extents):
        raise ShapeError(
            f"{user} is declared with shape {declared.shape}, but the array has shape {array.shape}. "
            "Declare an extent as None to allow any."
        )
    return array


def _converted(numbers: Any, dtype: np.dtype, user: str) -> np.ndarray:
    try:
        natural = np.asarray(numbers)
        fits = natural.size == 0 or natural.dtype.kind in {"b": "b", "f": "biuf"}.get(dtype.kind, "biu")
        with np.errstate(over="ignore"):
            return np.asarray(numbers, dtype) if fits else natural
    except OverflowError as error:
        raise RangeError(f"{user}: {error}") from None
    except ValueError as error:
        raise ShapeError(f"{user}: {error}") from None
