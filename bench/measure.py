"""One measurement of one workload, in a process of its own: `python -m bench.measure STAGE NAME [THREADS]`.

The figures are printed as one line of JSON. NumPy and nbgraph are timed in different processes, because the
threads of each spin for a while after a call and would take a core from the other.
"""

import json
import statistics
import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench.check import as_tuple, wrong_answers
from bench.workloads import WORKLOADS

BATCHES = 9
BATCH_SECONDS = 0.03


def seconds_per_call(function: Callable[..., Any], arguments: Sequence[Any]) -> float:
    """The median of several batches. Sizing the batch also warms the caches and wakes the threads."""
    timer = timeit.Timer("function(*arguments)", globals={"function": function, "arguments": arguments})
    timer.timeit(1)
    calls = 1
    while timer.timeit(calls) < BATCH_SECONDS:
        calls *= 2
    return statistics.median(timer.repeat(BATCHES, calls)) / calls


def temporary_bytes(function: Callable[..., Any], arguments: Sequence[Any]) -> int:
    """The peak of what a warm call allocates, beyond its results."""
    function(*arguments)
    tracemalloc.start()
    try:
        results = function(*arguments)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Results in recycled memory were allocated before the call, so the difference can be negative.
    return max(peak - sum(result.nbytes for result in as_tuple(results)), 0)


def first_call(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, int]) -> tuple[Any, ...]:
    """The compiled function, its first answers, and the figures of that call."""
    # Imported here so that NumPy is timed in a process that has never seen nbgraph.
    import nbgraph as ng
    from nbgraph.backends.cache import counts

    start = time.perf_counter()
    compiled = ng.jit(function, **options)
    answers = compiled(np, *arguments)
    return compiled, answers, {"first_call": time.perf_counter() - start, "compiled": counts["compiled"]}


def cold_stage(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, int]) -> dict[str, Any]:
    """The first call with an empty cache, and whether its answers are right."""
    compiled, answers, figures = first_call(function, arguments, options)
    # Later calls are the ones that are timed, and they take another way in than the first.
    later = compiled(np, *arguments)
    faults = wrong_answers(function, arguments, answers)
    if not faults and not all(map(_same_bits, as_tuple(answers), as_tuple(later))):
        faults = ["the second call's answers differ from the first's"]
    return {**figures, "faults": faults}


def _same_bits(first: Any, second: Any) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()


def warm_stage(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, int]) -> dict[str, Any]:
    """The first call with the cache that the cold stage left, then nbgraph's speed and memory."""
    compiled, answers, figures = first_call(function, arguments, options)
    del answers
    executable = compiled.compile(np, *arguments)
    return {
        **figures,
        "seconds": seconds_per_call(compiled, (np, *arguments)),
        "temporary_bytes": temporary_bytes(compiled, (np, *arguments)),
        "steps": len(executable.sequence),
        "arena_bytes": executable.plan.arena_bytes,
        "lower_bound_bytes": executable.plan.lower_bound_bytes,
    }


def numpy_stage(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, int]) -> dict[str, Any]:
    """NumPy's speed and memory."""
    return {
        "seconds": seconds_per_call(function, (np, *arguments)),
        "temporary_bytes": temporary_bytes(function, (np, *arguments)),
    }


STAGES = {"cold": cold_stage, "warm": warm_stage, "numpy": numpy_stage}


def main(stage: str, name: str, threads: str | None = None) -> None:
    function, make_arguments = WORKLOADS[name]
    print(json.dumps(STAGES[stage](function, make_arguments(), {"threads": int(threads)} if threads else {})))


if __name__ == "__main__":
    main(*sys.argv[1:])
