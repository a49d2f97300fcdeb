"""Runs the tests that need a GPU, then times the workloads there beside CuPy, torch.compile and JAX."""

import argparse
import importlib.metadata
import importlib.util
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import nbgraph as ng  # noqa: E402
from bench.gpu_measure import ENGINES, LAUNCH_STEPS, copy_bandwidth, launch_seconds  # noqa: E402
from bench.gpu_workloads import SIZES  # noqa: E402
from bench.workloads import WORKLOADS  # noqa: E402

PARTS = ("tests", "launch", *SIZES)
MODULES = {"nbgraph": "nbgraph", "CuPy": "cupy", "torch.compile": "torch", "JAX": "jax"}
AGREEMENT = 1e-4
"""How far two engines' results may lie apart, in relative norm. The tests hold ours to far less."""

Figures = dict[str, dict[str, Any]]


def is_installed(engine: str) -> bool:
    return importlib.util.find_spec(MODULES[engine]) is not None


def describe_machine() -> str:
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    modules = ["numpy", *(MODULES[engine] for engine in list(ENGINES)[1:] if is_installed(engine))]
    packages = importlib.metadata.packages_distributions()
    versions = (
        f"{name} {importlib.metadata.version(name)}" for name in ["numba-cuda", *(packages[m][0] for m in modules)]
    )
    return (
        f"{subprocess.check_output(query, text=True).strip()}; Python {sys.version.split()[0]}, {', '.join(versions)}"
    )


def run_tests() -> bool:
    names = "card", "values", "calls", "scenarios", "runtime", "writes"
    files = [f"tests/backends/cuda/test_{name}.py" for name in names]
    workers = ["-n", "8"] if importlib.util.find_spec("xdist") else []
    return (
        subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=short", *workers, *files], cwd=ROOT).returncode == 0
    )


def report_launch() -> None:
    print(f"\nA recorded sequence of {LAUNCH_STEPS} small steps, in microseconds a call:")
    for name, make_engine in ENGINES.items():
        if is_installed(name):
            launch, run = launch_seconds(make_engine().to_device)
            print(
                f"  on arrays of {MODULES[name]:8} {launch * 1e6:6.1f} to launch, {run * 1e6:6.1f} to run", flush=True
            )


def measure(engines: list[str], sizes: list[str], names: list[str]) -> dict[tuple[str, str], Figures]:
    """By size and engine. A process that fails has no figures."""
    processes = {}
    for size in sizes:
        for engine in engines:
            command = [sys.executable, "-m", "bench.gpu_measure", engine, size, *(n for n in names if n in SIZES[size])]
            pipe = subprocess.PIPE
            processes[size, engine] = subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
    for process in processes.values():
        assert process.stdout is not None
        any(line == "compiled\n" for line in process.stdout)
    outputs = {key: process.communicate("\n")[0] for key, process in processes.items()}
    return {key: json.loads(outputs[key].splitlines()[-1]) for key, each in processes.items() if each.returncode == 0}


def agree(ours: list[list[float]], theirs: list[list[float]]) -> bool:
    return all(
        np.linalg.norm(np.subtract(a, b)) <= AGREEMENT * np.linalg.norm(b) for a, b in zip(ours, theirs, strict=True)
    )


def report(size: str, engines: dict[str, Figures], bandwidth: float | None) -> bool:
    """Whether every engine's results agree with ours."""
    print(f"\nAt their {size} size: microseconds a call, and the share of the copy bandwidth")
    print(f"{'':18}", *(f"{engine:>17}" for engine in engines))
    ours, is_right = engines["nbgraph"], True
    for name, figures in ours.items():
        seconds = [theirs[name]["seconds"] for theirs in engines.values()]
        shares = [f"{figures['bytes'] / each / bandwidth:5.0%}" if bandwidth else "" for each in seconds]
        differing = [key for key, theirs in engines.items() if not agree(figures["samples"], theirs[name]["samples"])]
        cells = (f"{each * 1e6:11,.1f} {share:5}" for each, share in zip(seconds, shares, strict=True))
        print(f"{name:18}", *cells, *(f"DIFFERS from {engine}" for engine in differing))
        is_right &= not differing
    ratios = [[theirs[name]["seconds"] / ours[name]["seconds"] for name in ours] or [1] for theirs in engines.values()]
    print(f"{'time over ours':18}", *(f"{statistics.geometric_mean(each):11.2f} {'':5}" for each in ratios))
    return is_right


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="by default all")
    parser.add_argument("--peers", nargs="*", choices=list(ENGINES)[1:], help="by default all that are installed")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    try:
        ng.to_device(np.zeros(1))
    except ng.DeviceError as error:
        print(error.args[0], file=sys.stderr)
        return 1
    print(describe_machine(), flush=True)
    is_right = "tests" not in arguments.parts or run_tests()
    if sizes := [size for size in SIZES if size in arguments.parts]:
        peers = list(filter(is_installed, list(ENGINES)[1:])) if arguments.peers is None else arguments.peers
        figures = measure(["nbgraph", *peers], sizes, arguments.workloads)
        is_right &= len(figures) == len(sizes) * (1 + len(peers))
        bandwidth = copy_bandwidth() if is_installed("CuPy") else None
        print(f"\nCopy bandwidth: {bandwidth / 1e9:,.0f} GB/s" if bandwidth else "\nThe copy bandwidth needs CuPy.")
        for size in sizes:
            if (size, "nbgraph") in figures:
                is_right &= report(size, {key[1]: each for key, each in figures.items() if key[0] == size}, bandwidth)
    if "launch" in arguments.parts:
        report_launch()
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
