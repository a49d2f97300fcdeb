"""Replacing vars and operators, and taking them to other graphs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbgraph as ng
from nbgraph import ops
from tests.graphs import S1, noise

X, Y = noise(4), noise(4, seed=1)


def test_the_old_outputs_stay_valid_and_untouched_ones_stay_themselves(graph, x, y):
    inner, apart = -x, -y
    result = inner * 2 + apart
    new, same = ng.replace_vars([result, apart], {inner: x * x})
    assert same is apart
    assert_array_equal(graph.compile([result, new])(X, Y), [-X * 2 - Y, X * X * 2 - Y])


def test_all_are_replaced_at_once(graph, x, y):
    swapped, shifted = ng.replace_vars(x - y, {x: y, y: x}), ng.replace_vars(x - y, {x: x + 1})
    assert_array_equal(graph.compile([swapped, shifted])(X, Y), [Y - X, X + 1 - Y])


def test_a_long_chain_is_rewritten(x, y):
    last = x
    for _ in range(3000):
        last = -last
    assert ng.find_inputs(ng.replace_vars(last, {x: y}))[0] is y


@pytest.mark.parametrize(
    "tool", [lambda z, x, y: ng.replace_vars(z, {x: y}), lambda z, *_: ng.copy_to_graph(z, ng.Graph())]
)
def test_name_priority_device_and_line_carry_over(tool, x, y):
    z = ops.relu(x, device=S1)
    z.name, z.priority = "z", 7
    new = tool(z, x, y)
    assert (new.name, new.priority, new.device, new.opr.line) == ("z", 7, S1, z.opr.line)
    assert new.opr != z.opr == new.opr.source == z.opr.source


@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_an_operator_leads_back_to_the_written_one_through_tools_and_fusion(graph, x, y, opt_level):
    written = -x * x + x
    new = ng.copy_to_graph(ng.replace_vars(ng.replace_vars(written, {x: y}), {y: x}), ng.Graph())
    steps = new.graph.compile(new, opt_level=opt_level).sequence
    assert steps[-1].oprs[-1].source == written.opr
    assert {opr.source for step in steps for opr in step.oprs} <= set(ng.iter_oprs(written))


def test_dependencies_move_to_replacements_and_are_rewritten_themselves(graph, x, y):
    seen, inner = [], -x
    result = inner * 2
    graph.add_dependency(inner, ops.output_callback(lambda array: seen.append(("inner", *array)), inner))
    graph.add_dependency(result, ops.output_callback(lambda array: seen.append(("result", *array)), result))
    graph.compile(ng.replace_vars(result, {inner: y + 1}))(Y)
    graph.compile(result)(X)
    assert sorted(seen[:2]) == [("inner", *Y + 1), ("result", *(Y + 1) * 2)]
    assert sorted(seen[2:]) == [("inner", *-X), ("result", *-X * 2)]


def test_the_dependency_of_a_kept_var_cannot_change(graph, x, y):
    kept, extra = -x, -y
    graph.add_dependency(kept, extra)
    for old in (extra, y):
        with pytest.raises(ng.GraphError, match=r"dependency of .* which is kept"):
            ng.replace_vars(kept + 1, {old: abs(x)})


@pytest.mark.parametrize(
    ("checked", "error"),
    [(lambda x, n: x**n, ng.DomainError), (lambda x, n: ops.set_one_hot(x, n[:1], 0), ng.IndexingError)],
)
def test_a_check_follows_its_operands_and_goes_with_its_operator(graph, checked, error):
    x, old, new = (graph.input(name, 2, "int64") for name in ("x", "old", "new"))
    result, good, bad = checked(x, old), np.array([1, 1]), np.array([-9, -9])
    for rewritten in (ng.replace_vars(result, {old: new}), ng.copy_to_graph(result, ng.Graph())):
        function = rewritten.graph.compile(rewritten)
        assert_array_equal(function(good, good), checked(good, good))
        with pytest.raises(error):
            function(good, bad)
    assert [var.name for var in ng.find_inputs(ng.replace_vars(result + 1, {result: new}))] == ["new"]


def test_a_replacement_cannot_slip_in_behind_a_check(graph):
    x, n = graph.input("x", 2, "int64"), graph.input("n", 2, "int64")
    power = x**n
    with pytest.raises(ng.GraphError, match="would not see the replacement"):
        ng.replace_vars(power, {power.opr.inputs[1]: x})


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [(8, "float32", ng.ShapeError), ((4, 1), "float32", ng.ShapeError), (4, "float64", ng.DTypeError)],
)
def test_a_var_that_is_read_must_keep_what_operators_were_built_on(graph, x, shape, dtype, error):
    other = graph.input("other", shape, dtype)
    with pytest.raises(error, match="cannot stand for"):
        ng.replace_vars(x.mean(), {x: other})
    assert ng.replace_vars(x, {x: other}) is other


def test_a_replacement_whose_shape_may_change_is_held_to_the_old_one(graph, x):
    state = ng.Shared(X)
    free, elastic = (
        graph.compile(ng.replace_vars(x.mean(), {x: new}))
        for new in (graph.input("free", (None,), "float32"), graph.shared(state))
    )
    np.testing.assert_allclose([free(X), elastic()], X.mean(), rtol=1e-6)
    state.value = noise(8)
    for call in (lambda: free(noise(8)), elastic):
        with pytest.raises(ng.ShapeError, match=r"replace_vars was built for shape \(4,\), but meets shape \(8,\)"):
            call()


@pytest.mark.parametrize("make", [lambda graph: graph.input("any", (None,), "float32"), lambda graph: graph.shared(X)])
def test_an_extent_that_nothing_was_built_on_may_change(graph, make):
    old = make(graph)
    new = ng.replace_vars(old - old.mean(), {old: graph.input("long", 8, "float32")})
    assert_array_equal(graph.compile(new)(np.arange(8, dtype="float32")), np.arange(8) - 3.5)


def test_a_replaced_shape_is_held_to_the_extents_that_the_old_one_gave(graph, x):
    shape = graph.constant([2, 2])
    function = graph.compile(ng.replace_vars(x.reshape(shape).mean(0), {shape: graph.input("shape", 2, "int64")}))
    assert_array_equal(function(X, [2, 2]), X.reshape(2, 2).mean(0))
    with pytest.raises(ng.ShapeError, match=r"built for shape \(2, 2\), but meets shape \(4, 1\)"):
        function(X, [4, 1])


def test_an_update_moves_only_to_another_shared_value(graph, x):
    old, new = np.zeros(4, "float32"), np.zeros(4, "float32")
    update = ops.add_update(graph.shared(old), 1)
    graph.compile(ng.replace_vars(update, {graph.shared(old): graph.shared(new)}))()
    assert (old.sum(), new.sum()) == (0, 4)
    with pytest.raises(ng.GraphError, match="must be a shared value"):
        ng.replace_vars(update, {graph.shared(old): x})


def test_an_operator_is_replaced_by_one_with_as_many_outputs(graph, x, y):
    low, high = ng.host_call(lambda a: (a - 1, a + 1), (X, X), x)
    other, _ = ng.host_call(lambda a: (a * 2, a * 4), (X, X), y)
    assert_array_equal(graph.compile(ng.replace_oprs(high - low, {low.opr: other.opr}))(Y), Y * 2)
    with pytest.raises(ng.GraphError, match=r"has 3 outputs, but .* has 1"):
        ng.replace_oprs(low, {low.opr: y.opr})
    with pytest.raises(ng.GraphError, match="takes operators"):
        ng.replace_oprs(low, {low: y})


def test_a_copy_has_the_inputs_the_state_and_the_dependencies(graph, x, y):
    state, other = np.zeros(4, "float32"), ng.Graph()
    result = y - x + X
    graph.add_dependency(result, ops.add_update(graph.shared(state), x))
    copy = ng.copy_to_graph(result, other)
    function = other.compile([copy, ng.copy_to_graph(-x, other), other.shared(state)])
    assert_array_equal([*function(X, y=Y), state], [Y - X + X, -X, 0 * X, X])


def test_a_copy_needs_another_graph_with_no_other_input_of_its_name(graph, x):
    other = ng.Graph()
    other.input("x", 5, "float32")
    for target, words in [
        (graph, "already"),
        (other, "Rename"),
        (None, "into a Graph"),
        (ng.Graph(eager=True), "value"),
    ]:
        with pytest.raises(ng.GraphError, match=words):
            ng.copy_to_graph(-x, target)


def test_a_translation_follows_a_chain_of_links(graph, x):
    middle, last = ng.Graph(), ng.Graph()
    middle.link(graph, lambda var: ng.copy_to_graph(var, middle) + 1)
    last.link(middle, lambda var: ng.copy_to_graph(var, last) * 2)
    found = last.translate(x)
    assert last.translate([found])[0] is found
    assert_array_equal(last.compile(found)(X), (X + 1) * 2)


def test_a_link_is_made_once_from_an_older_graph_and_must_land_in_its_own(graph, x):
    newer = ng.Graph()
    with pytest.raises(ng.GraphError, match="no links lead here"):
        newer.translate(x)
    for older in (newer, graph):
        with pytest.raises(ng.GraphError, match="made before"):
            graph.link(older, abs)
    newer.link(graph, abs)
    with pytest.raises(ng.GraphError, match="has a link already"):
        newer.link(graph, abs)
    with pytest.raises(ng.GraphError, match="no var of the link's graph"):
        newer.translate(x)
