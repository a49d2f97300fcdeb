"""The way through: specialise, simplify, schedule, record."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nbgraph.backends.cpu.native import Recording
from nbgraph.errors import Error, SourceLine
from nbgraph.graph import nodes_of
from nbgraph.primitives import Constant, Node
from nbgraph.runtime.devices import device_of
from nbgraph.runtime.options import Options
from nbgraph.schedule import Output, Program, schedule
from nbgraph.transforms import simplify, specialise


@dataclass(frozen=True)
class Source:
    """A function as its user wrote it."""

    inputs: tuple[Node, ...]
    outputs: tuple[Output, ...]
    lines: Mapping[int, SourceLine | None]  # by the ids of nodes


class Compiled(NamedTuple):
    program: Program
    recording: Recording


def plan_program(source: Source, bound: Mapping[Node, Node], options: Options) -> Program:
    """`bound` replaces the nodes that stand for arrays with nodes that know those arrays' layouts."""
    try:
        values = specialise((output.value for output in source.outputs), bound)
    except Error as error:  # the traceback shows the call, so the message names where the operator was written
        error.line = error.line if error.node is None else source.lines[error.node]
        raise
    if options.opt_level >= 1:
        simpler = simplify([values[output.value] for output in source.outputs])
        final = {written: simpler.get(value) for written, value in values.items()}
    else:
        final = dict(values)
    inputs = [bound.get(node, node) for node in source.inputs]
    outputs = [output._replace(value=final[output.value]) for output in source.outputs]  # type: ignore[arg-type]
    program = schedule(inputs, outputs, source.lines, device_of(options).chunks, inline=options.opt_level >= 2)
    places = {written.key: value and program.places.get(value.key) for written, value in final.items()}
    operations = (node.operation for node in nodes_of(output.value for output in outputs))
    fixed = {id(operation.array) for operation in operations if isinstance(operation, Constant)}
    constants = frozenset(position for position, array in enumerate(program.held) if id(array) in fixed)
    return dataclasses.replace(program, places=places, constants=constants)


def compile_source(source: Source, bound: Mapping[Node, Node], options: Options) -> Compiled:
    program = plan_program(source, bound, options)
    callbacks = [output.callback for output in source.outputs]
    return Compiled(program, device_of(options).record(program, callbacks, options))
