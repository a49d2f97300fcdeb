"""Loops and branches compute only what is needed."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.sources import enclosed
from nbgraph.graph import nodes_of
from nbgraph.primitives import Value, interpret
from nbgraph.transforms import prune
from tests.compare import noise, traced


def names_after_pruning(function, *arguments):
    trace, result = traced(function, *arguments)
    value = prune([result._value, *trace.effects])[result._value]
    (got,) = interpret([value], dict(zip(map(Value, trace.inputs), arguments, strict=True)))
    np.testing.assert_array_equal(got, function(*arguments))
    nodes = nodes_of([value])
    return {node.operation.name for node in (*nodes, *enclosed(nodes))}


def test_a_scan_keeps_only_the_carries_that_lead_to_its_results():
    def function(x, xs):
        def step(carry, row):
            a, b, c = carry
            return (a + b, np.sin(b), np.cos(c) * row), np.tan(a)

        return ng.scan(step, (x, x * 2, np.exp(x)), xs)[0][0]

    names = names_after_pruning(function, noise(3), noise(4, 3))
    assert names & {"SIN", "COS", "TAN", "EXP"} == {"SIN"}


def test_a_loop_keeps_what_its_test_reads_and_a_branch_its_flag():
    def function(x):
        def body(carry):
            a, b, c = carry
            return a + 1, *ng.cond(a.sum() > 2, lambda: (np.sin(b), np.cos(c)), lambda: (b, c))

        return ng.while_loop(lambda carry: carry[0].sum() < 9, body, (x, x * 2, x * 3))[1]

    assert names_after_pruning(function, noise(3)) & {"SIN", "COS"} == {"SIN"}


def test_a_host_step_keeps_the_carry_that_it_reads():
    seen = []

    def function(x):
        def step(carry, _):
            ng.host_call(lambda b: seen.append(float(b)), (), carry[1])
            return (carry[0] * 2, carry[1] + 1), None

        return ng.scan(step, (x, x), length=3)[0][0]

    assert (ng.jit(function)(np.float64(1)), seen) == (8, [1, 2, 3])


def test_a_dropped_result_takes_no_room_and_has_no_address():
    g = ng.Graph()
    x = g.input("x", 3, "float64")
    _, (dropped, kept) = ng.scan(lambda c, _: (c + 1, (np.outer(c, c), c[0])), x, length=1000)
    function = g.compile(kept.sum())
    assert function(np.zeros(3)) == 999 * 500
    assert function.plan.arena_bytes < 9000
    with pytest.raises(ng.Error):
        function.address(dropped)
