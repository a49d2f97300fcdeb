import concurrent.futures
import gc
import os
import time
import weakref

import pytest

from nbgraph.backends.cpu.native import Frames, HostCall, aligned_bytes
from nbgraph.errors import InternalError, OutOfMemoryError
from tests.backends.cpu.native.kernels import entry_with, kernel, record, result, variant
from tests.backends.cpu.native.test_threads import run_script


def taking_turns():
    def refuse_reentry():
        if frames.in_call:
            raise RecursionError("re-entered")

    sizes = []
    frames = Frames(lambda nbytes: sizes.append(nbytes) or aligned_bytes(nbytes), before_waiting=refuse_reentry)
    return frames, sizes


def test_entries_take_turns_on_one_arena():
    def work(owners):
        arena, number = owners
        arena[0] = number
        time.sleep(0.0002)
        assert arena[0] == number and frames.lock.locked() and frames.in_call

    def call(number):
        entry_with(frames=frames).run(record(HostCall(work), arena_bytes=64 * (1 + number % 3)), [number])

    frames, sizes = taking_turns()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(100)))
    assert sizes == sorted(set(sizes))
    assert [arena.size for arena in frames.idle] == [frames.nbytes] == [192]
    assert not frames.lock.locked() and not frames.in_call


def test_waiting_is_announced_only_if_the_lock_is_taken_and_a_refusal_leaves_the_lock_alone():
    frames = Frames(before_waiting=lambda: 1 / 0)
    function = entry_with(variant(record()), frames=frames).function
    assert function() == ()
    with frames.lock:
        with pytest.raises(ZeroDivisionError):
            function()
        assert frames.lock.locked()
    assert function() == ()


@pytest.mark.parametrize(
    ("recording", "error"),
    [
        (lambda entry: record(HostCall(lambda owners: entry.run(record(), ()))), RecursionError),
        (lambda entry: record(HostCall(lambda owners: entry.frames.reserve(1))), RecursionError),
        (lambda entry: record(kernel("fail", 0, 1), releases_gil=True), InternalError),
        (lambda entry: record(arena_bytes=2**60), OutOfMemoryError),
        (lambda entry: record(results=[result(2**50)]), OutOfMemoryError),
        (lambda entry: record(returns=int), TypeError),
    ],
)
def test_an_error_releases_the_lock_and_keeps_the_arena(recording, error):
    frames, _ = taking_turns()
    frames.reserve(100)
    entry, (arena,) = entry_with(frames=frames), frames.idle
    with pytest.raises(error):
        entry.run(recording(entry), ())
    assert not frames.lock.locked() and not frames.in_call
    assert ([*map(id, frames.idle)], frames.nbytes) == ([id(arena)], 100)


@pytest.mark.parametrize("wait", [None, print])
def test_no_call_allocates_an_arena_that_was_reserved(wait):
    sizes = []
    frames = Frames(lambda nbytes: sizes.append(nbytes) or aligned_bytes(nbytes), before_waiting=wait)
    assert frames.nbytes == 0
    for nbytes in (0, 100, 10_000, 50):
        frames.reserve(nbytes)
    entry_with(frames=frames).run(record(arena_bytes=10_000), ())
    assert (sizes, frames.nbytes, len(frames.idle)) == ([0, 100, 10_000], 10_000, 1)


def test_frames_that_take_turns_are_collected():
    frames = weakref.ref(entry_with(frames=taking_turns()[0]).frames)
    gc.collect()
    assert frames() is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_takes_over_from_other_threads_but_keeps_its_own_turn():
    output = run_script(
        """
        from tests.backends.cpu.native.test_turns import taking_turns
        frames, sizes = taking_turns()
        entry, inside, done = entry_with(frames=frames), threading.Event(), threading.Event()
        recording = record(HostCall(lambda owners: (inside.set(), done.wait())), arena_bytes=64)
        threading.Thread(target=entry.run, args=(recording, ())).start()
        inside.wait()
        if os.fork() == 0:
            print(frames.lock.locked() or entry.run(record(arena_bytes=64), ()), sizes, flush=True)
            os._exit(0)
        os.wait()
        done.set()
        child, locked = entry.run(record(returns=lambda owners: (os.fork(), frames.lock.locked())), ())
        if child == 0:
            print(locked, frames.lock.locked(), len(frames.idle), flush=True)
            os._exit(0)
        os.wait()
        """
    )
    assert output == ["()", "[64]", "True", "False", "1"]


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
def test_prepare_starts_the_threads_that_a_recording_needs():
    output = run_script(
        """
        entry, recording = entry_with(), record(kernel("count", 0, tasks=3, grain=1), arena_bytes=24, threads=8)
        before = len(os.listdir("/proc/self/task"))
        for action in (lambda: entry.prepare(recording), lambda: entry.run(recording, ())):
            action()
            print(len(os.listdir("/proc/self/task")) - before)
        """
    )
    assert output == ["2", "2"]
