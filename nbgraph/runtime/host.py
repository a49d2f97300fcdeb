"""The host as a memory domain."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbgraph.backends.cpu.kernels import is_long
from nbgraph.backends.cpu.native import Entry, Recording, aligned_bytes
from nbgraph.errors import InternalError
from nbgraph.runtime.arrays import on_host
from nbgraph.runtime.domains import Keep, Mark
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import Recorder, array_at, operands_of
from nbgraph.schedule import Program, Step

_running = threading.local()


def _poll() -> None:
    """Signals reach only the main thread, so a loop on another stream must ask whether its run has failed."""
    _running.poll()


def _no_call(*arguments: object) -> None:
    raise InternalError("Stretches are run, and never matched")


class Host:
    """The domain, and each of its lanes too: a thread has done its work by the time that it goes on."""

    gpu = None

    def __init__(self, program: Program, options: Options) -> None:
        # All bases are the inputs of a stretch, after an arena that it does not use.
        self._recorder = Recorder(program, options, first_base=1)
        self._entry, self._options = Entry(_no_call), options

    def compile(self, steps: Sequence[Step]) -> Recording:
        rows = tuple(self._recorder.rows(steps))
        threads, is_default = self._options.running_threads, self._options.threads is None
        kernels = (self._recorder.kernels,)
        return Recording(
            rows, 0, (), (), "tuple", threads, is_long(rows), kernels, poll=_poll, has_default_threads=is_default
        )

    def allocate(self, base: int, nbytes: int) -> np.ndarray:
        return aligned_bytes(nbytes)

    def bytes_of(self, block: Any) -> np.ndarray | None:
        try:
            memory = np.frombuffer(block, np.uint8)
        except (TypeError, ValueError):
            return None
        return memory if memory.flags.writeable else None

    def take(self, array: Any) -> np.ndarray:
        return on_host(array)

    def run(self, kernels: Recording, table: Sequence[Any], poll: Callable[[], None]) -> None:
        outer, _running.poll = getattr(_running, "poll", None), poll
        try:
            self._entry.run(kernels, table)
        finally:
            _running.poll = outer

    def act(self, step: Step, table: Sequence[Any], keep: Keep) -> np.ndarray | None:
        action, operands = step.action, operands_of(step, table)
        assert action is not None
        if action.adopts:
            return action.run(operands, [])
        if action.keeps:
            for place, array in zip(step.operands, operands, strict=True):
                keep(place.buffer.base, array)
        action.run(operands, [array_at(place, table, writeable=True) for place in step.outputs])
        return None

    def mark(self) -> None:
        return None

    def wait(self, mark: Mark | None) -> None:
        if mark is not None:
            mark.wait()

    def finish(self) -> None:
        pass
