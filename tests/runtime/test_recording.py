"""The record levels, and `out=`."""

import gc
import json
import weakref

import numpy as np
import pytest

import nbgraph as ng
from bench.allocations import count_allocations
from nbgraph import ops
from tests.graphs import S1, noise

SHAPES = [(4, 3, 6, 7), (1, 25), (8, 1)]


def controller(**options):
    graph, state = ng.Graph(), ng.Shared(noise(8))
    x, w = graph.input("x", 8, "float32"), graph.shared(state)
    y = np.tanh(graph.constant(noise(8, 8)) @ w) + x[::-1]
    return state, graph.compile(y, effects=[ops.add_update(w, y, alpha=0.5)], **options)


def test_all_record_levels_give_the_same_bits():
    runs = []
    for record_level in range(3):
        state, function = controller(record_level=record_level)
        runs.append([*(function(noise(8, seed=seed)) for seed in range(3)), state.value])
    np.testing.assert_array_equal(runs[1:], runs[:1] * 2)


@pytest.mark.parametrize("by_name", [False, True])
def test_frozen_calls_with_out_allocate_nothing(by_name):
    _, function = controller(record_level=2)
    x, out = noise(8), np.zeros(8, np.float32)
    positional, keywords = ((), {"x": x, "out": out}) if by_name else ((x,), {"out": out})
    assert count_allocations(function, positional, keywords, 100_000) == 0
    assert count_allocations(function, (x,), {}, 100) >= 100
    assert out.any()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda graph, x: graph.input("free", (None,), "float32") + 1, r"'free' has the shape \(None,\)"),
        (lambda graph, x: ops.mark_dynamic(x) + 1, "mark_dynamic needs dynamic storage"),
        (lambda graph, x: ops.output_callback(print, x + 1), "output_callback needs dynamic storage"),
        (lambda graph, x: ops.relu(x, device=S1) + (x + 1).sum(), "runs on cpu:0:1"),
        (lambda graph, x: x[: graph.input("n", (), "int64")], "contents of the input 'n'"),
        (lambda graph, x: x[: (x > 0).sum()], "the shape that index gives"),
    ],
)
def test_what_cannot_be_frozen_is_named(build, words):
    graph = ng.Graph()
    with pytest.raises(ng.GraphError, match=words):
        graph.compile(build(graph, graph.input("x", 4, "float32")), record_level=2)


def test_a_frozen_function_refuses_other_layouts_and_follows_a_rebinding():
    state, function = controller(record_level=2)
    with pytest.raises(ng.ShapeError, match=r"\(8,\).*\(9,\)"):
        function(noise(9))
    with pytest.raises(ng.ShapeError, match=r"strides \(4,\), not \(8,\)"):
        function(noise(16)[::2])
    state.value = noise(5)
    with pytest.raises(ng.ShapeError, match=r"shape \(8,\), not \(5,\)"):
        function(noise(8))
    state.value = np.zeros(8, np.float32)
    np.testing.assert_array_equal([function(noise(8)), state.value], [noise(8)[::-1]] * 2)


def test_a_jitted_function_is_frozen_by_its_first_call():
    compiled = ng.jit(lambda x, gain: x * gain, record_level=2)
    np.testing.assert_array_equal([compiled(noise(3), 2.0), compiled(noise(3), 3.0)], [2 * noise(3), 3 * noise(3)])
    with pytest.raises(ng.ShapeError, match=r"\(3,\).*\(4,\)"):
        compiled(noise(4), 2.0)


@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_out_may_be_strided_or_overlap_an_input(record_level):
    graph = ng.Graph()
    x = graph.input("x", 100, "float32")
    function = graph.compile(x[::-1] + x[:1], record_level=record_level)
    for start, step in [(100, 1), (100, 1), (0, 1), (50, 1), (100, 2), (100, 1)]:
        memory = noise(300)
        out = memory[start::step][:100]
        assert function(memory[:100], out=out) is out
        np.testing.assert_array_equal(out, noise(300)[99::-1] + noise(300)[0])


def test_out_takes_a_tuple_for_several_results():
    graph = ng.Graph()
    x = graph.input("x", 3, "float32")
    function, out = graph.compile([x + 1, x.argmax()]), (np.empty(3, np.float32), np.empty((), np.int64))
    for seed in range(2):
        assert all(map(np.shares_memory, function(noise(3, seed=seed), out=out), out))
        assert (out[0].tolist(), out[1]) == ((noise(3, seed=seed) + 1).tolist(), noise(3, seed=seed).argmax())


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        (ng.constant(noise(8)), ng.ReadOnlyError, "read-only"),
        (np.lib.stride_tricks.as_strided(noise(8), (8,), (2,)), ng.ReadOnlyError, "repeat its elements"),
        (noise(9), ng.ShapeError, r"\(9,\).*\(8,\)"),
        (np.ones(8), ng.DTypeError, "float64.*float32"),
        ([0.0] * 8, ng.ArgumentError, "one ndarray"),
    ],
)
def test_a_bad_out_is_refused_before_anything_changes(out, error, words):
    state, function = controller()
    function(noise(8), out=noise(8))
    before = state.value.copy()
    with pytest.raises(error, match=words):
        function(noise(8), out=out)
    np.testing.assert_array_equal(state.value, before)


