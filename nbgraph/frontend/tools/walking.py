"""The operators and the inputs that some vars need."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nbgraph.errors import GraphError
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.sources import with_extras
from nbgraph.frontend.var import Opr, Var, listed, vars_of
from nbgraph.primitives import Node


def find_inputs(outputs: Var | Iterable[Var]) -> list[Var]:
    """The inputs that these vars and their extra dependencies need, as declared: those that `compile` would ask for."""
    wanted = vars_of("find_inputs", outputs)
    if not wanted:
        return []
    graph = wanted[0].graph
    needed = set(with_extras([var._value for var in wanted], graph._extras)[0])
    return [graph._var(node.outputs[0]) for node in graph._inputs.values() if node in needed]


def iter_oprs(outputs: Var | Iterable[Var], extra_edges: Mapping[Any, Any] | None = None) -> Iterator[Opr]:
    """Each operator that these vars and their extra dependencies need, once, producers first.

    `extra_edges` maps an operator to one or several more that are to come before it. A var stands for its operator.
    """
    wanted = vars_of("iter_oprs", outputs)
    if not isinstance(extra_edges, Mapping | None):
        raise GraphError("iter_oprs: extra_edges must be a dict from an operator to those that are to come before it")
    edges = [(_var_of(later), _var_of(x)) for later, earlier in (extra_edges or {}).items() for x in listed(earlier)]
    vars_of("iter_oprs", [*wanted, *(var for edge in edges for var in edge)])
    if not wanted:
        return iter(())
    graph, before = wanted[0].graph, dict[Node, list[Node]]()
    for later, earlier in edges:
        before.setdefault(later._value.node, []).append(earlier._value.node)
    return (Opr(graph, node) for node in _in_order(graph, [var._value.node for var in wanted], before))


def _var_of(thing: Any) -> Any:
    return thing.outputs[0] if isinstance(thing, Opr) else thing


def _in_order(graph: Graph, roots: list[Node], before: Mapping[Node, list[Node]]) -> list[Node]:
    """Depth first. An extra dependency has no order, so it is only one more root."""

    def producers(node: Node) -> Iterator[Node]:
        return iter([*(value.node for value in node.inputs), *before.get(node, ())])

    done: dict[Node, None] = {}
    for root in roots:
        path = {} if root in done else {root: producers(root)}
        while path:
            node, rest = next(reversed(path.items()))
            earlier = next((each for each in rest if each not in done), None)
            if earlier is None:
                path.popitem()
                done[node] = None
                roots += (extra.node for extra in graph._extras_of(node))
            elif earlier in path:
                raise _cycle(graph, [*list(path)[list(path).index(earlier) :], earlier])
            else:
                path[earlier] = producers(earlier)
    return list(done)


def _cycle(graph: Graph, nodes: list[Node]) -> GraphError:
    names = " after ".join(repr(graph._notes[node.id].var_name(0)) for node in nodes)
    return GraphError(f"iter_oprs: the extra edges make a cycle: {names}. Leave one of them out.")
