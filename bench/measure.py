"""The time and the memory that a call takes."""

import statistics
import time
import timeit
import tracemalloc
from collections.abc import Callable, Sequence
from typing import Any

from bench.check import as_tuple

BATCHES = 10


def seconds_per_call(function: Callable[..., Any], arguments: Sequence[Any], duration: float = 0.3) -> float:
    """The median of the batches that fit in `duration`, after a call that warms the caches and wakes the threads."""
    timer = timeit.Timer("function(*arguments)", globals={"function": function, "arguments": arguments})
    timer.timeit(1)
    calls, times, end = 1, [], time.perf_counter() + duration
    while not times or time.perf_counter() < end:
        if (spent := timer.timeit(calls)) < duration / BATCHES:
            calls *= 2
        else:
            times.append(spent / calls)
    return statistics.median(times)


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
