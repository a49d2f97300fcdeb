"""Checks nbgraph's answers against NumPy's on each workload, then compares their speed and memory."""

import argparse
import importlib.metadata
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from bench.workloads import WORKLOADS  # noqa: E402
from nbgraph.backends.cpu.target import host_target  # noqa: E402

# These can hold OpenBLAS to kernels for an older processor, which would flatter nbgraph.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
STAGE_SECONDS = 300
ROUNDS = 3  # the two engines take turns, because a shared machine's speed drifts over seconds

COLUMNS = {
    "NumPy us": "the median time of a call",
    "nbgraph us": "likewise",
    "speed-up": "NumPy's time over nbgraph's",
    "cold ms": "the first call, with an empty cache",
    "cached ms": "the first call in a second process",
    "compiled": "the kernels that the second process had to compile",
    "steps": "the length of the sequence",
    "arena B": "the arena's size",
    "bound B": "the peak of live bytes, below which no arena can go",
    "NumPy temp B": "the peak of a call's allocations beyond its results, by tracemalloc",
    "nbgraph temp B": "likewise",
}


class WorkloadError(Exception):
    """A workload crashed, hung or gave a wrong answer."""


def run_stage(stage: str, name: str, threads: int | None, cache_folder: str) -> dict[str, Any]:
    environment = {key: value for key, value in os.environ.items() if key not in UNSET}
    environment["NBGRAPH_CACHE_DIR"] = cache_folder
    command = [sys.executable, "-m", "bench.measure", stage, name]
    if threads:
        environment["OPENBLAS_NUM_THREADS"] = str(threads)
        command.append(str(threads))
    try:
        output = subprocess.check_output(command, cwd=ROOT, env=environment, text=True, timeout=STAGE_SECONDS)
    except subprocess.SubprocessError as error:
        raise WorkloadError(str(error)) from None
    return json.loads(output.splitlines()[-1])


def run_workload(name: str, threads: int | None) -> tuple[float, list[str]]:
    """The speed-up, and the cells of the workload's row."""
    with tempfile.TemporaryDirectory(prefix="nbgraph-bench-") as cache_folder:
        cold = run_stage("cold", name, threads, cache_folder)
        if cold["faults"]:
            raise WorkloadError("wrong answer: " + "; ".join(cold["faults"]))
        rounds = [[run_stage(stage, name, threads, cache_folder) for stage in ("warm", "numpy")] for _ in range(ROUNDS)]
    warm, plain = (sorted(runs, key=lambda run: run["seconds"])[ROUNDS // 2] for runs in zip(*rounds, strict=True))
    warm["compiled"] = max(run["compiled"] for run, _ in rounds)
    speed_up = plain["seconds"] / warm["seconds"]
    return speed_up, [
        *(microseconds(stage["seconds"]) for stage in (plain, warm)),
        f"{speed_up:.2f}",
        *(f"{stage['first_call'] * 1e3:,.0f}" for stage in (cold, warm)),
        *(f"{warm[figure]:,}" for figure in ("compiled", "steps", "arena_bytes", "lower_bound_bytes")),
        *(f"{stage['temporary_bytes']:,}" for stage in (plain, warm)),
    ]


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{2 if seconds < 1e-4 else 0}f}"


def print_row(name: str, cells: list[str]) -> None:
    padded = (cell.rjust(max(len(title), 10)) for title, cell in zip(COLUMNS, cells, strict=False))
    print(name.ljust(max(map(len, WORKLOADS))), *padded, flush=True)


def describe_machine(threads: int | None) -> str:
    target = host_target()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "numba", "llvmlite", "nbgraph"))
    return (
        f"{target.cpu}, {8 * target.vector_bytes}-bit vectors, {cores} cores, "
        f"threads: {threads or os.environ.get('NBGRAPH_NUM_THREADS', 'all')}; "
        f"Python {platform.python_version()}, {', '.join(versions)}"
    )


def parse_arguments() -> argparse.Namespace:
    legend = "\n".join(f"  {title:16}{meaning}" for title, meaning in COLUMNS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"columns:\n{legend}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"the workloads to run, by default all: {', '.join(WORKLOADS)}")
    parser.add_argument("--threads", type=int, help="for nbgraph and OpenBLAS alike, by default all usable cores")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.names if name not in WORKLOADS]:
        parser.error(f"no workload is named {', '.join(unknown)}: choose from {', '.join(WORKLOADS)}")
    if arguments.threads is not None and arguments.threads < 1:
        parser.error("--threads must be 1 or more")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    print(describe_machine(arguments.threads), end="\n\n")
    print_row("workload", list(COLUMNS))
    speed_ups, failed = [], []
    for name in arguments.names or WORKLOADS:
        try:
            speed_up, cells = run_workload(name, arguments.threads)
        except WorkloadError as error:
            failed.append(name)
            print_row(name, [f"FAILED: {error}"])
        else:
            speed_ups.append(speed_up)
            print_row(name, cells)
    if failed:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
        return 1
    print_row("geometric mean", ["", "", f"{statistics.geometric_mean(speed_ups):.2f}"])
    return 0


if __name__ == "__main__":
    sys.exit(main())