def test_json_gives_the_sequence_the_vars_and_the_plan_whatever_the_names():
    graph, name = ng.Graph(), '"},\n</script>\\'
    x = graph.input("x", 4, "float32")
    late = ops.sleep(x, 0)
    late.name = name
    function = graph.compile(x + late)
    document = json.loads(function.to_json())
    assert [(step["name"], step["kind"]) for step in document["sequence"]] == [("sleep", "host"), ("ADD", "kernel")]
    (described,) = (var for var in document["vars"] if var["name"] == name)
    assert (described["id"], described["shape"], described["storage"], described["offset"]) == (
        late.id,
        [4],
        "static",
        0,
    )
    assert document["plan"]["arena_bytes"] == function.plan.arena_bytes == 64


@pytest.mark.parametrize("in_a_list", [False, True])
def test_a_frozen_function_outlives_its_graph_and_equals_the_stepped_one(in_a_list):
    def build():
        graph, weights = ng.Graph(), noise(2, 3, 2, 3)
        x, y, z = (graph.input(name, shape, "float32") for name, shape in zip("xyz", SHAPES, strict=True))
        (w,) = graph.shared([weights]) if in_a_list else [graph.shared(weights)]
        k, unused_constant = graph.constant(noise(8, 25)), graph.constant(noise(3))
        c = ops.conv2d(x, w).reshape(8, 25)
        t = ops.reduce_to(ops.fuse_mul_add3(c, y, z) + k, ops.shape_of(z))
        unused = c + 1
        result = ops.fuse_mul_add3(np.concatenate([c, c]), y, np.concatenate([t, t]))
        function = graph.compile(result, opt_level=0, record_level=2)
        oprs = [opr for step in function.sequence for opr in step.oprs]
        assert [var.opr in oprs for var in (k, t, unused, unused_constant)] == [True, True, False, False]
        np.testing.assert_array_equal(graph.infer_value(k), noise(8, 25))
        np.testing.assert_array_equal(graph.infer_value(unused_constant), noise(3))
        assert graph.infer_value(ops.shape_of(t) + 1).tolist() == [9, 2]
        return weakref.ref(graph), function, graph.compile(result, opt_level=0, record_level=0)

    graph, frozen, _ = build()
    del _
    gc.collect()
    assert graph() is None
    stepped = build()[-1]
    for seed in range(3):
        x, y, z = (noise(*shape, seed=seed) for shape in SHAPES)
        windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3), (2, 3))
        c = np.einsum("nchwij,fcij->nfhw", windows, noise(2, 3, 2, 3), dtype=np.float64).reshape(8, 25)
        t = (c * y + z + noise(8, 25)).sum(1, keepdims=True)
        np.testing.assert_array_equal(frozen(x, y, z), stepped(x, y, z))
        np.testing.assert_allclose(frozen(x, y, z), np.tile(c * y + t, (2, 1)), atol=1e-4)
    with pytest.raises(ng.ShapeError, match=r"\(4, 3, 6, 7\).*\(5, 3, 6, 7\)"):
        frozen(noise(5, 3, 6, 7), y, z)


def test_a_bad_out_is_refused_before_an_update_that_waits_for_a_shape():
    graph, array = ng.Graph(), np.zeros(3, np.float32)
    x = graph.input("x", 3, "float32")
    function = graph.compile(x[: (x > 0).sum()], effects=[ops.add_update(graph.shared(array), x)])
    with pytest.raises(ng.ShapeError, match=r"\(2,\).*\(3,\)"):
        function(np.ones(3, np.float32), out=noise(2))
    assert not array.any()


def test_every_spelling_of_a_frozen_call_gives_the_same_answer():
    graph = ng.Graph()
    function = graph.compile(graph.input("a", (), "float32") - graph.input("b", 2, "float32"), record_level=2)
    a, b, out = np.array(5, np.float32), np.array([1, 2], np.float32), np.zeros(2, np.float32)
    assert count_allocations(function, (a,), {"b": b, "out": out}, 10) == 0
    for _ in range(2):
        spellings = [function(5.0, [1, 2]), function(b=b, a=a), function(a, b, out=None), function(out=out, a=5, b=b)]
        assert np.array(spellings).tolist() == [[4, 3]] * 4
