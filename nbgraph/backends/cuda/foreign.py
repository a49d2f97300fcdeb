"""Other libraries' GPU arrays, seen as ours without a copy. This runs for each argument of each call."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.backends.cuda import dlpack
from nbgraph.backends.cuda.arrays import HIDDEN_STREAM, DeviceArray
from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Gpu
from nbgraph.errors import DeviceError, DTypeError, UnsupportedError
from nbgraph.memory.layout import contiguous_strides

_dense_strides = functools.lru_cache(maxsize=1024)(contiguous_strides)
_dtype = functools.cache(np.dtype)


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, type):
        return False
    if hasattr(type(value), "__dlpack_device__"):
        return value.__dlpack_device__()[0] in (dlpack.CUDA, dlpack.CUDA_MANAGED)
    name = "__cuda_array_interface__"
    return hasattr(type(value), name) or name in getattr(value, "__dict__", ())


def adopted(value: Any, gpu: Gpu) -> DeviceArray | None:
    """`None` for what is no GPU array."""
    array = value if type(value) is DeviceArray else _reader(type(value))(value, gpu)  # type: ignore[arg-type]
    if array is not None and array.gpu is not gpu:
        raise _elsewhere(value, array.gpu.ordinal, gpu)
    return array


def _elsewhere(value: object, ordinal: int | None, gpu: Gpu) -> DeviceError:
    place = "in no GPU's memory" if ordinal is None else f"on cuda:{ordinal}"
    return DeviceError(
        f"A {type(value).__name__} lies {place}, but the function runs on {gpu.name}. Move the array there, "
        "or compile the function for the array's device."
    )


@functools.lru_cache(maxsize=1024)
def _reader(kind: type) -> Callable[[Any, Gpu], DeviceArray | None]:
    """Only from version 3 on does the interface name a stream. JAX's is older, so it goes by DLPack."""
    torch = sys.modules.get("torch")
    if torch and issubclass(kind, torch.Tensor) and hasattr(torch._C, "_cuda_getCurrentRawStream"):
        return _from_torch
    if hasattr(kind, "__dlpack_device__") and not kind.__module__.startswith("cupy"):
        return _from_dlpack
    return _from_interface


def _checked(array: DeviceArray) -> DeviceArray:
    """A misaligned access would end the context, for every library in the process."""
    if (array.address | _bits(array.strides)) % array.dtype.itemsize:
        raise UnsupportedError(f"A GPU array of {array.dtype} is not aligned to its elements. Pass a copy of it.")
    return array


@functools.lru_cache(maxsize=1024)
def _bits(strides: tuple[int, ...]) -> int:
    return functools.reduce(int.__or__, map(int, strides), 0)


def _from_interface(value: Any, gpu: Gpu) -> DeviceArray | None:
    if not isinstance(interface := getattr(value, "__cuda_array_interface__", None), dict):
        return None
    if interface.get("mask") is not None:
        raise UnsupportedError("A GPU array has a mask. Pass its data and its mask as two arrays.")
    address, shape, dtype = interface["data"][0] or 0, tuple(interface["shape"]), _dtype(interface["typestr"])
    if address and (ordinal := gpu.ordinal_of(address)) != gpu.ordinal:
        raise _elsewhere(value, ordinal, gpu)
    strides = tuple(interface.get("strides") or _dense_strides(shape, dtype.itemsize))
    stream, is_read_only = interface.get("stream") or DEFAULT_STREAM, interface["data"][1]
    return _checked(DeviceArray(gpu, address, shape, strides, dtype, value, stream, not is_read_only))


def _from_dlpack(value: Any, gpu: Gpu) -> DeviceArray | None:
    kind, ordinal = value.__dlpack_device__()
    if kind not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return None
    if ordinal != gpu.ordinal:
        raise _elsewhere(value, ordinal, gpu)
    try:
        capsule = value.__dlpack__(stream=DEFAULT_STREAM, max_version=dlpack.VERSION)
    except TypeError:  # a producer from before there were versions
        capsule = value.__dlpack__(stream=DEFAULT_STREAM)
    address, layout = dlpack.contents(capsule)
    form = layout.shape, layout.strides, layout.dtype
    return _checked(DeviceArray(gpu, address, *form, capsule, HIDDEN_STREAM, dlpack.is_writeable(capsule)))


@functools.lru_cache(maxsize=1024)
def _torch_layout(torch_dtype: object, steps: tuple[int, ...]) -> tuple[np.dtype, tuple[int, ...]]:
    try:
        dtype = np.dtype(str(torch_dtype).removeprefix("torch."))
    except TypeError:
        raise DTypeError(f"A tensor is of {torch_dtype}, which is not supported. Convert it with .float().") from None
    return dtype, tuple(step * dtype.itemsize for step in steps)


def _from_torch(tensor: Any, gpu: Gpu) -> DeviceArray | None:
    """PyTorch writes both protocols in Python, and either costs more than a launch."""
    if not tensor.is_cuda:
        return None
    if tensor.requires_grad or tensor.is_neg():
        raise UnsupportedError(
            "A tensor requires a gradient, or is lazily negated. Pass tensor.detach().resolve_neg()."
        )
    if (ordinal := tensor.get_device()) != gpu.ordinal:
        raise _elsewhere(tensor, ordinal, gpu)
    dtype, strides = _torch_layout(tensor.dtype, tensor.stride())
    stream = sys.modules["torch"]._C._cuda_getCurrentRawStream(ordinal) or DEFAULT_STREAM
    return DeviceArray(gpu, tensor.data_ptr(), tuple(tensor.shape), strides, dtype, tensor, stream)
