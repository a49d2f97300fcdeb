"""The commands that tell of this machine. Each gives the lines to print."""

import importlib.metadata
import itertools
import platform
from collections.abc import Iterator

from nbgraph.backends import cache as kernels
from nbgraph.backends.cpu.target import host_target
from nbgraph.backends.cuda.devices import open_gpu
from nbgraph.cli import display
from nbgraph.errors import DeviceError
from nbgraph.runtime.cores import usable_cores
from nbgraph.runtime.options import Options

_PACKAGES = ("nbgraph", "numpy", "numba", "llvmlite", "onnx", "numba-cuda")


def cache(action: str) -> list[str]:
    entries = kernels.clear() if action == "clear" else kernels.entries()
    sizes = [entry.nbytes for entry in display.bar("reading the cache", iterable=entries, unit=" entries")]
    found = f"{len(sizes):,} {'entry' if len(sizes) == 1 else 'entries'} of {sum(sizes):,} bytes"
    if action == "clear":
        return [f"removed {found} from {kernels.folder()}"]
    return [f"{found} in {kernels.folder()}", f"the limit is {kernels.limit():,} bytes"]


def info() -> list[str]:
    target = host_target()
    return display.table(
        [
            *((package, _version(package)) for package in _PACKAGES),
            ("python", platform.python_version()),
            ("processor", f"{target.cpu} ({target.triple})"),
            ("vectors", f"{8 * target.vector_bytes} bits, {'with' if target.has_fma else 'without'} FMA"),
            ("threads", f"{Options().running_threads}, on {usable_cores()} usable cores"),
            ("cache", str(kernels.folder())),
            *(("GPU", text) for text in _gpus()),
        ]
    )


def _version(package: str) -> str:
    return next((each.version for each in importlib.metadata.distributions(name=package)), "not installed")


def _gpus() -> Iterator[str]:
    for ordinal in itertools.count():
        try:
            gpu = open_gpu(ordinal)
        except DeviceError as error:
            yield from [] if ordinal else [f"none: {' '.join(error.args[0].split())}"]
            return
        major, minor = gpu.target.compute_capability
        kind = type(gpu).__name__.lower()
        yield f"{gpu.name}, a {kind} of compute capability {major}.{minor} with {gpu.total_bytes / 2**30:.0f} GiB"
