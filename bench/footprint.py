"""Measures resident memory over many calls, shapes and functions. It fails if any of them grows."""

import argparse
import contextlib
import gc
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import nbgraph as ng
from bench.table import markdown

Turn = Callable[[int], object]

MARKS = 5
MOST_GROWTH = 2**20
"""From the second mark to the last. By the second, whatever is remembered up to a limit has reached it."""


def layer(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    scores = np.exp(x @ w)
    return scores / scores.sum(axis=1, keepdims=True)


X, W = np.ones((10_100, 8), "float32"), np.ones((8, 40), "float32") / 8


def by_hand(**options: object) -> ng.Executable:
    graph = ng.Graph()
    result = layer(graph.input("x", (None, 8), "float32"), graph.constant(W))
    return graph.compile(result, effects=[ng.ops.add_update(graph.shared(np.zeros(1)), 1)], **options)


def calls() -> Turn:
    function = ng.jit(lambda x, w, scale: (layer(x, w) * scale, {"total": x.sum()}))
    return lambda turn: function(X[:4], W, turn / 2)


def stepped_calls() -> Turn:
    function = by_hand(record_level=0)
    return lambda turn: function(X[:4])


def failing_calls() -> Turn:
    function = ng.jit(lambda x, at: x[at] + 1)

    def call(turn: int) -> None:
        with contextlib.suppress(ng.IndexingError):
            function(W, np.array([turn + 8]))

    return call


def shapes() -> Turn:
    """The largest comes first, so that the arena has its final size."""
    function = ng.jit(layer)
    return lambda turn: function(X[: 10_100 - turn], W)


def shapes_by_hand() -> Turn:
    function = by_hand()
    return lambda turn: function(X[: 10_100 - turn])


def functions() -> Turn:
    return lambda turn: ng.jit(lambda x: layer(x, W))(X[:4])


SERIES = {
    calls: 1_000_000,
    stepped_calls: 100_000,
    failing_calls: 100_000,
    shapes: 10_000,
    shapes_by_hand: 10_000,
    functions: 5000,
}


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure(start: Callable[[], Turn]) -> None:
    warnings.simplefilter("ignore")
    work, count = start(), SERIES[start] // MARKS
    for mark in range(MARKS):
        for turn in range(mark * count, (mark + 1) * count):
            work(turn)
        print(resident_bytes())


def main() -> None:
    named = {start.__name__: start for start in SERIES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="*", help=f"by default all of {', '.join(named)}")
    parser.add_argument("--here", choices=named, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        return measure(named[arguments.here])
    rows, growing = [], []
    with tempfile.TemporaryDirectory() as cache:
        for name in arguments.series or named:
            command = [sys.executable, __file__, "--here", name]
            marks = list(
                map(int, subprocess.check_output(command, env=os.environ | {"NBGRAPH_CACHE_DIR": cache}).split())
            )
            rows.append([f"{SERIES[named[name]]:,} {name.replace('_', ' ')}", *(f"{x / 2**20:.1f}" for x in marks)])
            growing += [name] * (marks[-1] - marks[1] > MOST_GROWTH)
    titles = [f"{100 * (mark + 1) // MARKS}%" for mark in range(MARKS)]
    print("Resident MiB after each share of the work.", markdown(["work", *titles], rows), sep="\n\n")
    if growing:
        sys.exit(f"Memory grows with: {', '.join(growing)}")


if __name__ == "__main__":
    main()
