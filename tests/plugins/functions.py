"""The function that the tests of both dumps watch."""

import numpy as np

import nbgraph as ng

X = np.array([[1.5, -2, 3], [-4, 5, 0.25]], np.float32)


def expected(x):
    return np.maximum(x, 0) * (x[0:1] + 2)


def watched(plugin, record_level=0, opt_level=0):
    graph = ng.Graph()
    x = graph.input("x", (2, 3) if record_level == 2 else (None, None), "float32", copy=True)
    y = ng.ops.relu(x) * (np.broadcast_to(x[0:1], ng.ops.shape_of(x)) + 2)
    y.name = "y"
    return graph.compile(y, opt_level=opt_level, record_level=record_level, plugins=[plugin])


def three_calls(function):
    """On a new array, on another, and on that one refilled with `X`."""
    np.testing.assert_array_equal(function(X + 1), expected(X + 1))
    x = -X
    np.testing.assert_array_equal(function(x), expected(-X))
    x[...] = X
    np.testing.assert_array_equal(function(x), expected(X))


def doubling(plugin, array, name="y", **options):
    """Runs `x + x` once."""
    graph = ng.Graph()
    x = graph.input("x", array.shape, array.dtype)
    y = x + x
    y.name = name
    return graph.compile(y, **{"opt_level": 0, "record_level": 0, **options}, plugins=[plugin])(array)


def in_two_stages(plugin):
    """A function of a count, whose callback gives that many elements."""
    graph, counts = ng.Graph(), []
    made, _ = ng.ops.input_callback(graph, lambda: np.ones(counts[-1], np.float32), (None,), "float32")
    early = graph.input("x", (2,), "float32").sum()
    late = made * early
    early.name, late.name = "early", "late"
    function = graph.compile(late, opt_level=0, plugins=[plugin])
    return lambda count: counts.append(count) or function(np.ones(2, np.float32))
