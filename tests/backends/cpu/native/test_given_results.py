import sys

import numpy as np
import pytest

from nbgraph.backends.cpu.native import Apart, HostCall, NumberPattern, Region, Result, ScalarPattern, SequencePattern
from nbgraph.errors import InternalError
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import meetings
from tests.backends.cpu.native.kernels import MISSED, addition, echo, entry_with, kernel, like, record, result, variant

THREE = like(np.ones(3))


def test_a_given_result_is_written_and_returned():
    a, out = np.arange(3.0), np.zeros(3)
    entry = entry_with(variant(addition(3), THREE, THREE, THREE, keywords=("out",), gives_results=True))
    references = sys.getrefcount(out)
    assert entry.function(a, a, out=out) is out
    assert (out.tolist(), sys.getrefcount(out)) == ([0, 2, 4], references)
    assert entry.latest[1][1:] == (a.ctypes.data, a.ctypes.data, out.ctypes.data)


@pytest.mark.parametrize(("prelude", "numbers"), [(None, [1.5, 7]), (lambda x, n: (n, x, n), [7, 1.5, 7])])
def test_given_results_follow_the_numbers_and_the_held_arrays(prelude, numbers):
    a, held, first, second, seen = *np.zeros((4, 3)), []
    recording = record(HostCall(seen.extend), held=[held], results=[result(3)] * 2)
    patterns = NumberPattern(float), THREE, SequencePattern(tuple, (THREE, THREE)), NumberPattern(int)
    entry = entry_with(variant(recording, *patterns, prelude=prelude, gives_results=True))
    returned = entry.function(1.5, a, (first, second), 7)
    assert [*map(id, returned)] == [id(first), id(second)]
    assert [*map(id, seen[1:])] == [*map(id, (a, *numbers, held, first, second))]


def test_run_takes_results_too():
    a, out, recording = np.ones(3), np.zeros(3), addition(3)
    assert entry_with().run(recording, [a, a], [out]) is out
    assert out.tolist() == entry_with().run(recording, [a, a]).tolist() == [2, 2, 2]
    for results in ([], [out, out], [1.0]):
        with pytest.raises(InternalError, match="1 arrays"):
            entry_with().run(recording, [a, a], results)


def test_a_given_result_need_not_be_dense_and_never_becomes_a_scalar():
    given = np.zeros(()), np.zeros(6)[::-2]
    recording = record(results=[Result(Layout(()), as_scalar=True), Result(Layout.of(given[1]))])
    function = entry_with(variant(recording, *map(like, given), gives_results=True)).function
    assert [*map(id, function(*given))] == [*map(id, given)]
    with pytest.raises(InternalError, match="dense"):
        entry_with(variant(recording))


@pytest.mark.parametrize("patterns", [(), (THREE, ScalarPattern(np.float64))])
def test_a_signature_must_end_with_the_results_that_it_gives(patterns):
    with pytest.raises(InternalError, match="gives 1 results"):
        entry_with(variant(addition(3), *patterns, gives_results=True))


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize("writeable", [False, True])
def test_a_pattern_may_require_a_writeable_array(required, writeable):
    array = np.ones(3)
    array.flags.writeable = writeable
    assert (entry_with(echo(like(array, required))).function(array) is MISSED) == (required and not writeable)


@pytest.mark.parametrize("start", range(9))
@pytest.mark.parametrize("step", [1, -1])
def test_a_variant_applies_only_while_its_regions_are_apart(start, step):
    memory = np.zeros(11, int)
    a, out = memory[4:7][::step], memory[start : start + 3]
    apart = (Apart([Region(1, *Layout.of(a).span())], [Region(2, 0, 24)]),)
    recording = record(kernel("count", 2, tasks=3), results=[result(3, dtype=int)], returns="single")
    entry = entry_with(variant(recording, like(a), like(out), gives_results=True, apart=apart))
    meets = np.shares_memory(a, out)
    assert entry.function(a, out) is (MISSED if meets else out)
    assert (memory.sum(), entry.latest is None, len(entry.frames.idle)) == ((0, True, 0) if meets else (3, False, 1))


def test_every_pair_counts_and_another_variant_may_take_the_call():
    a, b, held = np.zeros((3, 3))
    apart = tuple(Apart([Region(base, 0, 24)], [Region(5, 0, 24)]) for base in (1, 2))
    recording = record(held=[held], returns=lambda owners: "apart")
    guarded = variant(recording, THREE, THREE, prelude=lambda: (1, 2), apart=apart)
    function = entry_with(guarded).function
    assert [function(a, b), function(held, b), function(a, held)] == ["apart", MISSED, MISSED]
    function = entry_with(variant(record(returns=lambda owners: "other"), THREE, THREE), guarded).function
    assert [function(a, b), function(a, held)] == ["apart", "other"]


@pytest.mark.parametrize("count", [2, 3, 7, 40])
def test_many_regions_are_apart_just_if_all_their_pairs_are(count):
    random, memory, verdicts = np.random.default_rng(count), np.zeros(2 * count**2 + 3), set()
    regions = [Region(base, 0, 24) for base in range(1, count + 1)]
    these, those = range(2 * count // 3), range(count // 3, count)
    apart = Apart(regions[: these.stop], regions[those.start :])
    function = entry_with(variant(record(), *[THREE] * count, apart=(apart,))).function
    for starts in random.integers(2 * count**2, size=(200, count)).tolist():
        pairs = {(a, b) for a in these for b in range(count) if a != b and abs(starts[a] - starts[b]) < 3}
        verdicts.add(meets := any(b in those for _, b in pairs))
        assert (function(*(memory[start : start + 3] for start in starts)) is MISSED) == meets
        assert sorted(meetings([(start, start + 3) for start in starts], these)) == sorted(pairs)
    assert verdicts == {False, True}


def test_an_empty_region_meets_nothing():
    a = np.ones(3)
    assert entry_with(echo(THREE, apart=(Apart([Region(1, 8, 8)], [Region(1, 0, 24)]),))).function(a) is not MISSED


@pytest.mark.parametrize("base", [-1, 0, 3, 4])
def test_a_region_of_the_arena_or_of_an_allocated_result_is_refused(base):
    a, apart = np.ones(3), (Apart([Region(1, 0, 8)], [Region(base, 0, 8)]),)
    with pytest.raises(InternalError, match="region"):
        entry_with(variant(addition(3), THREE, THREE, apart=apart)).function(a, a)
