"""From protobuf's messages to a graph of operations. Rules are picked and attributes decoded here, once."""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import (
    IR_VERSION,
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    checker,
    defs,
    helper,
)

from nbgraph.errors import SourceLine, StatedLine, UnsupportedError, stated_line
from nbgraph.onnx.network import ABSENT, Graph, Network, Operation, Slot
from nbgraph.onnx.operators import BY_DEFINITION, qualified, rule_for
from nbgraph.onnx.ordering import FunctionKey, in_order, key_of, label_of
from nbgraph.onnx.ports import Port
from nbgraph.onnx.reading import DTYPES, array_of, corrupt, domain_of, opsets_of, type_name

_TYPE_ATTRIBUTES = frozenset(
    ("to", "dtype", "output_dtype", "output_datatype", "output_type", "stash_type", "precision", "softmax_precision")
)
_NO_NAMES = ("", "?")  # for a dimension


@dataclass(frozen=True)
class _Scope:
    """What names mean in one graph, or in one call of a function."""

    graph: Graph  # that takes the operations
    opsets: Mapping[str, int]
    slots: ChainMap[str, Slot] = field(default_factory=ChainMap)
    arguments: "_Attributes" = field(default_factory=dict)

    def find(self, name: str) -> Slot:
        if name and name not in self.slots:
            raise corrupt(f"nothing gives a value to {name!r}")
        return self.slots[name] if name else ABSENT

    def define(self, name: str, slot: Slot) -> Slot:
        if name and self.slots.maps[0].setdefault(name, slot) != slot:
            raise corrupt(f"{name!r} is given a value twice")
        return slot if name else ABSENT


_Attributes = Mapping[str, tuple[AttributeProto, _Scope]]
"""Each with the scope in which it was written, which is that of the caller for a function's."""


