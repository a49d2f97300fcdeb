"""What a compiled gradient runs and stores."""

import itertools

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same_trees, interpreted, noise
from tests.transforms.gradients.cases import CASES, arguments_of, as_loss

LARGE = 100_000


def steps_of(function, *arguments):
    return [step for step in function.compile(*arguments).sequence if step.kind != "source"]


def elements_written(steps):
    """By one run of each kernel, at any depth."""
    inner = (elements_written(body) for step in steps for body in step.bodies)
    return sum(nest.volume(range(len(nest.extents))) for step in steps for nest in step.nests) + sum(inner)


@pytest.mark.parametrize("name", ["rows_by_index", "branches_that_write_in_a_scan", "recurrent_network"])
def test_kernels_give_what_the_interpreter_does(name):
    function, shapes = CASES[name]
    gradient, arguments = ng.value_and_grad(as_loss(function), range(len(shapes))), arguments_of(shapes)
    assert_same_trees(gradient(*arguments), interpreted(gradient, *arguments), exact=False)


def test_an_argument_that_nothing_writes_to_is_not_copied():
    a = noise(8, 8)
    assert [step.name for step in steps_of(ng.grad(lambda a, b: ((a @ b) ** 2).sum(), (0, 1)), a, a)] == [
        "matmul+MULTIPLY",
        "matmul",
        "matmul",
    ]


def test_slices_that_tile_their_array_become_one_concatenation():
    def function(x):
        a, b, c = x.reshape(64, 3, 64).transpose(1, 0, 2)
        return (a * b * c).sum()

    (step,) = steps_of(ng.grad(function), noise(64, 192))
    assert [opr.name for opr in step.oprs if opr.name in ("concatenate", "ADD", "put")] == ["concatenate"]


def test_the_gradient_of_a_stencil_is_one_step():
    gradient = ng.grad(lambda u, v: ((u[2:] - 2 * u[1:-1] + u[:-2]) * v).sum())
    assert len(steps_of(gradient, noise(LARGE), noise(LARGE - 2))) == 1


def small_update(x, i):
    x[i][1] = np.sin(x[i - 1, 0]) * x.T[1, i - 1]


def unrolled(x):
    for i in range(1, 20):
        small_update(x, i)
    return x[19, 1]


def scanned(x):
    ng.scan(lambda _, i: (None, small_update(x, i)), None, np.arange(1, 20))
    return x[19, 1]


@pytest.mark.parametrize("function", [unrolled, scanned])
def test_small_reads_and_writes_of_a_large_array_cost_no_pass_over_it(function):
    gradient, x = ng.grad(function), noise(LARGE // 2, 2)
    wanted = np.zeros_like(x)
    wanted[0, 1] = np.sin(x[:19, 0]).prod()
    wanted[:19, 0] = wanted[0, 1] * x[0, 1] / np.tan(x[:19, 0])
    np.testing.assert_allclose(gradient(x), wanted)
    assert elements_written(steps_of(gradient, x)) < 2.1 * LARGE
    assert gradient.compile(x).plan.arena_bytes < 1.1 * x.nbytes


def test_a_scan_stacks_only_the_carry_that_it_needs():
    def function(c, xs, w):
        (last, _), _ = ng.scan(lambda c, x: ((np.sin(c[0]) * x * np.exp(w), c[1] + 1), c[0] * 2), (c, c), xs)
        return last.sum()

    xs = noise(1000, 8)
    compiled = ng.value_and_grad(function, (0, 2)).compile(noise(8), xs, noise(8))
    assert [step.kind for step in compiled.sequence].count("loop") == 2
    assert xs.nbytes <= compiled.plan.arena_bytes < 1.1 * xs.nbytes


@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_host_step_in_a_body_runs_once_a_turn_and_its_result_is_kept(opt_level):
    counter = itertools.count(1.0)

    def scaled(c, _):
        return ng.cond(c > 0, lambda: c * c * ng.host_call(lambda: next(counter), 0.0), lambda: c), None

    def function(x):
        return ng.scan(lambda c, _: ng.scan(scaled, c, length=1), x, length=2)[0]

    def both(x):
        value, slope = ng.value_and_grad(function)(x)
        return slope, value

    assert ng.value_and_grad(both, has_aux=True, opt_level=opt_level)(np.float64(3)) == ((216, 162), 216)
    assert next(counter) == 3
