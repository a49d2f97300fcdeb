"""A long run of random trials, in worker processes that are replaced when they crash, hang or have worked for long."""

import collections
import contextlib
import heapq
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from pathlib import Path

from nbgraph.errors import CheckError
from nbgraph.shields import shielded
from nbgraph.testing.worker import MOST_FAILURES, Batch, Examination, Failure, Outcome, death_of, serve

_BATCH = {True: 250, False: 10}
"""Interpreted and compiled programs that take a few seconds."""
_BATCHES_IN_A_LIFE = 100

Job = Batch | Examination


class _Worker:
    def __init__(self, cache: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.current, self.jobs_begun = context.Array("q", [-1, 0], lock=False), 0
        self.process = context.Process(target=serve, args=(theirs, self.current, cache))
        self.process.start()
        theirs.close()

    def start(self, job: Job) -> None:
        self.job, self.jobs_begun = job, self.jobs_begun + 1
        self.current[0] = -1
        with contextlib.suppress(ConnectionError):  # its death shows when its outcome is read
            self.connection.send(job)

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class Campaign:
    """A program follows from its seed alone. `outcomes` is by whether they are interpreted, and always up to date."""

    def __init__(self, interpreted: range, compiled: range, folder: Path) -> None:
        self.outcomes = {True: Outcome(), False: Outcome()}
        self._folder = folder
        self._batches = (batch for _, batch in heapq.merge(_batches(True, interpreted), _batches(False, compiled)))
        self._examinations, self._unfinished = collections.deque[Examination](), list[Batch]()

    @property
    def failures(self) -> list[Failure]:
        return [failure for outcome in self.outcomes.values() for failure in outcome.failures]

    def run(self, workers: int, seconds: float, progress: Callable[[], None]) -> None:
        """It starts no more batches after this time, or after many failures."""
        deadline, busy, idle = time.monotonic() + seconds, list[_Worker](), list[_Worker]()
        with tempfile.TemporaryDirectory(prefix="nbgraph-fuzz-") as cache:
            try:
                while True:
                    while len(busy) < workers and (job := self._next_job(deadline)):
                        busy.append(idle.pop() if idle else _Worker(cache))
                        busy[-1].start(job)
                    if not busy:
                        return
                    ready = wait([worker.connection for worker in busy])
                    for worker in [each for each in busy if each.connection in ready]:
                        if self._collect(worker) and worker.jobs_begun < _BATCHES_IN_A_LIFE:
                            idle.append(worker)
                        else:
                            worker.stop()
                        busy.remove(worker)
                    progress()
            finally:
                for worker in (*busy, *idle):
                    worker.stop()

    def _next_job(self, deadline: float) -> Job | None:
        if self._examinations:
            return self._examinations.popleft()
        if time.monotonic() > deadline or len(self.failures) >= MOST_FAILURES:
            return None
        return self._unfinished.pop() if self._unfinished else next(self._batches, None)

    def _collect(self, worker: _Worker) -> bool:
        """Whether the worker is still alive. If not, the rest of its batch is run again."""
        job = worker.job
        try:
            outcome, is_alive = worker.connection.recv(), True
        except (EOFError, ConnectionError):
            worker.process.join()
            (seed, attempt), is_alive = worker.current, False
            if isinstance(job, Examination):
                return False
            if seed not in job.seeds:
                raise CheckError(f"A worker could not start. {death_of(worker.process)}") from None
            outcome = Outcome(failures=[Failure(job.is_interpreted, seed, attempt, death_of(worker.process))])
            if rest := [each for each in job.seeds if each != seed]:
                self._unfinished.append(Batch(job.is_interpreted, rest))
        if isinstance(job, Batch):
            self._record(outcome, self.outcomes[job.is_interpreted])
        return is_alive

    @shielded()
    def _record(self, outcome: Outcome, total: Outcome) -> None:
        """Every failure counts and gets a script at once. The first ones are shrunk later."""
        room = max(MOST_FAILURES - len(self.failures), 0)
        total.coverage.merge(outcome.coverage)
        total.unjudged += outcome.unjudged
        total.failures += outcome.failures
        for failure in outcome.failures:
            failure.write(self._folder)
        self._examinations += (Examination(failure, self._folder) for failure in outcome.failures[:room])


def _batches(is_interpreted: bool, seeds: range) -> Iterator[tuple[tuple[float, bool], Batch]]:
    """Each with how far it is through its kind, so that both kinds advance together."""
    for start in range(0, len(seeds), size := _BATCH[is_interpreted]):
        yield (start / len(seeds), is_interpreted), Batch(is_interpreted, seeds[start : start + size])
