"""What differentiation leaves to be done when a graph or a trace is compiled."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from nbgraph.errors import GraphError
from nbgraph.frontend.handle import Builder
from nbgraph.frontend.sources import enclosed
from nbgraph.frontend.tape import BuildersTape
from nbgraph.graph import Rewritten, nodes_of, rewrite
from nbgraph.primitives import Control, Identity, Input, Node, Primitive, Stateful, Value, VirtualGrad
from nbgraph.runtime.compiler import Source
from nbgraph.schedule import Output
from nbgraph.transforms.gradients import join_forward_runs


def finished(builder: Builder, source: Source) -> Source:
    """With virtual gradients expanded, and with one forward run for each loop or branch that is differentiated."""
    nodes = nodes_of(source.roots)
    if virtual := [node for node in nodes if isinstance(node.operation, VirtualGrad)]:
        source = _expanded(builder, source, virtual)
    return (
        _moved(source, join_forward_runs(source.roots))
        if any(isinstance(x.operation, Control) for x in nodes)
        else source
    )


def _moved(source: Source, values: Rewritten[Primitive], effects: Sequence[Value] = ()) -> Source:
    outputs = tuple(Output(values[value], order) for value, order in source.outputs)
    return dataclasses.replace(source, outputs=outputs, effects=(*map(values.__getitem__, source.effects), *effects))


def _expanded(builder: Builder, source: Source, virtual: Sequence[Node]) -> Source:
    """One sweep serves all inputs and shared values by which a target is differentiated."""
    variables: defaultdict[int, list[Value]] = defaultdict(list)
    for target, variable in (node.inputs for node in virtual if not node.inputs[1].node.inputs):
        variables[target.node.source].append(variable)
    found, effects = dict[tuple[Value, ...], Value](), list[Value]()

    def expand(node: Node) -> Node | None:
        if not isinstance(node.operation, VirtualGrad):
            return None
        if node.inputs not in found:
            target, variable = node.inputs
            tape, wanted = BuildersTape(builder, target), [variable, *variables[target.node.source]]
            found.update(((target, x), g) for x, g in zip(wanted, tape.gradients(wanted), strict=True))
            effects.extend(tape.effects)
        return Node(Identity(), [found[node.inputs]], node.source)

    source = _moved(source, rewrite(source.roots, [expand]), effects)
    nodes = nodes_of(source.roots)
    added = [node for node in nodes if isinstance(node.operation, Input) and node not in source.inputs]
    if missing := [builder._notes[node.id].var_name(0) for node in added if not isinstance(node.operation, Stateful)]:
        raise GraphError(f"compile: the gradient of an operator needs the inputs {missing}. Add them to inputs=.")
    notes = {node.source: builder._notes[node.source] for node in (*nodes, *enclosed(nodes))}
    return dataclasses.replace(source, inputs=(*source.inputs, *added), notes={**source.notes, **notes})
