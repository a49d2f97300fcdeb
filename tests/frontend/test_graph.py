"""A graph built by hand."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same, assert_same_trees, noise

X, Y = noise(8), noise(8, seed=1)


@pytest.fixture
def graph():
    return ng.Graph()


@pytest.fixture
def x(graph):
    return graph.input("x", 8, "float64")


@pytest.fixture
def y(graph):
    return graph.input("y", (8,), np.float64)


def test_one_var_gives_an_array_and_a_list_gives_a_tuple(graph, x):
    assert_same(graph.compile(x * 2.0)(X), X * 2)
    assert_same_trees(graph.compile([x * 2.0])(X), (X * 2,))


def test_inputs_are_those_needed_in_the_order_of_declaration(graph, x, y):
    graph.input("unused", 3, "int8")
    subtract = graph.compile(y - x)
    for result in (subtract(X, Y), subtract(X, y=Y), subtract(y=Y, x=X)):
        assert_same(result, Y - X)


def test_inputs_may_be_ordered_and_unused(graph, x, y):
    assert_same(graph.compile(x * 2.0, inputs=[y, x])(Y, X), X * 2)


def test_results_never_share_memory_with_each_other_or_an_input(graph, x):
    doubled = x * 2.0
    results = graph.compile([x, x[::-1], doubled, doubled])(X)
    assert_same_trees(results, (X, X[::-1], X * 2, X * 2))
    assert not any(np.shares_memory(a, b) for at, a in enumerate(results) for b in (X, *results[:at]))


def test_an_extent_of_none_takes_any_length(graph):
    def function(m, column):
        centred = (m - m.mean(0)) * column[:, None]
        return [np.concatenate([centred, m])[1:].reshape(-1), m.T @ m, np.zeros_like(m)]

    outputs = function(graph.input("m", (None, 3), "float64"), graph.input("column", (None,), "float64"))
    assert [var.shape for var in outputs] == [(None,), (3, 3), (None, 3)]
    compiled = graph.compile(outputs)
    for arrays in ((noise(5, 3), noise(5)), (noise(3, 2).T, noise(1))):
        assert_same_trees(list(compiled(*arrays)), function(*arrays), exact=False)


@pytest.mark.parametrize("declared", [None, 4])
def test_a_mismatch_that_only_a_call_reveals_names_the_operator_and_its_line(graph, declared):
    a, b = graph.input("a", (None,), "float64"), graph.input("b", (declared,), "float64")
    subtract = graph.compile(a - b)
    with pytest.raises(ng.ShapeError, match=r"(?s)subtract: shapes? \(3,\).*\(4,\).*graph.compile\(a - b\)"):
        subtract(X[:3], X[:4])
    assert_same(subtract(X[:4], Y[:4]), X[:4] - Y[:4])


def test_a_constant_is_copied(graph, x):
    table = Y.copy()
    total = x + graph.constant(table) + table
    table[:] = 0
    assert_same(graph.compile(total)(X), X + Y + Y)


def test_an_update_rebinds(graph, x):
    total = x
    total += 1.0
    assert_same_trees(graph.compile([x, total])(X), (X, X + 1))


def test_a_compiled_numpy_function_takes_vars(graph, x):
    assert_same(graph.compile(ng.jit(lambda x, gain: x * gain)(x, 2.0))(X), X * 2)


def test_python_numbers_and_lists_take_the_declared_dtype(graph):
    scale = graph.compile(graph.input("v", 2, "float32") * graph.input("gain", (), "float32"))
    assert_same(scale([1, 2], 0.5), np.array([0.5, 1], "float32"))


def test_a_var_has_a_name_by_which_an_input_is_passed(graph, x):
    x.name = "signal"
    doubled = x * 2.0
    doubled.name = "doubled"
    assert (repr(doubled), {doubled: 1}[doubled]) == ("Var('doubled', float64[8])", 1)
    assert_same(graph.compile(doubled)(signal=X), X * 2)


def test_a_negative_integer_exponent_is_refused_between_constants_too(graph):
    with pytest.raises(ng.DomainError, match="negative integer powers"):
        graph.compile(graph.constant([2, 3]) ** graph.constant([1, -1]))()


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda g, x: g.input("x", 3, "float32"), ng.GraphError, "taken"),
        (lambda g, x: g.input("out", 3, "float32"), ng.GraphError, "reserved"),
        (lambda g, x: g.input(3, 3, "float32"), ng.GraphError, "must be a string"),
        (lambda g, x: g.input("y", (-1, 3), "float32"), ng.ShapeError, "say None"),
        (lambda g, x: g.input("y", (2.5,), "float32"), ng.DTypeError, "integer"),
        (lambda g, x: g.input("y", ((2, 3),), "float32"), ng.DTypeError, "integer"),
        (lambda g, x: g.input("y", 3, "float16"), ng.DTypeError, "input 'y': dtype float16"),
        (lambda g, x: setattr(g.input("y", 3, "int8"), "name", "x"), ng.GraphError, "taken"),
        (lambda g, x: g.constant([[1], [1, 2]]), ng.ShapeError, "constant"),
        (lambda g, x: g.constant("text"), ng.DTypeError, "constant"),
        (lambda g, x: x + ng.Graph().input("y", 8, "float64"), ng.GraphError, "another graph"),
        (lambda g, x: x + ng.Graph().input("y", (None, 1), "int8"), ng.GraphError, "'y'.* operand of add"),
        (lambda g, x: x @ ng.Graph().input("y", 8, "float64"), ng.GraphError, "'y'.* operand of matmul"),
        (lambda g, x: ng.Graph().compile(x), ng.GraphError, "another graph"),
        (lambda g, x: g.compile(X), ng.GraphError, "must be a Var"),
        (lambda g, x: g.compile(x, inputs=[]), ng.GraphError, r"need the inputs \['x'\]"),
        (lambda g, x: g.compile(x, inputs=[x, x]), ng.GraphError, "once"),
        (lambda g, x: g.compile(x, inputs=[x + 1]), ng.GraphError, "Graph.input"),
        (lambda g, x: g.compile(x, opt_level=3), ng.OptionError, "opt_level"),
        (lambda g, x: len(g.input("y", (None,), "int8")), ng.ShapeError, "in place of None"),
        (lambda g, x: bool(x), ng.TraceError, "needs the contents"),
        (lambda g, x: np.exp(x, out=x), ng.UnsupportedError, "pure value"),
        (lambda g, x: ng.jit(lambda traced: traced + x)(X), ng.TraceError, "outside the trace"),
        (lambda g, x: g.compile(x)(), ng.ArgumentError, r"inputs \['x'\]"),
        (lambda g, x: g.compile(x)(X, z=X), ng.ArgumentError, "'z'"),
        (lambda g, x: g.compile(x)(X[:3]), ng.ShapeError, r"\(8,\).*\(3,\)"),
        (lambda g, x: g.compile(x)(X.astype("float32")), ng.DTypeError, "float32.*astype"),
    ],
)
def test_a_misuse_is_refused_on_the_users_line(graph, x, misuse, error, message):
    with pytest.raises(error, match=message) as caught:
        misuse(graph, x)
    assert caught.value.line == (__file__, misuse.__code__.co_firstlineno)


@pytest.mark.parametrize("use", [lambda x: x.ravel("A"), lambda x: x.flatten("K"), lambda x: x.reshape(6, order="A")])
def test_a_var_has_no_layout_for_its_elements_to_be_taken_in(use):
    with pytest.raises(ng.UnsupportedError, match="Say 'C' or 'F'"):
        use(ng.Graph().input("x", (2, 3), "float32").T)