class Importer:
    """What is not supported is noted and passed over, so that one error can list it all."""

    def __init__(
        self, file: str, origin: Path | None = None, functions: Mapping[FunctionKey, FunctionProto] | None = None
    ) -> None:
        self._file, self._origin, self._functions = file, origin, functions or {}
        self._slots, self._numbers = itertools.count(ABSENT + 1), itertools.count()
        self._refused: dict[str, set[str]] = {"operators": set(), "attributes": set(), "types": set()}
        self._constants: dict[Slot, Any] = {}

    def network(self, proto: GraphProto, opsets: Mapping[str, int]) -> tuple[Network, list[Port], list[Port]]:
        """With its inputs and outputs."""
        inputs, outputs = list(map(self._port, _true_inputs(proto))), list(map(self._port, proto.output))
        return self._finished(self._graph(proto, _Scope(Graph(()), opsets))), inputs, outputs

    def definition(self, node: NodeProto, function: FunctionProto, opsets: Mapping[str, int]) -> Network:
        """The network of this one call."""
        scope = _Scope(graph := Graph(tuple(next(self._slots) for _ in node.input)), opsets)
        inputs = [slot if name else ABSENT for name, slot in zip(node.input, graph.inputs, strict=True)]
        graph.outputs = tuple(self._call(function, node, inputs, _attributes_of(node, scope), scope))
        return self._finished(graph)

    def _finished(self, graph: Graph) -> Network:
        if lists := [f"the {kind} {', '.join(sorted(names))}" for kind, names in self._refused.items() if names]:
            raise UnsupportedError(
                f"The model uses what nbgraph does not support: {'; '.join(lists)}. "
                "Export it without these. docs/onnx.md lists what is supported."
            )
        return Network(graph, self._constants)

    def _dtype(self, code: int) -> Any:
        if code not in DTYPES:
            self._refused["types"].add(type_name(code))
        return DTYPES.get(code)

    def _array(self, tensor: TensorProto) -> np.ndarray | None:
        return None if self._dtype(tensor.data_type) is None else array_of(tensor, self._origin)

    def _port(self, info: ValueInfoProto) -> Any:
        if (kind := info.type.WhichOneof("value")) is None or not isinstance(info.name, str):
            raise corrupt(f"the input or output {info.name!r} has no type, or its name is no text")
        if kind != "tensor_type":
            return self._refused["types"].add(kind.removesuffix("_type"))
        tensor = info.type.tensor_type
        shape = tuple(map(_extent, tensor.shape.dim)) if tensor.HasField("shape") else None
        return Port(info.name, self._dtype(tensor.elem_type), shape)

    def _graph(self, proto: GraphProto, outer: _Scope) -> Graph:
        scope = replace(outer, graph=Graph(()), slots=outer.slots.new_child())
        scope.graph.inputs = tuple(scope.define(each.name, next(self._slots)) for each in _true_inputs(proto))
        for tensor in proto.initializer:
            if slot := scope.define(tensor.name, next(self._slots)):
                self._constants[slot] = self._array(tensor)
        for sparse in proto.sparse_initializer:
            self._refused["types"].add("sparse_tensor")
            scope.define(sparse.values.name, next(self._slots))
        self._nodes(proto.node, scope)
        scope.graph.outputs = tuple(scope.find(each.name) for each in proto.output)
        return scope.graph

    def _nodes(self, nodes: Iterable[NodeProto], scope: _Scope) -> None:
        for node in in_order(list(nodes)):
            outer = stated_line.set(line := StatedLine.of(self._file, next(self._numbers), label_of(node)))
            try:
                inputs, attributes = list(map(scope.find, _given(node.input))), _attributes_of(node, scope)
                if self._functions and (function := self._functions.get(key_of(node))) is not None:
                    outputs = self._call(function, node, inputs, attributes, scope)
                    for name, slot in zip(node.output, outputs, strict=True):
                        scope.define(name, slot)
                else:
                    self._operation(node, inputs, attributes, scope, line)
            finally:
                stated_line.reset(outer)

    def _call(
        self, function: FunctionProto, node: NodeProto, inputs: Sequence[Slot], given: _Attributes, outer: _Scope
    ) -> list[Slot]:
        """Writes the function's body out, and gives the slots of the node's outputs."""
        if len(inputs) > len(function.input) or len(node.output) > len(function.output):
            raise corrupt(f"the function {function.name!r} is called with too many inputs or outputs")
        slots = ChainMap(dict(itertools.zip_longest(function.input, inputs, fillvalue=ABSENT)))
        scope = _Scope(outer.graph, {**outer.opsets, **opsets_of(function.opset_import)}, slots)  # type: ignore[arg-type]
        defaults = {attribute.name: (attribute, scope) for attribute in function.attribute_proto}
        self._nodes(function.node, replace(scope, arguments={**defaults, **given}))
        return [scope.find(own) if name else ABSENT for name, own in zip(node.output, function.output, strict=False)]

    def _operation(
        self, node: NodeProto, inputs: Sequence[Slot], given: _Attributes, scope: _Scope, line: SourceLine
    ) -> None:
        bodies = {key: self._graph(x.g, home) for key, (x, home) in given.items() if x.type == AttributeProto.GRAPH}
        decoded = ((key, self._decoded(key, x)) for key, (x, _) in given.items() if key not in bodies)
        attributes = {key: value for key, value in decoded if value is not None}
        outputs = tuple(scope.define(name, next(self._slots)) for name in _given(node.output))
        if (version := scope.opsets.get(domain := domain_of(node.domain))) is None:
            raise corrupt(f"it imports no opset of {domain or 'ai.onnx'}")
        name = qualified(domain, node.op_type)
        function: Callable[..., Any]
        if (rule := rule_for(name, version)) is not None:
            self._refused["attributes"].update(f"{name}.{each}" for each in rule.refused(attributes | bodies))
            function, attributes = rule.function, attributes | rule.extras(len(outputs))
            if not any(self._refused.values()) and (misfit := rule.misfit(len(inputs), attributes | bodies)):
                raise corrupt(f"{name} cannot have these {len(inputs)} inputs and attributes ({misfit})")
        elif name in BY_DEFINITION and defs.has(node.op_type, version, domain):
            function, attributes, bodies = _Definition(node, given, scope.opsets, line), {}, {}
        else:
            return self._refused["operators"].add(name)
        scope.graph.operations.append(Operation(name, function, tuple(inputs), outputs, attributes, bodies, line))

    def _decoded(self, name: str, attribute: AttributeProto) -> Any:
        match attribute.type:
            case AttributeProto.INT if name in _TYPE_ATTRIBUTES:
                return self._dtype(attribute.i) if attribute.i else None
            case AttributeProto.INT | AttributeProto.FLOAT | AttributeProto.INTS | AttributeProto.FLOATS:
                return helper.get_attribute_value(attribute)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [text.decode(errors="replace") for text in attribute.strings]
            case AttributeProto.TENSOR:
                return self._array(attribute.t)
            case AttributeProto.UNDEFINED:
                raise corrupt(f"the attribute {name!r} has no type")
        return self._refused["types"].add(AttributeProto.AttributeType.Name(attribute.type).lower())


