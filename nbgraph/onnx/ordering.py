"""The order in which nodes run, and the cycles that leave none: among nodes, and among a model's functions."""

import graphlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from nbgraph.errors import FormatError
from nbgraph.onnx.reading import domain_of

FunctionKey = tuple[str, str, str]

_MOST_NODES = 1_000_000


def key_of(thing: NodeProto | FunctionProto) -> FunctionKey:
    return domain_of(thing.domain), thing.op_type if isinstance(thing, NodeProto) else thing.name, thing.overload


def label_of(node: NodeProto) -> str:
    """Most exporters name the nodes, and all name the outputs."""
    return f"{node.op_type} {node.name or next(iter(node.output), '')!r}"


def _subgraphs(attributes: Iterable[AttributeProto]) -> list[GraphProto]:
    return [attribute.g for attribute in attributes if attribute.type == AttributeProto.GRAPH]


def _reads(node: NodeProto) -> set[str]:
    """With what its subgraphs find outside themselves."""
    names = set(node.input)
    for graph in _subgraphs(node.attribute):
        own = {each.name for each in (*graph.input, *graph.initializer)}.union(*(x.output for x in graph.node))
        names |= {output.name for output in graph.output}.union(*map(_reads, graph.node)) - own
    return names


def in_order(nodes: Sequence[NodeProto]) -> Sequence[NodeProto]:
    """As written, unless a node stands before one that it needs, as tools that edit models may leave it."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    needs = {at: [makers[name] for name in _reads(node) if name in makers] for at, node in enumerate(nodes)}
    if all(maker < at for at, needed in needs.items() for maker in needed):
        return nodes
    try:
        return [nodes[at] for at in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        cycle = " -> ".join(label_of(nodes[at]) for at in error.args[1])
        raise FormatError(f"The model's graph is cyclic: {cycle}. Only Loop and Scan may repeat.") from None


def _nested(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in _subgraphs(node.attribute):
            yield from _nested(graph.node)


def require_finite(graph: GraphProto, functions: Mapping[FunctionKey, FunctionProto]) -> None:
    """Calls are written out. A few lines of functions that each call the next one twice would take for ever."""
    if not functions:
        return
    calls = {key: list(map(key_of, _nested(function.node))) for key, function in functions.items()}
    sizes: dict[FunctionKey, int] = {}
    try:
        for key in graphlib.TopologicalSorter(calls).static_order():
            sizes[key] = 1 + sum(sizes[callee] for callee in calls.get(key, ()))
    except graphlib.CycleError as error:
        cycle = " -> ".join(repr(name) for _, name, _ in error.args[1])
        raise FormatError(f"The model's functions are cyclic: {cycle}. ONNX has no recursion.") from None
    if sum(sizes.get(key_of(node), 1) for node in _nested(graph.node)) > _MOST_NODES:
        raise FormatError(f"The model's functions expand to more than {_MOST_NODES:,} nodes. Repeat with Loop or Scan.")
