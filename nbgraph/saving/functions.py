"""From an `Executable` to a file and back."""

import collections
import dataclasses
import hashlib
import io
import os
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from nbgraph.errors import ArgumentError, FormatError, InternalError, UnsupportedError
from nbgraph.frontend.copies import keep
from nbgraph.frontend.jit import _TracedFunction
from nbgraph.frontend.tracing.returning import Same
from nbgraph.graph import Device, Type
from nbgraph.primitives import Stateful
from nbgraph.runtime.collector import pausing_collector
from nbgraph.runtime.compiler import Source
from nbgraph.runtime.executable import Executable
from nbgraph.runtime.graph_function import GraphFunction
from nbgraph.runtime.options import Options
from nbgraph.saving import archive, document
from nbgraph.saving.arithmetic import Arithmetic
from nbgraph.saving.codecs import Tables, UnsaveableError
from nbgraph.saving.document import KEPT_OPTIONS, GraphCall, Saved
from nbgraph.saving.guard import Guard, invalid
from nbgraph.saving.parameters import Array, Number, Parameters
from nbgraph.saving.trace_function import TraceFunction
from nbgraph.saving.traces import Call, SavedTrace

Path = str | os.PathLike[str]


class _Arrival(NamedTuple):
    key: bytes
    function: Executable
    nbytes: int


_arrivals = collections.deque[_Arrival]()


def save(function: Executable, path: Path) -> None:
    contents = _contents(function)
    with archive.replacing(_checked("save", path)) as file:
        archive.write(file, *contents)


def load(path: Path, **options: Any) -> Executable:
    """The function that `Executable.save` has written to this file, verified and compiled for this machine.

    The options are those of `jit`. By default `opt_level`, `fastmath`, `device` and `record_level` are as saved.
    With `device`, every operator runs there.
    """
    Options.of(options)
    with open(_checked("load", path), "rb") as file:
        saved = _read(file, origin := f"The file {os.fspath(path)!r}")
    given = {name: value for name, value in options.items() if value is not None}
    source = _moved(saved.source, Device.parse(given["device"])) if "device" in given else saved.source
    return _compiled(saved._replace(source=source), Options.of({**saved.options, **given}), origin)


def pickled(function: Executable) -> tuple[Callable[..., Executable], tuple[bytes, Options]]:
    archive.write(file := io.BytesIO(), *_contents(function))
    return _unpickled, (file.getvalue(), function._options)


def _unpickled(contents: bytes, options: Options) -> Executable:
    """A worker gets the same function with every task. One with nothing of its own to change serves them all."""
    key, origin = hashlib.sha256(contents).digest(), "A pickled function"
    for arrival in _arrivals.copy():
        if arrival.key == key and arrival.function._options == options:
            return arrival.function
    function = _compiled(saved := _read(io.BytesIO(contents), origin), options, origin)
    sources = saved.call.returned.sources if isinstance(saved.call, Call) else ()
    gives_own_array = any(isinstance(x, Same) and isinstance(x.value, np.ndarray) for x in sources)
    has_helpers = options.plugins or options.allocator or options.arena or options.record_level == 2
    if not (function.shared or gives_own_array or has_helpers):
        keep(_arrivals, _Arrival(key, function, len(contents)))
    return function


def inputs_of(function: Executable) -> dict[str, Type]:
    """For a trace, loaded or not."""
    if isinstance(function, TraceFunction):
        parameters, source = function._parameters, function._saved.source
    else:
        assert isinstance(function, _TracedFunction)
        parameters, source = _parameters(function), function._traced.blueprint.source
    arrays = (node.types[0] for node in source.inputs)
    return {
        name: Type((), np.dtype(leaf.type)) if isinstance(leaf, Number) else next(arrays)
        for name, leaf in zip(parameters.names, parameters.leaves, strict=True)
        if isinstance(leaf, Array | Number)
    }


def _checked(user: str, path: Path) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"{user} takes the path of a file, not a {type(path).__name__}")
    return path


def _parameters(function: _TracedFunction) -> Parameters:
    return Parameters.of(function._owner._function, function._signature)


def _saved(function: Executable) -> Saved:
    options = {name: getattr(function._options, name) for name in KEPT_OPTIONS}
    if isinstance(function, GraphFunction):
        return Saved(options, function._source, GraphCall(function._returns_one))
    if isinstance(function, TraceFunction):
        return Saved(options, function._saved.source, function._saved.call)
    assert isinstance(function, _TracedFunction)
    name, traced = getattr(function._owner, "__name__", "function"), function._traced
    call = Call.of(name, _parameters(function), Arithmetic.of(traced.prelude), traced.blueprint)
    return Saved(options, traced.blueprint.source, call)


@pausing_collector
def _contents(function: Executable) -> tuple[Any, list[np.ndarray]]:
    """It is read back at once, so that no file is written that would not load."""
    try:
        data = document.write(_saved(function), tables := Tables())
    except UnsaveableError as error:
        raise UnsupportedError(f"The function cannot be saved, because no file can hold {error}.") from None
    try:
        _verified(data, tables.blocks, "What it would write")
    except FormatError as error:
        raise InternalError(f"The function cannot be saved. {error.args[0]}") from error
    return data, tables.blocks


@pausing_collector
def _read(file: IO[bytes], origin: str) -> Saved:
    return _verified(*archive.read(file, origin), origin)


def _verified(data: Any, blocks: list[np.ndarray], origin: str) -> Saved:
    try:
        saved = document.read(data, Tables(blocks))
        if isinstance(saved.call, Call):
            SavedTrace(saved.call, saved.source)
    except Exception as error:  # inference is not written for operands that no front end would give it
        raise invalid(origin, error) from error
    return saved


def _moved(source: Source, home: Device) -> Source:
    """Operators that name a device keep only their stream."""
    notes = {
        key: x._replace(device=x.device and home._replace(stream=x.device.stream)) for key, x in source.notes.items()
    }
    return dataclasses.replace(source, notes=notes)


def _compiled(saved: Saved, options: Options, origin: str) -> Executable:
    _, source, call = saved
    if isinstance(call, Call):
        trace = SavedTrace(call, source)
        return TraceFunction(trace, options, Guard(origin, {*call.written, *trace.rooms}, trace.rooms))
    guard = Guard(origin, {at for at, node in enumerate(source.inputs) if isinstance(node.operation, Stateful)})
    with guard.compiling():
        return GraphFunction(dataclasses.replace(source, guard=guard), options, returns_one=call.returns_one)
