"""Numba's CUDA simulator as a device. It runs the source that a card would.

Threads that wait for each other are Python threads. Others run one at a time and out of order, so a race shows.

Supplied here are loads, stores and atomics by address, which check bounds and alignment; shared arrays; shuffles; and
libdevice. Work on the default stream is done at once, and other work only when it is waited for, so a missing wait
shows.
"""

import bisect
import ctypes
import functools
import operator
import queue
import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from nbgraph.backends.cuda.emit import source_of
from nbgraph.backends.cuda.emit.instructions import ATOMICS
from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Command, Gpu
from nbgraph.backends.cuda.memory import ALIGNMENT
from nbgraph.backends.cuda.numba_cuda import cuda, kernel_from
from nbgraph.backends.cuda.strategy import Gemm, Launch, Target
from nbgraph.errors import InternalError
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.memory.views import address_of

_TARGET = Target((9, 0), capacity=128)
"""So small that arrays which the simulator can afford get the kernels of large ones."""

_TOTAL_BYTES = 1 << 30
_UNWRITTEN = 0xFF  # a NaN in either float
_PATIENCE_SECONDS = 60


def _libdevice() -> dict[str, Callable[..., Any]]:
    references = {name: row.reference for name, row in FUNCTIONS.items()}
    references |= {f"a{name[3:]}": reference for name, reference in references.items() if name.startswith("arc")}
    references |= {
        "pow": lambda a, b: np.longdouble(a) ** np.longdouble(b),
        "fma": lambda a, b, c: np.longdouble(a) * b + c,
    }

    def call(reference: Callable[..., Any], scalar_type: type, *operands: Any) -> Any:
        return scalar_type(reference(*operands))

    names: dict[str, Callable[..., Any]] = {}
    for scalar_type, letter, word, suffix in (np.float32, "f", "float", "f"), (np.float64, "d", "double", ""):
        names |= {name + suffix: functools.partial(call, each, scalar_type) for name, each in references.items()}
        names |= {f"{letter}add_rn": operator.add, f"{letter}mul_rn": operator.mul}
        for integer, dtype in ("int", np.int32), ("ll", np.int64), ("ull", np.uint64):
            names[f"{word}2{integer}_rz"] = operator.methodcaller("astype", dtype)
    for real, whole, code in ("float", "int", "4"), ("double", "longlong", "8"):
        names[f"{real}_as_{whole}"] = operator.methodcaller("view", f"i{code}")
        names[f"{whole}_as_{real}"] = operator.methodcaller("view", f"f{code}")
    return names


