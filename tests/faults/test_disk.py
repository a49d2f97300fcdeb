"""Processes that race on one cache, that are killed while they write, and that find the disk full."""

import os
import signal

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends import cache
from tests.faults.processes import finish, run, start


def test_processes_that_fill_read_trim_and_clear_one_cache_get_only_whole_entries(tmp_path, monkeypatch):
    source = """
        import random
        from nbgraph.backends import cache
        while len(os.listdir(os.environ["GATE"])) < 3:
            open(f"{os.environ['GATE']}/{os.getpid()}", "w").close(), time.sleep(0.01)
        for turn in range(300):
            content = bytes([number := random.randrange(40)]) * 50_000
            assert cache.cached(str(number), lambda: content) == content
            if turn == 100:
                list(cache.clear())
        print(*sorted(cache.counts))
        """
    (gate := tmp_path / "gate").mkdir()
    processes = [start(source, tmp_path / "cache", GATE=str(gate), NBGRAPH_CACHE_MEGABYTES="1") for _ in range(3)]
    assert list(map(finish, processes)) == [["compiled", "loaded"]] * 3
    monkeypatch.setenv("NBGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    files = {path for path in cache.folder().rglob("*") if path.is_file() and path.name != "tally"}
    assert files == {entry.path for entry in cache.entries()}
    assert 0 < sum(path.stat().st_size for path in files) < 1.3e6


@pytest.fixture
def saved(tmp_path):
    weights = np.arange(10_000.0)
    ng.jit(lambda x: x + weights).compile(weights).save(path := tmp_path / "saved.nbg")
    return path


WRITERS = {"cache": "cache.store('kernel', bytes(50_000))", "save": "function.save(os.environ['SAVED'])"}
LIMITED = """
        from nbgraph.backends import cache
        function, whole = ng.load(os.environ["SAVED"]), os.environ["NBGRAPH_CACHE_DIR"]
        os.environ["NBGRAPH_CACHE_DIR"] = os.environ["SAVED"] + ".cache"
        sys.dont_write_bytecode = True  # Python would keep half a file
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
"""


@pytest.mark.parametrize("writer", WRITERS)
def test_a_writer_that_is_killed_halfway_leaves_no_half_entry_and_the_old_file(writer, saved, monkeypatch):
    old = saved.read_bytes()
    source = f"{LIMITED}        signal.signal(signal.SIGXFSZ, signal.SIG_DFL); {WRITERS[writer]}"
    run(source, status=-signal.SIGXFSZ, SAVED=str(saved))
    assert [path.stat().st_size for path in saved.parent.rglob("*draft")] == [1000]
    assert saved.read_bytes() == old and not list(saved.parent.rglob("*.bin"))


def test_on_a_full_disk_calls_work_and_writers_say_so_and_leave_no_draft(saved):
    old, dump = saved.read_bytes(), saved.parent / "dump"
    output = run(
        LIMITED
        + """
        def refusal(write):
            try:
                write()
            except (OSError, ng.Error) as error:
                return "too large" in str(error) and type(error).__name__

        graph, folder = ng.Graph(), os.path.dirname(os.environ["SAVED"]) + "/dump"
        x = graph.input("x", 3, "float64")
        (y := x + x).name = "long" * 1000
        dumped = graph.compile(y, plugins=[ng.plugins.BinaryIODump(folder)])
        print(ng.jit(lambda x: x + x)(np.ones(3)).sum(), refusal(lambda: function.save(os.environ["SAVED"])))
        print(refusal(lambda: dumped(np.ones(3))), len(os.listdir(folder)))
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        print(dumped(np.ones(3)).sum())
        """,
        SAVED=str(saved),
    )
    assert output == ["6.0", "OSError", "DumpError", "0", "6.0"]
    assert saved.read_bytes() == old and ng.plugins.read_dump(dump)[-1].value.sum() == 6
    assert sorted(os.listdir(saved.parent)) == ["dump", "saved.nbg", "saved.nbg.cache"]
    assert not list(saved.parent.rglob("*draft"))
