"""The two bounds on any engine's speed, memory and arithmetic, and how much of each a workload needs."""

import ctypes
import platform
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from bench.check import as_tuple
from bench.worker import CORES
from nbgraph.backends.cpu.target import host_target
from nbgraph.backends.cpu.toolchain import Library, object_code

STREAM_BYTES = 1 << 29
"""Far more than any cache holds."""

CHAINS, TRIPS = 12, 1 << 23  # enough chains to hide the latency of a multiply-add, and few enough for the registers
ATTEMPTS = 7


def describe(threads: int) -> str:
    target = host_target()
    processor = f"{target.cpu}, {8 * target.vector_bytes}-bit vectors, {len(CORES)} cores"
    return f"{processor}, threads: {threads}; Python {platform.python_version()}"


def _best_seconds(tasks: Sequence[Callable[[], object]]) -> float:
    """For all at once. Each releases the GIL."""
    times = []
    with ThreadPoolExecutor(len(tasks)) as pool:
        for _ in range(ATTEMPTS):
            start = time.perf_counter()
            list(pool.map(lambda task: task(), tasks))
            times.append(time.perf_counter() - start)
    return min(times)


def bandwidth(threads: int) -> float:
    """Bytes read and written in a second, by a copy or by an update in place, whichever is faster."""
    parts = np.ones((threads, 2, STREAM_BYTES // threads // 16))
    copy = _best_seconds([partial(np.copyto, *part) for part in parts])
    update = _best_seconds([partial(np.negative, part, part) for part in parts])
    return parts.nbytes / min(copy, update / 2)


def peak_flops(threads: int) -> float:
    """In float32, by multiply-adds that never leave the registers. It is half as much in float64."""
    lanes = host_target().vector_bytes // 4
    vector, multiply_add, chains = f"<{lanes} x float>", f"@llvm.fmuladd.v{lanes}f32", range(CHAINS)
    factor = f"{vector} %factor"
    lines = [
        f"declare {vector} {multiply_add}({vector}, {vector}, {vector})",
        "define void @spin(ptr %memory) { entry:",
        f"%factor = load {vector}, ptr %memory, align 4",
        *(f"%start{n} = load volatile {vector}, ptr %memory, align 4" for n in chains),
        "br label %loop loop: %trip = phi i64 [0, %entry], [%trips, %loop]",
        *(f"%old{n} = phi {vector} [%start{n}, %entry], [%new{n}, %loop]" for n in chains),
        *(f"%new{n} = call {vector} {multiply_add}({vector} %old{n}, {factor}, {factor})" for n in chains),
        f"%trips = add i64 %trip, 1 %more = icmp ult i64 %trips, {TRIPS} br i1 %more, label %loop, label %end end:",
        *(f"store volatile {vector} %new{n}, ptr %memory, align 4" for n in chains),
        "ret void }",
    ]
    library = Library(object_code("\n".join(lines), host_target()), ("spin",))
    spin, memory = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.address("spin")), np.zeros(lanes, np.float32)
    return 2 * lanes * CHAINS * TRIPS * threads / _best_seconds(threads * [partial(spin, memory.ctypes.data)])


def work(function: Callable[..., Any], arguments: Sequence[np.ndarray]) -> dict[str, int]:
    """The bytes of the arguments and results, and the operations on floats as written, in units of float32's.

    An operation on float64 takes twice the room in a vector, so it counts as two. `exp` and its kin count as an
    addition does, so a workload that is full of them is much nearer the peak than its count says.
    """
    flops = 0

    def plain(value: Any) -> Any:
        return value.view(np.ndarray) if isinstance(value, Counted) else value

    def counted(value: Any) -> Any:
        return value.view(Counted) if isinstance(value, np.ndarray) else value

    class Counted(np.ndarray):
        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
            nonlocal flops
            if "out" in options:
                options["out"] = tuple(map(plain, options["out"]))
            result = getattr(ufunc, method)(*map(plain, operands), **options)
            if self.dtype.kind == "f":
                each = 2 * operands[0].shape[-1] if ufunc is np.matmul else 1
                flops += each * np.size(result if method == "__call__" else self) * self.itemsize // 4
            return counted(result)

        def __array_function__(self, *call: Any) -> Any:
            return counted(super().__array_function__(*call))

    results = as_tuple(function(np, *map(counted, arguments)))
    return {"bytes": sum(array.nbytes for array in (*arguments, *results)), "flops": flops}
