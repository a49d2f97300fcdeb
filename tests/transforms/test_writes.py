import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same, noise


def steps_of(function, *arrays):
    """The steps, once the function has been seen to do what NumPy does."""
    ours, theirs = [[array.copy("K") for array in arrays] for _ in range(2)]
    compiled = ng.jit(function)
    for got, want in zip([compiled(*ours), *ours], [function(*theirs), *theirs], strict=True):
        assert_same(got, want)
    return compiled.compile(*arrays).sequence


def test_updates_of_one_place_are_one_pass():
    def update(x, y):
        x[1:] += y[1:]
        x[1:] *= 2
        np.sqrt(abs(x[1:]), out=x[1:])
        return x

    assert len(steps_of(update, noise(50), noise(50, seed=1))) == 1


def test_a_write_that_another_place_sees_stays():
    def update(x):
        x[1:] += 1
        total = x[:-1] * 2
        x[1:] = 0
        return total

    assert len(steps_of(update, noise(50))) == 3


@pytest.mark.parametrize("start", [np.copy, np.zeros_like, np.negative])
@pytest.mark.parametrize("order", "CF")
def test_a_new_array_with_a_large_part_assigned_is_written_once(start, order):
    def smoothed(x):
        new = start(x)
        new[1:-1, 2:] = x[:-2, 2:] + x[2:, :-2]
        return new

    assert len(steps_of(smoothed, noise(70, 81).copy(order))) == 1


@pytest.mark.parametrize("shape", [(5000,), (70, 81), (20, 21, 22)])
def test_sweeps_of_a_stencil_go_from_buffer_to_buffer(shape):
    inner, before, after = ((part,) * len(shape) for part in (slice(1, -1), slice(-2), slice(2, None)))

    def sweeps(x):
        for _ in range(6):
            x[inner] = 0.5 * (x[before] + x[after])
        return x

    assert len(steps_of(sweeps, noise(*shape))) <= 7


def test_a_large_write_that_is_safe_in_place_takes_no_buffer():
    def scaled(x, y):
        x[1:-1, 1:-1] = x[1:-1, 1:-1] * y[2:, 2:] - x[0, 1:-1]

    assert ng.jit(scaled).compile(noise(70, 81), noise(70, 81)).plan.arena_bytes == 0
