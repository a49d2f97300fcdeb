"""The seam between the runtime and the back ends: all that compiling asks of a device.

CUDA is an extra, which only a program that uses it imports.
"""

from nbgraph.backends.cpu import strategy
from nbgraph.graph import Device
from nbgraph.loops.chunking import Chunks
from nbgraph.loops.nest import Nest
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording, record
from nbgraph.runtime.stepping import needs_stepping, record_stepped
from nbgraph.schedule import Program


def chunks_on(device: Device) -> Chunks:
    if device.kind == "cpu":
        return strategy.chunks
    from nbgraph.runtime import cuda

    return cuda.chunks_on(device)


def split_on(device: Device, nest: Nest, scratch: int) -> tuple[list[Nest], int]:
    """The nests that the device runs in place of this one, and the bytes that they need of the buffer `scratch`."""
    if device.kind == "cpu":
        return strategy.split(nest, scratch)
    from nbgraph.runtime import cuda

    return cuda.split_on(device, nest, scratch)


def recording_of(program: Program, options: Options, stage: int, gpu: int | None) -> ProgramRecording:
    """What the native entry runs on NumPy's arrays. With a `gpu`, it takes arrays that lie there whatever its steps."""
    for ordinal in (options.gpu, gpu, *(step.stream.gpu for step in program.steps)):
        if ordinal is not None:
            from nbgraph.runtime import cuda

            return cuda.record(program, options, stage, ordinal)
    return record_stepped(program, options, stage) if needs_stepping(program, options) else record(program, options)
