"""`gradients` and `virtual_grad` in graphs that are built by hand."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import noise

X = np.array([1.0, 2.0, 3.0])


def graph_of_x(shape=3, *, eager=False):
    g = ng.Graph(eager=eager)
    return g, g.input("x", shape, "float64", value=X if eager else None)


def test_one_var_gives_one_gradient_and_a_list_a_list():
    g, x = graph_of_x()
    y = g.input("y", (), "float64")
    target = (x * x).sum() * y
    one, both = ng.gradients(target, x), ng.gradients(target, [y, x])
    assert [a.tolist() for a in g.compile([one, *both])(X, np.array(2.0))] == [[4, 8, 12], 14, [4, 8, 12]]


@pytest.mark.parametrize("shape", [3, (None,)])
def test_an_eager_graph_has_the_values_of_gradients_at_once(shape):
    g, x = graph_of_x(shape, eager=True)
    w = g.shared(np.array(2.0))
    by_x, by_w = ng.gradients(ng.scan(lambda c, row: (c + w * row**3, None), w, x[1:])[0], [x, w])
    assert (by_x.value.tolist(), by_w.value) == ([0, 24, 54], 36)
    assert ng.ops.virtual_grad(by_x.sum(), x).value.tolist() == [0, 24, 36]


def test_an_eager_graph_refuses_a_gradient_that_needs_an_overwritten_value():
    g, x = graph_of_x(eager=True)
    w = g.shared(np.ones(3))
    target = np.sin(w).sum()
    ng.ops.add_update(w, ng.gradients(x @ w, w))
    with pytest.raises(ng.GraphError, match="before the first update"):
        ng.gradients(target, w)
    assert ng.gradients(x @ w, x).value.tolist() == [2, 3, 4]


def test_an_intermediate_var_is_warned_of_and_passes_its_gradient_on():
    _, x = graph_of_x(eager=True)
    middle = x[1:]
    target = (middle * middle).sum()
    with pytest.warns(UserWarning, match="made by index"):
        by_middle, by_x = ng.gradients(target, [middle, x])
    assert (by_middle.value.tolist(), by_x.value.tolist()) == ([4, 6], [0, 4, 6])
    with np.testing.assert_no_warnings():
        assert ng.gradients(target, target, allow_intermediate=True).value == 1


def test_an_unrelated_var_gets_zeros_and_a_warning_or_none_on_request():
    g, x = graph_of_x((None,), eager=True)
    w = g.shared(np.ones(2))
    target = np.floor(w).sum() * x.argmax()
    with pytest.warns(UserWarning, match="does not follow from Var.'x'"):
        assert ng.gradients(target, x).value.tolist() == [0, 0, 0]
    with np.testing.assert_no_warnings():
        by_x, by_w = ng.gradients(target, [x, w], none_if_unrelated=True)
    assert (by_x, by_w.value.tolist()) == (None, [0, 0])


@pytest.mark.parametrize("eager", [False, True])
def test_a_rule_may_ask_for_the_target_and_nobody_else(eager):
    targets = []

    def gradient(x, y, g):
        targets.append(ng.gradient_target())
        return 2 * g

    double = ng.Operator(lambda x, y: np.multiply(x, 2, out=y), lambda x: x, gradient=gradient)
    _, x = graph_of_x(eager=eager)
    first, second = double(x).sum(), ng.scan(lambda c, _: (double(c), None), x, length=2)[0].max()
    gradients = [ng.gradients(target, x) for target in (first, second)]
    assert list(map(id, targets)) == [id(first), id(second)]
    assert not eager or [each.value.tolist() for each in gradients] == [[2, 2, 2], [0, 0, 4]]
    with pytest.raises(ng.GraphError, match="no gradient is being taken"):
        ng.gradient_target()


def test_the_shape_of_an_operators_gradient_is_checked_once_a_call_tells_it():
    g, x = graph_of_x((None,))
    same = ng.Operator(lambda x, y: np.copyto(y, x), lambda x: x, name="same", gradient=lambda x, y, g: g[:2])
    function = g.compile(ng.gradients(same(x).sum(), x))
    assert function(X[:2]).tolist() == [1, 1]
    with pytest.raises(ng.ShapeError, match="gradient of same"):
        function(X)


def test_a_virtual_gradient_is_expanded_when_compiled_and_so_sees_replacements():
    g, x = graph_of_x()
    inner = x * x
    virtual = ng.ops.virtual_grad(inner.sum(), x)
    replaced = ng.replace_vars(virtual, {inner: x**3})
    assert virtual.opr.name == "virtual_grad"
    again = [ng.ops.virtual_grad(replaced.sum(), x), ng.gradients(replaced @ x, x)]
    function = g.compile([virtual + 1, replaced, *again])
    assert [a.tolist() for a in function(X)] == [[3, 5, 7], [3, 12, 27], [6, 12, 18], [9, 36, 81]]
    assert function.storage(replaced) == "persistent"


@pytest.mark.parametrize("differentiate", [ng.gradients, ng.ops.virtual_grad])
def test_updates_descend_from_the_old_weights_for_any_shapes(differentiate):
    g, x = graph_of_x((None, None))
    states = [ng.Shared(noise(2, 1)), ng.Shared(noise(1))]
    w, b = g.shared(states)
    loss = ((x @ w + b) ** 2).mean()
    train = g.compile(loss, effects=[ng.ops.add_update(v, differentiate(loss, v), beta=-0.1) for v in (w, b)])
    for rows, columns in [(1, 2), (5, 3)]:
        data, states[0].value = noise(rows, columns), noise(columns, 1)
        errors = data @ states[0].value + states[1].value
        wanted = states[0].value - 0.2 * data.T @ errors / rows, states[1].value - 0.2 * errors.mean()
        assert train(data) == pytest.approx((errors**2).mean())
        for state, value in zip(states, wanted, strict=True):
            np.testing.assert_allclose(state.value, value)


def test_a_gradient_passes_through_an_update():
    g, x = graph_of_x()
    state = np.ones(3)
    w = g.shared(state)
    new = ng.ops.add_update(w, x.sum(), alpha=2, beta=3)
    by_w, by_x = g.compile(ng.gradients((new * new).sum(), [w, x]))(X)
    assert (state.tolist(), by_w.tolist(), by_x.tolist()) == ([20] * 3, [80] * 3, [360] * 3)


def test_a_gradient_crosses_streams_and_forwarding_operators_on_their_devices_and_lines():
    g, x = graph_of_x()
    moved = ng.ops.sleep(ng.ops.copy(ng.ops.mark_dynamic(x), "cpu:0:1"), 0)
    squared = moved * moved
    back = ng.ops.inject_callback(ng.ops.forward_dynamic(ng.ops.require_dynamic(squared)), lambda _: None)
    gradient = ng.gradients(ng.ops.virtual_dep(back, x).sum(), x)
    assert g.compile(gradient)(X).tolist() == [2, 4, 6]
    made = [opr for opr in ng.iter_oprs(gradient) if opr.source == squared.opr]
    assert {(opr.device, opr.line) for opr in made} == {("cpu:0:1", squared.opr.line)}


def test_slice_bounds_and_shapes_may_be_inputs_or_follow_from_data():
    g, x = graph_of_x((None,))
    start = g.input("start", (), "int64")
    target = (x[start:] ** 2).sum() + x[: (x < 2.5).sum()].sum() + x[start]
    function = g.compile(ng.gradients(target, x))
    assert function(X, np.array(1)).tolist() == [1, 6, 6]
    assert function(X[::-1], np.array(2)).tolist() == [1, 1, 3]


def test_a_scan_of_unknown_length_over_shared_weights_runs_forwards_once():
    g, xs = graph_of_x((None,))
    w = g.shared(np.array([2.0, 3.0]))
    target = ng.scan(lambda c, x: (np.roll(c, 1) * w + x, None), w, xs)[0].sum()
    function = g.compile([target, ng.gradients(target, w)])
    value, gradient = function(X[:2])
    assert (value, gradient.tolist()) == (39, [22, 17])
    assert [step.kind for step in function.sequence].count("loop") == 2


def test_a_gradient_keeps_the_checks_of_indices():
    g, x = graph_of_x()
    at = g.input("at", 2, "int64")
    function = g.compile(ng.gradients(x[at].sum(), x), inputs=[x, at])
    assert function(X, np.array([2, -1])).tolist() == [0, 0, 2]
    with pytest.raises(IndexError):
        function(X, np.array([0, 3]))


@pytest.mark.parametrize("differentiate", [ng.gradients, ng.ops.virtual_grad])
def test_a_bad_target_or_variable_is_named(differentiate):
    g, x = graph_of_x()
    count = g.input("count", (), "int32")
    for target, wrt, error, words in [
        (x, x, ng.ShapeError, "of a scalar"),
        (count, x, ng.DTypeError, "target is int32"),
        (x.sum(), count, ng.DTypeError, "'count'.* is int32"),
        (x.sum(), X, ng.GraphError, "takes Vars"),
        (x.sum(), graph_of_x()[1], ng.GraphError, "two graphs"),
    ]:
        with pytest.raises(error, match=words):
            differentiate(target, wrt)
