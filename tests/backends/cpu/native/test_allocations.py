import numpy as np
import pytest

from bench.allocations import count_allocations
from nbgraph.backends.cpu.native import Apart, Frames, GlobalBinding, NumberPattern, Region
from tests.backends.cpu.native.kernels import addition, echo, entry_with, like, record, variant
from tests.backends.cpu.native.test_callables import Function

A, B, OUT = np.ones(4), np.ones(4), np.zeros(4)


def adding_entry(wait=None, **options):
    """Ready for `function(A, b=B, out=OUT)`, which has not been called yet."""
    recording, apart = addition(4, arena_bytes=1000, **options), (Apart([Region(1, 0, 32)], [Region(3, 0, 32)]),)
    patterns = like(A), like(B), like(OUT, writeable=True)
    installed = variant(recording, *patterns, keywords=("b", "out"), gives_results=True, apart=apart)
    entry = entry_with(installed, frames=Frames(before_waiting=wait))
    entry.watch([GlobalBinding(globals(), "A", A)])
    entry.frames.reserve(recording.arena_bytes)
    entry.prepare(recording)
    OUT.fill(0)
    return entry


def test_the_counter_sees_what_is_freed_at_once_and_nothing_of_its_own():
    assert count_allocations(len, ("text",), {}, 1000) == 0
    assert count_allocations(object, (), {}, 1000) == 1000
    assert count_allocations(lambda x: (x, x), (), {"x": 1}, 1000) >= 1
    assert count_allocations(np.empty, (3,), {}, 1000) >= 1000
    with pytest.raises(ZeroDivisionError):
        count_allocations(divmod, (1, 0), {}, 1000)


@pytest.mark.parametrize("wait", [None, print])
@pytest.mark.parametrize("wrap", [lambda function: function, Function])
def test_calls_with_a_given_result_allocate_nothing_from_the_first_on(wrap, wait):
    assert count_allocations(wrap(adding_entry(wait).function), (A,), {"b": B, "out": OUT}, 100_000) == 0
    assert OUT.tolist() == [2] * 4


def test_nor_do_calls_that_release_the_gil_and_share_their_steps():
    entry = adding_entry(print, grain=1, threads=2, releases_gil=True)
    assert count_allocations(entry.function, (A,), {"b": B, "out": OUT}, 1000) == 0
    assert OUT.tolist() == [2] * 4


def test_nor_does_a_change_of_variant():
    entry = adding_entry()
    entry.install(variant(record(held=[A] * 50), NumberPattern(int)))
    entry.install(echo())
    for _ in range(2):
        assert entry.function(1) == ()
        assert count_allocations(entry.function, (A,), {"b": B, "out": OUT}, 1) == 0


def test_a_builtin_in_an_ordinary_slot_does_allocate():
    class Slotted:
        __slots__ = ("__call__",)

    function = Slotted()
    function.__call__ = adding_entry().function
    assert count_allocations(function, (A,), {"b": B, "out": OUT}, 1000) >= 1000
