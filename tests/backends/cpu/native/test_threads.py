import concurrent.futures
import os
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from nbgraph.backends.cpu.native import HostCall
from nbgraph.errors import InternalError
from tests.backends.cpu.native.kernels import MISSED, echo, entry_with, kernel, like, record, result, variant


def meeting(threads, name="meet"):
    """The threads that did a step which ends only if `threads` of them are inside it at once."""
    step = kernel(name, 1, 2, threads, tasks=threads, grain=1)
    recording = record(step, results=[result(threads, dtype="uint64")], returns="single", threads=threads)
    return entry_with().run(recording, [np.zeros(1, int)]).tolist()


def run_script(source):
    """The output of a fresh interpreter that has this module's names."""
    preamble = "from tests.backends.cpu.native.test_threads import *\n"
    command = [sys.executable, "-W", "ignore", "-c", preamble + textwrap.dedent(source)]
    root = Path(__file__).parents[4]
    return subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout.split()


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(("tasks", "grain"), [(0, 1), (1, 1), (2, 1), (7, 7), (8, 7), (1000, 1), (100_003, 64)])
def test_each_task_is_done_once(threads, tasks, grain):
    counts = np.zeros(tasks + grain, int)
    entry_with().run(record(*[kernel("count", 1, tasks=tasks, grain=grain)] * 20, threads=threads), [counts])
    assert np.all(counts[:tasks] == 20)
    assert not counts[tasks:].any()


def test_each_step_sees_all_of_the_one_before():
    size = 20_000
    steps = [kernel("add", 1, 2, 1, tasks=size, grain=grain) for grain in (100, 3000, 17)] * 100
    total = np.zeros(size)
    entry_with().run(record(*steps, threads=3, releases_gil=True), [total, np.ones(size)])
    assert np.all(total == 300)


def test_the_caller_works_beside_the_workers_even_once_they_have_slept():
    for threads in (4, 2, 4):
        signatures = meeting(threads)
        assert len(set(signatures)) == threads
        assert threading.get_ident() in signatures
        time.sleep(0.01)


def test_a_step_uses_no_more_threads_than_its_recording_allows():
    meeting(4)
    recording = record(kernel("meet", 1, 2, 2, tasks=5000, grain=1), results=[result(5000, dtype=int)], threads=2)
    (signatures,) = entry_with().run(recording, [np.zeros(1, int)])
    assert len(set(signatures)) == 2


def test_workers_have_room_on_their_stacks():
    assert len(set(meeting(2, "use_stack"))) == 2


@pytest.mark.parametrize("failing", [0, 999])
def test_a_failure_in_any_share_ends_the_call(failing):
    with pytest.raises(InternalError, match="status 3"):
        entry_with().run(record(kernel("fail", failing, 3, tasks=1000, grain=1), threads=3), ())
    assert len(set(meeting(3))) == 3


def test_a_caller_that_finds_the_pool_busy_does_its_own_work():
    arrivals = np.zeros(1, int)
    waiting = record(kernel("meet", 1, 2, 3, tasks=2, grain=1), results=[result(2)], threads=2, releases_gil=True)
    joining = record(kernel("meet", 1, 2, 3, tasks=500, grain=1), results=[result(500, dtype="uint64")], threads=4)
    with concurrent.futures.ThreadPoolExecutor() as executor:
        first = executor.submit(entry_with().run, waiting, [arrivals])
        while arrivals[0] < 2 and not first.done():
            time.sleep(0.001)
        (signatures,) = entry_with().run(joining, [arrivals])
        first.result()
    assert set(signatures.tolist()) == {threading.get_ident()}


def test_concurrent_calls_keep_apart_while_variants_come_and_go():
    size = 40_000
    first, second = (kernel("add", *bases, tasks=size, grain=4096) for bases in [(1, 1, 0), (0, 1, 2)])

    def tripling():
        options = {"arena_bytes": 8 * size, "results": [result(size)], "returns": "single", "threads": 2}
        return variant(record(first, HostCall(len), second, releases_gil=True, **options), like(np.empty(size)))

    def call(value):
        array = np.full(size, float(value))
        for _ in range(100):
            tripled = entry.function(array)
            assert tripled is not MISSED and np.all(tripled == 3 * value)

    entry = entry_with(current := tripling())
    with concurrent.futures.ThreadPoolExecutor() as executor:
        calls = [executor.submit(call, value) for value in range(4)]
        while concurrent.futures.wait(calls, timeout=0.001).not_done:
            entry.install(replacement := tripling())
            entry.install(other := echo())
            entry.remove(current)
            entry.remove(other)
            current = replacement
    for each in calls:
        each.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_in_the_middle_of_a_parallel_call_has_a_pool_and_arenas():
    output = run_script(
        """
        arrivals, entry = np.zeros(1, int), entry_with()
        recording = record(kernel("meet", 1, 0, 3, tasks=2, grain=1), arena_bytes=16, threads=2, releases_gil=True)
        threading.Thread(target=entry.run, args=(recording, [arrivals])).start()
        while arrivals[0] < 2:
            time.sleep(0.001)
        if os.fork() == 0:
            print(len(set(meeting(3))), entry.run(recording, [np.ones(1, int)]), flush=True)
            os._exit(0)
        arrivals[0] = 3
        print(os.wait()[1], len(set(meeting(2))))
        """
    )
    assert output == ["3", "()", "0", "2"]


def test_the_interpreter_exits_past_workers_and_calls_in_progress_without_importing_numba():
    output = run_script(
        """
        step = kernel("count", 0, tasks=1000, grain=10)
        busy = record(*[step] * 10, arena_bytes=8000, results=[result(2**16)], threads=3, releases_gil=True)
        function = entry_with(variant(busy)).function
        kept = function()
        threading.Thread(target=lambda: any(function() is None for _ in iter(int, 1)), daemon=True).start()
        time.sleep(0.02)
        print("numba" in sys.modules)
        """
    )
    assert output == ["False"]
