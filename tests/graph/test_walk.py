import numpy as np

from nbgraph.graph import nodes_of, rewrite
from nbgraph.primitives import Elementwise, Full, Node, Value, interpret


def chain(length):
    first = value = Value(Node(Full.of(np.int64(1))))
    for _ in range(length):
        value = Value(Node(Elementwise("add"), [value, first]))
    return first, value


def test_a_deep_graph_is_walked_producers_first_without_recursion():
    _, last = chain(20_000)
    seen = set()
    for node in nodes_of([last, last]):
        assert node not in seen and all(value.node in seen for value in node.inputs)
        seen.add(node)
    assert len(seen) == 20_001


def test_a_rewrite_leaves_the_old_graph_as_it_was():
    first, last = chain(3)
    new = rewrite([last], [{first.node: Node(Full.of(np.int64(10)))}.get])[last]
    assert interpret([new, last]) == [40, 4]
    assert new.node.source == last.node.id != new.node.id
