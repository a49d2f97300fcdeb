"""Shapes as values, and shapes that are known only when their producer has run."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import ops
from tests.graphs import TrackingAllocator, noise


@pytest.mark.parametrize(
    ("function", "shape", "reference"),
    [
        (np.reshape, (3, 4), np.reshape),
        (np.broadcast_to, (2, 12), np.broadcast_to),
        (ops.reduce_to, (1,), lambda x, shape: x.sum(keepdims=True)),
    ],
)
@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_a_shape_is_an_integer_array_of_any_stride(function, shape, reference, dtype):
    graph, array = ng.Graph(), np.arange(12.0)
    compiled = graph.compile(function(graph.input("x", 12, "float64"), graph.input("shape", len(shape), dtype)))
    strided = np.repeat(np.array(shape[::-1], dtype), 3)[::-3]
    np.testing.assert_array_equal(compiled(array, strided), reference(array, shape), strict=True)


def test_a_plan_is_keyed_on_the_integers_that_layouts_follow_from():
    graph, events = ng.Graph(), []
    x, start, offset = (
        graph.input("x", (None, 2), "float32"),
        graph.input("start", (), "int64"),
        graph.input("k", (), "int8"),
    )
    rows = ops.shape_of(x)[0]
    y = x[start : rows - 1].reshape(2, rows - 1 - start) + x[start, 0] + offset
    function = graph.compile(y, plugins=[events.append])
    for first, k in [(1, 0), (3, 0), (1, 5), (3, 7)]:
        np.testing.assert_array_equal(
            function(noise(9, 2), first, k), noise(9, 2)[first:8].reshape(2, -1) + noise(9, 2)[first, 0] + k
        )
    assert sum(isinstance(event, ng.events.StaticMemAlloc) for event in events) == 2
    with pytest.raises(ng.IndexingError, match="index -20 is out of bounds"):
        graph.compile(x[start])(noise(9, 2), -20)


def test_reduce_to_sums_what_broadcasting_would_repeat():
    array, graph = np.arange(24).reshape(2, 3, 4), ng.Graph()
    x, like = graph.input("x", (None, None, None), "int64"), graph.input("like", (None, None), "float32")
    function = graph.compile(ops.reduce_to(x, ops.shape_of(like)))
    for shape, axes in [((3, 1), (0, 2)), ((1, 4), (0, 1)), ((3, 4), 0)]:
        expected = array.sum(axes).reshape(shape)
        for got in (function(array, noise(*shape)), ops.reduce_to(array, shape), ng.jit(ops.reduce_to)(array, shape)):
            np.testing.assert_array_equal(got, expected, strict=True)
    with pytest.raises(ng.ShapeError, match=r"(?s)\(2, 3, 4\) cannot be summed to \(2, 4\).*ops\.reduce_to\(x"):
        function(array, noise(2, 4))


def test_a_traced_shape_serves_as_a_shape():
    compiled = ng.jit(lambda x, y: np.broadcast_to(x, ops.shape_of(y)) + ops.shape_of(y)[0])
    np.testing.assert_array_equal(compiled(np.ones(3), np.ones((2, 3))), np.full((2, 3), 3.0))
    with pytest.raises(ng.TraceError, match="not known while compiling"):
        ng.jit(lambda x, shape: x.reshape(shape))(np.ones(4), np.array([2, 2]))


def test_a_known_shape_wins_over_a_hint_and_a_broken_hint_is_refused():
    graph = ng.Graph()
    hinted = ops.shape_hint(graph.input("x", (None, 3), "float32"), (2, 7))
    assert hinted.shape == (2, 3)
    function = graph.compile(hinted.mean())
    np.testing.assert_allclose(function(noise(2, 3)), noise(2, 3).mean(), rtol=1e-6)
    with pytest.raises(ng.ShapeError, match=r"built for shape \(2, None\), but meets shape \(4, 3\)"):
        function(noise(4, 3))


@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_shape_may_follow_from_data(opt_level):
    graph, allocator, total = ng.Graph(), TrackingAllocator(), np.zeros((), np.float32)
    x, w = graph.input("x", 20, "float32"), graph.shared(total)
    head = (x * 2)[: (x > 0).sum()] + w
    tail = head[(head > 0).sum() :]
    function = graph.compile([head, tail], effects=[ops.add_update(w, 0.25)], opt_level=opt_level, allocator=allocator)
    for seed in (0, 1, 2, 0):
        array = noise(20, seed=seed)
        first = (array * 2)[: (array > 0).sum()] + total
        for got, want in zip(function(array), (first, first[(first > 0).sum() :]), strict=True):
            np.testing.assert_array_equal(got, want)
    assert (total, function.storage(head), allocator.held) == (1, "dynamic", {})


def test_a_callback_may_choose_its_own_shape():
    graph, arrays = ng.Graph(), [noise(2, 3), noise(3, 5).T, noise(0, 3)]
    value, _ = ops.input_callback(graph, lambda: arrays[0], (None, 3), "float32")
    function = graph.compile(value * graph.input("gain", 3, "float32"))
    while arrays:
        np.testing.assert_array_equal(function(noise(3)), arrays[0] * noise(3))
        assert (function.storage(value), function.address(value)) == ("dynamic", arrays.pop(0).ctypes.data)
    assert [step.name for step in function.sequence] == ["input_callback", "MULTIPLY"]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_set_one_hot_puts_values_along_an_axis(axis):
    array, index = noise(4, 4), np.array([3, 0, -1, -4], np.int8)
    expected = array.copy()
    np.put_along_axis(expected, np.expand_dims(index, axis), 7, axis)
    compiled = ng.jit(lambda x, index: ops.set_one_hot(x, index, 7, axis))
    np.testing.assert_array_equal([compiled(array, index), ops.set_one_hot(array, index, 7, axis)], [expected] * 2)
    for bad in (4, -5):
        with pytest.raises(IndexError, match="out of bounds"):
            compiled(array, np.full(4, bad, np.int8))


@pytest.mark.parametrize("use", [lambda x, n: x[n : n + 2], lambda x, n: x[n:], lambda x, n: x.reshape(n, -1)])
def test_a_replaced_bound_takes_effect_unless_it_changes_a_known_extent(use):
    graph, array = ng.Graph(), np.arange(6.0)
    two = graph.constant(2)
    y = use(graph.input("x", 6, "float64"), two)
    assert y.shape == use(array, 2).shape
    replaced = ng.replace_vars(y.mean(0), {two: graph.constant(3)})
    if use(array, 3).shape == y.shape:
        assert graph.compile(replaced)(array) == use(array, 3).mean(0)
    else:
        with pytest.raises(ng.ShapeError, match="was built for shape"):
            graph.compile(replaced)
