"""A model as a function that is traced for each set of shapes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from nbgraph.errors import ArgumentError, FormatError
from nbgraph.frontend.jit import JitFunction
from nbgraph.frontend.numpy_rules.operands import converted, operand_of
from nbgraph.frontend.tracing.arguments import Arguments
from nbgraph.frontend.tracing.trace import current_trace
from nbgraph.onnx.folding import folded
from nbgraph.onnx.importing import Importer
from nbgraph.onnx.network import Network, frozen
from nbgraph.onnx.ordering import key_of, require_finite
from nbgraph.onnx.ports import Port, bound
from nbgraph.onnx.reading import corrupt, opsets_of, read_model, require_readable
from nbgraph.runtime.collector import pausing_collector
from nbgraph.runtime.executable import Executable
from nbgraph.runtime.options import Options


class _Forward:
    """What is traced."""

    def __init__(self, name: str, network: Network, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self.__name__ = self.__qualname__ = name
        self.network, self.inputs, self.outputs = network, tuple(inputs), tuple(outputs)

    def __repr__(self) -> str:
        return f"the ONNX model {self.__name__!r}"

    def __call__(self, /, *positional: Any, **keywords: Any) -> dict[str, Any]:
        given = bound(self.inputs, positional, keywords)
        results = self.network([_traced(port, x) for port, x in zip(self.inputs, given, strict=True)])
        return {port.name: _result(port, x) for port, x in zip(self.outputs, results, strict=True)}


def _traced(port: Port, thing: Any) -> Any:
    if (trace := current_trace()) is None:
        raise ArgumentError(f"The input {port} is given {thing!r}, which is no array. Pass an ndarray.")
    return converted(trace, operand_of(trace, thing, port.name), port.dtype, port.name)


def _result(port: Port, value: Any) -> Any:
    """An array of the caller's own in C's order, even where the graph passes an input or a weight through."""
    if value is None or value.dtype != port.dtype:
        raise corrupt(f"the output {port} is computed as {None if value is None else value.dtype}")
    return _traced(port, frozen(value) if type(value) is np.ndarray else value)[...].copy()


def _as_dict(given: Any) -> Any:
    """Tokenisers and `np.load` give other mappings, into which `jit` does not look."""
    return dict(given) if isinstance(given, Mapping) else given


class Model(JitFunction):
    """Called with its inputs by keyword, or as one dict. It gives a dict of its outputs."""

    def __init__(self, forward: _Forward, options: Options) -> None:
        super().__init__(forward, options)
        self.inputs, self.outputs = forward.inputs, forward.outputs

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<{self._function!r} ({inputs}) -> ({outputs})>"

    def compile(self, /, *positional: Any, **keywords: Any) -> Executable:
        """The `Executable` behind these inputs. It is called as the model is."""
        return super().compile(*map(_as_dict, positional), **keywords)

    def _miss(self, /, *positional: Any, **keywords: Any) -> Any:
        return super()._miss(*map(_as_dict, positional), **keywords)

    def _find(self, arguments: Arguments) -> Any:
        """`jit` would refuse some arguments itself, and could not say what was expected."""
        bound(self.inputs, *arguments.rebuilt(arguments.leaves))
        return super()._find(arguments)


@pausing_collector
def load(path: "str | os.PathLike[str] | ModelProto", **options: Any) -> Model:
    """Reads an ONNX model of opset 9 or later, from a file or a `ModelProto`. The options are those of `jit`."""
    settings = Options.of(options)
    if isinstance(path, ModelProto):
        proto, name, origin = path, str(path.graph.name) or "model", None
    elif isinstance(path, str | os.PathLike):
        proto, name, origin = read_model(Path(path)), Path(path).name, Path(path)
    else:
        raise ArgumentError(f"onnx.load takes a path or a ModelProto, not a {type(path).__name__}")
    require_readable(proto)
    opsets, functions = opsets_of(proto.opset_import), {key_of(function): function for function in proto.functions}
    require_finite(proto.graph, functions)
    try:
        network, inputs, outputs = Importer(name, origin, functions).network(proto.graph, opsets)
    except RecursionError:
        raise FormatError("The model's functions and subgraphs are nested too deeply. Inline some.") from None
    return Model(_Forward(name, folded(network), inputs, outputs), settings)
