"""Gradients where the mathematics has no one answer, and beside NaN and inf."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.testing.interpreter import interpreting_nests
from tests.compare import assert_same, interpreted, noise

nan, inf = np.nan, np.inf


@pytest.mark.parametrize(
    ("function", "x", "wanted"),
    [
        (lambda v: np.where(v > 0, np.sqrt(v), 3.0 * v).sum(), [0.0, -2.0, 4.0], [3.0, 3.0, 0.25]),
        (lambda v: (v[:, None] ** np.arange(3.0)).sum(), [0.0, 2.0], [1.0, 5.0]),
        (lambda v: np.linalg.norm(v, axis=1).sum(), [[0.0, 0.0], [3.0, -4.0]], [[0.0, 0.0], [0.6, -0.8]]),
    ],
    ids=["a branch that is not picked", "a polynomial at zero", "a norm at the origin"],
)
def test_a_compiled_gradient_has_no_nan_at(function, x, wanted):
    np.testing.assert_allclose(ng.grad(function)(np.array(x)), wanted, 1e-15)


HAZARDS = {
    "quotient": lambda v: v / (v - 1),
    "product": lambda v: v * np.log(v - 1),
    "power": lambda v: (v - 1) ** -1.5 + (v - 1) ** v,
    "overflow": lambda v: np.exp(1e3 * (2 - v)) * v,
    "nested where": lambda v: np.where(v < 9, np.arccosh(v), 0) * np.where(v > 9, 1 / (v - v), v),
    "reductions": lambda v: np.stack([np.log(v - 1), v]).prod(axis=0) + np.stack([np.sqrt(v - 1), v]).max(axis=0),
    "running product": lambda v: np.cumprod(np.stack([np.log(v - 1), v, v]), axis=0)[-1],
    "scan": lambda v: ng.scan(lambda c, _: (c * np.log(v - 1), None), v, length=2)[0],
}
PRODUCTS = {
    "left factor": lambda v: (np.log(v[:, None] - 1) @ v[None, -1:])[:, 0],
    "right factor": lambda v: (v[-1:, None] @ np.log(v[None] - 1))[0],
    "images": lambda v: ng.ops.conv2d(np.log(v - 1).reshape(-1, 1, 1, 1), v[-1].reshape(1, 1, 1, 1)).ravel(),
}


@pytest.mark.parametrize("name", HAZARDS | PRODUCTS)
def test_what_where_did_not_pick_changes_no_derivative(name):
    first = ng.grad(lambda v: np.where(v > 1.5, (HAZARDS | PRODUCTS)[name](v), 0).sum())
    for gradient in [first, ng.grad(lambda v: np.sin(first(v)).sum())][: 1 if name in PRODUCTS else 2]:
        (alone,) = interpreted(gradient, np.array([2.0]))
        np.testing.assert_allclose(interpreted(gradient, np.array([1.0, 0.0, nan, 2.0])), [0, 0, 0, alone], 1e-14)
        assert np.isfinite(alone)


@pytest.mark.parametrize(
    ("function", "x", "wanted"),
    [
        (np.abs, [0.0, -2.0], [0, -1]),
        (ng.ops.relu, [0.0, 1.0], [0, 1]),
        (lambda v: v**0, [0.0], [0]),
        (lambda v: 0.0**v, [2.0], [0]),
        (lambda v: np.maximum(v, v[::-1]) * [1, 2, 4], [1.0, 5.0, 1.0], [2.5, 2, 2.5]),
        (lambda v: np.fmin(v, 1), [nan, 0.0, 1.0], [0, 1, 0.5]),
        (lambda v: np.clip(v, 0, 1), [-1.0, 0.0, 0.5, 1.0, 2.0], [0, 0.5, 1, 0.5, 0]),
        (np.max, [3.0, 1.0, 3.0, 3.0, 3.0], [0.25, 0, 0.25, 0.25, 0.25]),
        (lambda v: ng.ops.max_pool2d(v.reshape(1, 1, 2, 2), 2), [1.0, 1.0, 0.0, -inf], [0.5, 0.5, 0, 0]),
        (lambda v: np.hypot(v[0], v[1]) + np.arctan2(v[0], v[1]) + v.std(), [0.0, 0.0], [0, 0]),
        (lambda v: np.logaddexp(v, -inf), [-inf, 0.0], [0.5, 1]),
        (lambda v: v * np.log(v), [5e-324], [np.log(5e-324) + 1]),
        (lambda v: v.astype(np.int32) * v.astype(np.float32), [2.5], [2]),
        (np.sqrt, [0.0, -1.0], [inf, nan]),
        (lambda v: np.max(v) ** 2, [1.0, nan], [0, nan]),
        (lambda v: np.where(v[:1] > 0, np.array([[nan, 1.0]]) @ v, 0), [1.0, 1.0], [nan, 1]),
    ],
)
def test_a_gradient_at_an_edge(function, x, wanted):
    np.testing.assert_array_equal(interpreted(ng.grad(lambda v: function(v).sum()), np.array(x)), wanted)


def test_masked_elements_are_left_out_with_their_nans():
    def function(v):
        roots = np.sqrt(v)
        roots[v > 5] = 0
        return roots[v > 0].sum()

    assert_same(interpreted(ng.grad(function), np.array([-1.0, 0.0, 4.0, 9.0])), np.array([0, 0, 0.25, 0]))


def test_a_singular_matrix_is_an_error_for_the_gradient_of_its_determinant():
    with pytest.raises(np.linalg.LinAlgError):
        interpreted(ng.grad(np.linalg.det), np.zeros((2, 2)))


def test_a_float32_function_is_differentiated_in_float32():
    x = noise(5, dtype=np.float32)
    assert_same(interpreted(ng.grad(lambda v: np.log2(v * v).mean()), x), 0.4 / x / np.float32(np.log(2)), exact=False)


def windows_of(x):
    return np.lib.stride_tricks.sliding_window_view(x, 3)


@pytest.mark.parametrize(
    ("function", "counts"),
    [
        (windows_of, [1, 2, 3, 3, 2, 1]),
        (lambda x: windows_of(x)[np.array([1, 0, 1, 3])], [1, 3, 3, 3, 1, 1]),
        (lambda x: windows_of(x).T[np.array([2, 1])], [0, 1, 2, 2, 2, 1]),
        (lambda x: 2 * ng.ops.avg_pool2d(x.reshape(1, 1, 2, 3), (1, 2), 1), [1, 2, 1, 1, 2, 1]),
    ],
)
def test_the_gradient_of_overlapping_windows_gives_threads_no_element_to_race_for(function, counts):
    with interpreting_nests():  # which proves the rows of each kernel independent
        assert ng.grad(lambda x: function(x).sum())(np.ones(6)).tolist() == counts


def test_a_gradient_that_waits_for_shapes_may_bring_the_only_loop():
    graph = ng.Graph()
    x = graph.input("x", (None,), "float64")
    gradient = ng.gradients(np.maximum.accumulate(x).sum(), x)
    assert graph.compile(gradient)(np.array([1.0, 3.0, 2.0])).tolist() == [1, 2, 0]


def test_the_copy_of_a_strided_argument_is_dense_so_its_reshape_is_a_view():
    def loss(x):
        x.reshape(-1)[0] = 0
        return x.sum()

    assert ng.grad(loss)(np.ones((2, 4))[:, :2]).tolist() == [[0, 1], [1, 1]]
