"""Graphs that compute each operator as it is added."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbgraph as ng
from nbgraph import ops
from tests.graphs import S1, noise

X = noise(2, 3)


@pytest.fixture
def graph():
    return ng.Graph(eager=True)


@pytest.fixture
def x(graph):
    return graph.input("x", (None, 3), "float32", value=X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.maximum(x * 2 + 1, 0).T,
        lambda x: x.max(0) - x,
        lambda x: x.reshape(-1)[: (x > 0).sum()],
        lambda x: np.roll(x, 1),
        lambda x: np.broadcast_to(x[:1], ops.shape_of(x)),
        lambda x: ops.set_one_hot(x, (x[:, 0] > 0).astype("int8"), 7),
        ng.Operator(np.negative, lambda x: x),
    ],
)
def test_a_value_is_there_at_once_and_the_graph_still_compiles(graph, x, function):
    result = function(x)
    assert_array_equal(result.value, function(X), strict=True)
    assert_array_equal(graph.compile(result)(noise(5, 3)), function(noise(5, 3)), strict=True)


def test_storage_and_streams_change_no_value(x):
    assert_array_equal(ops.sleep(ops.forward_dynamic(ops.mark_dynamic(ops.copy(x, S1))), 0).value, X)


def test_a_callback_fires_when_it_is_added_and_on_each_call_but_not_when_compiled(graph, x):
    seen = []
    token = ops.output_callback(seen.append, -x)
    function = graph.compile([(x, lambda array: None)], effects=[token])
    assert_array_equal(seen, [-X])
    function(2 * X)
    assert_array_equal(seen, [-X, -2 * X])


def test_an_update_is_written_at_once_and_earlier_vars_keep_their_values(graph):
    state = ng.Shared(np.zeros(2))
    w = graph.shared(state)
    view, new = w[::-1], ops.add_update(w, 1)
    assert [array.tolist() for array in (state.value, w.value, view.value)] == [[1, 1], [1, 1], [0, 0]]
    graph.compile(new)()
    assert (state.value.tolist(), new.value.tolist()) == ([2, 2], [1, 1])


def test_a_value_is_apart_from_the_arrays_that_others_hold(graph):
    buffer = np.ones(2)
    made = graph.input("x", 2, "float64", value=buffer), ops.input_callback(graph, lambda: buffer, (2,), "float64")[0]
    constant = graph.constant(buffer)
    buffer[:] = constant.value[:] = 0
    assert_array_equal([*(var.value for var in made), graph.compile(constant)()], 1)


def test_the_tools_compute_what_they_build(graph, x):
    assert_array_equal(ng.replace_vars(x * 2, {x: x + 1}).value, (X + 1) * 2)
    assert_array_equal(ng.copy_to_graph(x * 2, ng.Graph(eager=True)).value, X * 2)


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda g, x: g.input("y", 3, "float32"), ng.GraphError, "value="),
        (lambda g, x: ng.Graph().input("y", 1, "float32", value=[1]), ng.GraphError, "value="),
        (lambda g, x: ng.Graph().constant(1).value, ng.GraphError, "not eager"),
        (lambda g, x: g.input("y", 3, "float32", value=X), ng.ShapeError, "declared"),
        (lambda g, x: x + g.input("y", (None, 3), "float32", value=noise(5, 3)), ng.ShapeError, "broadcast"),
        (lambda g, x: x[7], ng.IndexingError, "out of bounds"),
        (lambda g, x: ops.set_one_hot(x, [0, 3], 1), ng.IndexingError, "out of bounds"),
        (lambda g, x: ops.add_update(g.shared(ng.constant(X)), 1), ng.ReadOnlyError, "read-only"),
    ],
)
def test_a_fault_shows_on_the_line_that_adds_the_operator(graph, x, misuse, error, words):
    with pytest.raises(error, match=words) as caught:
        misuse(graph, x)
    assert caught.value.line == (__file__, misuse.__code__.co_firstlineno)
    assert_array_equal((-x).value, -X)