class Simulator(Gpu):
    has_blas = False

    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal, _TARGET, _TOTAL_BYTES)
        self._blocks: dict[int, np.ndarray] = {}
        self._starts: list[int] = []
        self._mail: dict[tuple[int, int], queue.SimpleQueue[Any]] = {}
        self._shared: dict[tuple[int, int], np.ndarray] = {}
        self._queued: dict[int, deque[Callable[[], object]]] = {}
        self._names: dict[str, object] = {**_libdevice(), "load": self._load, "store": self._store}
        self._names |= {"shared_array": self._shared_array, "shuffle_xor": self._shuffle_xor}
        self._names |= {f"atomic_{short}": functools.partial(self._combine, name) for name, short in ATOMICS.items()}
        self._names |= {"compare_and_swap": self._compare_and_swap}
        self._indivisible = threading.Lock()

    def _bytes(self, address: int, nbytes: int, alignment: int = 1) -> np.ndarray:
        start = self._starts[bisect.bisect_right(self._starts, address) - 1]
        if not start <= address <= start + self._blocks[start].size - nbytes or address % alignment:
            raise InternalError(f"An access to {nbytes} bytes at {address:#x} is misaligned, or outside device memory")
        return self._blocks[start][address - start : address - start + nbytes]

    def _load(self, address: int, scalar_type: type, count: int) -> tuple[Any, ...]:
        np.seterr(all="ignore")  # for this thread: a kernel loads its bases before it computes anything
        nbytes = count * np.dtype(scalar_type).itemsize
        return tuple(self._bytes(int(address), nbytes, nbytes).view(scalar_type))

    def _store(self, address: int, elements: tuple[Any, ...]) -> None:
        vector = np.array(elements)
        self._bytes(int(address), vector.nbytes, vector.nbytes)[:] = vector.view(np.uint8)

    def _combine(self, function: str, address: int, value: Any) -> None:
        with self._indivisible:
            self._store(address, (FUNCTIONS[function].reference(*self._load(address, type(value), 1), value),))

    def _compare_and_swap(self, address: int, old: Any, new: Any) -> Any:
        with self._indivisible:
            (found,) = self._load(address, type(old), 1)
            if found == old:
                self._store(address, (new,))
        return found

    def _shared_array(self, shape: int | tuple[int, ...], scalar_type: type) -> np.ndarray:
        """One for each block and line of source. With the simulator's own, threads that race can each get one."""
        block: int = vars(threading.current_thread())["blockIdx"].x
        return self._shared.setdefault((block, sys._getframe(1).f_lineno), np.empty(shape, scalar_type))

    def _shuffle_xor(self, mask: int, value: Any, distance: int) -> Any:
        thread: int = vars(threading.current_thread())["thread_id"]
        self._mail.setdefault((thread, thread ^ distance), queue.SimpleQueue()).put(value)
        return self._mail.setdefault((thread ^ distance, thread), queue.SimpleQueue()).get(timeout=_PATIENCE_SECONDS)

    def reserve(self, nbytes: int) -> int | None:
        if nbytes + sum(block.size for block in self._blocks.values()) > _TOTAL_BYTES:
            return None
        padded = np.full(nbytes + ALIGNMENT, _UNWRITTEN, np.uint8)
        block = padded[-address_of(padded) % ALIGNMENT :][:nbytes]
        self._blocks[address_of(block)] = block
        self._starts = sorted(self._blocks)
        return address_of(block)

    def release(self, address: int) -> None:
        del self._blocks[address]
        self._starts = sorted(self._blocks)

    def upload(self, address: int, source: int | bytes, nbytes: int, stream: int = DEFAULT_STREAM) -> None:
        self._put(stream, lambda: ctypes.memmove(address_of(self._bytes(address, nbytes)), source, nbytes))

    def copy(self, destination: int, address: int, nbytes: int) -> None:
        self._bytes(destination, nbytes)[:] = self._bytes(address, nbytes)

    def download(self, destination: int, address: int, nbytes: int) -> None:
        ctypes.memmove(destination, address_of(self._bytes(address, nbytes)), nbytes)

    def kernel(self, launch: Launch, fastmath: bool) -> Callable[[int], Command]:
        source = source_of(launch.kernel, len(launch.arguments), fastmath).replace("cuda.shared.array", "shared_array")
        run = (self._together if "syncthreads" in source or "shuffle_xor" in source else self._singly)(source, launch)
        return lambda table: lambda stream: self._put(stream, functools.partial(run, table))

    def _together(self, source: str, launch: Launch) -> Callable[[int], None]:
        kernel = cuda.jit(kernel_from(source, self._names))

        def run(table: int) -> None:
            try:
                kernel[launch.blocks, launch.kernel.threads](table, *launch.arguments)
            finally:
                self._shared.clear()

        return run

    def _singly(self, source: str, launch: Launch) -> Callable[[int], None]:
        block, thread = SimpleNamespace(), SimpleNamespace()
        own = SimpleNamespace(blockIdx=block, threadIdx=thread, selp=lambda holds, a, b: a if holds else b)
        kernel, count = kernel_from(source, {**self._names, "cuda": own}), launch.blocks * launch.kernel.threads

        def run(table: int) -> None:
            with np.errstate(all="ignore"):
                for number in random.Random(count).sample(range(count), count):
                    block.x, thread.x = divmod(number, launch.kernel.threads)
                    kernel(table, *launch.arguments)

        return run

    def gemm(self, gemm: Gemm, bases: Sequence[int], fastmath: bool, stream: int) -> Command:
        raise InternalError("The simulator has no cuBLAS")

    def capture(self, commands: Sequence[Command]) -> Command:
        def launch(stream: int) -> None:
            for command in commands:
                command(stream)

        return launch

    def _put(self, stream: int, work: Callable[[], object]) -> None:
        if stream in self._queued:
            self._queued[stream].append(work)
        else:
            work()

    def new_stream(self) -> int:
        work = deque[Callable[[], object]]()
        self._queued[id(work)] = work
        return id(work)

    def mark(self, stream: int) -> tuple[int, threading.Event]:
        happened = threading.Event()
        self._put(stream, happened.set)
        return stream, happened

    def wait(self, event: tuple[int, threading.Event], stream: int | None) -> None:
        def catch_up() -> None:
            marked, happened = event
            while not happened.is_set():
                self._queued[marked].popleft()()

        self._put(stream or DEFAULT_STREAM, catch_up)

    def order(self, first: int, then: int) -> None:
        self.wait(self.mark(first), then)

    def synchronise(self, stream: int = DEFAULT_STREAM) -> None:
        self.wait(self.mark(stream), None)

    def ordinal_of(self, address: int) -> int | None:
        is_ours = any(start <= address < start + block.size for start, block in self._blocks.items())
        return self.ordinal if is_ours else None
