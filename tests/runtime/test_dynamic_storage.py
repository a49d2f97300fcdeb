"""What becomes dynamic, what is adopted, and when blocks go back."""

import gc
import weakref

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import ops
from tests.graphs import S1, Seen, TrackingAllocator, noise, position


def test_a_sum_takes_the_memory_of_a_sleeping_copy():
    graph, seen, array = ng.Graph(), Seen(), noise(23)
    x = graph.input("x", 23, "float32")
    late = ops.sleep(x, 0.001)
    y = x + late
    function = graph.compile([seen.lend(y)])
    function(array)
    np.testing.assert_array_equal([seen[y], array], [2 * noise(23), noise(23)])
    assert function.address(y) == function.address(late) != array.ctypes.data


@pytest.mark.parametrize("device", ["cpu", S1])
def test_an_assignment_works_in_place_unless_another_stream_reads_it(device):
    graph, seen, array, index, value = ng.Graph(), Seen(), noise(123, 456), np.arange(123) * 3, noise(123, 1)
    x = graph.input("x", array.shape, "float32", copy=True)
    h = ops.set_one_hot(x, graph.input("index", 123, "int64"), graph.input("value", (123, 1), "float32"), axis=1)
    y = ops.elemwise("add", h, ops.mark_dynamic(graph.constant(np.float32(2.3))), device=device)
    function = graph.compile([seen.lend(y)], opt_level=0)
    function(array, index, value)
    np.put_along_axis(array, index[:, None], value, 1)
    np.testing.assert_array_equal(seen[y], array + 2.3)
    is_in_place = function.address(h) == function.address(x)
    assert (function.storage(h), is_in_place) == (("static", True) if device == "cpu" else ("dynamic", False))


@pytest.mark.parametrize("kind", ["copied", "shared", "updated"])
def test_a_copy_between_streams_is_a_view_unless_the_value_is_updated(kind):
    graph, array = ng.Graph(), noise(23)
    x = graph.input("x", 23, "float32", copy=True) if kind == "copied" else graph.shared(array)
    u = ops.copy(x, S1)
    v = u + 0.5
    w = ops.copy(v, "cpu")
    z = (x + 1) * w
    function = graph.compile(z, effects=[ops.add_update(x, z)] if kind == "updated" else [], opt_level=0)
    expected = (array + 1) * (array + 0.5)
    np.testing.assert_array_equal(function(array) if kind == "copied" else function(), expected)
    np.testing.assert_array_equal(array, noise(23) + expected if kind == "updated" else noise(23))
    assert (function.address(u) == function.address(x)) == (kind != "updated")
    assert function.address(w) == function.address(v)
    assert [function.sequence[position(function, var)].device for var in (u, v, w, z)] == [S1, S1, "cpu", "cpu"]


@pytest.mark.parametrize("forward", [ops.forward_dynamic, ops.require_dynamic])
def test_a_copied_input_is_adopted_as_it_grows(forward):
    graph, allocator = ng.Graph(), TrackingAllocator()
    x = graph.input("x", (None,), "float32", copy=True)
    y = forward(x, S1)
    function = graph.compile(ops.sleep(y, 0.001), opt_level=0, allocator=allocator)
    for runs, length in enumerate([5, 50, 500], 1):
        np.testing.assert_array_equal(function(noise(length)), noise(length))
        assert function.address(y) == function.address(x)
        assert (function.storage(x), allocator.history, allocator.held) == ("dynamic", ["x"] * runs, {})


@pytest.mark.parametrize("is_updated", [False, True])
def test_a_shared_value_is_adopted_unless_it_is_updated(is_updated):
    graph, allocator, array = ng.Graph(), TrackingAllocator(), noise(23)
    x = graph.shared(array)
    y = ops.forward_dynamic(x, S1)
    effects = [ops.add_update(x, 1)] * is_updated
    function = graph.compile(ops.sleep(y, 0.001), effects=effects, opt_level=0, allocator=allocator)
    np.testing.assert_array_equal(function(), noise(23))
    assert (function.address(y) != array.ctypes.data, allocator.peak, allocator.held) == (is_updated, is_updated, {})
    assert (function.storage(x), function.storage(y)) == ("persistent", "dynamic")


def test_one_function_adopts_a_forward_slice_and_copies_a_reversed_one():
    graph, allocator, contiguous = ng.Graph(), TrackingAllocator(), []
    x = graph.input("x", 23, "float32", copy=True)
    part = x[:: graph.input("step", (), "int32")]
    y = ops.forward_dynamic(part)
    lent = (y, lambda array: contiguous.append(array.flags.c_contiguous))
    function = graph.compile([y, lent], opt_level=0, allocator=allocator)
    for step, blocks in [(1, 1), (-1, 2), (1, 1)]:
        allocator.history.clear()
        np.testing.assert_array_equal(function(noise(23), np.int32(step))[0], noise(23)[::step])
        assert (len(allocator.history), function.address(y) == function.address(part)) == (blocks, step == 1)
    assert contiguous == [True] * 3 and not allocator.held


