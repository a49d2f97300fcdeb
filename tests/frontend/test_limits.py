"""What passes a limit is refused with its name. What is within one works, however deep."""

import functools

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend import unrolling
from nbgraph.graph import limits
from tests.compare import assert_compiles, assert_same, noise

X = noise(3)


def nested(depth, leaf=X, wrap=lambda inner: [inner]):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), leaf)


def cyclic():
    items = [X]
    items.append(items)
    return items


def test_an_array_may_have_as_many_axes_as_in_numpy():
    x = noise(2, 3, 2, 2).reshape(2, *[1] * 30, 3, 2, *[1] * 30, 2)
    assert_compiles(lambda x: (x.T * 2).max(-1), x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[(None,) * 64], "64 axes"),
        (lambda x: x.reshape((3,) + (1,) * 1000), "64 axes"),
        (lambda x: np.add.outer(*[x.reshape((3,) + (1,) * 40)] * 2), "64 axes"),
        (lambda x: np.broadcast_to(x[0], (2**32, 2**32)).sum(), r"2\*\*56 elements"),
    ],
)
def test_an_array_that_cannot_be_is_refused(function, message):
    with pytest.raises(ng.ShapeError, match=message):
        ng.jit(function)(X)
    with pytest.raises(ng.ShapeError, match=message):
        function(ng.Graph().input("x", 3, "float64"))


def test_containers_may_nest_up_to_the_limit():
    assert_compiles(lambda tree: tree, nested(limits.DEEPEST_CONTAINERS - 1, wrap=lambda inner: {"x": inner}))


@pytest.mark.parametrize("tree", [nested(5000), cyclic()], ids=["deep", "cyclic"])
@pytest.mark.parametrize(
    "use",
    [
        lambda tree: ng.jit(lambda tree: 0)(tree),
        lambda tree: ng.jit(lambda tree: 0, device="cuda")(tree),
        lambda tree: ng.jit(lambda x: (x, tree))(X),
        lambda tree: ng.jit(lambda x: x + tree)(X),
        lambda tree: ng.jit(lambda x: x[tree])(X),
        lambda tree: ng.jit(lambda x: np.array([x, tree]))(X),
        lambda tree: ng.jit(lambda x: np.block([x, tree]))(X),
        lambda tree: ng.jit(lambda x: ng.host_call(print, (), x, tree))(X),
        lambda tree: ng.scan(lambda carry, _: (carry, None), tree, length=1),
        lambda tree: ng.grad(lambda tree: 0.0)(tree),
    ],
    ids=[
        "argument",
        "argument for a GPU",
        "result",
        "operand",
        "index",
        "array",
        "block",
        "host_call",
        "carry",
        "grad",
    ],
)
def test_containers_that_nest_further_are_refused(use, tree):
    with pytest.raises(ng.UnsupportedError, match="100 deep here, or one contains itself"):
        use(tree)


def choosing(x, depth):
    return ng.cond(x[0] > depth, np.negative, lambda x: choosing(x, depth - 1) if depth > 1 else x + 1, x)


def test_bodies_may_nest_up_to_the_limit():
    assert_compiles(functools.partial(choosing, depth=limits.DEEPEST_BODIES), X)


def test_recursion_through_a_branch_is_refused():
    with pytest.raises(ng.UnsupportedError, match=r"32 deep.*while_loop"):
        ng.jit(choosing)(X, np.inf)
    graph = ng.Graph()
    x = graph.input("x", 3, "float64")
    with pytest.raises(ng.UnsupportedError, match="32 deep"):
        choosing(x, np.inf)
    assert_same(graph.compile(choosing(x, 2))(X), choosing(X, 2))


def test_the_operators_of_a_gradient_count(monkeypatch):
    monkeypatch.setattr(unrolling, "MOST_OPERATORS", 500)
    with pytest.raises(ng.UnsupportedError, match="500 operators"):
        nested(30, lambda x: np.tanh(x * x), ng.grad)(np.float64(1))


def test_a_graph_is_held_to_the_size_of_a_trace(monkeypatch):
    monkeypatch.setattr(unrolling, "MOST_OPERATORS", 500)
    x = ng.Graph().input("x", 3, "float64")
    with pytest.raises(ng.UnsupportedError, match=r"500 operators.*ng\.scan"):
        nested(501, x, np.sin)


def test_a_very_long_list_is_refused_before_it_is_traced():
    with pytest.raises(ng.UnsupportedError, match=r"at most 20,000.*np\.asarray"):
        ng.jit(lambda numbers: pytest.fail("traced"))([0.5] * (limits.MOST_ARGUMENTS + 1))


def test_too_many_results_for_the_native_stack_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ARRAYS", 10)
    with pytest.raises(ng.UnsupportedError, match=r"11 inputs, constant arrays and results.*at most 10"):
        ng.jit(lambda x: [x + turn for turn in range(10)])(X)
