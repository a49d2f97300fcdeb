"""Random programs on random layouts give NumPy's answers, at every level of optimisation."""

import numpy as np
import pytest
from hypothesis import given, settings

import nbgraph as ng
from nbgraph.memory import Layout
from nbgraph.primitives import Input, Node, interpret
from nbgraph.runtime.arrays import layout_of
from nbgraph.runtime.compiler import Source, plan_program
from nbgraph.runtime.options import Options
from nbgraph.schedule import Output
from nbgraph.testing.conditions import all_loose, as_if_large, guarded_arenas
from nbgraph.testing.interpreter import run_program
from property_tests.programs import programs

EXAMPLES = settings().max_examples


def built_by_hand(program, copy=False):
    graph = ng.Graph()
    inputs = [graph.input(f"v{n}", x.shape, x.dtype, copy=copy) for n, x in program.arguments.items()]
    return graph, inputs, program(*inputs)


def scheduled(program, opt_level, copy=False):
    graph, inputs, outputs = built_by_hand(program)
    nodes = tuple(var._value.node for var in inputs)
    arrays = program.arguments.values()
    bound = {
        node: Node(Input(node.types[0], copy, layout_of(x)), (), node.id) for node, x in zip(nodes, arrays, strict=True)
    }
    source = Source(nodes, tuple(Output(var._value) for var in outputs), (), graph._notes)
    return plan_program(source, bound, Options(opt_level=opt_level))[0]


@pytest.mark.parametrize("opt_level", [0, 1, 2])
@settings(max_examples=EXAMPLES // 4)
@given(program=programs())
def test_compiled_programs_equal_numpy(opt_level, program):
    arguments = list(program.arguments.values())
    before = [argument.tobytes() for argument in arguments]
    with guarded_arenas():
        program.check(ng.jit(lambda *arrays: program(*arrays), opt_level=opt_level)(*arguments))
    assert [argument.tobytes() for argument in arguments] == before


@settings(max_examples=EXAMPLES // 4)
@given(program=programs())
def test_the_kernels_for_large_arrays_equal_numpy(program):
    with guarded_arenas(), as_if_large():
        program.check(ng.jit(lambda *arrays: program(*arrays))(*program.arguments.values()))


@settings(max_examples=EXAMPLES // 8)
@given(program=programs())
def test_the_kernels_for_any_extents_equal_numpy(program):
    with guarded_arenas(), all_loose():
        program.check(ng.jit(lambda *arrays: program(*arrays))(*program.arguments.values()))


@settings(max_examples=EXAMPLES // 8)
@given(program=programs())
def test_programs_that_lie_wholly_in_the_arena_equal_numpy(program):
    graph, inputs, outputs = built_by_hand(program, copy=True)
    seen = {}
    lent = [(var, lambda array, n=n: seen.update({n: array.copy()})) for n, var in enumerate(outputs)]
    with guarded_arenas():
        graph.compile(lent, inputs=inputs)(*program.arguments.values())
    program.check([seen[n] for n in range(len(outputs))])


@pytest.mark.parametrize(("opt_level", "copy"), [(0, True), (1, False), (2, False), (2, True)])
@settings(max_examples=EXAMPLES * 2)
@given(program=programs(24))
def test_scheduled_nests_equal_numpy(opt_level, copy, program):
    plan = scheduled(program, opt_level, copy)
    program.check(run_program(plan, program.arguments.values()))
    assert plan.plan.arena_bytes >= plan.plan.lower_bound_bytes
    assert all(layout == Layout(layout.shape, None, layout.dtype) for layout in plan.results)


@given(program=programs(24))
def test_the_reference_interpreter_equals_numpy(program):
    _, inputs, outputs = built_by_hand(program)
    given_arrays = {var._value: array for var, array in zip(inputs, program.arguments.values(), strict=True)}
    results = interpret([var._value for var in outputs], given_arrays)
    with np.errstate(all="ignore"):
        for got, want in zip(results, program(*program.arguments.values()), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
    program.check(results)
