"""Programs that write, loop and differentiate: `python bench/programs.py [PART ...]`.

The parts are `stencils`, `statements`, `scan` (which needs JAX) and `gradients`. Every answer is checked before it is
timed, and the engines take turns, so that a drift in the machine's speed meets both.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import nbgraph as ng
from bench.measure import seconds_per_call
from bench.runtime import slowness
from bench.workloads import WORKLOADS, lorenz_rk4
from examples import cavity_flow

ROUNDS, STEPS = 3, 10_000
Call = tuple[Callable[..., Any], Sequence[Any]]


def in_turns(*calls: Call) -> list[float]:
    rounds = [[seconds_per_call(*call) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def jacobi(u: np.ndarray, source: np.ndarray) -> None:
    for _ in range(20):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - source[1:-1, 1:-1])


def jacobi_on_two_grids(a: np.ndarray, b: np.ndarray) -> None:
    for _ in range(10):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a[1:-1, 1:-1] = 0.25 * (b[:-2, 1:-1] + b[2:, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:])


def _grids(size: int) -> tuple[np.ndarray, ...]:
    return tuple(np.random.default_rng(seed).random((size, size)) for seed in range(2))


def _stirred(size: int) -> tuple[Any, ...]:
    """A cavity at rest would fill with subnormal numbers, which slow both engines down."""
    u, v, p, *numbers = cavity_flow.at_rest(size)
    u += 1e-3 * _grids(size)[0]
    return u, v, p, *numbers


def stencils() -> Iterator[str]:
    programs = {
        "cavity flow": (cavity_flow.step, _stirred),
        "Jacobi": (jacobi, _grids),
        "Jacobi on two grids": (jacobi_on_two_grids, _grids),
    }
    for name, (function, make) in programs.items():
        for size in (128, 1024):
            compiled, ours, theirs = ng.jit(function), make(size), make(size)
            compiled(*ours), function(*theirs)
            for got, want in zip(ours, theirs, strict=True):
                np.testing.assert_array_equal(got, want)
            plain, fast = in_turns((function, theirs), (compiled, ours))
            yield f"{name}, {size}: NumPy {plain * 1e3:.2f} ms, nbgraph {fast * 1e3:.3f} ms, {plain / fast:.1f}x"


def chain(x: np.ndarray, count: int) -> np.ndarray:
    for turn in range(count):
        x = 0.999 * x + np.sin(x + turn)
    return x


def recurrence(x: np.ndarray, count: int) -> np.ndarray:
    for turn in range(count):
        x[turn + 1] += 0.5 * x[turn]
    return x


def _first_call(name: str, count: str) -> None:
    """In a process of its own, with an empty cache. Importing Numba is not counted."""
    ng.jit(np.negative)(np.ones(1))
    function, x = globals()[name], np.linspace(0, 1, int(count) + 1 if name == "recurrence" else 100)
    before, start = slowness(), time.perf_counter()
    ng.jit(function).compile(x, int(count))
    print(time.perf_counter() - start, (before + slowness()) / 2)


def statements() -> Iterator[str]:
    for function in (chain, recurrence):
        times = []
        for count in (STEPS, 10 * STEPS):
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, __file__, "--first-call", function.__name__, str(count)]
                text = subprocess.check_output(command, env={**os.environ, "NBGRAPH_CACHE_DIR": cache})
            seconds, scale = map(float, text.split())
            times.append(seconds)
            yield f"{function.__name__}, {count:,} statements: {seconds:.1f} s ({seconds / scale:.1f} scaled)"
        yield f"{function.__name__}: ten times as many take {times[1] / times[0]:.1f} times as long"


def _trajectory(xp: Any, scan: Callable[..., Any], x: Any, steps: int = STEPS) -> Any:
    return scan(lambda state, _: (lorenz_rk4(xp, state), None), x, None, length=steps)[0]


def _energy(xp: Any, scan: Callable[..., Any], x: Any, steps: int = STEPS) -> Any:
    return xp.sum(_trajectory(xp, scan, x, steps) ** 2)


def scan() -> Iterator[str]:
    """The system is chaotic, so the answers are compared over 100 steps."""
    import jax

    jax.config.update("jax_enable_x64", True)
    (x,) = WORKLOADS["lorenz_rk4"][1]()
    for name, function, ours, theirs in (
        ("steps", _trajectory, ng.jit, jax.jit),
        ("gradient", _energy, ng.grad, lambda f: jax.jit(jax.grad(f))),
    ):
        engines = (ours, partial(function, np, ng.scan)), (theirs, partial(function, jax.numpy, jax.lax.scan))
        np.testing.assert_allclose(*(compile_(partial(f, steps=100))(x) for compile_, f in engines), rtol=1e-9)
        compiled, peer = (compile_(f) for compile_, f in engines)
        fast, other = in_turns((compiled, (x,)), (lambda x, f=peer: f(x).block_until_ready(), (jax.numpy.asarray(x),)))
        yield f"{STEPS:,} {name}: JAX {other * 1e3:.2f} ms, nbgraph {fast * 1e3:.2f} ms, {other / fast:.1f}x"


def gradients() -> Iterator[str]:
    for name in ("mlp_batch1", "transformer_block"):
        function, make = WORKLOADS[name]
        x, *weights = make()
        x = np.random.default_rng(1).standard_normal((128, x.shape[1]), np.float32)

        def loss(weights: list[np.ndarray], x: np.ndarray, function: Callable[..., Any] = function) -> Any:
            return np.sum(function(np, x, *weights) ** 2)

        forward, backward = in_turns((ng.jit(function), (np, x, *weights)), (ng.grad(loss), (weights, x)))
        yield (
            f"{function.__name__}: forward {forward * 1e6:.0f} us, gradient {backward * 1e6:.0f} us, "
            f"{backward / forward:.1f} times the forward call"
        )


PARTS = {part.__name__: part for part in (stencils, statements, scan, gradients)}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--first-call"]:
        _first_call(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or PARTS:
            for line in PARTS[part]():
                print(line, flush=True)
