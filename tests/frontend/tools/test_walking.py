"""Visiting operators, finding inputs, and extra dependencies."""

import pytest

import nbgraph as ng
from nbgraph import ops
from tests.graphs import noise


def test_each_operator_is_visited_once_after_its_producers(x, y):
    total = x + y
    left, right = -total, abs(total)
    result = left * right
    assert list(ng.iter_oprs([result, total])) == [var.opr for var in (x, y, total, left, right, result)]


def test_a_chain_of_100_000_is_walked(x):
    for _ in range(100_000):
        x = ops.copy(x)
    assert sum(1 for _ in ng.iter_oprs(x)) == 100_001


def test_an_extra_edge_brings_in_and_orders_an_operator(x, y):
    first, second = -x, -y
    assert list(ng.iter_oprs(first, {first.opr: [second.opr]})) == [var.opr for var in (x, y, second, first)]
    assert list(ng.iter_oprs([x, y], {x: y})) == [y.opr, x.opr]


def test_a_cycle_of_extra_edges_is_named(x):
    middle = -x
    last = -middle
    middle.name, last.name = "middle", "last"
    with pytest.raises(ng.GraphError, match="cycle: 'last' after 'middle' after 'x' after 'last'"):
        ng.iter_oprs(last, {x: last})


def test_inputs_are_found_as_declared_and_state_is_none_of_them(graph, x, y):
    graph.input("unused", 4, "float32")
    found = ng.find_inputs(y * graph.shared(noise(4)) + x + noise(4))
    assert [var.name for var in found] == ["x", "y"] and found[0] is x


def test_dependencies_are_followed_transitively_even_in_a_circle(graph, x, y):
    log, result, z = [], -x, graph.input("z", 4, "float32")
    first, second = (ops.nop_callback(lambda name=var.name: log.append(name), [var]) for var in (y, z))
    graph.add_dependency(result, first)
    graph.add_dependency(first, [second, result])
    assert [var.name for var in ng.find_inputs(result + 1)] == ["x", "y", "z"]
    assert {first.opr, second.opr} < set(ng.iter_oprs(result))
    graph.compile(result + 1)(noise(4), noise(4), noise(4))
    graph.compile(x + 1)(noise(4))
    assert sorted(log) == ["y", "z"]


TOOLS = [
    ng.iter_oprs,
    ng.find_inputs,
    ng.describe,
    lambda things: ng.replace_vars(things, {}),
    lambda things: ng.replace_oprs(things, {}),
    lambda things: ng.copy_to_graph(things, ng.Graph()),
    lambda things: ng.Graph().translate(things),
]


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_takes_only_vars_of_one_graph(tool, x):
    with pytest.raises(ng.GraphError, match="two graphs"):
        tool([x, ng.Graph().input("x", 4, "float32")])
    with pytest.raises(ng.GraphError, match="takes Vars"):
        tool(noise(4))
    assert not list(tool([]))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x, alien: ng.iter_oprs(x, {x: alien}),
        lambda x, alien: ng.replace_vars(x, {x: alien}),
        lambda x, alien: ng.replace_vars(x, {alien: x}),
        lambda x, alien: ng.replace_oprs(x, {x.opr: alien.opr}),
        lambda x, alien: x.graph.add_dependency(x, alien),
        lambda x, alien: x.graph.add_dependency(alien, x),
        lambda x, alien: x.graph.infer_shape(alien),
        lambda x, alien: x.graph.infer_value(alien),
    ],
)
def test_no_other_argument_may_be_of_another_graph(misuse, x):
    with pytest.raises(ng.GraphError, match=r"two graphs|another graph"):
        misuse(x, ng.Graph().input("x", 4, "float32"))
