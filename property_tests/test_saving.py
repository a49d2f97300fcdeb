"""Random programs give the same bits once they have been saved and loaded."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings

import nbgraph as ng
from nbgraph import testing
from nbgraph.testing.conditions import guarded_arenas
from nbgraph.testing.interpreter import interpreting_nests
from nbgraph.testing.strategies import programs_of
from property_tests.programs import programs
from property_tests.test_writing import DIFFERENTIABLE, check
from tests.compare import assert_same_trees

EXAMPLES = settings().max_examples


def reloaded(function):
    """A pickle holds the bytes of a file."""
    return pickle.loads(pickle.dumps(function))


def nests(function):
    return [step.nests for step in function.sequence]


def check_trace(program, **options):
    arguments = list(program.arguments.values())
    original = ng.jit(lambda *arrays: program(*arrays), **options).compile(*arguments)
    loaded = reloaded(original)
    assert nests(loaded) == nests(original)
    assert_same_trees(loaded(*arguments), original(*arguments))
    return loaded, arguments


@settings(max_examples=EXAMPLES // 16)
@given(program=programs())
def test_a_loaded_trace_has_the_same_machine_code_and_bits(program):
    with guarded_arenas():
        check_trace(program)


@pytest.mark.parametrize("opt_level", [0, 2])
@settings(max_examples=EXAMPLES // 5)
@given(program=programs(24))
def test_a_loaded_trace_has_the_same_nests_and_takes_other_strides(opt_level, program):
    with interpreting_nests():
        loaded, arguments = check_trace(program, opt_level=opt_level)
        program.check(loaded(*(np.array(x, order="F") for x in arguments)))


@settings(max_examples=EXAMPLES // 5)
@given(program=programs(24))
def test_a_loaded_graph_has_the_same_nests_and_bits(program):
    graph, arguments = ng.Graph(), list(program.arguments.values())
    inputs = [graph.input(f"v{n}", x.shape, x.dtype) for n, x in program.arguments.items()]
    with interpreting_nests():
        original = graph.compile(list(program(*inputs)), inputs=inputs)
        loaded = reloaded(original)
        assert_same_trees(loaded(*arguments), original(*arguments))
    assert nests(loaded) == nests(original)


@settings(max_examples=EXAMPLES // 5)
@given(program=testing.programs(max_statements=5, calls=2))
def test_a_loaded_trace_writes_what_numpy_writes(program):
    check(program, is_interpreted=True, is_saved=True)


@settings(max_examples=EXAMPLES // 16)
@given(program=programs_of(DIFFERENTIABLE))
def test_a_loaded_gradient_gives_the_same_bits(program):
    with interpreting_nests():
        gradient = ng.value_and_grad(lambda *arguments: sum((x * x).sum() for x in program.function(*arguments)) + 0.0)
        original = gradient.compile(*program.arguments())
        assert_same_trees(*(each(*program.arguments()) for each in (reloaded(original), original)))
