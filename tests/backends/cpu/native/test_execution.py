import contextlib
import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

from nbgraph.backends.cpu.native import (
    DictPattern,
    Entry,
    Frames,
    GlobalBinding,
    HostCall,
    NumberPattern,
    Result,
    SequencePattern,
    StaticPattern,
    aligned_bytes,
)
from nbgraph.errors import InternalError, OutOfMemoryError
from nbgraph.memory.layout import Layout
from tests.backends.cpu.native.kernels import MISSED, addition, entry_with, kernel, like, record, result, variant


def run(recording, *inputs):
    return entry_with().run(recording, inputs)


def counting_frames():
    sizes = []
    return Frames(lambda nbytes: sizes.append(nbytes) or aligned_bytes(nbytes)), sizes


def test_bases_are_the_arena_the_inputs_the_held_arrays_and_the_results():
    given, held = np.arange(4.0), np.full(4, 10.0)
    steps = kernel("add", 1, 2, 0, tasks=4), kernel("add", 0, 1, 4, tasks=4), kernel("add", 0, 0, 3, tasks=4)
    recording = record(*steps, arena_bytes=32, held=[held], results=[result(4), result(4)])
    first, second = run(recording, given)
    assert (first.tolist(), second.tolist()) == ([20, 22, 24, 26], [10, 12, 14, 16])
    held[:] = 0
    assert run(recording, given)[1].tolist() == [0, 2, 4, 6]
    assert second.tolist() == [10, 12, 14, 16]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.1, np.float64(0.1)),
        (-3, np.int64(-3)),
        (2**64 - 1, np.uint64(2**64 - 1)),
        (2**70 + 5, np.int64(5)),
        (True, np.int64(1)),
        *((scalar, scalar) for scalar in (np.True_, np.int8(-2), np.uint16(9), np.float32(0.1), np.float64(0.1))),
        (np.array(7, "int32"), np.int32(7)),
        (np.arange(5)[::-1], np.int64(4)),
        (np.ma.arange(3, 5), np.int64(3)),
    ],
)
def test_a_kernel_finds_each_kind_of_input_at_its_base(value, expected):
    scalar = Result(Layout((), dtype=expected.dtype), as_scalar=True)
    copied = run(record(kernel("copy", 1, 2, 0, tasks=expected.itemsize), results=[scalar], returns="single"), value)
    assert type(copied) is type(expected)
    assert copied == expected


@pytest.mark.parametrize("size", [3, 300])
def test_results_have_their_layout_and_are_writeable(size):
    model = np.empty((size, 4, size), "float32").transpose(2, 0, 1)
    layouts = Layout.of(model), Layout.of(np.empty((size, size), order="F")), Layout(()), Layout((0, size))
    arrays = run(record(results=map(Result, layouts)))
    for array, layout in zip(arrays, layouts, strict=True):
        assert type(array) is np.ndarray
        assert (array.shape, array.dtype) == (layout.shape, layout.dtype)
        assert array.strides == layout.strides or array.size == 0
        assert array.flags.writeable and array.flags.aligned
    assert [(array.flags.c_contiguous, array.flags.f_contiguous) for array in arrays[:2]] == [(0, 0), (0, 1)]


def test_host_calls_see_the_owners_between_kernels():
    given, held, seen = np.ones(2), np.zeros(1), []

    def look(owners):
        seen.append((owners, owners[0][:16].view(float).tolist()))

    steps = kernel("add", 1, 1, 0, tasks=2), HostCall(look), kernel("add", 0, 1, 0, tasks=2), HostCall(look)
    (returned,) = run(record(*steps, arena_bytes=16, held=[held], results=[result(1)], releases_gil=True), given, 5)
    assert [contents for _, contents in seen] == [[2, 2], [3, 3]]
    arena, *others = seen[0][0]
    assert (arena.dtype, arena.ctypes.data % 64) == (np.uint8, 0)
    assert [*map(id, others)] == [id(given), id(5), id(held), id(returned)]


def test_a_scalar_result_is_an_array_for_the_steps_and_a_scalar_afterwards():
    step = HostCall(lambda owners: owners[1].fill(2))
    recording = record(step, results=[Result(Layout(()), as_scalar=True)], returns=lambda owners: {"sum": owners[1]})
    assert repr(run(recording)) == "{'sum': np.float64(2.0)}"


@pytest.mark.parametrize("releases_gil", [False, True])
def test_kernels_hold_the_gil_unless_the_recording_releases_it(releases_gil):
    steps = kernel("holds_gil", 1), HostCall(len), kernel("holds_gil", 2)
    held = run(record(*steps, results=[result(dtype=int)] * 2, releases_gil=releases_gil))
    assert [*map(bool, held)] == [not releases_gil] * 2


@pytest.mark.parametrize("releases_gil", [False, True])
@pytest.mark.parametrize(
    ("step", "error"),
    [(lambda: HostCall(lambda owners: 1 / 0), ZeroDivisionError), (lambda: kernel("fail", 0, -7), InternalError)],
)
def test_a_failing_step_ends_the_call_and_returns_its_arena(step, error, releases_gil):
    (frames, sizes), counts = counting_frames(), np.zeros(1, int)
    recording = record(kernel("count", 1), step(), kernel("count", 1), held=[counts], releases_gil=releases_gil)
    function = entry_with(variant(recording), frames=frames).function
    for _ in range(3):
        with pytest.raises(error):
            function()
    assert (counts[0], len(sizes)) == (3, 1)


def test_an_arena_grows_to_the_largest_need_and_is_shared():
    frames, sizes = counting_frames()
    for nbytes in (100, 100, 50, 300, 100, 300):
        entry_with(frames=frames).run(record(arena_bytes=nbytes), ())
    assert sizes == [100, 300]
    assert len(frames.idle) == 1


