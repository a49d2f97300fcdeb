"""Compiling grows in proportion to the graph, as Python's calls count it, where pairs of arrays might be compared."""

import pytest

from bench.scaling import SHAPES, calls_in


@pytest.mark.parametrize("shape", ["updates", "returned_numbers", "by_hand"])
def test_three_times_the_operators_take_three_times_the_calls(shape):
    small, large = SHAPES[shape](300), SHAPES[shape](900)
    small(), large()  # so that every kernel is at hand
    assert calls_in(large) < 3.3 * calls_in(small)
