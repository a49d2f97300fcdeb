"""Checks the answers of nbgraph and its peers on each workload, then compares their speed, first calls and memory."""

import argparse
import importlib.util
import json
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench import machine
from bench.contest import ROUNDS, SUITES, TRIES, Contest, Figures
from bench.engines import ENGINES, OURS
from bench.scores import best_peer, seconds, speed_up
from bench.table import report
from bench.worker import CORES, ROOT, WorkerError

SUITE_OF = {name: suite for suite, workloads in SUITES.items() for name in workloads}
CHART = ROOT / "docs" / "performance.png"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ", ".join([*SUITES, *SUITE_OF])
    add = parser.add_argument
    add("names", nargs="*", help=f"the suites or workloads to run, by default all: {names}")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="beside nbgraph, by default all")
    add("--pytensor-python", metavar="PATH", help="the interpreter of an environment that has PyTensor")
    add("--threads", type=int, default=len(CORES), help="for every engine, by default all usable cores")
    add("--rounds", type=int, default=ROUNDS, help="how many turns each engine has on each workload")
    add("--tries", type=int, default=TRIES, help="how many first calls of each kind a median is taken of")
    add("--no-first-calls", action="store_true", help="leave them out, which saves four processes a try")
    add("--save", type=Path, metavar="JSON", help="write the figures there")
    add("--load", type=Path, metavar="JSON", help="show saved figures, and measure nothing")
    add("--chart", type=Path, help=f"where to draw it, by default {CHART.relative_to(ROOT)} if everything has run")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.names if name not in SUITES and name not in SUITE_OF]:
        parser.error(f"no workload is named {', '.join(unknown)}: choose from {names}")
    if min(arguments.threads, arguments.rounds, arguments.tries) < 1:
        parser.error("--threads, --rounds and --tries must be 1 or more")
    if arguments.pytensor_python:
        if not (python := shutil.which(arguments.pytensor_python)):
            parser.error(f"--pytensor-python: {arguments.pytensor_python} is not a program")
        arguments.pytensor_python = str(Path(python).absolute())
    return arguments


def measure(arguments: argparse.Namespace) -> Figures:
    names = dict.fromkeys(name for chosen in arguments.names or SUITES for name in SUITES.get(chosen, [chosen]))
    engines, threads = [name for name in ENGINES if name in (OURS, *arguments.engines)], arguments.threads
    results: Figures = {"machine": machine.describe(threads), "workloads": {}}
    results.update(bandwidth=machine.bandwidth(threads), peak_flops=machine.peak_flops(threads))
    with Contest(engines, threads, arguments.pytensor_python) as contest:
        results["versions"] = contest.versions
        for name in names:
            workload = SUITES[SUITE_OF[name]][name]
            figures = results["workloads"][name] = contest.measure(*workload, arguments.rounds)
            figures["suite"] = SUITE_OF[name]
            if not arguments.no_first_calls:
                figures["first_calls"] = contest.first_calls(*workload, engines=seconds(figures), tries=arguments.tries)
            ratio = speed_up(figures)
            print(name, f"{ratio:.2f} times {best_peer(figures)}" if ratio else "", file=sys.stderr, flush=True)
            if arguments.save:
                arguments.save.write_text(json.dumps(results, indent=1))
    return results


def is_complete(results: Figures) -> bool:
    """Only then may it replace the chart in the documentation."""
    return results["workloads"].keys() == SUITE_OF.keys() and all(map(results["versions"].get, ENGINES))


def main() -> int:
    arguments = parse_arguments()
    try:
        results = json.loads(arguments.load.read_text()) if arguments.load else measure(arguments)
    except (OSError, json.JSONDecodeError, WorkerError) as error:
        sys.exit(f"The benchmark stopped: {error}")
    print(report(results))
    chart = arguments.chart or (CHART if is_complete(results) else None)
    if not chart:
        print("\nSome workloads or engines have not run, so a chart is drawn only with --chart.", file=sys.stderr)
    elif importlib.util.find_spec("matplotlib"):
        from bench.chart import draw

        draw(results, chart)
        print(f"\nThe chart is in {chart}.", file=sys.stderr)
    else:
        print("\nThe chart needs matplotlib: pip install -e '.[bench]'", file=sys.stderr)
    if failed := [name for name, workload in results["workloads"].items() if OURS not in seconds(workload)]:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
