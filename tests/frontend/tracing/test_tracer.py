"""The stand-in for an array: `+=`, and what becomes of one that is kept."""

import operator
import types

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_compiles, assert_same, assert_traces, noise, traced

X = noise(3, 4, dtype="float32")


def test_an_update_of_a_new_value_keeps_its_dtype_and_order_and_shows_under_each_name():
    def function(x, wide):
        y = alias = x.T * 2
        before = y + 0
        y += wide
        np.multiply(wide[0], 2, out=before)
        return alias, before

    assert_compiles(function, X, noise(4, 3))


def test_an_update_of_a_scalar_or_a_number_rebinds():
    def function(x):
        total, first = 0, x[0, 0]
        alias = first
        first += np.float64(1)
        for row in x:
            total += row
        return total, first, alias

    assert_traces(function, X)


@pytest.mark.parametrize(
    ("function", "builtin"),
    [
        (lambda x: operator.iadd(np.broadcast_to(x * 2, x.shape), 1), ValueError),
        (lambda x: operator.iadd(X, x), TypeError),
        (lambda x: operator.iadd(x.astype(int), 0.5), TypeError),
        (lambda x: operator.iadd(x[0] * 2, x), ValueError),
    ],
)
def test_an_update_that_does_not_fit_is_refused(function, builtin):
    with pytest.raises(ng.Error) as caught:
        traced(function, X)
    assert isinstance(caught.value, builtin)


def test_a_value_kept_after_its_trace_is_refused():
    kept = []
    double = ng.jit(lambda x, gain: (kept.extend([x, gain]), x * gain)[1])
    double(X, 2.0)
    x, gain = kept
    uses = [x.sum, lambda: X + x, lambda: gain + 1, lambda: X * gain, lambda: float(gain), lambda: double(x, 2.0)]
    for use in [*uses, lambda: ng.jit(lambda y: y + x)(X), lambda: ng.jit(lambda y: x)(X)]:
        with pytest.raises(ng.TraceError, match=r"outside the trace.*Return it"):
            use()
    assert_same(double(X, 3.0), X * 3)


@pytest.mark.parametrize("stored", [lambda x, total: total, lambda x, total: x])
def test_state_kept_in_an_attribute_is_never_silently_stale(stored):
    state = types.SimpleNamespace(total=np.ones_like(X))

    @ng.jit
    def step(x):
        total = state.total + x
        state.total = stored(x, total)
        return total

    assert_same(step(X), X + 1)
    with pytest.raises(ng.TraceError, match="do not keep it"):
        step(X)


def test_a_value_in_a_cycle_of_garbage_does_not_count_as_kept():
    traces = []

    @ng.jit
    def double(x):
        traces.append(None)
        cycle = [x]
        cycle.append(cycle)
        return x * 2.0

    double(X), double(X)
    assert len(traces) == 1


def test_elements_become_python_numbers_and_are_rounded():
    assert_compiles(lambda x: (x[:2, :2].tolist(), x[0] * x[1].tolist()[0], round(x[0, 0], 2)), X)
    with pytest.raises(ng.TraceError, match=r"np\.round"):
        traced(lambda x: round(x[0, 0]), X)


def test_shuffling_rows_in_place_is_refused():
    with pytest.raises(ng.UnsupportedError, match="permutation"):
        ng.jit(lambda x: np.random.default_rng(0).shuffle(x))(X.copy())


def test_a_library_function_that_needs_contents_is_named_on_the_users_line():
    special = pytest.importorskip("scipy.special")
    calls = {
        "scipy's logsumexp": lambda x: special.logsumexp(x) + 1,
        "numpy's vectorize": lambda x: np.vectorize(abs)(x),
        "numpy's as_strided": lambda x: np.lib.stride_tricks.as_strided(x),
    }
    for name, function in calls.items():
        with pytest.raises(ng.TraceError, match=f"^{name} cannot be compiled.*host_call") as caught:
            ng.jit(function)(X)
        assert caught.value.line == (__file__, function.__code__.co_firstlineno)
