"""What a worker's process is asked to do. It holds one call at a time."""

import importlib.metadata
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench.check import as_tuple
from bench.engines import ENGINES, NUMPY, OURS, Function
from bench.measure import seconds_per_call, temporary_bytes

TURN_SECONDS = 0.05

_engine: str
_function: Function
_arguments: Sequence[Any]
_first_answers: Any


def versions(engine: str) -> str | None:
    """None if the engine is not installed."""
    try:
        return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ENGINES[engine].packages)
    except importlib.metadata.PackageNotFoundError:
        return None


def load(engine: str, function: Function, make_arguments: Callable[[], Sequence[np.ndarray]]) -> float:
    """Makes the first call, and returns its time."""
    global _engine, _function, _arguments, _first_answers
    _engine, (_function, _arguments) = engine, ENGINES[engine].prepare(function, make_arguments())
    start = time.perf_counter()
    _first_answers = _function(*_arguments)
    return time.perf_counter() - start


def answers() -> Any:
    """Of a later call, since those are timed, and they take another way in than the first."""
    later = _function(*_arguments)
    if _engine == OURS:
        if [x.tobytes() for x in as_tuple(later)] != [x.tobytes() for x in as_tuple(_first_answers)]:
            raise ValueError("the second call's answers differ from the first's")
        return later
    # The peers have no scalars, and some give a list however many results there are.
    arrays = map(np.asarray, later if isinstance(later, list) else as_tuple(later))
    results = tuple(array.view(array.dtype.str)[()] for array in arrays)  # `longlong` becomes `int64`
    return results if len(results) > 1 else results[0]


def seconds(duration: float = TURN_SECONDS) -> float:
    return seconds_per_call(_function, _arguments, duration)


def memory() -> dict[str, int]:
    """Nothing for the engines whose allocations `tracemalloc` does not see."""
    figures = {"temporary_bytes": temporary_bytes(_function, _arguments)} if _engine in (OURS, NUMPY) else {}
    if _engine == OURS:
        executable = _function.compile(*_arguments)
        plan, steps = executable.plan, len(executable.sequence)
        figures.update(steps=steps, arena_bytes=plan.arena_bytes, lower_bound_bytes=plan.lower_bound_bytes)
    return figures


def _trivial(xp: Any, x: Any) -> Any:
    return x + 1


def first_call(engine: str, *workload: Any) -> dict[str, float]:
    """In a new process, after another function has paid for the engine's imports and started its threads."""
    load(engine, _trivial, lambda: [np.zeros(1 << 20, np.int32)])
    if engine != OURS:
        return {"seconds": load(engine, *workload)}
    from nbgraph.backends.cache import counts

    counts.clear()
    return {"seconds": load(engine, *workload), "compiled": counts["compiled"]}


def idle_seconds(*pauses: float) -> list[float]:
    """The processor time that all threads use in each of the pauses that follow a call."""
    _function(*_arguments)
    used = []
    for pause in pauses:
        start = time.process_time()
        time.sleep(pause)
        used.append(time.process_time() - start)
    return used
