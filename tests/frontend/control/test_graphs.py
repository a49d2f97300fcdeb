"""Loops and branches on the vars of a graph built by hand."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same_trees, noise


def smoothed(xs, start):
    def step(carry, x):
        level, count = carry
        level = ng.cond(x.sum() > 0, lambda: level + (x - level) / (count + 1), lambda: level * start.mean())
        return (level, count + 1), ng.while_loop(lambda v: abs(v).max() > 0.5, lambda v: v / 2, level)

    (level, _), ys = ng.scan(step, (start, 0), xs)
    return level, ys


def declared(graph, shape=(None, None)):
    return graph.input("xs", shape, "float32"), graph.input("start", shape[1:], "float32")


def arrays(rows=5, columns=3):
    return noise(rows, columns, dtype=np.float32), noise(columns, dtype=np.float32, seed=1)


def test_one_function_serves_any_extents():
    graph = ng.Graph()
    function = graph.compile(list(smoothed(*declared(graph))))
    for shape in [(5, 3), (2, 4), (0, 3)]:
        assert_same_trees(function(*arrays(*shape)), smoothed(*arrays(*shape)), exact=False)


def test_an_eager_graph_has_the_results_at_once():
    graph = ng.Graph(eager=True)
    inputs = [graph.input(f"x{x.ndim}", (None,) * x.ndim, x.dtype, value=x) for x in arrays()]
    assert_same_trees(tuple(var.value for var in smoothed(*inputs)), smoothed(*arrays()), exact=False)
    assert graph.eager


def test_a_loop_that_meets_a_var_only_in_its_closure_is_native_too():
    graph = ng.Graph()
    x = graph.input("x", (), "float32")
    total, ys = ng.scan(lambda c, _: (c + x, c), 0.0, length=1000)
    count, _ = ng.while_loop(lambda c: c[1] < 100, lambda c: (c[0] + 1, c[1] * x), (0, 1.0))
    assert len(list(ng.iter_oprs([total, count]))) < 20
    got = graph.compile([total, ys, count])(np.float32(2))
    assert (got[0], got[1][-1], got[2]) == (2000, 1998, 7)


def test_a_body_reads_a_shared_value_of_any_shape():
    graph, state = ng.Graph(), ng.Shared(np.ones(2))
    last, _ = ng.scan(lambda c, _: (c + c.mean() + graph.shared(state), None), graph.shared(state), length=2)
    function = graph.compile(last)
    state.value = np.full(3, 2.0)
    assert function().tolist() == [14] * 3


def test_a_body_takes_a_shape_from_outside():
    graph = ng.Graph()
    x, start = graph.input("x", (None,), "float64"), graph.input("start", (), "int64")
    half = ng.ops.shape_of(x)[0] // 2
    function = graph.compile(ng.scan(lambda c, _: (c + c[start:half].sum(), None), x, length=2)[0])
    assert [function(np.ones(4), np.int64(first))[0] for first in (0, 1)] == [9, 4]


def test_checks_and_dependencies_in_a_body_run_with_it():
    graph, seen = ng.Graph(), []
    table, indices = graph.input("table", (3,), "float64"), graph.input("indices", (None,), "int64")

    def step(total, i):
        total = total + table[i]
        graph.add_dependency(i, ng.host_call(lambda array: seen.append(int(array)) or 0, 0, i))
        return total, None

    function = graph.compile(ng.scan(step, 0.0, indices)[0])
    assert (function(np.arange(3.0), np.array([2, -2])), seen) == (3, [2, -2])
    with pytest.raises(IndexError):
        function(np.arange(3.0), np.array([0, 3]))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda a, b: ng.scan(lambda c, _: (b, None), a, length=2)[0], r"a carry is float64\[2\] and float64\[3\]"),
        (lambda a, b: ng.cond(a[0] > 0, lambda: a, lambda: b), r"branches give float64\[2\] and float64\[3\]"),
        (lambda a, b: ng.scan(lambda c, x: (c, x[0] + x[1]), None, (a, b))[1], "agree on the number of steps"),
        (lambda a, b: ng.scan(lambda c, _: (c + b, None), a, length=2)[0], "do not broadcast"),
    ],
)
def test_a_mismatch_that_only_a_call_reveals_names_the_line(build, words):
    graph = ng.Graph()
    function = graph.compile(build(*(graph.input(name, (None,), "float64") for name in "ab")))
    with pytest.raises(ng.ShapeError, match=words) as caught:
        function(np.ones(2), np.ones(3))
    assert caught.value.line.number == build.__code__.co_firstlineno


def test_the_tools_see_a_loop_as_one_operator():
    graph, other = ng.Graph(), ng.Graph()
    xs, start = declared(graph)
    outputs = ng.replace_vars(smoothed(xs, start), {start: start * 2})
    assert ng.find_inputs(outputs) == [xs, start]
    assert [opr.name for opr in ng.iter_oprs(outputs)].count("scan") == 1
    assert "owner=scan{Scan}" in ng.describe(outputs)
    function = other.compile(ng.copy_to_graph(outputs, other))
    given, first = arrays()
    assert_same_trees(function(given, first), smoothed(given, first * 2), exact=False)
    assert "test_graphs.py" in function.explain()


def test_a_var_of_a_body_cannot_be_used_outside_it():
    graph, kept = ng.Graph(), []
    xs, start = declared(graph)
    ng.scan(lambda c, x: (kept.extend([x, start * 2]) or c + x, None), start, xs)
    for var in kept:
        with pytest.raises(ng.TraceError, match="made in the body of the scan"):
            graph.compile(var + 1)


def test_a_var_outside_cannot_depend_on_one_in_a_body():
    graph = ng.Graph()
    xs, start = declared(graph)
    last, _ = ng.scan(lambda c, x: (c + x, graph.add_dependency(start, x)), start, xs)
    with pytest.raises(ng.GraphError, match="depends on one in its body"):
        graph.compile(last)


def test_a_body_cannot_update_a_shared_value():
    graph = ng.Graph()
    state = graph.shared(np.zeros(3))
    with pytest.raises(ng.GraphError, match="Carry the change out"):
        ng.scan(lambda c, _: (ng.ops.add_update(state, c), None), state, length=2)


def test_vars_of_two_graphs_are_refused():
    (xs, _), (_, start) = declared(ng.Graph()), declared(ng.Graph())
    with pytest.raises(ng.GraphError, match="another graph"):
        smoothed(xs, start)
