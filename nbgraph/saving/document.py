"""A function as one JSON object: its options, its notes, its nodes in order, and how it is called."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from nbgraph.errors import SourceLine, StatedLine, UnsupportedError
from nbgraph.frontend.sources import enclosed
from nbgraph.graph import Device, Note, nodes_of
from nbgraph.graph.node import next_id
from nbgraph.primitives import Assign, Hosted, Node, Primitive, Span, Stateful, Value
from nbgraph.runtime.compiler import Source
from nbgraph.saving.codecs import (
    FLAG,
    INTEGER,
    TEXT,
    Codec,
    Tables,
    UnsaveableError,
    integer,
    mapping,
    optional,
    read_part,
    record,
    require,
    row,
    sequence,
    union,
)
from nbgraph.saving.data import AXES, COUNT
from nbgraph.saving.traces import CALL, Call
from nbgraph.saving.verification import Nesting, check_node, closed, is_order
from nbgraph.saving.vocabulary import CALLS_PYTHON, NODE, OPERATION, VALUE, VALUES
from nbgraph.schedule import Output

KEPT_OPTIONS = ("opt_level", "fastmath", "device", "record_level")
"""The others belong to a process, and have no say in a result."""


class GraphCall(NamedTuple):
    returns_one: bool


class Saved(NamedTuple):
    options: Mapping[str, Any]
    source: Source
    call: GraphCall | Call


class _Entry(NamedTuple):
    operation: Primitive
    operands: tuple[Value, ...]
    note: int


def _output(value: Value, order: tuple[int, ...] | None) -> Output:
    require(order is None or is_order(order, len(value.type.shape)), "an order of all axes")
    return Output(value, order)


def _located(line: SourceLine) -> tuple[str, int, str]:
    """A file tells no folder and no source. With a text of its own, a line is never looked up in the reader's files."""
    return os.path.basename(line.file), line.number, line.text if isinstance(line, StatedLine) else ""


_DEVICE = TEXT.converted(Device.parse, Device.parse)
_OPTIONS = mapping(
    "option",
    opt_level=integer(0, 2),
    fastmath=FLAG,
    device=_DEVICE.converted(str, str),
    record_level=integer(0, 2),
)
_NOTE = record(
    lambda **fields: Note(next_id(), **fields),
    number=COUNT,
    name=TEXT,
    line=optional(row(TEXT, COUNT, TEXT).converted(_located, lambda parts: StatedLine.of(*parts))).unless(None),
    device=optional(_DEVICE).unless(None),
    priority=INTEGER.unless(0),
    names=sequence(optional(TEXT)).unless(()),
)
_ENTRY = record(_Entry, operation=OPERATION, operands=VALUES.unless(()), note=COUNT)
_GRAPH = record(
    lambda **fields: Source(notes={}, **fields),
    inputs=sequence(NODE),
    outputs=sequence(record(_output, value=VALUE, order=optional(AXES).unless(None))),
    effects=VALUES,
)
_CALL = union("function", {"graph": (GraphCall, record(GraphCall, returns_one=FLAG)), "trace": (Call, CALL)})
_AS_IT_IS = Codec(lambda data, _: data, lambda data, _: data)
_PARTS = record(
    dict, options=_OPTIONS, notes=sequence(_NOTE), nodes=sequence(_AS_IT_IS), graph=_AS_IT_IS, call=_AS_IT_IS
)


def write(saved: Saved, tables: Tables) -> dict[str, Any]:
    """Nodes keep their order, on which that of the steps depends."""
    options, source, call = saved
    outer = nodes_of([*map(Value, source.inputs), *source.roots, *(call.roots if isinstance(call, Call) else ())])
    nodes = sorted({*outer, *enclosed(outer)}, key=lambda node: node.id)
    notes = {key: at for at, key in enumerate(dict.fromkeys(node.source for node in nodes))}
    tables.numbers.update((node, at) for at, node in enumerate(nodes))
    return {
        "options": _OPTIONS.write(options, tables),
        "notes": [_NOTE.write(source.notes[key], tables) for key in notes],
        "nodes": [_written(node, source.notes[node.source], notes[node.source], tables) for node in nodes],
        "graph": _GRAPH.write(source, tables),
        "call": _CALL.write(call, tables),
    }


def _written(node: Node, note: Note, number: int, tables: Tables) -> Any:
    if isinstance(node.operation, CALLS_PYTHON):
        raise UnsupportedError(
            f"The function cannot be saved, because its step {node.operation.name} calls Python code, and a file holds "
            "none. Write that step with NumPy's functions, or save the parts before and after it.",
            note.line,
        )
    try:
        return _ENTRY.write(_Entry(node.operation, node.inputs, number), tables)
    except UnsaveableError as error:
        raise UnsupportedError(
            f"The function cannot be saved, because no file can hold {error}, in its step {note.name}.", note.line
        ) from None


def read(data: Any, tables: Tables) -> Saved:
    """Every node is inferred again and checked."""
    parts = _PARTS.read(data, tables)
    notes, nesting = parts["notes"], Nesting(len(parts["nodes"]))

    def add_node(data: Any, tables: Tables) -> None:
        operation, operands, number = _ENTRY.read(data, tables)
        require(number < len(notes), "the number of a note")
        if isinstance(operation, Hosted):
            operation = dataclasses.replace(operation, line=notes[number].line)
        check_node(node := Node(operation, operands, notes[number].key))
        nesting.check(node)
        tables.nodes.append(node)

    read_part(sequence(dataclasses.replace(_AS_IT_IS, read=add_node)), data["nodes"], tables, "nodes")
    source = dataclasses.replace(read_part(_GRAPH, data["graph"], tables, "graph"), notes={x.key: x for x in notes})
    call = read_part(_CALL, data["call"], tables, "call")
    if isinstance(call, GraphCall):
        _check_graph(source, call)
    return Saved(parts["options"], source, call)


def _check_graph(source: Source, call: GraphCall) -> None:
    closed(source.roots, source.inputs, without=(Span, Assign))
    are_shared = [isinstance(node.operation, Stateful) for node in source.inputs]
    names = [source.notes[node.source].var_name(0) for node in source.inputs[: are_shared.count(False)]]
    require(are_shared == sorted(are_shared), "shared values after the other inputs")
    require(len({*names, "out"}) > len(names), "a name of its own for each input")
    require(len(source.outputs) < 2 or not call.returns_one, "one output")
    require(all(output.order is None for output in source.outputs), "outputs in C order")
