"""Cuts a graph in two where a shape is known only once part of it has run. The rest is planned when that is so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nbgraph.errors import GraphError
from nbgraph.graph import Rewritten, nodes_of
from nbgraph.primitives import AddUpdate, Hosted, Input, Node, Primitive, Value
from nbgraph.primitives.base import with_roles
from nbgraph.transforms.specialise import is_unknown


@dataclass(frozen=True)
class Stages:
    """The first stage computes `carried`. Then each of `producers` runs on those, and the second stage on all of it."""

    carried: tuple[Value, ...]
    producers: tuple[Node, ...]  # host steps whose results have shapes of their own choosing
    inputs: tuple[Node, ...]  # of the second stage: one for each carried value, then for each output of a producer
    later: Rewritten[Primitive]  # the second stage's values
    unknown: frozenset[int]  # the sources of those whose shapes the first stage did not know


def cut_into_stages(outputs: Sequence[Value], priority: Callable[[Node], int]) -> Stages:
    """No step overlaps the cut, so the first stage has only what decides a shape, and what is more urgent than that.

    Updates always wait for the second stage, because it may read their old values.
    """
    nodes, late = nodes_of(outputs), set[Node]()
    for node in nodes:
        if is_unknown(node) or isinstance(node.operation, AddUpdate) or any(x.node in late for x in node.inputs):
            late.add(node)
    ready = [node for node in nodes if is_unknown(node) and _needs_only_early(node, late)]
    if not ready:
        error = GraphError("A shape follows from what add_update gives, but an update must come after all such shapes")
        error.node = next(filter(is_unknown, nodes)).source
        raise error
    producers = [node for node in ready if isinstance(node.operation, Hosted)]

    deciders = [value for node in ready for value in _deciders(node)]
    if not producers and all(map(_is_source, deciders)):  # the second stage would know no more than this one
        error = GraphError(
            f"The shape that {ready[0].operation.name} gives must follow from a few integers, but cannot"
        )
        error.node = ready[0].source
        raise error
    slowest = max(map(priority, (*nodes_of(deciders), *producers)), default=0)
    urgent = [node.outputs[0] for node in nodes if node not in late and priority(node) < slowest]
    early = set(nodes_of([*deciders, *urgent]))
    late.update(node for node in nodes if node not in early and not _is_source(node.outputs[0]))

    needed = [*(value for node in nodes if node in late for value in node.inputs), *outputs]
    lent = {value for node in producers for value in node.inputs}
    carried = [x for x in dict.fromkeys(needed) if x.node not in late and (x in lent or not _is_source(x))]
    arriving = [*carried, *(value for node in producers for value in node.outputs)]
    inputs = [Node(Input(value.type), (), value.node.source) for value in arriving]

    later: Rewritten[Primitive] = {value: Value(node) for value, node in zip(arriving, inputs, strict=True)}
    for node in nodes:
        if node in late and node not in producers:
            operands = [value if _is_source(value) else later[value] for value in node.inputs]
            later.update(zip(node.outputs, Node(node.operation, operands, node.source).outputs, strict=True))
    later.update((value, value) for value in outputs if _is_source(value))
    unknown = frozenset(node.source for node in late if not node.types[0].is_concrete)
    return Stages(tuple(carried), tuple(producers), tuple(inputs), later, unknown)


def _deciders(node: Node) -> list[Value]:
    """The operands that must have been computed before its shape is known."""
    return [value for role, value in with_roles(node) if role == "value" or isinstance(node.operation, Hosted)]


def _needs_only_early(node: Node, late: set[Node]) -> bool:
    """Whether the second stage will know its shape."""
    return all(value.type.is_concrete for value in node.inputs) and late.isdisjoint(x.node for x in _deciders(node))


def _is_source(value: Value) -> bool:
    """Both stages read these where they lie."""
    return not value.node.inputs and not isinstance(value.node.operation, Hosted)
