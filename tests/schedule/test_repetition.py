import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cpu.strategy import launch_of
from nbgraph.backends.cpu.target import host_target
from tests.compare import assert_same, noise


def chain(x, turns):
    for _ in range(turns):
        x = x * 0.5 + np.sqrt(abs(x))
    return x


def varying_numbers(x, turns):
    for turn in range(turns):
        x = x * 0.5 + turn * 0.25
    return x


def element_by_element(x, turns):
    for turn in range(1, turns):
        x[turn] = x[turn - 1] * 0.5 + turn
    return x


def two_variables(x, turns):
    v = x * 2
    for _ in range(turns):
        v = v - 0.01 * x
        x = x + 0.01 * v
    return x + v


def distinct_kernels(executable):
    homes = [(buffer.base, buffer.offset) for buffer in executable._recording.program.buffers]
    return {launch_of(nest, homes, host_target()).kernel for step in executable.sequence for nest in step.nests}


@pytest.mark.parametrize("function", [chain, varying_numbers, element_by_element, two_variables])
def test_the_turns_of_a_python_loop_share_their_kernels(function):
    compiled = ng.jit(function)
    assert_same(compiled(noise(700), 700), function(noise(700), 700))
    executable = compiled.compile(noise(700), 700)
    assert len(distinct_kernels(executable)) <= 5 < len(executable.sequence)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "uint64", "int64"])
def test_a_number_that_becomes_an_argument_keeps_its_bits(dtype):
    if np.dtype(dtype).kind == "f":
        numbers = [-0.0, 0.0, np.inf, -np.inf, np.nan, 0.1, -1e-40, 3e38, 1, 2]
    else:
        numbers = [np.iinfo(dtype).min, np.iinfo(dtype).max, *range(1, 9)]

    def fill(x):
        for at, number in enumerate(numbers):
            x[at] = number
        return x

    compiled = ng.jit(fill)
    assert_same(compiled(np.ones(10, dtype)), fill(np.ones(10, dtype)))
    assert len(distinct_kernels(compiled.compile(np.ones(10, dtype)))) == 1


def test_a_number_that_each_turn_derives_is_derived_once():
    def decay(x, rate):
        for _ in range(20):
            x = x * (1 - rate / 2)
        return x

    assert ng.jit(decay).compile(noise(9), 0.1)._recording.program.inputs == 3


@pytest.mark.parametrize("is_regular", [True, False])
def test_generated_statements_share_kernels_whether_or_not_they_repeat(is_regular):
    forms = ["x = x * {} + 1", "x = abs(x - {})", "x = np.minimum(x, {})", "x = np.sqrt(x * x + {})", "x = {} - x"]
    random, namespace = np.random.default_rng(0), {"np": np, "__name__": "generated"}
    lines = [forms[at % 5 if is_regular else random.integers(5)].format(random.random()) for at in range(3000)]
    exec("def long(x):\n" + "".join(f"    {line}\n" for line in lines) + "    return x", namespace)
    compiled = ng.jit(namespace["long"])
    assert_same(compiled(noise(9)), namespace["long"](noise(9)))
    executable = compiled.compile(noise(9))
    assert len(distinct_kernels(executable)) <= 20
    assert executable.sequence[-1].oprs[-1].line.number == 3001
