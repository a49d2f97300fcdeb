"""The planner's edge cases and its refusals."""

import math
import random

import pytest

from nbgraph.errors import LayoutError
from nbgraph.memory import Plan, plan


def test_no_buffers_need_no_arena():
    assert plan([]) == Plan((), 0, 0, 0)


def test_a_buffer_may_be_born_at_the_time_when_another_dies():
    assert plan([(0, 1, 100), (1, 2, 100)]) == Plan((0, 0), 128, 128, 256)


def test_a_buffer_that_never_lives_still_fits_in_the_arena():
    assert plan([(3, 3, 100), (0, 5, 0)]) == Plan((0, 0), 128, 0, 128)


def test_sizes_do_not_overflow():
    assert plan([(0, 2, 2**63), (1, 3, 2**63)]).arena_bytes == 2**64


@pytest.mark.parametrize("count", [1_001, 20_001])
def test_a_program_too_long_for_the_quadratic_placements_is_still_planned_tightly(count):
    generator = random.Random(0)
    result = plan([(time, time + generator.randint(1, 9), generator.randint(1, 9_999)) for time in range(count)])
    assert result.arena_bytes <= 1.5 * result.lower_bound_bytes


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ((2, 1, 8), "ends before it starts"),
        ((0, 1, -8), "has a negative size"),
        ((0, 1), "must be three integers"),
        ((0, 1, 8, 8), "must be three integers"),
        ((0, 1, 8.0), "must be three integers"),
        (None, "must be three integers"),
    ],
)
def test_a_malformed_lifetime_is_named(entry, complaint):
    with pytest.raises(LayoutError, match=f"lifetime 1 {complaint}"):
        plan([(0, 1, 8), entry])


def test_lifetimes_must_be_iterable():
    with pytest.raises(LayoutError, match="iterable"):
        plan(3)


@pytest.mark.parametrize("alignment", [0, -64, 48, 64.0, None])
def test_an_alignment_must_be_a_power_of_two(alignment):
    with pytest.raises(LayoutError, match="power of two"):
        plan([], alignment)


@pytest.mark.parametrize("seconds", [-1, math.inf, math.nan, "1", None])
def test_a_search_must_be_of_finite_length(seconds):
    with pytest.raises(LayoutError, match="search_seconds"):
        plan([], search_seconds=seconds)
