"""From a kernel to its cubin, compiling only what the disk does not have."""

import functools
import importlib.metadata
import re

from nbgraph.backends.cache import cached
from nbgraph.backends.cuda.emit import source_of
from nbgraph.backends.cuda.strategy import Launch, Target
from nbgraph.errors import DeviceError
from nbgraph.shields import shielded

SYMBOL = "nbgraph_kernel"


@functools.cache
def numba_cuda_version() -> str:
    """Found without importing Numba, which a warm start never does."""
    try:
        return importlib.metadata.version("numba-cuda")
    except importlib.metadata.PackageNotFoundError:
        raise DeviceError("device='cuda' needs numba-cuda. Install it with: pip install 'nbgraph[cuda]'") from None


def ptx(launch: Launch, target: Target, fastmath: bool) -> str:
    from nbgraph.backends.cuda.numba_cuda import ptx_of

    source = source_of(launch.kernel, len(launch.arguments), fastmath)
    text = ptx_of(source, launch.kernel.threads, target.compute_capability)
    (mangled,) = re.findall(r"\.entry (\w+)", text)
    return text.replace(mangled, SYMBOL)


def assemble(text: str, target: Target) -> bytes:
    from cuda.bindings import nvjitlink

    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*target.compute_capability)])
    try:
        data = text.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, data, len(data), SYMBOL)
        nvjitlink.complete(linker)
        image = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, image)
    except nvjitlink.nvJitLinkError as error:
        raise DeviceError(
            f"nvJitLink cannot assemble a kernel ({error}). It must be no older than NVVM, and both must know "
            "the card: pip install 'nbgraph[cuda]' brings a matching pair."
        ) from error
    finally:
        nvjitlink.destroy(linker)
    return bytes(image)


@shielded()
def cubin(launch: Launch, target: Target, fastmath: bool) -> bytes:
    key = repr((launch.kernel, target.compute_capability, fastmath, numba_cuda_version()))
    return cached(key, lambda: assemble(ptx(launch, target, fastmath), target))
