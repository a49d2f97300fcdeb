"""How many threads a function uses."""

import multiprocessing
import os
import pickle

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.runtime import cores
from nbgraph.runtime.options import Options


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """It has 16 cores, and the control groups that the test writes."""
    monkeypatch.delenv("NBGRAPH_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    return tmp_path


VERSION_1 = "3:cpuset:/a\n2:cpu,cpuacct:/docker/a\n0::/\n"


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 16),
        ({"own": "0::/\n", "cpu.max": "max 100000\n"}, 16),
        ({"own": "0::/\n", "cpu.max": "250000 100000\n"}, 3),
        ({"own": "0::/\n", "cpu.max": "10000 100000\n"}, 1),
        ({"own": "0::/\n", "cpu.max": "6400000 100000\n"}, 16),
        ({"own": "0::/a/b\n", "a/b/cpu.max": "800000 100000\n", "a/cpu.max": "400000 100000\n"}, 4),
        ({"own": "0::/a\n", "b/cpu.max": "100000 100000\n"}, 16),
        ({"own": VERSION_1, "cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"own": VERSION_1, "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"own": "nonsense", "cpu.max": "1 0"}, 16),
        ({"own": "0::/\n", "cpu.max": "1 0"}, 16),
    ],
)
def test_the_default_keeps_to_a_quota(machine, files, threads):
    for name, text in files.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(text)
    assert Options().running_threads == threads


def test_the_variable_is_only_a_default(machine, monkeypatch):
    monkeypatch.setenv("NBGRAPH_NUM_THREADS", "3")
    assert (Options().running_threads, Options(threads=5).running_threads) == (3, 5)


@pytest.mark.parametrize(
    ("share", "threads"), [(None, 1), ("4", 4), (" 4,2", 4), ("64", 16), ("0", 1), ("", 1), ("many", 1)]
)
def test_only_a_worker_keeps_to_the_share_that_its_pool_names(machine, monkeypatch, share, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", share or "")
    if share is None:
        monkeypatch.delenv("OMP_NUM_THREADS")
    assert Options().running_threads == 16
    sent = pickle.dumps([Options(), Options(threads=5)])
    monkeypatch.setattr(multiprocessing.current_process(), "name", "SpawnPoolWorker-1")
    default, explicit = pickle.loads(sent)
    assert (default.running_threads, explicit.running_threads) == (threads, 5)
    monkeypatch.setenv("NBGRAPH_NUM_THREADS", "3")
    assert (default.running_threads, explicit.running_threads) == (3, 5)


@pytest.mark.parametrize(("allowed", "threads"), [(1, 1), (4, 4), (100, 64)])
def test_no_more_threads_run_than_the_first_call_has_cores(monkeypatch, allowed, threads):
    monkeypatch.setattr("nbgraph.runtime.options.allowed_cores", cores.allowed_cores)  # in place of `enough_cores`
    compiled = ng.jit(lambda x: x + 1, threads=64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed), raising=False)
    assert compiled.compile(np.ones(8))._recording.threads == threads


@pytest.mark.parametrize("threads", [0, -1, 2.0, "2", True, False])
def test_an_invalid_number_of_threads_is_refused(threads):
    with pytest.raises(ng.OptionError, match="threads must be"):
        ng.jit(abs, threads=threads)


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "many", " "])
def test_an_invalid_variable_is_refused(monkeypatch, text):
    monkeypatch.setenv("NBGRAPH_NUM_THREADS", text)
    with pytest.raises(ng.OptionError, match="NBGRAPH_NUM_THREADS must be"):
        ng.jit(abs)
