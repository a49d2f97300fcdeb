"""What is known of a var before a call."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import ops
from tests.graphs import S1, noise

CONSTANT, STATIC, UNKNOWN, MISSING = "constant", "static at run time", "unknown", "missing an input"


def test_each_var_has_a_line(graph):
    w = graph.shared(noise(3, 2).T)
    _, token = ops.input_callback(graph, lambda: noise(1), (None,), "float32", device=S1)
    w.name = "two\nlines"
    assert ng.describe([w, token]).splitlines() == [
        "var1: name='two\\nlines' layout={2(1),3(2)} dtype=float32 owner=shared{Stateful} opr0 slot=0 device=default "
        "storage=persistent (shape: static at run time; value: unknown)",
        "var4: name='input_callback4' shape={0} dtype=uint8 owner=input_callback{InputCallback} opr2 slot=1 "
        "device=cpu:0:1 storage=static (shape: constant; value: unknown)",
    ]


def free(graph):
    return graph.input("free", (None, 3), "float32")


def supplied(graph):
    return ops.input_callback(graph, lambda: noise(2), (None,), "float32")[0]


@pytest.mark.parametrize(
    ("make", "storage", "shape", "value"),
    [
        (lambda g, x: g.constant([1, 2])[::-1], "persistent", CONSTANT, CONSTANT),
        (lambda g, x: x, "persistent", CONSTANT, UNKNOWN),
        (lambda g, x: x + 1, "static", CONSTANT, MISSING),
        (lambda g, x: g.input("y", 3, "float32", copy=True), "static", CONSTANT, UNKNOWN),
        (lambda g, x: ops.shape_of(x) + 1, "static", CONSTANT, CONSTANT),
        (lambda g, x: ops.shape_of(free(g)), "static", CONSTANT, STATIC),
        (lambda g, x: -free(g), "static", STATIC, MISSING),
        (lambda g, x: ops.shape_hint(free(g), (2, 3)), "persistent", CONSTANT, MISSING),
        (lambda g, x: x[: g.input("n", (), "int32") + 1], "persistent", STATIC, MISSING),
        (lambda g, x: -x[: (x > 0).sum()], "dynamic", MISSING, MISSING),
        (lambda g, x: supplied(g), "dynamic", UNKNOWN, UNKNOWN),
        (lambda g, x: ops.shape_of(supplied(g)), "static", CONSTANT, MISSING),
        (lambda g, x: ops.mark_dynamic(x)[1:], "dynamic", CONSTANT, MISSING),
        (lambda g, x: -ops.mark_dynamic(x), "static", CONSTANT, MISSING),
        (lambda g, x: ops.copy(-x, S1), "dynamic", CONSTANT, UNKNOWN),
    ],
)
def test_storage_and_inference_are_told(graph, x, make, storage, shape, value):
    assert ng.describe(make(graph, x)).endswith(f"storage={storage} (shape: {shape}; value: {value})")


def test_a_function_tells_the_layouts_and_the_storage_of_its_plan(graph):
    inner = -free(graph)
    kept = abs(inner).T
    function = graph.compile([], effects=[ops.output_callback(len, kept)])
    function(noise(2, 3))
    first, second = ng.describe([inner, kept], function).splitlines()
    assert "shape={?,3}" in first and "storage=none" in first
    assert "layout={3(1),2(3)}" in second and "storage=dynamic" in second
    with pytest.raises(ng.GraphError, match="not a var that this function"):
        ng.describe(-inner, function)


def test_a_shape_is_inferred_as_far_as_it_is_known(graph, x):
    assert graph.infer_shape(free(graph).T) == (3, None)
    assert graph.infer_shape(x[: (x > 0).sum()]) == (None,)
    assert graph.infer_shape(x.reshape(graph.constant([1, 1]) + 1)) == (2, 2)


def test_a_known_shape_wins_over_a_hint(graph, x):
    hinted = ops.shape_hint(free(graph), (5, 7))
    assert (graph.infer_shape(hinted), graph.infer_shape(ops.shape_hint(x, (9,)))) == ((5, 3), (4,))
    assert graph.infer_value(ops.shape_of(hinted)).tolist() == [5, 3]


def test_a_value_is_inferred_from_constants_and_shapes_alone(graph, x):
    constant = graph.constant([1, 2])
    graph.infer_value(constant)[:] = 0
    assert graph.infer_value(constant * ops.shape_of(-x)).tolist() == [4, 8]
    for var in (x, ops.shape_of(free(graph)), graph.shared(noise(2)) + 1, ops.sleep(constant, 0)):
        assert graph.infer_value(var) is None


def test_inference_follows_a_rebound_shared_value(graph):
    state = ng.Shared(np.zeros(6))
    rows = (graph.shared(state) + 1).reshape(2, -1)
    state.value = np.zeros(10)
    assert (graph.infer_shape(rows), graph.infer_value(ops.shape_of(rows)).tolist()) == ((2, 5), [2, 5])
