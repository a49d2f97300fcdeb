"""The search is complete: none of its rules prunes the last way to fit, however it is steered."""

import itertools
import random

from hypothesis import given
from hypothesis import strategies as st

from nbgraph.memory import plan
from nbgraph.memory.checker import check_plan
from nbgraph.memory.search import Search, in_sections

# Hypothesis's own draws are too plain to need any backtracking, so it only gives the seed.
generators = st.integers(0, 2**32).map(random.Random)


def meet(one, other):
    return one[0] < other[1] and other[0] < one[1]


def packed(generator, times, height):
    """Buffers that are known to fit the height, as they were laid in it, with a few holes between them."""
    skyline, buffers = [0] * times, []
    while (level := min(skyline)) < height:
        start = skyline.index(level)
        room = len(list(itertools.takewhile(level.__eq__, skyline[start:])))
        end, size = start + generator.randint(1, min(room, 4)), generator.randint(1, min(height - level, 5))
        skyline[start:end] = [level + size] * (end - start)
        if not buffers or generator.random() < 0.85:
            buffers.append((start, end, size))
    return sorted(buffers)


def crowded(generator, times, load):
    """Buffers with the same load at every time, which need not fit in it."""
    buffers = []
    for now in range(times):
        while free := load - sum(size for _, end, size in buffers if end > now):
            buffers.append((now, min(now + generator.randint(1, 3), times), generator.randint(1, min(free, 3))))
    return buffers


def fits_by_brute_force(buffers, capacity, offsets=()):
    if len(offsets) == len(buffers):
        return True
    buffer = buffers[len(offsets)]
    taken = {
        byte
        for other, offset in zip(buffers, offsets, strict=False)
        if meet(buffer, other)
        for byte in range(offset, offset + other[2])
    }
    return any(
        taken.isdisjoint(range(offset, offset + buffer[2]))
        and fits_by_brute_force(buffers, capacity, (*offsets, offset))
        for offset in range(capacity - buffer[2] + 1)
    )


def fits(buffers, capacity, generator):
    urgency = [generator.random() for _ in buffers]
    steps = Search(in_sections(buffers)).fit(capacity, urgency, by_scarcity=generator.random() < 0.5)
    try:
        while True:
            next(steps)
    except StopIteration as end:
        if end.value is not None:
            check_plan(buffers, end.value, capacity, 1)
        return end.value is not None


@given(generators)
def test_sections_keep_which_buffers_meet(generator):
    starts = [generator.randint(-9, 9) for _ in range(12)]
    buffers = [(start, start + generator.randint(1, 6), 1) for start in starts]
    for (one, coarse), (other, other_coarse) in itertools.combinations(
        zip(buffers, in_sections(buffers), strict=True), 2
    ):
        assert meet(one, other) == meet(coarse, other_coarse)


@given(generators)
def test_what_was_packed_is_packed_again(generator):
    for _ in range(4):
        assert fits(packed(generator, 8, 10), 10, generator)


@given(generators)
def test_the_search_agrees_with_brute_force(generator):
    for _ in range(4):
        buffers = crowded(generator, 9, 4)
        assert fits(buffers, 4, generator) == fits_by_brute_force(buffers, 4)


@given(generators)
def test_a_search_with_time_to_spare_ends_at_the_least_arena(generator):
    buffers = crowded(generator, 12, 4)
    least = next(capacity for capacity in itertools.count(4) if fits_by_brute_force(buffers, capacity))
    assert plan(buffers, 1, search_seconds=60).arena_bytes == least
