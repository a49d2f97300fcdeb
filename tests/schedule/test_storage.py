"""Forwarding, and the order of steps. The first three are scenarios of MegEngine's memory model."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.testing import assert_matches_numpy
from nbgraph.testing.interpreter import interpreting_nests


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def lent(var, seen):
    return var, lambda array: seen.append(array.copy())


@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_a_chain_of_views_and_elementwise_steps_stays_in_one_buffer(opt_level):
    graph, seen, array = ng.Graph(), [], noise(3000, 300)
    x = graph.input("x", array.shape, "float32", copy=True)
    y = ng.ops.relu(x.reshape(900_000, 1, 1, 1)).reshape(array.shape)
    z = y + y.reshape(900_000, 1, 1, 1).reshape(array.shape)
    function = graph.compile([lent(z, seen)], opt_level=opt_level)
    assert function(array) == ()
    np.testing.assert_array_equal(seen[0], 2 * np.maximum(array, 0))
    assert function.address(z) == function.address(x) != array.ctypes.data
    assert function.plan.arena_bytes == array.nbytes
    assert (function.storage(z), function.overlap(x, z)) == ("static", ng.Overlap.IDENTICAL)


def test_a_broadcast_is_not_overwritten():
    graph, seen = ng.Graph(), []
    x = graph.input("x", (1, 1), "float32", copy=True)
    y = np.broadcast_to(x, (5, 5)) * 2
    function = graph.compile([(y, lambda array: seen.append((array.flags.c_contiguous, array.tolist())))], opt_level=0)
    function(np.full((1, 1), 3, np.float32))
    assert seen == [(True, [[6] * 5] * 5)]
    assert function.address(y) != function.address(x)


def test_a_buffer_is_not_overwritten_while_a_view_of_it_lives():
    graph = ng.Graph()
    a, b = graph.input("a", (1, 1), "float32", copy=True), graph.input("b", (1,), "float32", copy=True)
    c = (b * a[0])[None]
    function = graph.compile(a @ (b[None] @ c), opt_level=0)
    assert function(np.array([[3]], np.float32), np.array([2], np.float32)).tolist() == [[36]]


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize("other", [lambda x: x.T, lambda x: x[::-1], lambda x: x[:1], lambda x: np.roll(x, 1)])
def test_the_same_bytes_in_another_order_are_not_overwritten(other, opt_level):
    graph, seen, array = ng.Graph(), [], noise(40, 40)
    x = graph.input("x", array.shape, "float32", copy=True)
    graph.compile([lent(x + other(x), seen)], opt_level=opt_level)(array)
    np.testing.assert_array_equal(seen[0], array + other(array))


@pytest.mark.parametrize(("dtype", "is_in_place"), [("int32", True), ("float64", False), ("int16", False)])
def test_a_cast_works_in_place_between_equal_sizes(dtype, is_in_place):
    graph, seen, array = ng.Graph(), [], noise(100) * 50
    x = graph.input("x", array.shape, "float32", copy=True)
    y = x.astype(dtype)
    function = graph.compile([lent(y, seen)])
    function(array)
    np.testing.assert_array_equal(seen[0], array.astype(dtype))
    assert (function.address(y) == function.address(x)) == is_in_place


def test_an_argument_is_read_where_it_lies_and_never_overwritten():
    graph, seen, array = ng.Graph(), [], noise(4, 6)
    x = graph.input("x", array.shape, "float32")
    rows, y = x[1:], x + 1
    function = graph.compile([lent(rows, seen), lent(y, seen)])
    function(array)
    np.testing.assert_array_equal(array, noise(4, 6))
    assert (function.address(x), function.address(rows)) == (array.ctypes.data, array[1:].ctypes.data)
    assert (function.storage(rows), function.storage(y)) == ("persistent", "static")
    assert (function.overlap(x, rows), function.overlap(x, y)) == (ng.Overlap.OVERLAP, ng.Overlap.DISJOINT)


def test_buffers_that_take_turns_on_the_same_bytes_are_disjoint():
    graph = ng.Graph()
    x = graph.input("x", (64, 64), "float32")
    first = x + 1
    second = x - first.sum()
    function = graph.compile(second.sum(), opt_level=0)
    function(noise(64, 64))
    assert function.address(first) == function.address(second)
    assert function.overlap(first, second) == ng.Overlap.DISJOINT


def test_the_order_finishes_one_branch_before_it_starts_the_next():
    def function(x):
        branches = [x * factor for factor in range(2, 10)]
        return sum(branch.max() for branch in branches)

    array = noise(1024)
    compiled = ng.jit(function, opt_level=0)
    assert compiled(array) == function(array)
    plan = compiled.compile(array).plan
    assert plan.arena_bytes < 2 * array.nbytes < 8 * array.nbytes <= plan.unshared_bytes


def test_a_result_does_not_take_a_buffer_that_its_own_kernel_still_writes_to():
    def loss(a, i):
        a[-1, ::-1] += a[i]
        return (a[i, -1] ** 2).sum() + (a * a).sum()

    assert ng.grad(loss)(np.full((1, 1, 1), 3.0), np.int64(-1)).item() == 48


def test_an_operator_does_not_overwrite_an_input_that_is_also_another_of_its_inputs():
    def subtract_twice(x, y, out):
        np.subtract(x, y, out=out)
        out -= y

    operator = ng.Operator(subtract_twice, lambda x, y: x, overwrites=0)
    assert ng.jit(lambda x: operator(y := x + 1, y) * 2)(np.arange(3)).tolist() == [-2, -4, -6]


def test_a_buffer_that_is_read_at_a_traced_offset_is_not_overwritten():
    def shifted(x, i):
        sums = np.cumsum(x)
        return np.cumsum(np.concatenate([sums[i : i + 7], x[:1]]))

    with interpreting_nests():  # which proves the rows of each kernel independent
        assert_matches_numpy(shifted, np.arange(8), np.int64(1))
