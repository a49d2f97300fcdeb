"""The benchmark's programs, at their full size: all that the benchmark shows, apart from time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nbgraph as ng
from bench.check import wrong_answers
from bench.field_workloads import FIELD_WORKLOADS
from bench.measure import temporary_bytes
from bench.workloads import WORKLOADS

ARRAY_OBJECTS_BYTES = 2048


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_right_and_frugal(name):
    function, make_arguments = WORKLOADS[name]
    arguments, compiled = make_arguments(), ng.jit(function)
    assert wrong_answers(function, arguments, compiled(np, *arguments)) == []
    plan = compiled.compile(np, *arguments).plan
    assert plan.arena_bytes <= 1.05 * plan.lower_bound_bytes
    assert plan.arena_bytes <= temporary_bytes(function, (np, *arguments))
    assert temporary_bytes(compiled, (np, *arguments)) <= ARRAY_OBJECTS_BYTES


@pytest.mark.parametrize("name", FIELD_WORKLOADS)
def test_an_awkward_workload_is_right(name):
    function, make_arguments = FIELD_WORKLOADS[name]
    arguments = make_arguments()
    assert wrong_answers(function, arguments, ng.jit(function)(np, *arguments)) == []


def run_in_new_process(cache):
    script = """if True:
        import json, sys, numpy as np, nbgraph as ng
        from nbgraph.backends.cache import counts
        answer = ng.jit(lambda x: np.tanh(x @ x).sum())(np.eye(20))
        print(json.dumps([float(answer), counts["compiled"], "numba" in sys.modules]))
    """
    environment = {**os.environ, "NBGRAPH_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(
        subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True).stdout
    )


def test_a_second_process_compiles_nothing_unless_the_cache_is_damaged(tmp_path):
    answer, compiled, _ = run_in_new_process(tmp_path)
    assert answer == pytest.approx(20 * np.tanh(1)) and compiled > 0
    assert run_in_new_process(tmp_path) == [answer, 0, False]
    for entry in filter(Path.is_file, tmp_path.iterdir()):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run_in_new_process(tmp_path) == [answer, compiled, True]
