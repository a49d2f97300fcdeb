"""`ng.jit` as a callable: what is traced when, and from where it may be called."""

import functools
import gc
import inspect
import itertools
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_compiles, assert_same, noise

X = noise(8)
GAIN = 2.0


def test_each_spelling_of_the_decorator_keeps_the_functions_identity():
    def double(x, unused=1):
        """Twice."""
        return x * 2.0

    for compiled in (ng.jit(double), ng.jit(double, opt_level=1), ng.jit(opt_level=1)(double), ng.jit()(double)):
        assert (compiled.__name__, compiled.__doc__) == ("double", "Twice.")
        assert inspect.signature(compiled) == inspect.signature(double)
        assert_same(compiled(X), X * 2)


def test_a_bad_option_is_refused_when_decorating():
    with pytest.raises(ng.OptionError, match="no option 'speed'"):
        ng.jit(speed=11)
    with pytest.raises(ng.ArgumentError, match="takes a function"):
        ng.jit(2)


def test_only_a_new_layout_or_clear_traces_again():
    shapes = []

    @ng.jit
    def double(x):
        shapes.append(x.shape)
        return x * 2.0

    for x in (X, X + 1, X[:4], X):
        assert_same(double(x), x * 2)
    double.clear()
    double(X)
    assert shapes == [(8,), (4,), (8,)]


def test_compile_gives_the_executable_without_running():
    executable = ng.jit(lambda x: x * 2.0).compile(X)
    assert [step.kind for step in executable.sequence] == ["kernel"]
    assert_same(executable(X), X * 2)


def test_rebinding_a_global_that_a_helper_names_traces_again(monkeypatch):
    def helper(x):
        return x * GAIN

    scale = ng.jit(lambda x: helper(x))
    assert_same(scale(X), X * 2)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert_same(scale(X), X * 3)


def test_rebinding_a_closure_variable_traces_again():
    other = noise(8, seed=1)
    add = ng.jit(lambda x: x + other)
    add(X)
    other = noise(8, seed=2)
    assert_same(add(X), X + other)


def test_a_method_is_traced_for_each_instance():
    class Layer:
        def __init__(self, bias):
            self.bias = bias

        @ng.jit
        def __call__(self, x):
            return x + self.bias

    first, second = Layer(noise(8, seed=1)), Layer(noise(8, seed=2))
    for layer in (first, second, first):
        layer.bias += 1
        assert_same(layer(X), X + layer.bias)


def test_a_partial_and_a_ufunc_can_be_compiled():
    assert_compiles(functools.partial(np.multiply, 2.0), X)
    assert_compiles(np.add, X, X)


def test_a_compiled_function_is_inlined_in_another():
    inner = ng.jit(lambda x, gain: x * gain)
    outer = ng.jit(lambda x, gain: inner(inner(x, gain), 2.0) + inner(X, gain))
    assert_same(outer(X, 3.0), X * 3.0 * 2.0 + X * 3.0)
    assert len(outer.compile(X, 3.0).sequence) == 1


def test_a_compiled_function_may_recurse():
    @ng.jit
    def doubled(x, times):
        return doubled(x * 2.0, times - 1) if times else x

    assert_same(doubled(X, 3), X * 8)


def test_threads_share_one_trace_and_no_results():
    traces, start = [], threading.Barrier(4)

    @ng.jit
    def centred(x):
        traces.append(None)
        return x - x.max()

    def work(seed):
        x = noise(3000, seed=seed)
        start.wait()
        return all(np.array_equal(centred(x), x - x.max()) for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
    assert len(traces) == 1


def test_a_callback_may_call_a_compiled_function():
    double, seen = ng.jit(lambda x: x * 2.0), []
    graph = ng.Graph()
    x = graph.input("x", 8, "float64")
    graph.compile([(x * 2.0, lambda lent: seen.append(double(lent)))])(X)
    assert_same(seen[0], X * 4)


def test_the_users_own_exception_passes_through():
    @ng.jit
    def double(x, mode):
        return x * {"twice": 2.0}[mode]

    with pytest.raises(KeyError, match="thrice"):
        double(X, "thrice")
    assert_same(double(X, "twice"), X * 2)


def test_a_draw_from_a_generator_is_refused():
    generator = np.random.default_rng(0)
    with pytest.raises(ng.Error, match=r"Random numbers.*Draw them outside"):
        ng.jit(lambda x: x + generator.normal(size=8))(X)


def test_a_static_argument_is_watched_while_some_trace_has_it_and_no_longer_held(monkeypatch):
    monkeypatch.setattr(sys.modules["nbgraph.frontend.jit"], "_MOST_VARIANTS", 2)
    scale = 2.0

    def scaled(x):
        return x * scale

    function, gone = ng.jit(lambda x, then: then(x)), lambda x: x + 1
    function(np.ones(3), gone)
    function(np.ones(3), scaled)
    function(np.ones(3), np.negative)
    reference = weakref.ref(gone)
    del gone
    gc.collect()
    assert reference() is None
    scale = 3.0
    np.testing.assert_array_equal(function(np.ones(3), scaled), [3, 3, 3])


def test_calls_leave_the_counts_of_references_as_they_were():
    """From Python 3.12 on a small int is immortal, which its count marks."""
    function, arguments = ng.jit(lambda x, small, large: x * small + large), (np.ones(3), 113, int("1" * 9))
    function(*arguments)
    gc.collect()
    before = list(map(sys.getrefcount, arguments))
    for _ in itertools.repeat(None, 1000):
        function(*arguments)
    assert list(map(sys.getrefcount, arguments)) == before
