"""A `Program` on the CPU: the table of calls that the native loop replays."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nbgraph.backends.cpu import strategy
from nbgraph.backends.cpu.kernels import Kernels
from nbgraph.backends.cpu.native import HostCall, KernelCall, Owners, Recording, Result
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import view_from
from nbgraph.runtime.options import Options
from nbgraph.schedule import Place, Program

Callback = Callable[[np.ndarray], object]


def _lend(callback: Callback, place: Place, owners: Owners) -> None:
    buffer, layout = place
    shifted = Layout(layout.shape, layout.strides, layout.dtype, buffer.offset + layout.offset)
    callback(view_from(np.asarray(owners[buffer.base]), shifted, writeable=False))


class Cpu:
    def chunks(self, rows: int, length: int, walks_columns: bool) -> int:
        return strategy.chunks(rows, length, walks_columns)

    def record(self, program: Program, callbacks: Sequence[Callback | None], options: Options) -> Recording:
        kernels = Kernels([(buffer.base, buffer.offset) for buffer in program.buffers], bool(options.fastmath))
        calls: list[KernelCall | HostCall] = []
        for step in program.steps:
            calls += map(kernels.call, step.nests)
            if step.callback is not None and (callback := callbacks[step.callback]) is not None:
                calls.append(HostCall(partial(_lend, callback, step.place)))
        return Recording(
            steps=tuple(calls),
            arena_bytes=program.plan.arena_bytes,
            held=program.held,
            results=tuple(map(Result, program.results)),
            returns="tuple",
            threads=int(options.threads),
            releases_gil=kernels.is_long,
            libraries=(kernels,),
        )
