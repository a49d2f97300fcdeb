"""`grad` and `value_and_grad`: what they take, what they give, and what they refuse."""

import collections
import functools
import math

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same, assert_same_trees, axis_order, interpreted, noise

Layer = collections.namedtuple("Layer", "weight bias")
SCALE = 2.0


def cubes(x):
    return (x**3).sum()


def test_a_gradient_nests_as_its_argument_does_and_has_its_dtypes():
    def loss(tree):
        return (tree["layer"].weight.sum() * tree["rates"][0] + (tree["layer"].bias ** 2).sum()) * tree["rates"][1]

    tree = {"layer": Layer(np.ones(2, np.float32), np.arange(2.0)), "rates": [3.0, np.float32(2)], "none": None}
    wanted = {
        "layer": Layer(np.full(2, 6, np.float32), np.array([0.0, 4.0])),
        "rates": [np.float64(4), np.float32(7)],
        "none": None,
    }
    assert_same_trees(ng.grad(loss)(tree), wanted)


def test_argnums_may_be_several_negative_or_repeated():
    gradient = ng.grad(lambda a, b, c, power=1: a * b * c**power, (-1, 0, 2))
    assert interpreted(functools.partial(gradient, power=2), 2.0, 3.0, 5.0) == (60, 75, 60)


def test_the_value_and_aux_come_back_as_the_function_gives_them():
    def function(x):
        return cubes(x), {"twice": 2 * x, "name": "x"}

    x = np.array([1.0, 2.0])
    assert_same_trees(ng.value_and_grad(function, has_aux=True)(x), (function(x), 3 * x * x))
    assert_same_trees(interpreted(ng.grad(function, has_aux=True), x), (3 * x * x, function(x)[1]))


def test_a_python_float_stays_weak_and_a_new_one_does_not_retrace():
    runs = []

    @ng.value_and_grad
    def function(rate, x):
        runs.append(1)
        return (x * (rate * rate + 1)).sum()

    x = np.ones(3, np.float32)
    assert_same_trees(
        [function(2.0, x), function(3.0, x)], [(np.float32(n), np.float64(d)) for n, d in ((15, 12), (30, 18))]
    )
    assert len(runs) == 1


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda p: np.array([p, 1.0]) @ np.full(2, p) + (np.ones(2) * p).sum(), 9),
        (lambda p: np.linspace(0, p, 3).sum(), 1.5),
        (lambda p: 2.0**p, 8 * np.log(2)),
        (lambda p: p**p, 27 * (np.log(3) + 1)),
        (lambda p: np.sum(p) / 2, 0.5),
    ],
)
def test_a_python_float_is_never_taken_for_a_constant(function, slope):
    assert interpreted(ng.grad(function), 3.0) == pytest.approx(slope)


def test_gradients_nest_to_any_order_and_compose_with_jit():
    third = ng.grad(ng.jit(ng.grad(ng.grad(lambda x: x**5))))
    assert third(2.0) == ng.jit(lambda x: third(x) + 0)(2.0) == 240


def test_an_inner_gradient_does_not_confuse_its_variable_with_an_outer_one():
    assert interpreted(ng.grad(lambda x: x * ng.grad(lambda y: x + y)(x)), 5.0) == 1
    assert interpreted(ng.grad(lambda x: x * ng.grad(lambda y: x * y)(2.0)), 5.0) == 10


def test_a_second_derivative_is_right_where_the_first_is_zero():
    assert interpreted(ng.grad(ng.grad(lambda x: np.sin(x) ** 2)), 0.0) == 2


def test_a_scan_may_descend_a_gradient_and_be_differentiated_itself():
    def descend(rate, x):
        return ng.scan(lambda x, _: (x - rate * ng.grad(lambda y: y @ y)(x), None), x, length=3)[0].sum()

    assert ng.value_and_grad(descend)(0.25, np.ones(2)) == (2 / 8, -3)


def test_rebinding_a_global_or_another_static_argument_retraces(monkeypatch):
    gradient = ng.grad(lambda x, activation: activation(x) * SCALE)
    assert (gradient(3.0, np.square), gradient(3.0, np.negative)) == (12, -2)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert gradient(3.0, np.square) == 30


def test_the_function_writes_to_copies_of_the_differentiated_arguments_only():
    def function(a, b, log):
        a *= 3
        log[0] = a[1]
        return a @ b

    x, log = np.array([1.0, 2.0]), np.zeros(1)
    by_a, by_b = ng.grad(function, (0, 1))(x, x, log)
    assert (by_a.tolist(), by_b.tolist(), x.tolist(), log.tolist()) == ([3, 6], [3, 6], [1, 2], [6])


def test_a_step_may_write_over_the_weights_that_its_gradient_reads():
    def step(w):
        w -= ng.grad(lambda w: (w * w[::-1] ** 2).sum())(w)

    w = np.array([1.0, 2.0, 3.0])
    ng.jit(step)(w)
    assert w.tolist() == [-14, -10, -4]


def test_gradients_are_new_arrays_in_the_order_of_their_arguments():
    a, b = np.asfortranarray(noise(2, 3)), noise(2, 3)
    by_a, by_b, unused = ng.grad(lambda a, b, c: (a + b).sum(), (0, 1, 2))(a, b, b)
    assert (axis_order(by_a), axis_order(by_b)) == ([1, 0], [0, 1])
    by_a += 1
    assert (by_a.min(), by_b.max(), unused.any()) == (2, 1, False)