def test_a_persistent_var_stays_so_and_is_readable_before_its_turn():
    graph, state, read = ng.Graph(), ng.Shared(noise(5)), []
    x = graph.shared(state)
    x.priority = 100
    token = ops.nop_callback(lambda: read.append(state.value.copy()), [graph.constant(1)])
    direct, moved = ops.require_dynamic(x), ops.copy(x, S1)
    function = graph.compile([direct + 1, ops.require_dynamic(moved) + 1], effects=[token], opt_level=0)
    np.testing.assert_array_equal([*function(), *read], [noise(5) + 1, noise(5) + 1, noise(5)])
    assert position(function, token) < position(function, x)
    assert (function.storage(x), function.storage(moved)) == ("persistent", "dynamic")
    assert function.address(moved) == function.address(x) == state.value.ctypes.data


def test_reading_a_dynamic_var_gives_a_static_one_and_viewing_it_does_not():
    graph = ng.Graph()
    marked = ops.mark_dynamic(graph.input("x", (2, 3), "float32"))
    view, read = marked.T, marked + 1
    function = graph.compile([view.sum(), read.sum()], opt_level=0)
    assert [function.storage(var) for var in (marked, view, read)] == ["dynamic", "dynamic", "static"]


def test_a_block_goes_back_after_its_last_reader():
    graph, allocator = ng.Graph(), TrackingAllocator()
    x = graph.input("x", 100, "float32")
    for _ in range(10):
        x = ops.mark_dynamic(x + 1)
    np.testing.assert_array_equal(graph.compile(x * 2, allocator=allocator)(np.zeros(100, np.float32)), 20)
    assert (len(allocator.history), allocator.peak, allocator.held) == (10, 2, {})


def test_a_kept_array_holds_its_block_until_its_last_view_dies():
    graph, allocator, kept = ng.Graph(), TrackingAllocator(), []
    y = graph.input("x", 6, "float32") + 1
    function = graph.compile([], effects=[ops.output_callback(kept.append, y)], allocator=allocator)
    function(noise(6)), function(noise(6, seed=1))
    part = kept.pop(0)[2:]
    np.testing.assert_array_equal(part, noise(6)[2:] + 1)
    assert (len(allocator.held), function.storage(y)) == (2, "dynamic")
    del part, kept[:]
    assert not allocator.held


def test_an_adopted_array_is_dropped_after_its_last_reader():
    graph, originals, kept, alive = ng.Graph(), [], [], []

    def provide():
        originals.append(weakref.ref(array := np.arange(7, dtype=np.int16)))
        return array

    value, _ = ops.input_callback(graph, provide, (7,), "int16")
    token = ops.output_callback(kept.append, value.astype("int32").astype("int16"))
    last = ops.nop_callback(lambda: alive.append(originals[0]() is not None), [token])
    gc.disable()
    try:
        graph.compile([], effects=[last], opt_level=0)()
    finally:
        gc.enable()
    assert (alive, kept[0].tolist(), kept[0].dtype) == ([False], list(range(7)), np.int16)


@pytest.mark.parametrize("device", ["cpu", S1])
@pytest.mark.parametrize("fault", ["callback", "allocate", "release", "small block"])
def test_a_failure_on_any_stream_reaches_the_caller_and_holds_no_block(device, fault):
    is_armed = True

    def fail(kind):
        if is_armed and kind == fault:
            raise ZeroDivisionError(kind)

    class Failing(TrackingAllocator):
        def allocate(self, var, nbytes, device):
            is_second = var.name == "second"
            fail("allocate" if is_second else None)
            return super().allocate(var, nbytes - (is_armed and is_second and fault == "small block"), device)

        def release(self, block):
            super().release(block)
            fail("release")

    graph, allocator = ng.Graph(), Failing()
    first = ops.mark_dynamic(graph.input("x", 9, "float32"))
    second = ops.mark_dynamic(first, device)
    second.name = "second"
    back = ops.copy(ops.inject_callback(second, lambda _: fail("callback")), "cpu")
    function = graph.compile(back + first, allocator=allocator)
    with pytest.raises(ng.OptionError if fault == "small block" else ZeroDivisionError):
        function(noise(9))
    assert not allocator.held
    is_armed = False
    np.testing.assert_array_equal(function(noise(9)), 2 * noise(9))


def test_a_step_that_works_in_place_keeps_the_block_and_its_contents():
    graph, allocator = ng.Graph(), TrackingAllocator()
    start = graph.input("x", 3, "float32") * 2
    last, _ = ng.scan(lambda carry, _: (carry + 1, None), start, length=2)
    function = graph.compile(
        [ops.elemwise("negative", x, device="cpu:0:1") for x in (start, last)], allocator=allocator
    )
    np.testing.assert_array_equal(function(noise(3)), [-2 * noise(3), -(2 * noise(3) + 1 + 1)])
    assert not allocator.held
