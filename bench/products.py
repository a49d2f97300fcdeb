"""Measures matmul beside NumPy's BLAS, typical convolution layers and pools.

The table `squares` covers both precisions, on one thread and on all. The others are in float32, on one thread.
"""

import argparse
import functools
import itertools
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

# OpenBLAS reads these as it loads. The first two can hold it to kernels for an older processor.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np

import nbgraph as ng
from bench import scores
from bench.check import Judge
from bench.contest import Contest
from bench.engines import NUMPY, OURS
from bench.table import markdown
from bench.worker import CORES
from bench.workloads import F32, F64, matmul, normal
from nbgraph.ops import avg_pool2d, conv2d, max_pool2d

ROUNDS, ROUND_SECONDS = 15, 0.005

SIDES = 64, 128, 256, 512, 1024, 2048

MATMULS = [  # m, k, n, and the factor that is transposed in memory
    (128, 784, 256, ""),
    (128, 256, 10, ""),
    (128, 10, 256, "b"),
    (784, 128, 256, "a"),
    (256, 128, 10, "a"),
    (128, 256, 768, ""),
    (128, 32, 128, "b"),
    (128, 128, 32, ""),
    (128, 256, 256, ""),
    (128, 256, 1024, ""),
    (128, 1024, 256, ""),
    (512, 512, 512, "b"),
    (1024, 1024, 1024, ""),
]

CONVOLUTIONS: list[tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
    ((1, 3, 224, 224), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
    ((1, 64, 56, 56), (64, 64, 3, 3), {"padding": 1}),
    ((1, 64, 56, 56), (128, 64, 3, 3), {"stride": 2, "padding": 1}),
    ((1, 128, 28, 28), (128, 128, 3, 3), {"padding": 1}),
    ((1, 256, 14, 14), (256, 256, 3, 3), {"padding": 1}),
    ((1, 512, 7, 7), (512, 512, 3, 3), {"padding": 1}),
    ((1, 256, 56, 56), (64, 256, 1, 1), {}),
    ((64, 1, 28, 28), (6, 1, 5, 5), {"padding": 2}),
    ((64, 6, 14, 14), (16, 6, 5, 5), {}),
    ((1, 64, 128, 128), (3, 64, 3, 3), {"padding": 1}),
    ((1, 128, 56, 56), (128, 1, 3, 3), {"padding": 1, "groups": 128}),
    ((1, 128, 56, 56), (128, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 128}),
    ((1, 512, 14, 14), (512, 1, 3, 3), {"padding": 1, "groups": 512}),
]

POOLS: list[tuple[Callable[..., Any], tuple[int, ...], dict[str, Any]]] = [
    (max_pool2d, (1, 64, 112, 112), {"kernel_size": 2}),
    (max_pool2d, (1, 64, 112, 112), {"kernel_size": 3, "stride": 2, "padding": 1}),
    (avg_pool2d, (1, 256, 28, 28), {"kernel_size": 3, "stride": 1, "padding": 1}),
    (avg_pool2d, (8, 512, 7, 7), {"kernel_size": 7}),
]


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def seconds(*calls: Callable[[], object]) -> list[float]:
    """The processor time of each call in its best round. They take turns, so that they meet the same disturbances."""
    best = [np.inf] * len(calls)
    for _ in range(ROUNDS):
        for position, call in enumerate(calls):
            count, start = 0, time.process_time()
            while (spent := time.process_time() - start) < ROUND_SECONDS:
                call()
                count += 1
            best[position] = min(best[position], spent / count)
    return best


def listed(options: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in options.items())


def matmuls() -> None:
    print(f"{'matmul: m, k, n':40}{'BLAS GFLOP/s':>16}{'nbgraph GFLOP/s':>18}")
    compiled = ng.jit(lambda a, b: a @ b, threads=1)
    for m, k, n, transposed in MATMULS:
        a = noise(k, m).T if transposed == "a" else noise(m, k)
        b = noise(n, k).T if transposed == "b" else noise(k, n)
        times = seconds(functools.partial(np.matmul, a, b), functools.partial(compiled, a, b))
        theirs, ours = (2e-9 * m * k * n / each for each in times)
        label = f"{m}, {k}, {n}" + (f" with {transposed}.T" if transposed else "")
        print(f"{label:40}{theirs:16.1f}{ours:18.1f}")


class ProductJudge(Judge):
    """Checks a few rows, because NumPy takes minutes over a large product in `longdouble`."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[np.ndarray]) -> None:
        self.rows = np.linspace(0, len(arguments[0]) - 1, 14, dtype=int)
        super().__init__(function, [arguments[0][self.rows], np.asfortranarray(arguments[1])])

    def faults(self, answers: Any, slack: float = 1) -> list[str]:
        return super().faults(answers[self.rows], slack)


def squares() -> None:
    """Each engine has a process of its own here, because the threads of each spin after a call."""
    titles, rows = ["GFLOP/s"], {}
    for threads, dtype in itertools.product(sorted({1, len(CORES)}), (F32, F64)):
        titles += [f"{dtype.__name__}, threads={threads}: BLAS", "nbgraph", "share"]
        with Contest([OURS, NUMPY], threads) as contest:
            for (kind, rank), side in itertools.product([("matrix", 2), ("vector", 1)], SIDES):
                figures = contest.measure(matmul, normal(dtype, (side, side), rank * (side,)), judge=ProductJudge)
                if failures := [each["reason"] for each in figures["engines"].values() if "status" in each]:
                    sys.exit(f"{side} square times a {kind} in {dtype.__name__}: {'; '.join(failures)}")
                speeds = (f"{2e-9 * side ** (rank + 1) / scores.seconds(figures)[name]:.1f}" for name in (NUMPY, OURS))
                label = f"{side} square @ {kind}"
                rows.setdefault(label, [label]).extend([*speeds, f"{scores.speed_up(figures):.0%}"])
    print(markdown(titles, list(rows.values())))


def layer(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, *, options: dict[str, Any]) -> Any:
    return np.maximum(conv2d(x, weight, bias, **options), 0)


def convolutions() -> None:
    print(f"{'conv2d + bias + relu: images, weight':72}{'us':>8}{'GFLOP/s':>10}")
    for images, weight, options in CONVOLUTIONS:
        compiled = ng.jit(functools.partial(layer, options=options), threads=1)
        call = functools.partial(compiled, noise(*images), noise(*weight), noise(weight[0]))
        operations, (spent,) = 2 * call().size * np.prod(weight[1:]), seconds(call)
        print(f"{f'{images} {weight} {listed(options)}':72}{spent * 1e6:8.0f}{operations / spent / 1e9:10.1f}")


def pools() -> None:
    print(f"{'pool: images':72}{'us':>8}{'GB/s read':>10}")
    for pool, images, options in POOLS:
        x = noise(*images)
        (spent,) = seconds(functools.partial(ng.jit(functools.partial(pool, **options), threads=1), x))
        print(f"{f'{pool.__name__} {images} {listed(options)}':72}{spent * 1e6:8.0f}{x.nbytes / spent / 1e9:10.1f}")


def main() -> None:
    tables = {table.__name__: table for table in (squares, matmuls, convolutions, pools)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="one table, in place of all")
    only = parser.parse_args().only
    for name in [only] if only else tables:
        tables[name]()
        print()


if __name__ == "__main__":
    main()
