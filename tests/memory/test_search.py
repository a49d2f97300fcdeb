"""The edges of the rule that fills a valley. Whole problems hardly ever depend on them, having other solutions."""

import numpy as np

from nbgraph.memory.search import Search, _Period

CAPACITY = 100


def filled_under_a_ledge(size):
    """A buffer is postponed at 0, beside a wall of 2 over which a ledge will reach. Lows count in halves."""
    search = Search([(0, 1, 2), (0, 2, 1), (1, 2, size)])
    start = _Period(0, 2, np.zeros(3, np.int64), search._waiting)
    period = search._postponed(2, 0, search._laid(0, 0, start, CAPACITY))
    valley = search._tightest_valley(period, CAPACITY)
    return search._filled(valley, period, search._lying_in(valley, period))


def test_a_valley_is_not_wasted_if_a_buffer_would_just_fit_in_it():
    assert filled_under_a_ledge(2) is None


def test_a_buffer_that_is_just_too_large_for_a_valley_is_postponed_at_its_wall():
    assert filled_under_a_ledge(3).lows.tolist() == [CAPACITY, 4, 5]
