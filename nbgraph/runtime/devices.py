"""The seam between the runtime and the back ends: all that compiling asks of a device."""

from collections.abc import Sequence
from typing import Protocol

from nbgraph.backends.cpu.native import Recording
from nbgraph.runtime.cuda import Cuda
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import Callback, Cpu
from nbgraph.schedule import Program


class Device(Protocol):
    def chunks(self, rows: int, length: int, walks_columns: bool) -> int:
        """Into how many chunks a reduction should be cut: see `loops.restructure.Chunks`."""

    def record(self, program: Program, callbacks: Sequence[Callback | None], options: Options) -> Recording:
        """What the native entry runs on NumPy's arrays."""


def device_of(options: Options) -> Device:
    return Cpu() if options.gpu is None else Cuda(options.gpu)