def test_a_constant_function_has_a_gradient_of_zeros():
    assert_same(interpreted(ng.grad(lambda x: 1.5), noise(2)), np.zeros(2))


def test_stop_gradient_gives_a_constant_that_shares_no_memory():
    def function(x):
        constant = ng.ops.stop_gradient(x)
        constant[0] = 0
        return constant @ x

    x = np.array([1.0, 2.0])
    assert (function(x), interpreted(ng.grad(function), x).tolist(), x[0]) == (4, [0, 2], 1)


def fill_cubes(x, y):
    y[...] = x**3


def test_an_operator_is_differentiated_by_its_own_gradient():
    cube = ng.Operator(fill_cubes, lambda x: x, gradient=lambda x, y, g: 3 * y / x * g)
    first = ng.grad(lambda x: cube(x).sum())
    x = np.array([1.0, 2.0])
    assert (first(x).tolist(), ng.grad(lambda x: first(x).sum())(x).tolist()) == ([3, 12], [6, 12])


def test_an_operator_gets_zeros_for_the_outputs_that_are_not_used():
    def fill(x, twice, thrice):
        twice[...], thrice[...] = 2 * x, 3 * x

    both = ng.Operator(fill, lambda x: [x, x], gradient=lambda x, a, b, by_a, by_b: 2 * by_a + 3 * by_b)
    assert interpreted(ng.grad(lambda x: both(x)[1]), np.float64(1)) == 3


@pytest.mark.parametrize(
    ("gradient", "error", "words"),
    [
        (None, ng.UnsupportedError, "fill_cubes has no gradient"),
        (lambda x, y, g: (g, g), ng.ShapeError, "each of its 1 inputs, not 2"),
        (lambda x, y, g: g[:1], ng.ShapeError, r"gradient of fill_cubes .* \(2,\).* \(1,\)"),
    ],
)
def test_a_missing_or_misshapen_gradient_of_an_operator_is_named(gradient, error, words):
    cube = ng.Operator(fill_cubes, lambda x: x, gradient=gradient)
    with pytest.raises(error, match=words):
        ng.grad(lambda x: cube(x).sum())(noise(2))


def halved_until_small(x):
    return ng.while_loop(lambda y: y > 1, lambda y: y / 2, x)


def through_the_host(x):
    return ng.host_call(np.sin, x, x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (halved_until_small, r"(?s)while_loop has no gradient.*ng\.scan.*return ng\.while_loop"),
        (through_the_host, r"(?s)host_call has no gradient.*ng\.Operator.*return ng\.host_call"),
        (lambda x: ng.scan(lambda c, _: (through_the_host(c), None), x, length=2)[0], r"return ng\.host_call"),
        (lambda x: np.linalg.qr(x.reshape(1, 1))[1].sum(), "linalg.qr has no gradient"),
        (lambda x: np.linalg.svd(x * np.ones((3, 2)))[0].sum(), "full_matrices=False"),
    ],
)
def test_what_has_no_gradient_is_refused_only_on_the_path(function, words):
    with pytest.raises(ng.UnsupportedError, match=words):
        ng.grad(function)(np.float64(3))
    beside = ng.grad(lambda x, y: x * function(y) + x * ng.ops.stop_gradient(function(x)))
    assert interpreted(beside, np.float64(3), np.float64(3)) == pytest.approx(2 * function(np.float64(3)))


def test_a_carry_that_does_not_lead_to_the_target_needs_no_gradient():
    def function(x):
        return ng.scan(lambda c, _: ((c[0] * x, through_the_host(c[1] * x)), None), (x, x), length=2)[0][0]

    assert interpreted(ng.grad(function), np.float64(2)) == 12


@pytest.mark.parametrize(
    ("gradient", "arguments", "error", "words"),
    [
        (ng.grad(np.sin), [noise(3)], ng.ShapeError, r"of a scalar.*shape \(3,\).*sum"),
        (ng.grad(np.argmax), [noise(3)], ng.DTypeError, "target is int64"),
        (ng.grad(cubes), [np.arange(3)], ng.DTypeError, "argument 0 is int64.*astype"),
        (ng.grad(lambda p: p["n"]), [{"n": 3}], ng.DTypeError, r"argument 0\['n'\] is int64"),
        (ng.grad(lambda name: 1.0), ["x"], ng.DTypeError, "argument 0 is 'x'"),
        (ng.grad(lambda x: (x, x)), [1.0], ng.DTypeError, "one scalar.*has_aux"),
        (ng.grad(cubes, has_aux=True), [noise(3)], ng.ArgumentError, "must return a pair"),
        (ng.grad(math.exp), [1.0], ng.TraceError, "a gradient is taken by it"),
        (ng.grad(cubes, 1), [noise(3)], ng.ArgumentError, "argument 1, but the call has 1 positional"),
        (ng.grad(cubes), [noise(3), 2], ng.ArgumentError, "cubes.*too many"),
    ],
)
def test_a_bad_call_names_its_cause(gradient, arguments, error, words):
    with pytest.raises(error, match=words):
        gradient(*arguments)


@pytest.mark.parametrize("arguments", [(3,), (cubes, ()), (cubes, 0.5)])
def test_a_bad_function_or_argnums_is_refused_at_once(arguments):
    with pytest.raises(ng.Error, match="grad"):
        ng.grad(*arguments)


def test_an_index_out_of_range_is_an_error_although_the_gradient_reads_no_element():
    with pytest.raises(IndexError):
        ng.grad(lambda x, at: x[at].sum())(noise(3), np.array([0, 3]))
