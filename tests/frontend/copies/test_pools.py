"""Functions in the workers of real pools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nbgraph.runtime.cores import usable_cores

ROOT = Path(__file__).parents[3]


def output(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment = {**inherited, "PYTHONPATH": str(ROOT), **variables}
    return json.loads(subprocess.check_output([sys.executable, *arguments], env=environment, timeout=300))


@pytest.mark.parametrize(
    ("pool", "functions", "share"), [("fork", 5, 1), ("spawn", 5, 1), ("joblib", 6, 2), ("dask", 6, 1)]
)
def test_a_worker_traces_each_function_once_compiles_nothing_and_keeps_to_its_share(pool, functions, share):
    reports = output(Path(__file__).with_name("script.py"), pool)
    assert max(traces for traces, _, _ in reports) > 0
    for traces, compiled, threads in reports:
        assert traces <= functions
        assert (compiled, threads) == (0, [min(share, usable_cores()), 5])


INHERITING = """
import multiprocessing, os, numpy as np, nbgraph as ng
from nbgraph.runtime import cores, options

options.allowed_cores = cores.usable_cores = lambda: 4
x = np.ones(2**20)
functions = [ng.jit(np.exp), ng.jit(np.exp, record_level=0), ng.jit(np.exp, threads=3)]
expected = [function(x) for function in functions]

def threads_started(at):
    before = len(os.listdir("/proc/self/task"))
    assert np.array_equal(functions[at](x), expected[at])
    return len(os.listdir("/proc/self/task")) - before

with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    print(pool.map(threads_started, range(3), chunksize=1))
"""


@pytest.mark.parametrize(("variables", "started"), [({}, [0, 0, 2]), ({"OMP_NUM_THREADS": "2"}, [1, 1, 2])])
def test_programs_that_a_forked_worker_inherits_keep_to_its_share_too(variables, started):
    assert output("-c", INHERITING, **variables) == started
