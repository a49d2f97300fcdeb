"""`assert_matches_numpy` passes a right function, and names each way in which one can be wrong."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.testing import assert_matches_numpy


def shift(x, y):
    x += y
    return {"view": x[::2], "total": x.sum()}


def test_both_sides_get_copies_that_overlap_as_the_arguments_do():
    memory, seen = np.arange(9.0), []

    def plain(x, y):
        seen.append((x.strides, y.ctypes.data - x.ctypes.data, x.ctypes.data % 64, y.flags.writeable))
        return shift(x, y)

    assert_matches_numpy(shift, memory[1:], np.broadcast_to(memory[:0:-1], 8), reference=plain)
    assert seen == [((8,), 56, memory[1:].ctypes.data % 64, False)]
    assert memory.tolist() == list(range(9))


def test_it_takes_a_jitted_function_a_graph_and_nested_arguments():
    graph = ng.Graph()
    assert_matches_numpy(graph.compile(-graph.input("x", (None,), "int8")), np.int8([1, 2]), reference=np.negative)
    assert_matches_numpy(ng.jit(lambda pair, scale: (pair["x"][0] * scale, None)), {"x": [np.ones(2)]}, 0.5)


def scribble(x):
    np.lib.stride_tricks.as_strided(x, (2,), (8,))[1] = 7
    return x * 2


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda x: x * 2.001, r"result 0 differs in 2 of 3 elements, first at \(1,\): 4.0, not 4.002"),
        (lambda x: np.where(x > 3, np.nan, x * 2), "differs in 1 of 3"),
        (lambda x: np.float32(x * 2), r"is float64\[3\], not float32\[3\]"),
        (lambda x: (x * 2)[None], r"not float64\[1, 3\]"),
        (lambda x: [x * 2], "nest differently"),
        (lambda x: np.float64(2), "is a ndarray, not a float64"),
        (lambda x: np.multiply(x, 2, out=x), "share memory differently"),
        (lambda x: np.multiply(x, 2, out=x).copy(), "argument 0 after the call differs"),
        (scribble, "memory around the arguments"),
    ],
)
def test_each_difference_is_named(reference, message):
    with pytest.raises(AssertionError, match=message):
        assert_matches_numpy(lambda x: x * 2, np.arange(6.0)[::2], reference=reference)


def test_floats_may_differ_only_within_the_tolerance():
    def compare(error, **tolerances):
        assert_matches_numpy(np.negative, np.array([0, 1, 1.0]), reference=lambda x: error - x, **tolerances)

    compare(1e-15), compare(1e-7, rtol=1e-6), compare(0.1, rtol=0, atol=0.2), compare(0, rtol=0)
    for error, tolerances in [(1e-12, {}), (1e-15, {"rtol": 0}), (1e-7, {"rtol": 1e-6, "atol": 0})]:
        with pytest.raises(AssertionError):
            compare(error, **tolerances)


def test_an_operator_that_wrongly_claims_to_work_in_place_is_found():
    def reverse(x, out):
        for at in range(len(x)):
            out[at] = x[-1 - at]

    def through(operator):
        return lambda x: operator(x + 1) * 2

    assert_matches_numpy(through(ng.Operator(reverse, lambda x: x)), np.arange(4))
    with pytest.raises(AssertionError, match="differs"):
        assert_matches_numpy(through(ng.Operator(reverse, lambda x: x, overwrites=0)), np.arange(4))


def test_errors_of_either_side_and_of_the_call_reach_the_caller():
    with pytest.raises(IndexError):
        assert_matches_numpy(lambda x: x[5], np.ones(2))
    with pytest.raises(ng.Error, match=r"[Mm]asked"):
        assert_matches_numpy(lambda x: x + 1, np.ma.masked_array([1.0]))
    with pytest.raises(ng.ArgumentError, match="takes no opt_level"):
        assert_matches_numpy(ng.jit(np.negative), np.ones(2), opt_level=0)
    with pytest.raises(ng.ArgumentError, match="reference="):
        assert_matches_numpy(ng.grad(np.sum), np.ones(2))


def test_an_array_in_an_object_starts_alike_for_both_sides_and_is_compared_and_put_back():
    class State:
        def __init__(self):
            self.u = np.ones(3)

    def step(state, by=1):
        state.u += by
        return state.u.sum()

    assert_matches_numpy(step, state := State())
    with pytest.raises(AssertionError, match="an array that both functions reach differs"):
        assert_matches_numpy(lambda s: step(s, 2) - 3, state, reference=step)
    assert state.u.tolist() == [1, 1, 1]
