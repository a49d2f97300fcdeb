import numpy as np
import pytest

import nbgraph as ng


def names(function):
    return [step.name for step in function.sequence if step.kind == "kernel"]


def test_equal_operators_are_computed_once():
    graph = ng.Graph()
    x = graph.input("x", 5, "float64")
    function = graph.compile(np.sqrt(x) - np.sqrt(x), opt_level=1)
    assert names(function) == ["SQRT", "SUBTRACT"]
    np.testing.assert_array_equal(function(np.array([4, np.inf, -1, 0, 1])), [0, np.nan, np.nan, 0, 0])


def test_the_two_zeros_are_not_equal_operands():
    graph = ng.Graph()
    x = graph.input("x", 1, "float64")
    plus, minus = graph.compile([x * 0.0, x * -0.0], opt_level=1)(np.ones(1))
    assert (np.signbit(plus[0]), np.signbit(minus[0])) == (False, True)


def test_constants_are_folded():
    graph, table = ng.Graph(), np.arange(6.0).reshape(2, 3)
    x, c = graph.input("x", 2, "float64"), graph.constant(table)
    y = x - (c * c).sum(1)
    assert (names(graph.compile(y, opt_level=1)), len(names(graph.compile(y, opt_level=0)))) == (["SUBTRACT"], 3)
    np.testing.assert_array_equal(graph.compile(y)(np.ones(2)), 1 - (table * table).sum(1))


def test_folding_does_not_make_a_large_constant_of_small_ones():
    graph = ng.Graph()
    x, c = graph.input("x", (500, 500), "float64"), graph.constant(np.arange(500.0))
    assert names(graph.compile(x / (c - c[:, None]), opt_level=1)) == ["SUBTRACT", "DIVIDE"]


def test_a_product_that_is_needed_elsewhere_is_not_fused_into_its_sum():
    graph = ng.Graph()
    a, b = graph.input("a", 3, "float32"), graph.input("b", 3, "float32")
    product = a * b
    assert names(graph.compile(b + product, opt_level=1)) == ["FUSE_MUL_ADD3"]
    assert names(graph.compile([b + product, product], opt_level=1)) == ["MULTIPLY", "ADD"]


@pytest.mark.parametrize("function", [np.power.accumulate, lambda y: np.power.at(y, [0, 1], y.copy()) or y])
def test_folding_leaves_a_negative_integer_power_to_its_check(function):
    with pytest.raises(ng.DomainError, match="negative integer powers"):
        ng.jit(lambda x: function(np.full_like(x, -3)))(np.arange(2))
