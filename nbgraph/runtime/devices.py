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


def recording_of(program: Program, options: Options, stage: int) -> ProgramRecording:
    """What the native entry runs on NumPy's arrays."""
    if any(stream.kind == "cuda" for stream in (options.home, *program.streams)):
        return cuda.record(program, options)
    return record_stepped(program, options, stage) if needs_stepping(program, options) else record(program, options)