def _given(names: Iterable[str]) -> list[str]:
    """Without the optional ones at the end that are left out."""
    given = list(names)
    while given and not given[-1]:
        given.pop()
    return given


def _true_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Old versions of the format list the weights among them."""
    weights = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def _extent(dimension: Any) -> int | str | None:
    if dimension.HasField("dim_value"):
        return int(dimension.dim_value) if dimension.dim_value >= 0 else None
    return None if dimension.dim_param in _NO_NAMES else str(dimension.dim_param)


def _attributes_of(node: NodeProto, scope: _Scope) -> _Attributes:
    """A reference to an attribute that the function was not given leaves it out."""
    found = ((x.name, scope.arguments.get(x.ref_attr_name) if x.ref_attr_name else (x, scope)) for x in node.attribute)
    return {name: each for name, each in found if each is not None}


class _Definition:
    """The rule of an operator that ONNX defines by others. Which ones depends on the types that only a trace knows."""

    def __init__(self, node: NodeProto, given: _Attributes, opsets: Mapping[str, int], line: SourceLine) -> None:
        inputs = [name and f"input{at}" for at, name in enumerate(_given(node.input))]
        outputs = [name and f"output{at}" for at, name in enumerate(node.output)]
        self._node = helper.make_node(node.op_type, inputs, outputs, domain=domain_of(node.domain))
        for name, (attribute, _) in given.items():
            self._node.attribute.append(attribute)
            self._node.attribute[-1].name = str(name)
        self._opsets, self._line = opsets, line
        context = checker.C.CheckerContext()
        context.ir_version, context.opset_imports = IR_VERSION, {str(key): x for key, x in opsets.items()}
        try:
            checker.check_node(self._node, context)
        except (checker.ValidationError, UnicodeError) as error:
            raise corrupt(str(error).partition("\n")[0]) from None

    def __call__(self, *operands: Any) -> list[Any]:
        node = NodeProto.FromString(self._node.SerializeToString())
        node.input[:] = ["" if x is None else f"input{at}" for at, x in enumerate(operands)]
        schema = defs.get_schema(node.op_type, version := self._opsets[node.domain], node.domain)
        function = FunctionProto.FromString(_body(schema, version, node, operands))
        if not function.node:
            raise UnsupportedError(f"{node.op_type}: ONNX's definition does not cover these inputs and attributes")
        function.attribute_proto.extend(x.default_value for x in schema.attributes.values() if x.default_value.name)
        network = Importer(self._line.file).definition(node, function, self._opsets)
        network.graph.operations[:] = [replace(each, line=self._line) for each in network.graph.operations]
        return network(operands)


def _body(schema: Any, version: int, node: NodeProto, operands: Sequence[Any]) -> bytes:
    if not schema.has_context_dependent_function:
        versions = schema.function_opset_versions
        return bytes(schema.get_function_with_opset_version(max(version, min(versions))))
    types = [
        b"" if x is None else helper.make_tensor_type_proto(_code(x.dtype), x.shape).SerializeToString()
        for x in operands
    ]
    versions = schema.context_dependent_function_opset_versions
    chosen = max((each for each in versions if each <= version), default=min(versions))
    return bytes(schema.get_context_dependent_function_with_opset_version(chosen, node.SerializeToString(), types))


_code = helper.np_dtype_to_tensor_dtype
