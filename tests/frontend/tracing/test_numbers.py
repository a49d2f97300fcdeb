"""Python numbers are values of the call, until the function needs to know them."""

import math
import warnings

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_same, assert_same_trees, assert_traces, noise

X = noise(8, dtype="float32")
TABLE = np.arange(4.0)


def traces_for(function, numbers):
    """How often it is traced while it serves each of these numbers rightly."""
    traces = []
    compiled = ng.jit(lambda x, number: (traces.append(None), function(x, number))[1])
    for number in numbers:
        assert_behaves_like(compiled, function, X, number)
    return len(traces)


def test_a_new_value_is_not_traced_again():
    assert traces_for(lambda x, b: np.clip(x, -b, 2 * b) + b, [0.25, 0.5, 1.0, math.inf, math.nan, 1e300]) == 1


def test_an_int_and_a_float_have_a_trace_each():
    assert traces_for(lambda x, n: x * n, [1, 1.0, 2, -0.0, 2**70]) == 2


def test_arithmetic_among_numbers_is_pythons():
    assert traces_for(lambda x, n: x * ((n**40 + 1) % 7 - n // 2 + abs(n) / 3), [3, -5, 10**6]) == 1


def test_a_ufunc_of_a_number_is_a_numpy_scalar():
    assert traces_for(lambda x, dt: x * np.sqrt(dt), [2.0, 3.0]) == 1


def test_a_number_with_a_captured_array_is_not_specialised():
    assert traces_for(lambda x, dt: dt * TABLE, [2.0, 3.0]) == 1


def test_a_branch_is_traced_once_for_each_outcome():
    assert traces_for(lambda x, dt: x[1:] if dt > 0 else x[:1], [1.0, 2.0, -1.0, 0.0, math.nan, 3.0]) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[:n],
        lambda x, n: x.reshape(n, -1),
        lambda x, n: [x for _ in range(n)],
        lambda x, n: (x, math.exp(n)),
        lambda x, n: (x, f"{n}", [0] * n),
        lambda x, n: np.arange(n),
        lambda x, n: {n: x},
        lambda x, n: x**n,
    ],
)
def test_a_value_that_is_needed_is_specialised_on(function):
    assert traces_for(function, [1, 2, 1, 2]) == 2


def test_the_zeros_are_specialised_apart_and_nan_once():
    assert traces_for(lambda x, z: math.copysign(1, z), [0.0, -0.0, math.nan, math.nan]) == 3


def test_a_power_may_change_its_type():
    assert traces_for(lambda x, n: 2**n, [1, -1, 2]) == 2


def test_only_the_number_that_is_needed_is_specialised_on():
    traces = []
    compiled = ng.jit(lambda x, n, gain: (traces.append(None), x[:n] * gain)[1])
    for gain in (1.0, 2.0):
        assert_same(compiled(X, 3, gain), X[:3] * gain)
    assert len(traces) == 1


def test_many_specialisations_warn_once():
    head = ng.jit(lambda x, n: x[:n])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in range(40):
            head(X, n)
    assert [(each.category, each.filename) for each in caught] == [(RuntimeWarning, __file__)]


def test_numbers_come_back_as_they_would():
    def function(n, dt):
        return n, n + 1, n * 2**70, dt / 2, n > dt, np.float32(2) * dt, np.sqrt(dt), np.add(n, 1), np.isnan(dt)

    compiled = ng.jit(function)
    for n, dt in ((1, 0.5), (-7, 4.0)):
        assert_same_trees(compiled(n, dt), function(n, dt))


def test_an_error_of_arithmetic_is_pythons_own_on_any_call():
    divide = ng.jit(lambda x, n: x * (1 / n))
    divide(X, 2)
    with pytest.raises(ZeroDivisionError):
        divide(X, 0)
    assert_same(divide(X, 4), X * 0.25)


def test_an_error_that_the_function_catches_holds_for_that_value_alone():
    def function(x, n):
        try:
            return 1 / n
        except ZeroDivisionError:
            return 0.0

    assert traces_for(function, [0, 2, 4, 0]) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda n, dt: (isinstance(n, int), isinstance(dt, float), isinstance(dt, int), dt.is_integer()),
        lambda n, dt: (divmod(dt, n), divmod(7, n), pow(n, 2, 3), round(dt, 1), math.floor(dt), int(dt), max(n, dt)),
        lambda n, dt: (n << 2, 1 << n, n & 1, n | 4, n ^ 1, ~n, -dt, +dt, 1 - dt, 1 < n, {2: "two"}[n]),  # noqa: SIM300
        lambda n, dt: (np.float32(dt), np.full(n, dt), np.linspace(0, dt, n), np.maximum(dt, n), np.clip(dt, 0, 1)),
        lambda n, dt: (dt < TABLE, divmod(TABLE, dt), np.where(TABLE > 1, dt, n), np.sqrt(dt).astype("f4")),
    ],
)
def test_a_number_does_what_pythons_does(function):
    assert_traces(function, 2, 0.25)


@pytest.mark.parametrize("counters", [range(3), np.arange(3, dtype="int32")])
def test_the_width_of_a_sliding_slice_is_pinned_but_not_its_offset(counters):
    def batches(x, offset, size):
        return ng.scan(lambda _, i: (None, x[offset + i * size : offset + (i + 1) * size]), None, counters)[1]

    compiled, x = ng.jit(batches), np.arange(12.0)
    for offset, size in [(0, 2), (1, 2), (1, 3)]:
        np.testing.assert_array_equal(compiled(x, offset, size), batches(x, offset, size), strict=True)
    assert compiled.compile(x, 0, 2) is compiled.compile(x, 4, 2)
