"""The runtime's own costs: `python bench/runtime.py`.

It prints what a replayed step costs, what frozen calls allocate, and what a new batch size costs. Times are also given
as they would be on a machine where NumPy runs `fma_relu_tiny` in 1.5 µs.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

sys.path.insert(0, str(Path(__file__).parent.parent))

import nbgraph as ng
from bench.allocations import count_allocations
from bench.measure import seconds_per_call
from bench.workloads import WORKLOADS
from nbgraph.backends.cpu import kernels

REFERENCE_SECONDS = 1.5e-6
STEPS, CALLS, BATCHES, SWEEPS = 1000, 100_000, range(1, 201), 5


def slowness(duration: float = 0.3) -> float:
    """Of this machine at this moment, against the reference."""
    function, make_arguments = WORKLOADS["fma_relu_tiny"]
    return seconds_per_call(function, (np, *make_arguments()), duration) / REFERENCE_SECONDS


def timed(milliseconds: float, duration: float) -> tuple[float, float]:
    """As measured and scaled. A shared machine changes its speed within seconds, so each time has its own slowness."""
    return milliseconds, milliseconds / slowness(duration)


def summary(times: ArrayLike) -> str:
    milliseconds, scaled = np.reshape(times, (-1, 2)).T
    return ", ".join(
        f"{name} {np.percentile(milliseconds, rank):.1f} ms ({np.percentile(scaled, rank):.1f} scaled)"
        for name, rank in {"median": 50, "95th percentile": 95, "worst": 100}.items()
    )


def replayed_step() -> str:
    graph = ng.Graph()
    x = graph.input("x", 8, "float32")
    for _ in range(STEPS):
        x = x + 1
    function = graph.compile(x, opt_level=0)
    nanoseconds = 1e9 * seconds_per_call(function, (np.zeros(8, np.float32),)) / STEPS
    return f"{nanoseconds:.1f} ns a step ({nanoseconds / slowness():.1f} scaled), on a chain of {STEPS:,} steps"


def frozen_allocations() -> str:
    graph = ng.Graph()
    x, state = graph.input("x", 64, "float32"), graph.shared(np.zeros(64, np.float32))
    function = graph.compile(np.tanh(ng.ops.add_update(state, x, alpha=0.9)), record_level=2)
    array, out = np.ones(64, np.float32), np.empty(64, np.float32)
    return f"{count_allocations(function, (array,), {'out': out}, CALLS)} allocations in {CALLS:,} calls with out="


def by_hand(function: Callable[..., Any], row: np.ndarray, *weights: np.ndarray) -> Callable[..., Any]:
    """The function as a graph whose batch size is unknown, so that a new one is planned but not traced."""
    graph = ng.Graph()
    others = (graph.input(f"w{number}", weight.shape, weight.dtype) for number, weight in enumerate(weights))
    return graph.compile(function(np, graph.input("x", (None, row.shape[1]), row.dtype), *others))


def first_calls(is_traced: bool) -> dict[int, tuple[float, float]]:
    """For each size that needs no new kernel."""
    function, make_arguments = WORKLOADS["mlp_batch1"]
    row, *weights = make_arguments()
    compiled = partial(ng.jit(function), np) if is_traced else by_hand(function, row, *weights)
    found = {}
    for size in BATCHES:
        batch, known = np.repeat(row, size, 0), kernels.linked_count()
        start = time.perf_counter()
        compiled(batch, *weights)
        took = 1e3 * (time.perf_counter() - start)
        if kernels.linked_count() == known:
            found[size] = timed(took, 0.002)
    return found


def new_batch_sizes(*, is_traced: bool) -> str:
    """Each sweep has a new process, so that it finds nothing remembered.

    A size's median over the sweeps drops a burst of noise, but no pause that the size always has.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        sweeps = list(pool.map(first_calls, [is_traced] * SWEEPS))
    compiling = [size for size in BATCHES if size not in sweeps[0]]
    times = [list(sweep.values()) for sweep in sweeps]
    return (
        f"of {len(BATCHES)} sizes, {compiling} need a new kernel. The others' first call:\n"
        f"  by size: {summary(np.median(times, axis=0))}\n  by single call: {summary(times)}"
    )


if __name__ == "__main__":
    print("replay:", replayed_step())
    print("frozen:", frozen_allocations())
    print("batch sizes under jit:", new_batch_sizes(is_traced=True))
    print("batch sizes in a graph:", new_batch_sizes(is_traced=False))
