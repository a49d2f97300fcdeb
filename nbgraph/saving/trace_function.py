"""A loaded trace. It has no Python function to trace again, so it serves the saved shapes and names them otherwise."""

import collections
import dataclasses
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.backends.cpu.native import Entry, Owners, Recording, Variant
from nbgraph.backends.cuda.arrays import outline
from nbgraph.errors import ArgumentError, DTypeError, Error, RangeError, ReadOnlyError, ShapeError
from nbgraph.frontend.tracing.aliasing import Aliasing, sharing_groups
from nbgraph.frontend.tracing.arguments import Arguments, is_array, is_number
from nbgraph.frontend.tracing.variants import Decider
from nbgraph.graph import Type
from nbgraph.locks import new_lock
from nbgraph.memory.layout import Layout, native
from nbgraph.primitives import Input, Node
from nbgraph.runtime import freezing, inputs
from nbgraph.runtime.arrays import checked_anywhere, layout_of, on_host
from nbgraph.runtime.executable import Executable, Latest
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.saving.guard import Guard, invalid
from nbgraph.saving.parameters import Array, Fixed, Number
from nbgraph.saving.strides import on_originals, relaid
from nbgraph.saving.traces import SavedTrace, groups_of

_MOST_PLANS = 64
_MOST_VARIANTS = 256


class _Plan(NamedTuple):
    recording: Recording
    deciders: tuple[Decider, ...]


class TraceFunction(Executable):
    """Only a call of a new kind runs Python code, or one whose arguments must first be converted or put in order."""

    def __init__(self, saved: SavedTrace, options: Options, guard: Guard) -> None:
        self._saved, self._options, self._guard = saved, options, guard
        self._parameters = parameters = saved.call.parameters
        self._array_names, self._number_names = (
            [name for name, leaf in zip(parameters.names, parameters.leaves, strict=True) if isinstance(leaf, kind)]
            for kind in (Array, Number)
        )
        self._lock = new_lock()
        self._entry = Entry(self._miss, options.frames())
        self._variants = collections.deque[Variant]()
        self._plans: dict[tuple[Layout, ...], _Plan] = {}
        self._first = self._plan_for(saved.layouts).recording
        if options.record_level == 2:
            freezing.freeze(self._latest_recording(), self._entry)
        self.__call__ = self._entry.function

    def __repr__(self) -> str:
        return f"<nbgraph.Executable of the saved {self._saved.call.name}>"

    def _latest_recording(self) -> ProgramRecording:
        recording, _ = self._entry.latest or (self._first, ())
        assert isinstance(recording, ProgramRecording)
        return recording

    def _latest(self) -> list[Latest]:
        return [Latest(self._latest_recording().program, None)]

    def _miss(self, /, *positional: Any, **keywords: Any) -> Any:
        saved, given = self._saved, Arguments.of(positional, keywords).placed(self._options.gpu)
        order = self._parameters.match(*given.rebuilt(list(range(len(given.leaves)))))
        arrays, numbers, is_usual = self._fitted([None if at is None else given.leaves[at] for at in order], order)
        exported = saved.call.arithmetic.run(numbers, self._number_names, saved.kinds)
        self._require_saved_overlaps(arrays)
        copies = {
            at: relaid(self._array_names[at], arrays[at], saved.layouts[at], is_written=at in saved.call.written)
            for at in saved.pinned
            if not self._lies_as_saved(at, arrays)
        }
        laid = [copies.get(at, array) for at, array in enumerate(arrays)]
        recording, deciders = self._plan_for(tuple(map(layout_of, laid)))
        run: Callable[..., Any] = _run_on_device if given.is_on_device else self._entry.run
        for decider, number in deciders:
            if (found := on_host(run(decider, [*laid, *exported])).item()) != number:
                raise ShapeError(
                    f"A shape in the function follows from its data. It was saved for data that give {number!r}, and "
                    f"these give {found!r}. To serve all data, keep the full shape and choose with np.where."
                )
        if is_usual and not (copies or deciders or given.is_on_device):
            self._install(given, recording)
        try:
            result = run(recording, [*laid, *exported])
        finally:
            for at in copies.keys() & saved.call.written:
                arrays[at][...] = copies[at]
        return on_originals(result, [(copy, arrays[at]) for at, copy in copies.items()]) if copies else result

    def _fitted(self, values: list[Any], order: list[int | None]) -> tuple[list[Any], list[float], bool]:
        """The arrays and the numbers, and whether the native entry would find these very ones in this order."""
        parameters, layouts = self._parameters, iter(self._saved.layouts)
        arrays, numbers, is_usual = [], [], True
        for name, leaf, value, at in zip(parameters.names, parameters.leaves, values, order, strict=True):
            if isinstance(leaf, Array):
                arrays.append(_array(name, value, next(layouts)))
                is_usual &= arrays[-1] is value
            elif isinstance(leaf, Number):
                numbers.append(_number(name, value, leaf.type))
                is_usual &= numbers[-1] is value
            elif at is not None:
                _require_fixed(name, value, leaf)
                is_usual &= not (is_array(value) or is_number(value))
        for kind in (Array, Number):
            places: list[Any] = [at for at, leaf in zip(order, parameters.leaves, strict=True) if type(leaf) is kind]
            is_usual &= places == sorted(places)
        return arrays, numbers, is_usual

    def _require_saved_overlaps(self, arrays: Sequence[Any]) -> None:
        """The graph has built in which reads see which writes."""
        if not (written := self._saved.call.written):
            return
        for at in written:
            if isinstance(arrays[at], np.generic) or not outline(arrays[at]).flags.writeable:
                name = self._array_names[at]
                raise ReadOnlyError(f"The function writes to {name!r}, which is read-only. Pass np.array({name}).")
        groups = [group for group in sharing_groups(arrays) if len(group) > 1 and group.keys() & written]
        is_alike = all(self._lies_as_saved(at, arrays) for group in groups for at in group)
        if groups_of(groups) != self._saved.call.groups or not is_alike:
            old, new = (
                " and ".join(str([self._array_names[at] for at, _ in group]) for group in each) or "none"
                for each in (self._saved.call.groups, groups_of(groups))
            )
            raise ArgumentError(
                "The function writes to an argument, so its arguments must overlap exactly as they did when it was "
                f"saved. Then {old} overlapped, and now {new} do. Pass copies, or save it for these arguments."
            )

    def _lies_as_saved(self, at: int, arrays: Sequence[Any]) -> bool:
        return layout_of(arrays[at]) == self._saved.layouts[at]

    def _plan_for(self, layouts: tuple[Layout, ...]) -> _Plan:
        with self._lock:
            if (plan := self._plans.pop(layouts, None)) is None:
                if self._options.record_level == 2:
                    freezing.require_frozen_layouts(self._array_names, self._saved.layouts, layouts)
                plan = self._planned(layouts)
            self._plans[layouts] = plan
            if len(self._plans) > _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            return plan

    def _planned(self, layouts: tuple[Layout, ...]) -> _Plan:
        saved, blueprint = self._saved, self._saved.blueprint
        others = {
            node: Node(Input(node.types[0], layout=new), (), node.source)
            for node, old, new in zip(saved.source.inputs, saved.layouts, layouts, strict=False)
            if new != old
        }
        source = dataclasses.replace(saved.source, guard=self._guard)
        blueprint = dataclasses.replace(blueprint, source=source, bound={**blueprint.bound, **others})
        with self._guard.compiling():
            recording, deciders = blueprint.recording(self._options), blueprint.deciders(self._options)
            saved.check_results(recording)
            saved.check_decisions(deciders)
        if isinstance(recording.returns, types.FunctionType):
            returns = functools.partial(_assembled, self._guard.origin, recording.returns)
            recording = dataclasses.replace(recording, returns=returns)
        return _Plan(recording, deciders)

    def _install(self, given: Arguments, recording: Recording) -> None:
        call = self._saved.call
        aliasing = Aliasing.of(given.arrays, call.written, recording.held, 1 + len(self._saved.source.inputs))
        signature = aliasing.demanded_of(given.signature())
        prelude = call.arithmetic.prelude(len(self._number_names), self._saved.kinds)
        with self._lock:
            self._variants.append(variant := Variant(signature, prelude, recording, apart=aliasing.apart))
            self._entry.install(variant)
            if len(self._variants) > _MOST_VARIANTS:
                self._entry.remove(self._variants.popleft())


