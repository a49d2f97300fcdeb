"""Which kernels become one, and that those which must not, do not."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_same_trees, noise


def compiled(function, *shapes):
    ours, theirs = ([noise(*shape, seed=seed) for seed, shape in enumerate(shapes)] for _ in range(2))
    jitted = ng.jit(function)
    assert_same_trees((jitted(*ours), ours), (function(*theirs), theirs))
    return jitted.compile(*ours)


def nests(executable):
    return [nest for step in executable.sequence for nest in step.nests]


def test_results_that_share_costly_work_are_one_kernel_with_no_temporary():
    def both(x):
        root = np.sqrt(abs(x)) / 3
        return root + 1, root * x

    executable = compiled(both, (301, 70))
    assert (len(executable.sequence), executable.plan.arena_bytes) == (1, 0)
    assert len(executable.sequence[0].outputs) == 2


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reductions_of_one_array_read_it_once(axis):
    executable = compiled(lambda x: (x.min(axis), x.max(axis), x.argmax(axis)), (3001, 37))
    assert len(executable.sequence) == 1


@pytest.mark.parametrize("axis", [None, 1])
def test_a_result_is_stored_on_the_way_to_its_reduction(axis):
    def both(x):
        y = abs(x) * 3
        return y, y.max(axis)

    assert len(compiled(both, (3001, 37)).sequence) == 1


def test_a_row_has_results_before_between_and_after_its_reductions():
    def parts(x):
        doubled = 2 * x
        top = doubled.max(1, keepdims=True)
        shifted = doubled - top
        return doubled, top, shifted, shifted / shifted.min(1, keepdims=True)

    assert len(compiled(parts, (301, 37)).sequence) == 1


def test_a_product_may_have_two_results():
    """Whole numbers make the sums exact, whether or not the processor fuses a multiplication with an addition."""

    def layer(x, w):
        z = x @ w
        return z, np.maximum(z, 0)

    x, w = np.rint(99 * noise(40, 30)), np.rint(99 * noise(30, 50, seed=1))
    jitted = ng.jit(layer)
    assert_behaves_like(jitted, layer, x, w)
    assert len(jitted.compile(x, w).sequence) == 1


def test_the_channels_of_a_stack_are_one_nest():
    def rotated(p):
        q = np.stack([p[:, 1] * p[:, 2], p[:, 2] - p[:, 0], p[:, 0] + 1], axis=1)
        return q, q + p

    (nest,) = nests(compiled(rotated, (5001, 3)))
    assert (nest.extents, len(nest.stores)) == ((5001,), 6)


def test_arguments_that_are_updated_from_each_other_take_one_pass():
    def leapfrog(x, v):
        v -= 0.1 * x
        x += 0.1 * v

    executable = compiled(leapfrog, (5001,), (5001,))
    assert (len(executable.sequence), executable.plan.arena_bytes) == (1, 0)


def shifted(x):
    y = np.sqrt(abs(x))
    return y, y[::-1] + x


def transposed(x):
    y = np.sqrt(abs(x))
    return y, y.T + x


def through_a_total(x):
    y = np.sqrt(abs(x))
    return y, y - y.max()


def written_under_a_reader(x):
    before = x[::-1] * 2
    x += 1
    return before


@pytest.mark.parametrize("function", [shifted, transposed, through_a_total, written_under_a_reader])
def test_what_needs_other_elements_waits_for_them(function):
    assert len(compiled(function, (301, 301)).sequence) > 1
