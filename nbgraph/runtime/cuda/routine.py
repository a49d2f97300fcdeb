"""Steps of one stream of a GPU. The host drives loops and branches, and each stretch of kernels is one CUDA graph."""

import ctypes
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Gpu
from nbgraph.backends.cuda.launches import Launches, Table
from nbgraph.runtime.domains import bases_updated
from nbgraph.runtime.options import Options
from nbgraph.schedule import Program, Step


class Stretch(NamedTuple):
    launches: Launches
    updates: tuple[int, ...]  # bases


class _Turning(NamedTuple):
    """A step that the host takes."""

    step: Step
    bodies: "tuple[Routine, ...]"


class Routine:
    """Make it inside `with gpu:`."""

    def __init__(self, gpu: Gpu, program: Program, steps: Sequence[Step], options: Options, is_aligned: bool) -> None:
        self._gpu, self._captures = gpu, options.record_level > 0
        self._parts: list[Stretch | _Turning] = []
        homes = [(buffer.base, buffer.offset) for buffer in program.buffers]
        for is_hosts, group in itertools.groupby(steps, lambda step: bool(step.action or step.bodies)):
            own = list(group)
            for step in own if is_hosts else ():
                bodies = tuple(Routine(gpu, program, body, options, is_aligned) for body in step.bodies)
                self._parts.append(_Turning(step, bodies))
            if nests := [nest for step in own for nest in step.nests]:
                launches = Launches(gpu, nests, homes, bool(options.fastmath), is_aligned)
                self._parts.append(Stretch(launches, bases_updated(own)))
        first = self._parts[0] if len(self._parts) == 1 else None
        self.sole = first.launches if isinstance(first, Stretch) else None  # if that is all there is

    def run(self, table: Table) -> Iterator[Stretch | Step | None]:
        """Gives each stretch once it is queued, each host step for the caller to take, and `None` for a loop's turn.

        The device is held only for a launch, so other threads get their turns while a loop runs.
        """
        for part in self._parts:
            if isinstance(part, Stretch):
                with self._gpu:
                    (part.launches.replay if self._captures else part.launches.step)(table)
                yield part
                continue
            step, bodies = part
            if step.kind == "branch":
                yield from bodies[not self._holds(step, table)].run(table)
            elif step.kind == "loop":
                for _ in self._turns(step, table):
                    yield None
                    yield from bodies[0].run(table)
            elif not (step.action and step.action.is_conditional) or self._holds(step, table):
                yield step

    def _turns(self, step: Step, table: Table) -> Iterator[object]:
        """With a known count nothing is read back, so the host runs ahead of the card."""
        return iter(lambda: self._holds(step, table), False) if step.count is None else iter(range(step.count))

    def _holds(self, step: Step, table: Table) -> bool:
        """Whether the step's first operand, an int64, is not 0 once the work so far is done."""
        (buffer, layout), word = step.operands[0], ctypes.c_int64()
        with self._gpu:
            if table.stream != DEFAULT_STREAM:
                self._gpu.synchronise(table.stream)
            self._gpu.download(ctypes.addressof(word), table.bases[buffer.base] + buffer.offset + layout.offset, 8)
        return bool(word)
