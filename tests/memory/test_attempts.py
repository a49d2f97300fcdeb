"""What the planner finds beyond its greedy placements, and when it stops."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest

from nbgraph.memory import attempts, plan

# Five bytes are live at every time, and yet no arena of five holds them.
AWKWARD = [(0, 2, 3), (0, 1, 2), (1, 4, 1), (1, 3, 1), (2, 5, 2), (2, 4, 1), (3, 5, 1), (4, 7, 2), (5, 8, 3)]


def tiling(seed, times, height):
    """Buffers that fill a rectangle with no hole, so the bound can be met, but only just."""
    generator, skyline, buffers = random.Random(seed), [0] * times, []
    while (level := min(skyline)) < height:
        start = skyline.index(level)
        room = len(list(itertools.takewhile(level.__eq__, skyline[start:])))
        end, size = start + generator.randint(1, room), min(generator.randint(1, height // 4), height - level)
        skyline[start:end] = [level + size] * (end - start)
        buffers.append((start, end, size))
    generator.shuffle(buffers)
    return buffers


def scattered(count, longest):
    generator = random.Random(0)
    return [(time, time + generator.randint(1, longest), generator.randint(1, 999)) for time in range(count)]


def greedy_arena(buffers):
    return min(attempts._greedy(dict(enumerate(buffers)), heuristic).height for heuristic in attempts._HEURISTICS)


@pytest.fixture
def clock(monkeypatch):
    """A second passes at each reading, so `search_seconds` counts moves. Gives the time that has passed."""
    ticks = itertools.count(1e10)  # too late for a float32 to count seconds
    monkeypatch.setattr(attempts, "time", SimpleNamespace(monotonic=ticks.__next__))
    return lambda: next(ticks) - 1e10


def test_the_default_finds_what_no_greedy_placement_does():
    buffers = tiling(101, 12, 100)
    assert greedy_arena(buffers) > 105
    assert plan(buffers, 1).arena_bytes == 100


def test_a_search_finds_what_the_default_does_not(clock):
    buffers = tiling(29, 30, 100)
    assert plan(buffers, 1).arena_bytes > 100
    assert plan(buffers, 1, search_seconds=20_000).arena_bytes == 100
    assert clock() < 20_000


def test_the_default_does_not_depend_on_the_clock_or_on_the_global_generator(request):
    buffers = scattered(100, 100)
    first, state = plan(buffers, 1), random.getstate()
    assert first.arena_bytes < greedy_arena(buffers)
    request.getfixturevalue("clock")
    assert plan(buffers, 1) == first
    assert random.getstate() == state


@pytest.mark.parametrize("unit", [1, 64, 2**56])
def test_a_search_ends_once_it_has_proved_that_the_bound_cannot_be_met(clock, unit):
    result = plan([(start, end, size * unit) for start, end, size in AWKWARD], 1, search_seconds=1_000)
    assert (result.lower_bound_bytes, result.arena_bytes) == (5 * unit, 6 * unit)
    assert clock() < 1_000


@pytest.mark.parametrize("seconds", [100, np.float32(100)])
def test_a_search_ends_when_its_time_is_up(clock, seconds):
    result = plan(scattered(300, 60), 1, search_seconds=seconds)
    assert result.arena_bytes > result.lower_bound_bytes
    assert 100 <= clock() <= 102


def test_groups_that_never_meet_are_each_made_low_enough(clock):
    parts = [tiling(seed, 12, 100) for seed in range(20)]
    buffers = [(start + 12 * at, end + 12 * at, size) for at, part in enumerate(parts) for start, end, size in part]
    assert plan(buffers, 1, search_seconds=20_000).arena_bytes == 100


@pytest.mark.parametrize(("count", "scale"), [(2_001, 1), (100, 2**70 + 1)], ids=["too many", "too large"])
def test_buffers_that_the_search_cannot_take_are_improved_by_climbing(clock, count, scale):
    buffers = [(start, end, size * scale + 1) for start, end, size in scattered(count, 40)]
    assert plan(buffers, 1, search_seconds=30).arena_bytes < greedy_arena(buffers)


def test_times_may_be_of_any_size():
    buffers = [((start - 6) * 10**400, (end - 6) * 10**400, size) for start, end, size in tiling(101, 12, 100)]
    assert plan(buffers, 1).arena_bytes == 100
