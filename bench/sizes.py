"""Measures three small functions beside NumPy at every power of ten of elements, in float32."""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import nbgraph as ng
from bench.check import wrong_answers
from bench.measure import seconds_per_call
from bench.table import markdown, microseconds
from bench.workloads import fma_relu, gelu

ROUNDS, TURN_SECONDS = 5, 0.03


def total(xp: Any, x: np.ndarray) -> Any:
    return xp.sum(x)


def compare(function: Any, arguments: np.ndarray) -> list[str]:
    """One process serves both, because these functions of NumPy's have no threads to get in the way."""
    compiled = ng.jit(function)
    if faults := wrong_answers(function, arguments, compiled(np, *arguments)):
        sys.exit(f"{function.__name__} is wrong on {arguments.shape[1]:,} elements: {'; '.join(faults)}")
    turns = [[seconds_per_call(f, (np, *arguments), TURN_SECONDS) for f in (function, compiled)] for _ in range(ROUNDS)]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    return [microseconds(theirs), microseconds(ours), f"{theirs / ours:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", type=int, default=8, metavar="POWER", help="by default 8, which needs about 7 GB")
    rows = []
    for power in range(parser.parse_args().largest + 1):
        arrays = np.random.default_rng(0).standard_normal((3, 10**power), np.float32)
        rows.append(
            [f"{10**power:,}", *compare(fma_relu, arrays), *compare(gelu, arrays[:1]), *compare(total, arrays[:1])]
        )
    titles = (title for name in ("fma_relu", "gelu", "sum") for title in (f"{name}: NumPy", "nbgraph", "speed-up"))
    print("Microseconds a call.", markdown(["elements", *titles], rows), sep="\n\n")


if __name__ == "__main__":
    main()
