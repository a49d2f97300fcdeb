"""The seam between the runtime and the back ends: all that compiling asks of a device."""

from nbgraph.backends.cpu import strategy
from nbgraph.graph import Device
from nbgraph.loops.restructure import Chunks
from nbgraph.runtime import cuda
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording, record
from nbgraph.runtime.stepping import needs_stepping, record_stepped
from nbgraph.schedule import Program


def chunks_on(device: Device) -> Chunks:
    return strategy.chunks if device.kind == "cpu" else cuda.chunks_on(device)


def recording_of(program: Program, options: Options, stage: int, gpu: int | None) -> ProgramRecording:
    """What the native entry runs on NumPy's arrays. With a `gpu`, it takes arrays that lie there whatever its steps."""
    for ordinal in (options.gpu, gpu, *(step.stream.gpu for step in program.steps)):
        if ordinal is not None:
            return cuda.record(program, options, stage, ordinal)
    return record_stepped(program, options, stage) if needs_stepping(program, options) else record(program, options)
