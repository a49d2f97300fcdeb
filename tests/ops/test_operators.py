"""`ng.ops` means the same on plain arrays, on traced values and on vars."""

import inspect
import itertools
import math
import pickle

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.ops import Mode, elemwise
from tests.compare import LYING, assert_same, assert_traces, axis_order, noise, traced

X = noise(3, 20, dtype="float32")
erf = np.vectorize(math.erf)

DEFINITIONS = {
    "relu": (ng.ops.relu, lambda x: np.maximum(x, 0)),
    "sigmoid": (ng.ops.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    "erf": (ng.ops.erf, erf),
    "gelu": (ng.ops.gelu, lambda x: x * (1 + erf(x / math.sqrt(2))) / 2),
    "gelu by tanh": (
        lambda x: ng.ops.gelu(x, approximate="tanh"),
        lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    ),
    "softmax": (ng.ops.softmax, lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)),
    "softmax of all": (lambda x: ng.ops.softmax(x, None), lambda x: np.exp(x) / np.exp(x).sum()),
    "fuse_mul_add3": (lambda x: ng.ops.fuse_mul_add3(x, x[0], 2), lambda x: x * x[0] + 2),
    "FUSE_MUL_ADD4": (lambda x: elemwise(Mode.FUSE_MUL_ADD4, x, x, x, x[0]), lambda x: x * x + x * x[0]),
    "FUSE_ADD_RELU": (lambda x: elemwise("fuse_add_relu", x, x[0]), lambda x: np.maximum(x + x[0], 0)),
    "FUSE_ADD_SIGMOID": (lambda x: elemwise(Mode.FUSE_ADD_SIGMOID, x, 1), lambda x: 1 / (1 + np.exp(-x - 1))),
    "FUSE_ADD_TANH": (lambda x: elemwise(Mode.FUSE_ADD_TANH, x, x), lambda x: np.tanh(x + x)),
    "SUB": (lambda x: elemwise(Mode.SUB, 1, x), lambda x: 1 - x),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_an_operator_follows_its_definition_through_each_door(name):
    operator, definition = DEFINITIONS[name]
    graph = ng.Graph()
    by_hand = graph.compile(operator(graph.input("x", (None, 20), "float32")))
    for result in (operator(X), ng.jit(operator)(X), by_hand(X)):
        assert_same(result, definition(X.astype("float64")).astype("float32"), exact=False)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_plain_result_is_new_and_keeps_the_axis_order(name):
    result = DEFINITIONS[name][0](X.T)
    assert (axis_order(result), result.flags.writeable, np.shares_memory(result, X)) == ([1, 0], True, False)


@pytest.mark.parametrize("name", [name for name, row in FUNCTIONS.items() if "f" in row.kinds and row.arity < 4])
def test_a_plain_result_has_the_axis_order_of_a_traced_one(name):
    for dtypes, makers in itertools.product(["ddd", "Hfd"], itertools.product(LYING, repeat=FUNCTIONS[name].arity)):
        operands = [make(dtype) for make, dtype in zip(makers, dtypes, strict=False)]
        _, got = traced(lambda *given: elemwise(name, *given), *operands)
        assert axis_order(got) == axis_order(elemwise(name, *operands))


def test_every_scalar_function_is_a_mode():
    assert {mode.value for mode in Mode} == set(FUNCTIONS)


def test_mixed_dtypes_are_promoted_step_by_step():
    narrow = np.array([100, 3], "int8")
    assert_same(ng.ops.fuse_mul_add3(narrow, narrow, 0.5), narrow * narrow + 0.5)


def test_integers_become_float64_only_where_they_must():
    narrow = np.array([-1, 3], "int8")
    results = [operator(narrow) for operator in (ng.ops.relu, ng.ops.sigmoid, ng.ops.gelu, ng.ops.softmax)]
    assert [result.dtype for result in results] == ["int8", "float64", "float64", "float64"]


def test_numbers_and_lists_are_operands():
    assert_same(ng.ops.relu(-2.0), np.float64(0))
    assert_same(ng.ops.relu([-2, 3]), np.array([0, 3]))
    assert_traces(lambda dt, n: (ng.ops.fuse_mul_add3(dt, n, 3), ng.ops.relu(n), ng.ops.gelu(dt)), 0.25, 2)


def test_the_tails_neither_overflow_nor_cancel():
    far = np.array([-700.0, 800.0])
    np.testing.assert_allclose(ng.ops.sigmoid(far), [math.exp(-700), 1], rtol=1e-15)
    assert_same(ng.ops.softmax(np.array([800.0, 800.0, -np.inf])), np.array([0.5, 0.5, 0]))
    np.testing.assert_allclose(ng.ops.gelu(-10.0), -5 * math.erfc(10 / math.sqrt(2)), rtol=1e-13)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_the_softmax_of_nothing_is_empty(shape):
    assert_same(ng.ops.softmax(np.ones(shape)), np.ones(shape))


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: elemwise("nonsense", X), ng.OptionError, "ng.ops.Mode"),
        (lambda: elemwise(Mode.RELU, X, X), ng.ArgumentError, "RELU takes 1 inputs, not 2"),
        (lambda: ng.ops.gelu(X, "fast"), ng.OptionError, "approximate"),
        (lambda: ng.ops.softmax(X, 2), ng.AxisError, r"softmax: axis 2.*\(3, 20\)"),
        (lambda: ng.ops.fuse_mul_add3(X, X.T, X), ng.ShapeError, r"fuse_mul_add3: shapes \(3, 20\), \(20, 3\)"),
        (lambda: ng.ops.relu(X.astype("float16")), ng.DTypeError, "relu: dtype float16"),
        (lambda: ng.ops.relu([[1], [1, 2]]), ng.ShapeError, "relu"),
        (lambda: elemwise(Mode.POW, [2], [-1]), ng.DomainError, "negative"),
    ],
)
def test_a_misuse_is_refused_on_the_users_line(misuse, error, message):
    with pytest.raises(error, match=message) as caught:
        misuse()
    assert caught.value.line == (__file__, misuse.__code__.co_firstlineno)


@pytest.mark.parametrize("name", sorted(set(ng.ops.__all__) - {"Mode"}))
def test_an_operator_takes_a_device_and_can_be_sent_to_a_worker(name):
    function = getattr(ng.ops, name)
    assert inspect.signature(function).parameters["device"].default is None
    assert pickle.loads(pickle.dumps(function)) is function
