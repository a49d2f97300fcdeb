"""Jitted functions in pickles, within one process."""

import copy
import dataclasses
import functools
import inspect
import pickle

import cloudpickle
import numpy as np
import pytest
import tblib.pickling_support
from dask.tokenize import tokenize

import nbgraph as ng
from nbgraph.frontend.copies import lending
from tests.frontend.copies import functions
from tests.frontend.copies.functions import TRACES, Model, decorated, note_trace, plain, slope

X = np.arange(4.0)
ERRORS = [x for x in vars(ng.errors).values() if isinstance(x, type) and issubclass(x, ng.Error)]


@pytest.fixture(autouse=True)
def fresh_process():
    lending._loans.clear()
    TRACES.clear()


def sent(value):
    return pickle.loads(cloudpickle.dumps(value))


def scaling(weights, **options):
    def scale(x):
        note_trace()
        return x * weights

    return ng.jit(scale, **options)


@pytest.mark.parametrize("dumps", [pickle.dumps, functools.partial(pickle.dumps, protocol=2), cloudpickle.dumps])
@pytest.mark.parametrize("function", [decorated, slope, Model.method, Model.static])
def test_a_decorated_function_travels_by_its_name(function, dumps):
    assert pickle.loads(dumps(function)) is function
    assert copy.deepcopy(function) is function


@pytest.mark.parametrize(
    ("make", "dumps"),
    [
        (lambda: ng.jit(plain, fastmath=True, threads=3, record_level=2), pickle.dumps),
        (lambda: ng.jit(np.tanh, arena=ng.Arena()), pickle.dumps),
        (lambda: ng.jit(decorated, opt_level=0), pickle.dumps),
        (lambda: ng.jit(functools.partial(np.multiply, X)), pickle.dumps),
        (lambda: ng.jit(Model(X).method), pickle.dumps),
        (lambda: ng.grad(plain), pickle.dumps),
        (lambda: ng.value_and_grad(ng.jit(plain), argnums=[0], opt_level=1), pickle.dumps),
        (lambda: ng.grad(lambda x: (ng.grad(plain)(x).sum(), x), has_aux=True), cloudpickle.dumps),
        (lambda: ng.jit(lambda x: x + 2), cloudpickle.dumps),
        (lambda: scaling(X + 1), cloudpickle.dumps),
    ],
)
def test_a_wrapped_function_has_one_pickle_and_one_token_before_and_after_its_first_call(make, dumps):
    function = make()
    before, token = dumps(function), tokenize(function, ensure_deterministic=True)
    expected = function(X)
    assert (dumps(function), tokenize(function), tokenize(make())) == (before, token, token)
    arrived = pickle.loads(before)
    np.testing.assert_equal(arrived(X), expected)
    assert dataclasses.replace(arrived._options, arena=function._options.arena) == function._options
    assert getattr(arrived, "__name__", None) == getattr(function, "__name__", None)


def test_functions_that_differ_have_other_tokens():
    different = [ng.jit(plain), ng.jit(plain, fastmath=True), ng.grad(plain), ng.value_and_grad(plain), decorated]
    assert len(set(map(tokenize, [*different, scaling(X), scaling(X + 1)]))) == 7


def test_a_bound_method_takes_its_object_along():
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(Model(X).method))(X), X * X)


def test_a_module_that_is_sent_by_value_sends_its_decorated_functions_so(request):
    cloudpickle.register_pickle_by_value(functions)
    request.addfinalizer(lambda: cloudpickle.unregister_pickle_by_value(functions))
    arrived = sent(decorated)
    assert arrived is not decorated
    assert (arrived._options.opt_level, inspect.signature(arrived)) == (1, inspect.signature(decorated))
    np.testing.assert_array_equal(arrived(X), X * 3)
    assert TRACES == []


def test_a_function_may_call_itself():
    @ng.jit
    def power(x, name):
        return x * power(x, name[1:]) if name else x

    for arrived in (sent(power), sent(power.__wrapped__)):
        np.testing.assert_array_equal(arrived(X, "ab"), X**3)


@pytest.mark.parametrize("kind", ERRORS)
def test_an_error_comes_back_from_a_worker_with_its_line(kind):
    tblib.pickling_support.install(error := kind("cause"))  # as Dask does
    arrived = pickle.loads(pickle.dumps(error))
    assert (type(arrived), str(arrived), arrived.line) == (kind, str(error), error.line)


def test_a_profiler_says_why_it_cannot_travel():
    with pytest.raises(ng.UnsupportedError, match="Profiler cannot be pickled"):
        pickle.dumps(ng.jit(plain, plugins=[ng.plugins.Profiler()]))


def local_model():
    @dataclasses.dataclass
    class Local:
        weights: dict

        @property
        def first(self):
            return self.weights["first"][1:].T

        def __call__(self, x):
            note_trace()
            return x[1:] * self.first

    return ng.jit(Local({"first": X + 1}))


def with_host_steps():
    return ng.jit(lambda x: (note_trace(), ng.host_call(lambda y: y + 1, x, np.sort(x)))[1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: ng.jit(plain),
        lambda: ng.grad(plain),
        lambda: ng.jit(Model(X + 1).method),
        lambda: scaling(X + 1),
        lambda: scaling(ng.constant(X + 1), record_level=2),
        lambda: scaling(X + 1, record_level=0),
        local_model,
        with_host_steps,
    ],
)
def test_copies_of_one_function_are_traced_once(make):
    function = make()
    expected, contents = function(X), cloudpickle.dumps(function)
    for _ in range(3):
        arrived = pickle.loads(contents)
        np.testing.assert_array_equal([arrived(X), arrived(X)], [expected] * 2)
    assert len(TRACES) == 2
    arrived.clear()
    arrived(X)
    assert len(TRACES) == 3


