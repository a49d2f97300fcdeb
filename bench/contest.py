"""Measures workloads under several engines. The figures are plain data, as `table.py` and `chart.py` read them."""

import contextlib
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from bench import by_hand, machine, session
from bench.check import PEER_SLACK, Judge
from bench.engines import BY_HAND, ENGINES, OURS, PYTENSOR, SETTINGS
from bench.field_workloads import FIELD_WORKLOADS
from bench.worker import Worker, WorkerError
from bench.workloads import WORKLOADS

SUITES = {"core": WORKLOADS, "field": FIELD_WORKLOADS}
ROUNDS, TRIES = 5, 3

Figures = dict[str, Any]


class Contest(contextlib.ExitStack):
    """Keeps a process for each engine, from one workload to the next."""

    def __init__(self, engines: Iterable[str], threads: int, pytensor_python: str | None = None) -> None:
        super().__init__()
        self._threads, self._pythons = threads, {PYTENSOR: pytensor_python}
        self._workers = {engine: self.enter_context(self._worker(engine)) for engine in engines}
        self.versions = {engine: worker.run(session.versions, engine) for engine, worker in self._workers.items()}

    def _worker(self, engine: str, settings: Mapping[str, str] = {}) -> Worker:
        # JAX has no setting for its threads, but counts the cores that it may use.
        threads = self._threads
        return Worker(threads, cores=threads, python=self._pythons.get(engine), settings={**SETTINGS, **settings})

    def measure(self, function: Any, make_arguments: Any, rounds: int = ROUNDS, judge: type[Judge] = Judge) -> Figures:
        """Each engine has its `seconds` in each round, or a `status` and a `reason` for having none."""
        engines: Figures = {name: {} if found else {"status": "not installed"} for name, found in self.versions.items()}
        if self.versions.get(BY_HAND) and not hasattr(by_hand, function.__name__):
            engines[BY_HAND] = {"status": "none"}

        def running() -> dict[str, Worker]:
            return {name: worker for name, worker in self._workers.items() if "status" not in engines[name]}

        @contextlib.contextmanager
        def attempt(name: str) -> Any:
            try:
                yield
            except WorkerError as error:
                engines[name] = {"status": "cannot run", "reason": str(error)}

        # Nothing is timed yet, so all compile at once.
        for name, worker in running().items():
            worker.send(session.load, name, function, make_arguments)
        arguments = make_arguments()
        find_faults = judge(function, arguments).faults
        for name, worker in running().items():
            with attempt(name):
                worker.receive()
                engines[name] = {"seconds": [], **worker.run(session.memory)}
                if faults := find_faults(worker.run(session.answers), 1 if name == OURS else PEER_SLACK):
                    engines[name] = {"status": "wrong", "reason": "; ".join(faults)}
        for _ in range(rounds):
            for name, worker in running().items():
                with attempt(name):
                    engines[name]["seconds"].append(worker.run(session.seconds))
        return {**machine.work(function, arguments), "engines": engines}

    def first_calls(self, function: Any, make_arguments: Any, engines: Iterable[str], tries: int = TRIES) -> Figures:
        """By engine: in a new process with an empty cache, and then in another with the cache that it left.

        Each figure is that of the median try.
        """

        def first_call(name: str, folder: str) -> Figures:
            with self._worker(name, {ENGINES[name].cache_variable: folder}) as worker:
                return worker.run(session.first_call, name, function, make_arguments)

        def median(calls: list[Figures]) -> Figures:
            return sorted(calls, key=lambda call: call["seconds"])[len(calls) // 2]

        found: Figures = {name: {"cold": [], "warm": []} for name in engines if ENGINES[name].cache_variable}
        for _ in range(tries):
            with tempfile.TemporaryDirectory(prefix="nbgraph-bench-") as folder:
                for name, stages in found.items():
                    for calls in stages.values():
                        calls.append(first_call(name, f"{folder}/{name}"))
        return {name: {stage: median(calls) for stage, calls in stages.items()} for name, stages in found.items()}