def _run_on_device(recording: Any, inputs: list[Any]) -> Any:
    return recording.run_on_device(inputs)


def _assembled(origin: str, returns: Callable[[Owners], object], owners: Owners) -> object:
    """Its views are known to be safe, but not that a file asks for numbers where there are some."""
    try:
        return returns(owners)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise invalid(origin, error) from error


def _array(name: str, value: Any, layout: Layout) -> Any:
    wanted, user = Type(layout.shape, native(layout.dtype)), f"The argument {name!r}"
    if not is_array(value):
        value = on_host(inputs.fitted(value, user, Type((), wanted.dtype)))[()]
    array = checked_anywhere(value, user)
    if (found := Type(array.shape, native(array.dtype))) != wanted:
        if found.dtype != wanted.dtype:
            raise DTypeError(f"The function was saved with {name!r} as {wanted}, not {found}. Convert it with astype.")
        raise ShapeError(
            f"The function was saved with {name!r} of shape {wanted.shape}, not {found.shape}. A trace serves one "
            "shape: save another, or build a graph whose extent is None."
        )
    return value


def _number(name: str, value: Any, kind: type) -> Any:
    """An int does for a float, and an array of no axes for its element."""
    number = on_host(value).item() if is_array(value) and not value.shape else value
    if type(number) not in (int, kind):
        found = f"an array of shape {number.shape}" if is_array(number) else f"a {type(number).__name__}"
        raise ArgumentError(f"The function was saved with {name!r} as a Python {kind.__name__}, not {found}.")
    try:
        return kind(number)
    except OverflowError as error:
        raise RangeError(f"The argument {name!r}: {error}") from None


def _require_fixed(name: str, value: Any, leaf: Fixed) -> None:
    if type(value) is not type(leaf.value) or value != leaf.value:
        raise ArgumentError(
            f"The function was saved with {name} = {leaf.value!r}, and is specialised on that. Save it again for "
            f"{value!r:.60}."
        )
