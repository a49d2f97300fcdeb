"""What a compiled function reports, and what it holds on to."""

import gc
import weakref

import numpy as np
import pytest

import nbgraph as ng


def fused():
    graph = ng.Graph()
    x = graph.input("x", (None, 3), "float32")
    inner = np.exp(x)
    return graph, x, inner, graph.compile(inner + 1)


def test_a_var_that_was_fused_away_has_no_address():
    _, _, inner, function = fused()
    function(np.ones((2, 3), np.float32))
    with pytest.raises(ng.GraphError, match=r"fused away.*opt_level=0"):
        function.address(inner)


def test_a_var_of_another_function_has_no_address():
    _, x, _, function = fused()
    function(np.ones((2, 3), np.float32))
    with pytest.raises(ng.GraphError, match="not a var that this function"):
        function.address(x * 2)


def test_there_is_no_plan_before_the_extents_are_known():
    with pytest.raises(ng.GraphError, match="unknown extent"):
        fused()[-1].explain()


def test_the_plan_is_that_of_the_latest_call():
    graph = ng.Graph()
    function = graph.compile(graph.input("x", (None,), "float64", copy=True).sum())
    for length in (800, 8, 800):
        assert function(np.ones(length)) == length
        assert function.plan.arena_bytes == function.plan.lower_bound_bytes == 8 * length


def test_explain_gives_the_plan_the_steps_and_their_source_lines():
    def function(x):
        shifted = x - x.T
        return shifted @ shifted

    text = ng.jit(function).compile(np.ones((8, 8))).explain()
    for part in ("2 steps; arena of 512 bytes", "SUBTRACT", "float64[8, 8] at arena+0", "shifted = x - x.T", "matmul"):
        assert part in text


def test_a_callback_borrows_a_view_that_it_cannot_write_to():
    graph = ng.Graph()
    y = graph.input("x", 4, "float64") + 1

    def scribble(array):
        if array[0] > 1:
            array[0] = 0

    function = graph.compile([(y, scribble), y * 2])
    with pytest.raises(ValueError, match="read-only"):
        function(np.ones(4))
    np.testing.assert_array_equal(function(np.zeros(4))[0], [2] * 4)


def test_a_function_outlives_its_graph():
    graph, *variables, function = fused()
    reference = weakref.ref(graph)
    del graph, variables
    gc.collect()
    assert reference() is None
    np.testing.assert_array_equal(function(np.zeros((1, 3), np.float32)), [[2, 2, 2]])


@pytest.mark.parametrize(
    "options", [{"opt_level": 3}, {"threads": 0}, {"threads": 1.5}, {"fastmath": "no"}, {"speed": 1}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ng.OptionError, match=next(iter(options))):
        ng.jit(np.exp, **options)
