"""Plans against brute force, which paints every byte at every time and shares no code with the checker."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgraph import testing
from nbgraph.errors import InternalError
from nbgraph.memory import plan
from nbgraph.memory.checker import check_plan
from nbgraph.memory.placement import as_they_come, first_fit, lowest_first

alignments = st.sampled_from([1, 2, 16, 64])


def lifetimes_with(shortest, sizes, most=30):
    def lifetime(start, length, size):
        return start, start + length, size

    return st.lists(st.builds(lifetime, st.integers(-3, 12), st.integers(shortest, 8), sizes), max_size=most)


any_lifetimes = testing.lifetimes()


def shares_a_byte(lifetimes, offsets):
    for time in {start for start, _, _ in lifetimes}:
        painted = [
            byte
            for (start, end, size), offset in zip(lifetimes, offsets, strict=True)
            if start <= time < end
            for byte in range(offset, offset + size)
        ]
        if len(set(painted)) < len(painted):
            return True
    return False


def rounded_up(size, alignment):
    return (size + alignment - 1) // alignment * alignment


@given(any_lifetimes, alignments)
def test_no_two_live_buffers_share_a_byte(lifetimes, alignment):
    assert not shares_a_byte(lifetimes, plan(lifetimes, alignment).offsets)


@given(any_lifetimes, alignments)
def test_every_buffer_is_aligned_and_inside_the_arena(lifetimes, alignment):
    result = plan(lifetimes, alignment)
    for (_, _, size), offset in zip(lifetimes, result.offsets, strict=True):
        assert offset % alignment == 0
        assert 0 <= offset <= result.arena_bytes - size


@given(any_lifetimes, alignments)
def test_the_arena_lies_between_the_peak_of_live_bytes_and_their_total(lifetimes, alignment):
    result = plan(lifetimes, alignment)
    peak = max(
        sum(rounded_up(size, alignment) for start, end, size in lifetimes if start <= time < end)
        for time in range(-3, 21)
    )
    assert result.lower_bound_bytes == peak
    assert result.unshared_bytes == sum(rounded_up(size, alignment) for _, _, size in lifetimes)
    assert result.lower_bound_bytes <= result.arena_bytes <= result.unshared_bytes


@given(lifetimes_with(1, st.just(64)))
def test_buffers_of_one_size_meet_the_bound(lifetimes):
    result = plan(lifetimes)
    assert result.arena_bytes == result.lower_bound_bytes


@given(any_lifetimes, alignments)
def test_a_plan_depends_on_the_numbers_alone(lifetimes, alignment):
    assert plan(lifetimes, alignment) == plan(iter(np.array(lifetimes, np.int16)), np.int64(alignment))


@given(any_lifetimes)
def test_searching_never_gives_a_larger_arena(lifetimes):
    searched = plan(lifetimes, 1, search_seconds=0.002)
    assert searched.arena_bytes <= plan(lifetimes, 1).arena_bytes
    assert not shares_a_byte(lifetimes, searched.offsets)


@pytest.mark.parametrize("placement", [first_fit, lowest_first, as_they_come])
@given(lifetimes_with(1, st.integers(1, 50)).filter(len))
def test_each_placement_is_safe_in_any_order(placement, lifetimes):
    offsets = placement(lifetimes)
    assert min(offsets) == 0
    assert not shares_a_byte(lifetimes, offsets)


@given(lifetimes_with(0, st.integers(0, 12), most=8), st.data())
def test_the_checker_objects_exactly_when_a_byte_is_shared(lifetimes, data):
    offsets = [data.draw(st.integers(0, 30)) for _ in lifetimes]
    if shares_a_byte(lifetimes, offsets):
        with pytest.raises(InternalError, match="to both buffers"):
            check_plan(lifetimes, offsets, 42, 1)
    else:
        check_plan(lifetimes, offsets, 42, 1)
