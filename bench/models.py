"""Checks ONNX models against ONNX Runtime, then compares their speed, and measures arenas and first calls."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import onnxruntime

import nbgraph as ng
from bench.measure import seconds_per_call
from bench.networks import NETWORKS, Inputs, tokens
from bench.runtime import slowness, summary, timed
from bench.table import markdown
from bench.worker import CORES, ROOT
from nbgraph.backends.cpu.kernels import linked_count

TOLERANCE = 1e-4
"""Of the output's range."""

REST = 0.1
"""Seconds, in which the threads of the engine before stop spinning."""

FIRST_ANSWER = """
import sys, time
import numpy as np
inputs, start = dict(np.load(sys.argv[2])), time.perf_counter()
import nbgraph as ng
ng.onnx.load(sys.argv[1], threads=int(sys.argv[3]))(inputs)
print(time.perf_counter() - start)
"""


def session_of(file: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def in_turns(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    def turn(call: Callable[[], object]) -> float:
        time.sleep(REST)
        return seconds_per_call(call, ())

    return list(map(statistics.median, zip(*([*map(turn, calls)] for _ in range(rounds)), strict=True)))


def first_answers(file: Path, inputs: Inputs, threads: int) -> list[float]:
    """From importing nbgraph, in a new process with an empty cache, and then with the one that it left."""
    with tempfile.TemporaryDirectory(prefix="nbgraph-bench-") as folder:
        np.savez(saved := Path(folder, "inputs.npz"), **inputs)
        command = [sys.executable, "-c", FIRST_ANSWER, file, saved, str(threads)]
        environment = {**os.environ, "NBGRAPH_CACHE_DIR": folder}
        return [float(subprocess.check_output(command, cwd=ROOT, env=environment)) for _ in ("cold", "warm")]


def rows_of(name: str, file: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    model, session = ng.onnx.load(file, threads=arguments.threads), session_of(file, arguments.threads)
    for case, inputs in NETWORKS[name].cases.items():
        pairs = zip(model(inputs).values(), session.run(None, inputs), strict=True)
        error = np.max([np.abs(ours - theirs).max() / np.ptp(theirs) for ours, theirs in pairs])
        if not error <= TOLERANCE:
            sys.exit(f"{name} {case} differs from ONNX Runtime by {error:.1e} of its output's range")
        ours, theirs = in_turns([partial(model, inputs), partial(session.run, None, inputs)], arguments.rounds)
        plan = model.compile(inputs).plan
        first = [] if arguments.no_first_calls else first_answers(file, inputs, arguments.threads)
        times = (f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{theirs / ours:.2f}")
        memory = (f"{plan.arena_bytes:,}", f"{plan.arena_bytes / plan.lower_bound_bytes:.3f}")
        print(name, case, *times, file=sys.stderr, flush=True)
        yield [f"{name} {case}", *times, f"{error:.0e}", *memory, *(f"{each:.2f}" for each in first)]


def new_lengths(file: Path, threads: int) -> str:
    """What tracing and planning cost a model that has answered once."""
    model, times, compiling = ng.onnx.load(file, threads=threads), [], []
    model(tokens(1, 128))
    for length in range(5, 128, 3):
        inputs, kernels, start = tokens(1, length), linked_count(), time.perf_counter()
        model.compile(inputs)
        times.append(timed(1e3 * (time.perf_counter() - start), 0.01))
        compiling += [length] * (linked_count() > kernels)
    return f"A new length for MiniLM: {summary(times)}. Of {len(times)}, {compiling} need a new kernel."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS), metavar="NAME")
    parser.add_argument("--threads", type=int, default=len(CORES), help="for both engines, by default all usable cores")
    parser.add_argument("--rounds", type=int, default=7, help="how many turns each engine has")
    parser.add_argument("--no-first-calls", action="store_true")
    arguments, rows, notes = parser.parse_args(), [], []
    for name in arguments.only:
        with tempfile.TemporaryDirectory(prefix="nbgraph-bench-") as folder:
            file = NETWORKS[name].file(Path(folder))
            rows += rows_of(name, file, arguments)
            notes += [new_lengths(file, arguments.threads)] if name == "minilm" and not arguments.no_first_calls else []
    titles = ["model", "nbgraph, ms", "ONNX Runtime", "speed", "error", "arena", "over its bound", "cold, s", "warm, s"]
    print(markdown(titles[: len(rows[0])], rows), *notes, sep="\n\n")
    print(f"\nThis machine takes {slowness():.1f} times as long as the one that times are scaled to.")


if __name__ == "__main__":
    main()
