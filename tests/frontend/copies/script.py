"""A user's main module, which hands its functions to one kind of pool and prints what the workers did."""

import concurrent.futures
import functools
import json
import multiprocessing
import os
import sys
from collections import Counter

import numpy as np

import nbgraph as ng
from nbgraph.backends import cache
from nbgraph.runtime import options
from tests.frontend.copies import functions
from tests.frontend.copies.functions import Model, note_trace

X, TABLE, TASKS = np.arange(24.0), np.linspace(1, 2, 4), 6


@ng.jit
def decorated(x):
    note_trace()
    return x * TABLE


def plain(x):
    note_trace()
    return (x * x).sum()


@ng.grad
def slope(x):
    return plain(x) * 2


class Local(Model):
    @ng.jit
    def double(self, x):
        return x + x


def cases(by_value):
    """Each function, with its answer for a block."""
    weights = TABLE + 1
    yield decorated, lambda x: x * TABLE
    yield functions.decorated, lambda x: x * 3
    yield slope, lambda x: x * 4
    yield ng.grad(plain), lambda x: x * 2
    yield ng.jit(Model(weights).method, opt_level=1), lambda x: x * weights
    yield Local(weights).double, lambda x: x + x
    graph = ng.Graph()
    yield graph.compile(graph.input("x", (None,), "float64") + 5), lambda x: x + 5
    yield ng.jit(lambda x: x / weights).compile(TABLE), lambda x: x / weights
    yield functools.partial(functions.output_of, functions.onnx_model(weights)), lambda x: x * weights
    if by_value:
        yield ng.jit(lambda x: note_trace() or x - weights), lambda x: x - weights


def report(_=None):
    """The worker's traces and compilations so far, and the threads that a function would get on many cores."""
    options.allowed_cores = lambda: 64
    threads = [ng.jit(np.negative, threads=count).compile(X)._recording.threads for count in (None, 5)]
    return Counter(functions.TRACES)[os.getpid()], cache.counts["compiled"], threads


def exercise(run, by_value):
    """The parent has called every other function before it sends it."""
    for at, (function, answer) in enumerate(cases(by_value)):
        if at % 2:
            function(X[:4])
        np.testing.assert_array_equal(run(function), np.concatenate(list(map(answer, np.split(X, TASKS)))))


def warm_the_cache():
    exercise(lambda function: np.concatenate(list(map(function, np.split(X, TASKS)))), by_value=True)
    report()
    for each in (decorated, functions.decorated, slope, Local.double, cache.counts):
        each.clear()


def with_multiprocessing(method):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        exercise(lambda function: np.concatenate(list(pool.map(function, np.split(X, TASKS)))), by_value=False)
        return [pool.submit(report).result()]


def with_joblib():
    from joblib import Parallel, delayed, parallel_config

    with parallel_config("loky", inner_max_num_threads=2), Parallel(2, batch_size=1) as pool:
        exercise(lambda function: np.concatenate(pool(map(delayed(function), np.split(X, TASKS)))), by_value=True)
        return pool(map(delayed(report), range(TASKS)))


def with_dask():
    import dask.array as da
    from distributed import Client, LocalCluster

    blocks = da.from_array(X, chunks=len(X) // TASKS)
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster) as client:
            exercise(lambda function: blocks.map_blocks(function, meta=X[:0]).compute(), by_value=True)
            assert blocks.map_blocks(decorated, meta=X[:0]).name == blocks.map_blocks(decorated, meta=X[:0]).name
            return list(client.run(report).values())


if __name__ == "__main__":
    warm_the_cache()
    pools = {"joblib": with_joblib, "dask": with_dask}
    print(json.dumps(pools[sys.argv[1]]() if sys.argv[1] in pools else with_multiprocessing(sys.argv[1])))
