"""How compiling grows with a graph: `python bench/scaling.py [SHAPE ...]`.

Each shape is built with 1,000 and with 10,000 operators, in a process of its own with an empty cache, once Numba has
been imported. Time is the processor's, on one thread, and memory is how far the resident peak rises. The status is 1
if either grows more than twelvefold for a first call, whose answer is checked. The machine's speed drifts, so the two
sizes take turns, and a growth is the median of the rounds' ratios.

A first call pays for LLVM, which could hide a slow pass. So the function is compiled again, with its kernels at hand,
and the calls that Python makes meanwhile are counted. That figure is free of the machine's noise, so only the
first round takes it.
"""

import cProfile
import ctypes
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import nbgraph as ng

COUNTS, MOST_GROWTH, ROUNDS = (1_000, 10_000), 12, 5
X = np.linspace(0, 1, 100)

Case = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function that NumPy can run too, and its arguments."""


def chain(count: int) -> Case:
    """Operators in no regular order, so that few kernels can be shared."""
    steps = (np.sin, np.abs, np.negative, lambda x: x * 0.5, lambda x: x + 0.25)
    picks = np.random.default_rng(0).integers(len(steps), size=count).tolist()

    def function(x: Any) -> Any:
        for pick in picks:
            x = steps[pick](x)
        return x

    return function, (X,)


def fan_in(count: int) -> Case:
    """All terms are made before the first is added."""
    return (lambda x: sum([x * turn for turn in range(count // 2)])), (X,)


def fan_out(count: int) -> Case:
    return (lambda x: [x + turn for turn in range(count)]), (X,)


def stack(count: int) -> Case:
    return (lambda x: np.stack([(x * turn).sum() for turn in range(count // 3)])), (X,)


def unstack(count: int) -> Case:
    """Each part of one long concatenation is read by itself."""
    return (lambda x: sum(row.sum() for row in np.stack([x + turn for turn in range(count // 5)]))), (X,)


def arguments(count: int) -> Case:
    return (lambda xs: sum(xs)), ([X + turn for turn in range(count)],)


def numbers(count: int) -> Case:
    """A list that NumPy converts."""
    return (lambda xs: np.asarray(xs) * 2), (np.linspace(0, 1, count).tolist(),)


def returned_numbers(count: int) -> Case:
    return (lambda xs: [x + 1 for x in xs]), (np.linspace(0, 1, count // 2).tolist(),)


def diamonds(count: int) -> Case:
    """There are exponentially many paths, and no two readers of a value are at one position."""

    def function(x: Any) -> Any:
        for _ in range(count // 4):
            x = (x + x[::-1]) * 0.25 + 1
        return x

    return function, (X,)


def layers(count: int) -> Case:
    """Each product's result stays alive to the end, so the planner has many buffers at once."""

    def function(x: Any, w: Any) -> Any:
        states = [x]
        for _ in range(count // 3):
            states.append(np.tanh(states[-1] @ w))
        return sum(reversed(states))

    return function, (X.reshape(5, 20), np.eye(20))


def writes(count: int) -> Case:
    def function(x: Any) -> Any:
        x = x.copy()
        for turn in range(count // 5):
            x[turn + 1] += 0.5 * x[turn]
        return x

    return function, (np.linspace(0, 1, count),)


def updates(count: int) -> Case:
    """Each argument is written to, and must be apart from all the others."""

    def function(xs: Any) -> Any:
        for x in xs:
            x *= 1
        return xs[-1]

    return function, ([X + turn for turn in range(count // 3)],)


def branches(count: int) -> Case:
    def function(x: Any) -> Any:
        for _ in range(count // 8):
            x = ng.cond(x.sum() > 50, np.sin, np.cos, x)
        return x

    return function, (X,)


def _jitted(make: Callable[[int], Case]) -> Callable[[int], Callable[[], None]]:
    def prepared(count: int) -> Callable[[], None]:
        function, given = make(count)
        want = function(*given)
        return lambda: np.testing.assert_allclose(ng.jit(function)(*given), want, rtol=1e-9, atol=1e-12)

    return prepared


def gradient(count: int) -> Callable[[], None]:
    """Of so many forward operators."""

    def function(x: Any) -> Any:
        for _ in range(count // 3):
            x = x + 1e-4 * np.sin(x)
        return x.sum()

    want = (np.array([function(x) for x in X[:3, None] + 1e-20j]) / 1e-20).imag
    return lambda: np.testing.assert_allclose(ng.grad(function)(X)[:3], want)


def by_hand(count: int) -> Callable[[], None]:
    """Of any length, with an input and an updated shared value for every ten operators."""

    def run() -> None:
        graph, states, updates = ng.Graph(), [np.zeros(100) for _ in range(count // 10)], []
        y = graph.input("x", (None,), "float64")
        for at, state in enumerate(states):
            w = graph.shared(state)
            y = np.tanh(y * graph.input(f"x{at}", (None,), "float64") + w) * 0.5 + np.abs(y) * 0.5
            updates.append(ng.ops.add_update(w, y))
        np.testing.assert_array_equal(graph.compile(y, effects=updates)(*[X] * (1 + len(states))), states[-1])

    return run


_TRACED = (
    chain,
    fan_in,
    fan_out,
    stack,
    unstack,
    arguments,
    numbers,
    returned_numbers,
    diamonds,
    layers,
    writes,
    updates,
    branches,
)
SHAPES = {make.__name__: _jitted(make) for make in _TRACED} | {"gradient": gradient, "by_hand": by_hand}


def calls_in(run: Callable[[], None]) -> int:
    with cProfile.Profile() as profile:
        run()
    return sum(entry.callcount for entry in profile.getstats())


def _megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1e3


def _without_free_memory() -> list[bytes]:
    """While the result is kept, what the start has freed cannot hide a graph's first megabyte, and inflate its growth.

    C's allocator gives its free pages back. Python's keeps its small blocks, so those of each size are filled.
    """
    gc.collect()
    filling = [bytes(size) for size in range(1, 480, 16) for _ in range(2**18 // sys.getsizeof(bytes(size)))]
    ctypes.CDLL(None).malloc_trim(0)
    return filling


def measure(shape: str, count: int, *, counted: bool) -> list[float]:
    run = SHAPES[shape](count)
    ng.jit(np.negative)(X)
    _filling = _without_free_memory()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    resident, start = _megabytes("VmRSS"), time.process_time()
    run()
    seconds, megabytes = time.process_time() - start, _megabytes("VmHWM") - resident
    return [seconds, megabytes, calls_in(run) / 1e6 if counted else np.nan]


def _in_a_new_process(shape: str, count: int, turn: int) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NBGRAPH_CACHE_DIR": cache, "NBGRAPH_NUM_THREADS": "1"}
        command = [sys.executable, __file__, "--one", shape, str(count), str(turn)]
        return json.loads(subprocess.check_output(command, env=environment))


def main(shapes: list[str]) -> int:
    print("| shape | seconds | MB | millions of calls |\n|---|--:|--:|--:|")
    worst = 0.0
    for shape in shapes or SHAPES:
        rounds = np.array([[_in_a_new_process(shape, count, turn) for count in COUNTS] for turn in range(ROUNDS)])
        (small, large), growth = np.nanmedian(rounds, 0), np.nanmedian(rounds[:, 1] / rounds[:, 0], 0)
        cells = map("{:.3g} to {:.3g} ({:.1f}x)".format, small, large, growth)
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)
        worst = max(worst, *growth[:2])
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]), counted=sys.argv[4] == "0")))
    else:
        sys.exit(main(sys.argv[1:]))
