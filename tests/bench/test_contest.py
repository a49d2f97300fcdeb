"""The benchmark times only right answers, and says why an engine has no time."""

import json
import os
import subprocess
import sys

import pytest

from bench import machine, scores
from bench.contest import Contest
from bench.engines import BY_HAND, JAX, NUMPY, OURS
from bench.table import report
from bench.worker import ROOT, Worker, WorkerError
from bench.workloads import F32, F64, fma_relu, layer_norm, matmul, normal


def test_a_worker_outlives_an_error_and_a_crash():
    with Worker(1) as worker:
        process = worker.run(os.getpid)
        with pytest.raises(WorkerError, match="ValueError"):
            worker.run(int, "many")
        assert worker.run(os.getpid) == process != os.getpid()
        with pytest.raises(WorkerError, match="crashed"):
            worker.run(os._exit, 1)
        assert worker.run(os.getenv, "OPENBLAS_NUM_THREADS") == "1"


def test_an_engine_that_is_wrong_or_absent_has_a_status_and_no_time():
    class Unrepeatable:
        """Gives the engine's process other arguments than the judge has."""

        def __call__(self):
            return normal(F32, 5, 5, 5)()

        def __reduce__(self):
            return normal(F32, 5, 5, 5, scale=2.0).__reduce__()

    with Contest([NUMPY, JAX], threads=1) as contest:
        contest.versions[JAX] = None
        right, wrong = (
            contest.measure(fma_relu, make, 2)["engines"] for make in (normal(F32, 5, 5, 5), Unrepeatable())
        )
    assert len(right[NUMPY]["seconds"]) == 2 and right[JAX] == {"status": "not installed"}
    assert wrong[NUMPY]["status"] == "wrong" and "seconds" not in wrong[NUMPY]


def test_only_peers_with_right_answers_count():
    times = {OURS: {"seconds": [1.0, 2.0, 9.0]}, NUMPY: {"seconds": [6.0]}, BY_HAND: {"seconds": [0.5]}}
    engines = {**times, JAX: {"status": "wrong", "reason": "off by 1"}}
    workload = {"suite": "core", "bytes": 8, "flops": 2, "engines": engines}
    assert (scores.best_peer(workload), scores.speed_up(workload)) == (NUMPY, 3.0)
    bounds = {"machine": "", "bandwidth": 8.0, "peak_flops": 4.0}
    text = report({**bounds, "versions": dict.fromkeys(engines, ""), "workloads": {"toy": workload}})
    row = next(line for line in text.splitlines() if line.startswith("| toy"))
    assert row.replace("|", " ").split()[-6:] == ["wrong", NUMPY, "3.00", "3.00", "50%", "25%"]
    assert "JAX, toy, wrong: off by 1" in text


@pytest.mark.parametrize(
    ("function", "make_arguments", "size", "flops"),
    [
        (fma_relu, normal(F32, 10, 10, 10), 160, 30),
        (matmul, normal(F64, (2, 3), (3, 5)), 8 * 31, 2 * 60),
        (layer_norm, normal(F32, (2, 10), 10, 10), 240, 7 * 20 + 4 * 2),
    ],
)
def test_work_is_counted_as_written(function, make_arguments, size, flops):
    assert machine.work(function, make_arguments()) == {"bytes": size, "flops": flops}


def test_saved_figures_give_the_same_tables(tmp_path):
    def run(*arguments):
        return subprocess.check_output([sys.executable, ROOT / "bench" / "run.py", *arguments], text=True)

    saved = tmp_path / "figures.json"
    tables = run("fma_relu_tiny", "--engines", NUMPY, "--rounds=1", "--tries=1", "--save", saved)
    assert tables == run("--load", saved)
    first_calls = json.loads(saved.read_text())["workloads"]["fma_relu_tiny"]["first_calls"][OURS]
    assert first_calls["cold"]["compiled"] > first_calls["warm"]["compiled"] == 0
