"""What a campaign's worker processes do: run the trials of some seeds, or shrink the one that has failed."""

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from nbgraph.testing.coverage import Coverage, Reach
from nbgraph.testing.shrinking import shrunk
from nbgraph.testing.trials import Trial, random_trial
from nbgraph.testing.writer import Program

MOST_SECONDS = 120
"""A trial that takes longer has hung."""

MOST_FAILURES = 20

_MOST_ATTEMPTS = 100
_SHRINKING_SECONDS = 60
_NUMPY_SECONDS = 1


class Failure(NamedTuple):
    is_interpreted: bool
    seed: int
    attempt: int  # how many of the seed's programs could not be judged before this one
    message: str

    @property
    def name(self) -> str:
        return f"{'interpreted' if self.is_interpreted else 'compiled'}_{self.seed}.py"

    def write(self, folder: Path, script: str | None = None) -> None:
        """By default the script draws its program afresh. A writer that is killed leaves the earlier script whole."""
        drawing = f"from {__name__} import drawn\n\ntrial, program = drawn{self[:3]}\ntrial.run(program)\n"
        comment = "".join(f"# {line}\n" for line in self.message.splitlines())
        folder.mkdir(parents=True, exist_ok=True)
        (draft := folder / f".{self.name}.draft").write_text(comment + (script or drawing), "utf-8")
        draft.replace(folder / self.name)


@dataclass
class Outcome:
    coverage: Coverage = field(default_factory=Coverage)  # of the programs that passed
    unjudged: int = 0
    failures: list[Failure] = field(default_factory=list)


class Batch(NamedTuple):
    is_interpreted: bool
    seeds: Sequence[int]

    def run(self, current: Any) -> Outcome:
        """`current` is shared memory, from which the supervisor learns what a dead worker was doing."""
        outcome = Outcome()
        for seed in self.seeds:
            for attempt in range(_MOST_ATTEMPTS):
                current[:] = seed, attempt
                gc.collect(0)  # while the last trial is still in the caches, and so that this one reuses its memory
                signal.alarm(MOST_SECONDS)
                try:
                    trial, program = drawn(self.is_interpreted, seed, attempt)
                    with (reach := Reach()).watching():
                        is_judged = trial.run(program)
                except Exception as error:
                    outcome.failures.append(Failure(self.is_interpreted, seed, attempt, _described(error)))
                    break
                if is_judged:
                    reach.features.update(_settings(trial))
                    outcome.coverage.add(reach)
                    break
                outcome.unjudged += 1
            else:
                outcome.failures.append(Failure(self.is_interpreted, seed, 0, "Every program was set aside."))
            if len(outcome.failures) == MOST_FAILURES:
                break
        signal.alarm(0)
        return outcome


class Examination(NamedTuple):
    failure: Failure
    folder: Path

    def run(self, current: Any) -> Outcome:
        """Writes its script at once, and again whenever it has become shorter."""
        signal.alarm(MOST_SECONDS)
        trial, program = drawn(*self.failure[:3])
        self._write(trial, program, self.failure.message)
        if not trial.is_interpreted:  # so that each child need not import Numba
            Trial().check(lambda x: [x + 1], lambda: [np.ones(3)])
        signal.alarm(0)
        if (verdict := _verdict(trial, program)) is None:
            self._write(trial, program, f"{self.failure.message}\nIt failed after other programs, but not by itself.")
            return Outcome()
        deadline, latest = time.monotonic() + _SHRINKING_SECONDS, [verdict]

        def fails(trial: Trial, program: Program) -> bool:
            if time.monotonic() > deadline or not _is_valid(program):
                return False
            latest[0] = _verdict(trial, program) or _Verdict("", "")
            return latest[0].kind == verdict.kind

        for smaller in shrunk(trial, program, fails):
            self._write(*smaller, latest[0].message)
        return Outcome()

    def _write(self, trial: Trial, program: Program, message: str) -> None:
        self.failure._replace(message=message).write(self.folder, trial.script(program))


def serve(connection: Connection, current: Any, cache: str) -> None:
    """Its kernels stay out of the user's cache. Ctrl-C is for the supervisor."""
    os.environ["NBGRAPH_CACHE_DIR"] = cache
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    gc.disable()  # it would walk the graphs of each trial several times
    gc.freeze()  # and all modules after each batch
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            outcome = connection.recv().run(current)
            gc.collect()  # a crash here still belongs to this job
            connection.send(outcome)


def drawn(is_interpreted: bool, seed: int, attempt: int = 0) -> tuple[Trial, Program]:
    return random_trial(Random(f"{is_interpreted} {seed} {attempt}"), is_interpreted=is_interpreted)


def death_of(process: Any) -> str:
    if process.exitcode == -signal.SIGALRM:
        return f"It hung for {MOST_SECONDS} s."
    return f"The process died: {signal.strsignal(-code) if (code := process.exitcode) < 0 else f'status {code}'}."


class _Verdict(NamedTuple):
    kind: str  # what two failures must share to be the same
    message: str


def _verdict(trial: Trial, program: Program) -> _Verdict | None:
    """In a child process, which may crash or hang."""
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)

    def judge() -> None:
        faulthandler.disable()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # the supervisor does not know of this process
        signal.alarm(MOST_SECONDS)
        try:
            trial.run(program)
        except Exception as error:
            frames = [x for x in traceback.extract_tb(error.__traceback__) if x.name != "require"]
            sending.send(_Verdict(f"{type(error)} {frames[-1].filename} {frames[-1].name}", _described(error)))

    with receiving, sending:
        (child := context.Process(target=judge)).start()
        child.join()
        return _Verdict(*[death_of(child)] * 2) if child.exitcode else receiving.recv() if receiving.poll() else None


def _is_valid(program: Program) -> bool:
    """An edit may have taken away what ends a loop."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    before = signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, _NUMPY_SECONDS)
        try:
            program._run()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except Exception:
        return False
    finally:
        signal.signal(signal.SIGVTALRM, before)
    return True


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:1000]


def _settings(trial: Trial) -> Iterator[tuple[str, str]]:
    yield "doors", trial.door.replace("_", " ")
    for name, value in trial.changes.items():
        if name not in ("is_interpreted", "door", "sources"):
            yield "options", name.removeprefix("is_") if value is True else f"{name}={value}"
