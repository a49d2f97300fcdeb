"""From a nest to a call of machine code, compiling only what neither this process nor the disk has."""

import collections
import contextlib
import functools
import weakref
from collections.abc import Iterable, Sequence

from nbgraph.backends import cache
from nbgraph.backends.cpu.native import Jump, KernelCall, Row
from nbgraph.backends.cpu.strategy import (
    STRIPS_SYMBOL,
    Constants,
    Kernel,
    Launch,
    ProductKernel,
    launch_of,
)
from nbgraph.backends.cpu.strategy.kernel import TASK_WORK
from nbgraph.backends.cpu.strategy.minor import Minor
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import Library, object_codes
from nbgraph.loops.nest import Nest
from nbgraph.shields import shielded

_SYMBOL = "kernel"
_FEWEST_SHARED_TASKS = 3
_MOST_GRAINS = 256
_WORK_OF_A_CALL = 128
_WORK_WORTH_THE_GIL = 1 << 22
"""About 100 µs: what it can cost to get the GIL back from a busy thread."""

_Key = tuple[Kernel, Target, bool]

_linked: weakref.WeakValueDictionary[_Key, Library] = weakref.WeakValueDictionary()
_latest: collections.deque[Library] = collections.deque(maxlen=4096)
"""These stay linked even if no program uses them."""
_counts: collections.Counter[str] = collections.Counter()


def source_of(kernel: Kernel, target: Target, fastmath: bool) -> str:
    """A kernel's LLVM IR, as Numba hands it over."""
    from nbgraph.backends.cpu.emit import emit_kernel  # a warm start imports neither the emitters nor Numba
    from nbgraph.backends.cpu.njit import kernel_source

    return kernel_source(functools.partial(emit_kernel, kernel, fastmath), _SYMBOL, target)


def _libraries(kernels: Iterable[Kernel], fastmath: bool, threads: int) -> list[Library]:
    keys = [(kernel, host_target(), fastmath) for kernel in kernels]
    known = list(map(_linked.get, keys))
    missing = dict.fromkeys(key for key, library in zip(keys, known, strict=True) if library is None)
    new = _link(list(missing), threads) if missing else {}
    return [library or new[key] for key, library in zip(keys, known, strict=True)]


@shielded()
def _link(keys: Sequence[_Key], threads: int) -> dict[_Key, Library]:
    """These kernels, and the strips that they call."""
    callees: dict[_Key, _Key] = {
        key: (key[0].strips, key[1], False) for key in keys if isinstance(key[0], ProductKernel)
    }
    found = {key: library for key in callees.values() if (library := _linked.get(key))}
    for key, code in _codes(
        [key for key in dict.fromkeys((*callees.values(), *keys)) if key not in found], threads
    ).items():
        callee = found[callees[key]] if key in callees else None
        imports = {STRIPS_SYMBOL: callee.address(_SYMBOL)} if callee else {}
        found[key] = _linked[key] = Library(code, (_SYMBOL,), imports, calls=callee)
        _latest.append(found[key])
        _counts["linked"] += 1
    return found


def _codes(keys: Sequence[_Key], threads: int) -> dict[_Key, bytes]:
    """In the order of the keys."""
    stored = {key: cache.load(repr(key)) for key in keys}
    missing = [key for key, code in stored.items() if code is None]
    sources = (source_of(*key) for key in missing)
    with contextlib.closing(object_codes(sources, host_target(), min(threads, len(missing)))) as compiled:
        fresh = {key: cache.store(repr(key), code) for key, code in zip(missing, compiled, strict=True)}
    return {key: code or fresh[key] for key, code in stored.items()}


def linked_count() -> int:
    """How many kernels this process has had to compile or load."""
    return _counts["linked"]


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
    """The kernels of one program. They and their packed constants stay for as long as this object lives."""

    def __init__(
        self, homes: Sequence[tuple[int, int]], constants: Constants, minor: Minor, fastmath: bool, threads: int
    ) -> None:
        self._homes, self._constants, self._fastmath, self._threads = homes, constants, fastmath, threads
        self._minor, self._kept = minor, set[object]()

    def calls(self, nests: Sequence[Nest]) -> list[KernelCall]:
        launches = [
            launch_of(nest, self._homes, host_target(), self._threads, self._constants)
            for nest in map(self._minor.loosened, nests)
        ]
        libraries = _libraries((launch.kernel for launch in launches), self._fastmath, self._threads)
        self._kept.update(libraries, [launch.held for launch in launches])
        return list(map(_call, launches, libraries))


def _call(launch: Launch, library: Library) -> KernelCall:
    is_shared = launch.tasks >= _FEWEST_SHARED_TASKS and launch.work >= TASK_WORK
    grain = max(1, launch.tasks // _MOST_GRAINS) if is_shared else launch.tasks
    return KernelCall(library.address(_SYMBOL), launch.arguments, launch.tasks, grain, launch.work + _WORK_OF_A_CALL)
