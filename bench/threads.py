"""Measures what a second thread gains, what threads cost where they cannot gain, and what an idle process uses."""

import argparse
import contextlib
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench import session
from bench.engines import OURS
from bench.table import markdown, microseconds
from bench.worker import CORES, Worker
from bench.workloads import WORKLOADS

NAMES = "black_scholes", "nbody", "nearest_centre", "transformer_block"
TURN_SECONDS, CROWD = 0.05, 4 * len(CORES)
PAUSES = 0.1, 1.0


def together(workers: Sequence[Worker]) -> list[float]:
    """The time of a call in each, while all run."""
    for worker in workers:
        worker.send(session.seconds, TURN_SECONDS)
    return [worker.receive() for worker in workers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=NAMES, metavar="NAME")
    parser.add_argument("--rounds", type=int, default=25)
    arguments = parser.parse_args()

    one, two, crowd, confined, every = Worker(1), Worker(2), Worker(CROWD), Worker(CROWD, cores=1), Worker(len(CORES))
    others = [Worker(1) for _ in CORES]
    cases = {
        "one thread": lambda: 1 / together([one])[0],
        "two threads": lambda: 1 / together([two])[0],
        "two processes, in sum": lambda: sum(1 / each for each in together([one, others[0]])),
        f"{CROWD} threads": lambda: 1 / together([crowd])[0],
        f"{CROWD} threads on one core": lambda: 1 / together([confined])[0],
        "busy: one thread": lambda: 1 / together([one, *others])[0],
        f"busy: {len(CORES)} threads": lambda: 1 / together([every, *others])[0],
    }
    rows = []
    with contextlib.ExitStack() as stack:
        workers = list(map(stack.enter_context, (one, two, crowd, confined, every, *others)))
        for name in arguments.workloads:
            for worker in workers:
                worker.run(session.load, OURS, *WORKLOADS[name])
            turns = [[speed() for speed in cases.values()] for _ in range(arguments.rounds)]
            paired = ([alone, *(speed / alone for speed in speeds)] for alone, *speeds in turns)  # the machine drifts
            alone, *ratios = map(statistics.median, zip(*paired, strict=True))
            rows.append([name, microseconds(1 / alone), *(f"{ratio:.2f}" for ratio in ratios)])
        settling, idle = every.run(session.idle_seconds, *PAUSES)
    print("Microseconds a call on one thread, then speeds over that. A busy machine has another process for each core.")
    print("", markdown(["workload", *cases], rows), "", sep="\n")
    print(f"An idle process uses {settling * 1e3:.2f} ms of processor time in the {PAUSES[0]} s after a call,", end=" ")
    print(f"and {idle * 1e3:.2f} ms in the next {PAUSES[1]} s.")


if __name__ == "__main__":
    main()
