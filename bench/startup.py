"""Measures the time from starting Python to the first result, with a warm cache."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.table import markdown
from bench.worker import ROOT
from bench.workloads import WORKLOADS

NAMES = "fma_relu_tiny", "softmax", "lorenz_rk4", "transformer_block"
STAGES = "Python and NumPy", "import nbgraph", "arguments", "first call"
SCRIPT = """
import sys, time
import numpy as np
times = [time.time()]
import nbgraph as ng
times.append(time.time())
from bench.workloads import WORKLOADS
function, make_arguments = WORKLOADS[sys.argv[1]]
arguments = make_arguments()
times.append(time.time())
ng.jit(function)(np, *arguments)
print(*times, time.time())
"""


def stages(name: str, environment: dict[str, str]) -> list[float]:
    """The time of each, and then of all."""
    start = time.time()
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, name], cwd=ROOT, env=environment)
    ends = list(map(float, output.split()))
    return [*(end - begin for begin, end in zip([start, *ends], ends, strict=False)), ends[-1] - start]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=NAMES, metavar="NAME")
    parser.add_argument("--rounds", type=int, default=7)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory(prefix="nbgraph-bench-") as folder:
        # An installed package has its bytecode.
        environment = {**os.environ, "NBGRAPH_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
        for name in arguments.workloads:
            _cold, *warm = (stages(name, environment) for _ in range(1 + arguments.rounds))
            rows.append([name, *(f"{statistics.median(times) * 1e3:,.0f}" for times in zip(*warm, strict=True))])
    print("Milliseconds.", markdown(["workload", *STAGES, "in all"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
