"""A `Program` that has steps or arrays on a GPU.

`replay` serves one that stays on the default stream and is not watched. `stepped` gives any other to the stepper,
with a GPU's `lanes`. Both run kernels, loops and branches as a `routine`, and host steps through `actions`.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nbgraph.backends.cpu.native import HostCall, Owners, aligned_bytes
from nbgraph.backends.cuda import strategy
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.errors import UnsupportedError
from nbgraph.graph import Device
from nbgraph.loops.chunking import Chunks
from nbgraph.loops.nest import Nest
from nbgraph.runtime.arena import Arena
from nbgraph.runtime.cuda.overlaps import Overlapping
from nbgraph.runtime.cuda.replay import Replay
from nbgraph.runtime.cuda.stepped import Stepped
from nbgraph.runtime.executable import Latest
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording, SharedSpan, common_fields
from nbgraph.runtime.stepping import needs_stepping
from nbgraph.schedule import Program

Runner = Replay | Stepped | Overlapping


@dataclass(frozen=True, eq=False)
class CudaRecording(ProgramRecording):
    """To the native entry, one host step. A call with an array on the device goes round that entry."""

    runner: Runner
    ordinal: int
    turns: Arena | None

    @property
    def latest(self) -> Latest:
        _, bases, arenas = self.runner.latest
        return Latest(self.program, bases, (), arenas)

    def sharing(self, spans: Sequence[SharedSpan]) -> "CudaRecording":
        if any(stream.gpu != self.ordinal for stream in self.program.streams):
            raise UnsupportedError(
                "The function writes to an argument that shares memory with another, and works on several devices, "
                "each of which would copy the two apart. Pass a copy of one, or keep to one device."
            )
        spans = spans if self.program.updated else [span._replace(written=frozenset()) for span in spans]
        runner = Overlapping(open_gpu(self.ordinal), self.runner, spans)
        return dataclasses.replace(self, runner=runner, steps=(_host_call(runner, self.program),))

    def run_on_device(self, inputs: Sequence[Any], outs: Sequence[Any] | None = None, *, to_host: bool = False) -> Any:
        """The results go into `outs`, or else into new arrays."""
        if outs is None and to_host:
            outs = [layout.view(aligned_bytes(layout.nbytes)) for layout in self.program.results]
        if self.turns is None:
            results = self.runner.run(inputs, outs)
        else:
            results = self.turns._frames.in_turn(self.runner.run, inputs, outs)
        if callable(returns := self.returns):
            return returns((None, *inputs, *self.held, *results))
        return results[0] if returns == "single" else tuple(results)


def chunks_on(device: Device) -> Chunks:
    return partial(strategy.chunks, open_gpu(device.number).target)


def split_on(device: Device, nest: Nest, scratch: int) -> tuple[list[Nest], int]:
    return strategy.split(open_gpu(device.number).target, nest, scratch)


def _host_call(runner: Runner, program: Program) -> HostCall:
    first_result = 1 + program.inputs + len(program.held)

    def run_for_host(owners: Owners) -> None:
        runner.run(owners[1 : 1 + program.inputs], owners[first_result:])

    return HostCall(run_for_host)


def record(program: Program, options: Options, stage: int, ordinal: int) -> CudaRecording:
    """Arguments and results may lie on the GPU of this number."""
    is_plain = not needs_stepping(program, options) and set(program.streams) <= {Device("cuda", ordinal)}
    gpu = open_gpu(ordinal)
    runner = Replay(gpu, program, options) if is_plain else Stepped(gpu, program, options, stage)
    return CudaRecording(
        steps=(_host_call(runner, program),),
        arena_bytes=0,
        threads=1,
        releases_gil=False,
        libraries=(),
        runner=runner,
        ordinal=ordinal,
        turns=options.arena,
        **common_fields(program),
    )
