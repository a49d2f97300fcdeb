"""A process that runs functions on request, and is stopped in between.

Threads spin for a while after a call, and would take a core from the next engine. Stopping them lets engines take turns
within milliseconds, so that a drift in the machine's speed meets them all.
"""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))
PATIENCE_SECONDS = 300

_THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("NBGRAPH", "OPENBLAS", "OMP", "MKL", "NUMBA")]
# The first two can hold OpenBLAS to kernels for an older processor, which would flatter nbgraph. The last would add
# the compiling of Python to every first call.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


class WorkerError(Exception):
    """The function raised an error, or its process crashed or hung."""


class Worker:
    """Its process starts at the first request, and again after a crash. It may use only the first `cores` cores."""

    def __init__(
        self, threads: int, *, cores: int | None = None, python: str | None = None, settings: Mapping[str, str] = {}
    ) -> None:
        inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
        self._environment = {**inherited, **dict.fromkeys(_THREAD_VARIABLES, str(threads)), **settings}
        self._python, self._cores = python or sys.executable, CORES[:cores]
        self._process: subprocess.Popen | None = None

    def _start(self) -> subprocess.Popen:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            # In a group of its own, a stopped process is hung up on if this one dies.
            return subprocess.Popen(
                [self._python, "-m", "bench.worker", *map(str, (theirs.fileno(), *self._cores))],
                cwd=ROOT,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def send(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._process = self._process or self._start()
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionError):  # `receive` reports it
            self._connection.send((function, arguments))

    def receive(self) -> Any:
        assert self._process is not None
        try:
            if not self._connection.poll(PATIENCE_SECONDS):
                raise TimeoutError
            result, error = self._connection.recv()
        except (EOFError, OSError) as cause:
            self.close()
            raise WorkerError(f"its process {'hung' if isinstance(cause, TimeoutError) else 'crashed'}") from None
        self._process.send_signal(signal.SIGSTOP)
        if error:
            raise WorkerError(error)
        return result

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.send(function, *arguments)
        return self.receive()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._connection.close()
            self._process = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve(descriptor: int, *cores: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)  # before any library counts them
    connection = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, arguments = connection.recv()
            try:
                reply = function(*arguments), None
            except Exception as error:
                reply = None, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            connection.send(reply)


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