@pytest.mark.parametrize(
    "factors",
    [[2, 2.0, 3, True], [0.0, -0.0], [X, X + 1, X.astype("f"), X[::-1], X.reshape(4, 1)], [np.float32(2), np.int8(2)]],
)
def test_a_copy_borrows_nothing_from_one_that_differs(factors):
    for factor in factors:
        function = ng.jit(lambda x, factor=factor: x * (factor * 1))
        expected, found = function.__wrapped__(np.ones(4, "int8")), sent(function)(np.ones(4, "int8"))
        assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


class Forgetful(Model):
    def __getstate__(self):
        return {"guard": None}


def test_what_a_pickle_leaves_out_tells_copies_apart():
    for factor in (2, 3):
        model = Forgetful(0)
        model, function = sent((model, ng.jit(model.method)))
        model.weights = factor
        np.testing.assert_array_equal(function(X), X * factor)


@pytest.mark.parametrize("record_level", [0, 1])
def test_each_copy_sees_the_changes_to_its_own_arrays(record_level):
    weights = np.ones((2, 4))
    pair = weights, ng.jit(lambda x: (note_trace(), x * weights[1, ::-1])[1], record_level=record_level)
    copies = [sent(pair) for _ in range(3)]
    for _, function in copies:
        np.testing.assert_array_equal(function(X), X)
    for at, (own, _) in enumerate(copies):
        own[1] = X + at
    for at, (_, function) in enumerate(copies):
        np.testing.assert_array_equal(function(X), X * (X + at)[::-1])
    assert len(TRACES) == 1
    np.testing.assert_array_equal(sent(function.compile(X))(X), function(X))


def test_what_a_copy_returns_or_lets_a_callback_change_is_its_own():
    table, seen = np.ones(4), []
    returning = ng.jit(lambda x: (x + 1, table))
    calling = ng.jit(lambda x: ng.host_call(lambda y: seen.append(1) or y, x, x))
    for _ in range(2):
        own_table, own_seen, own_returning, own_calling = sent((table, seen, returning, calling))
        assert np.shares_memory(own_returning(X)[1], own_table)
        own_calling(X)
        assert own_seen == [1]


def test_a_copy_has_the_effects_of_its_own_trace():
    seen = []
    function = ng.jit(lambda x: seen.append(x.shape) or x + 1)
    for _ in range(2):
        own_seen, own = sent((seen, function))
        own(X)
        assert own_seen == [(4,)]


def test_a_borrowed_trace_keeps_its_conditions():
    def select(x, count, out):
        note_trace()
        out[:] = x * weights
        return x[x > weights].reshape(-1, 1) * len(range(count))

    weights = np.ones(4)
    contents = cloudpickle.dumps((weights, ng.jit(select)))
    for _ in range(2):
        for x, count in ((X, 2), (X + 1, 2), (X, 3)):
            out, (own, function) = np.zeros(4), pickle.loads(contents)
            np.testing.assert_array_equal(function(x, count, out), x[x > 1].reshape(-1, 1) * count)
            np.testing.assert_array_equal(out, x)
    assert len(TRACES) == 3
    with pytest.raises(ng.UnsupportedError, match="also reads that memory"):
        function(X, 3, own)


def test_a_global_that_is_rebound_in_the_worker_ends_the_loan(monkeypatch):
    contents = pickle.dumps(ng.jit(plain))
    pickle.loads(contents)(X)
    monkeypatch.setattr(functions, "note_trace", lambda: TRACES.append("new"))
    pickle.loads(contents)(X)
    assert TRACES[1:] == ["new"]


def test_loans_keep_only_so_much_memory_alive(monkeypatch):
    monkeypatch.setattr(lending, "_MOST_BYTES", 2 * X.nbytes)
    for shift in range(4):
        sent(scaling(X + shift))(X)
    assert [loan.likeness.arrays[0][0] for loan in lending._loans] == [3, 2]


def test_copies_of_a_model_are_traced_once():
    contents = pickle.dumps(functions.onnx_model(X + 1))
    first, second = (pickle.loads(contents) for _ in range(2))
    np.testing.assert_array_equal([first(x=X)["y"], second(x=X)["y"]], [X * (X + 1)] * 2)
    assert first.compile(x=X).sequence == second.compile(x=X).sequence  # steps are equal only to themselves


def test_copies_of_an_executable_are_planned_once_unless_they_have_state():
    graph, table = ng.Graph(), np.ones(4)
    x, total = graph.input("x", (None,), "float64"), graph.shared(np.zeros(4))
    for function in (graph.compile(x + 1), scaling(table).compile(X)):
        assert sent(function) is sent(function)
    assert sent(graph.compile(x + 1, threads=3))._options.threads == 3
    counting = graph.compile(total + x, effects=[ng.ops.add_update(total, 1)])
    np.testing.assert_array_equal([sent(counting)(X), sent(counting)(X)], [X, X])
    returning = ng.jit(lambda x: (x + 1, table)).compile(X)
    sent(returning)(X)[1][:] = 0
    np.testing.assert_array_equal(sent(returning)(X)[1], table)
