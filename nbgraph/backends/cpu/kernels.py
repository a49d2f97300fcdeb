"""From a nest to a call of machine code, compiling only what neither this process nor the disk has."""

import functools
from collections.abc import Iterable, Sequence

from nbgraph.backends.cache import cached
from nbgraph.backends.cpu.native import Jump, KernelCall, Row
from nbgraph.backends.cpu.strategy import STRIPS_SYMBOL, Kernel, ProductKernel, launch_of
from nbgraph.backends.cpu.strategy.kernel import TASK_WORK
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import Library, object_code
from nbgraph.loops.nest import Nest

_SYMBOL = "kernel"
_FEWEST_SHARED_TASKS = 3
_MOST_GRAINS = 256
_WORK_OF_A_CALL = 128
_WORK_WORTH_THE_GIL = 1 << 22
"""About 100 µs: what it can cost to get the GIL back from a busy thread."""


def source_of(kernel: Kernel, target: Target, fastmath: bool) -> str:
    """A kernel's LLVM IR, as Numba hands it over."""
    from nbgraph.backends.cpu.emit import emit_kernel  # a warm start imports neither the emitters nor Numba
    from nbgraph.backends.cpu.njit import kernel_source

    return kernel_source(functools.partial(emit_kernel, kernel, fastmath), _SYMBOL, target)


@functools.lru_cache(maxsize=4096)
def _library(kernel: Kernel, target: Target, fastmath: bool) -> Library:
    code = cached(repr((kernel, target, fastmath)), lambda: object_code(source_of(kernel, target, fastmath), target))
    if isinstance(kernel, ProductKernel):
        strips = _library(kernel.strips, target, False)
        return Library(code, (_SYMBOL,), {STRIPS_SYMBOL: strips.address(_SYMBOL)}, calls=strips)
    return Library(code, (_SYMBOL,))


def linked_count() -> int:
    """How many kernels this process has had to compile or load."""
    return _library.cache_info().misses


def is_long(rows: Iterable[Row]) -> bool:
    """Whether they take long enough that other Python threads should run meanwhile."""
    work = 0.0
    for row in rows:
        if isinstance(row, KernelCall):
            work += row.work
        elif isinstance(row, Jump) and row.distance <= 0:
            work += (row.work + _WORK_OF_A_CALL) * row.count
    return work >= _WORK_WORTH_THE_GIL


class Kernels:
    """The kernels of one program. They stay linked for as long as this object lives."""

    def __init__(self, homes: Sequence[tuple[int, int]], fastmath: bool, threads: int) -> None:
        self._homes, self._fastmath, self._threads = homes, fastmath, threads
        self._libraries: set[Library] = set()

    def calls(self, nests: Sequence[Nest]) -> list[KernelCall]:
        return list(map(self.call, nests))

    def call(self, nest: Nest) -> KernelCall:
        launch = launch_of(nest, self._homes, host_target(), self._threads)
        library = _library(launch.kernel, host_target(), self._fastmath)
        self._libraries.add(library)
        is_shared = launch.tasks >= _FEWEST_SHARED_TASKS and launch.work >= TASK_WORK
        grain = max(1, launch.tasks // _MOST_GRAINS) if is_shared else launch.tasks
        work = launch.work + _WORK_OF_A_CALL
        return KernelCall(library.address(_SYMBOL), launch.arguments, launch.tasks, grain, work)