def test_a_nested_call_has_an_arena_of_its_own():
    def descend(owners):
        arena, depth = owners
        arena[0] = depth
        if depth:
            entry.function(depth - 1)
        assert arena[0] == depth

    frames, sizes = counting_frames()
    entry = entry_with(variant(record(HostCall(descend), arena_bytes=1), NumberPattern(int)), frames=frames)
    entry.function(3)
    entry.function(3)
    assert sizes == [1] * 4


def test_a_callback_may_remove_the_variant_that_runs_it():
    def forget(_):
        entry.clear()
        gc.collect()
        return [np.full(size, -1) for size in range(200)]

    steps = HostCall(forget), kernel("add", 1, 1, 2, tasks=3)
    entry = entry_with(variant(record(*steps, held=[np.ones(3)], results=[result(3)], returns="single")))
    del steps
    assert entry.function().tolist() == [2, 2, 2]
    assert entry.function() == MISSED


@pytest.mark.parametrize("nbytes", [2**60, 2**70])
def test_what_does_not_fit_in_memory_is_an_error(nbytes):
    with pytest.raises(OutOfMemoryError):
        run(record(arena_bytes=nbytes))
    with pytest.raises(OutOfMemoryError):
        run(record(results=[result(1), result(nbytes, dtype="uint8")]))


@pytest.mark.parametrize(
    "allocate", [bytearray, np.zeros, lambda n: aligned_bytes(n - 1), lambda n: aligned_bytes(n + 1)[1:]]
)
def test_an_unfit_arena_is_refused(allocate):
    with pytest.raises(InternalError, match="arena"):
        entry_with(frames=Frames(allocate)).run(record(arena_bytes=64), ())


def test_malformed_recordings_are_refused():
    for recording in (record(returns="single"), record(results=[Result(Layout((3,), (16,)))])):
        with pytest.raises(InternalError):
            run(recording)
    with pytest.raises(InternalError, match="not str"):
        run(record(), "text")


def test_latest_names_the_last_run_and_its_bases():
    a, b, recording = np.ones(3), np.ones(3), addition(3)
    installed = variant(recording, like(a), like(b))
    entry = entry_with(installed)
    assert entry.latest is None
    total = entry.function(a, b)
    assert entry.latest == (recording, tuple(array.ctypes.data for array in (*entry.frames.idle, a, b, total)))
    entry.run(other := record(), [b])
    assert entry.latest == (other, (entry.frames.idle[0].ctypes.data, b.ctypes.data))
    entry.function(a, b)
    entry.remove(installed)
    assert entry.latest is None


def test_a_function_outlives_its_entry():
    a = np.ones(3)
    function = entry_with(variant(addition(3), like(a), like(a))).function
    gc.collect()
    assert (function(a, a).tolist(), function()) == ([2, 2, 2], MISSED)


def test_a_removed_variant_is_freed_at_once():
    installed = variant(record(held=[np.ones(3)]))
    entry, held = entry_with(installed), weakref.ref(installed.recording.held[0])
    entry.function()
    entry.remove(installed)
    del installed
    assert held() is None


def test_an_entry_in_a_cycle_is_collected():
    class Function:
        def __init__(self):
            self.entry = Entry(self.method)
            self.entry.install(variant(record(HostCall(self.method)), prelude=self.method))
            self.entry.watch([GlobalBinding({"self": self}, "self", self)])
            self.entry.function()
            self.entry.run(record(returns=self.method), ())

        def method(self, *_):
            return ()

    function = weakref.ref(Function())
    gc.collect()
    assert function() is None


def test_no_way_through_a_call_leaks():
    array, held, number, key, dtype = np.ones(2), np.ones(2), float("0.5"), "".join("key"), np.dtype(">i2")
    numbers = (number,)
    results = [Result(Layout((), dtype=dtype), as_scalar=True), result(2, dtype=dtype), result(2**18, dtype=dtype)]
    nested = DictPattern((StaticPattern(str, "key"),), (SequencePattern(list, (like(array), NumberPattern(float))),))
    endings = [
        (record(HostCall(lambda owners: array), held=[held], results=results), None),
        (record(results=results, returns=list), lambda _: numbers),
        (record(results=results[1:2], returns="single"), None),
        (record(HostCall(int), results=results), None),
        (record(kernel("fail", 0, 1), results=results), None),
        (record(results=[*results, result(2**50)]), None),
        (record(results=results, returns=int), None),
        (record(), lambda _: None),
        (record(), lambda _: array),
    ]
    entry = entry_with(
        *(
            variant(recording, nested, StaticPattern(int, ending), keywords=("ending",), prelude=prelude)
            for ending, (recording, prelude) in enumerate(endings)
        )
    )

    def call_each(times):
        for ending in [*range(len(endings) + 1)] * times:
            with contextlib.suppress(TypeError, InternalError, OutOfMemoryError):
                entry.function({key: [array, number]}, ending=ending)
        gc.collect()
        counts = [sys.getrefcount(each) for each in (array, held, number, key, dtype, numbers, *entry.frames.idle)]
        # NumPy reports even a failed allocation, to a domain of its own.
        traces = tracemalloc.take_snapshot().traces
        return counts, sum(trace.size for trace in traces if trace.size < 2**50)

    tracemalloc.start()
    try:
        (counts_before, bytes_before), (counts_after, bytes_after) = call_each(20), call_each(500)
    finally:
        tracemalloc.stop()
    assert counts_after == counts_before
    assert bytes_after - bytes_before < 500 * 16
