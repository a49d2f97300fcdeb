"""An array in a GPU's memory, and its ways to the host and to other libraries."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from nbgraph.backends.cuda import dlpack
from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Gpu
from nbgraph.backends.cuda.memory import ALIGNMENT, Block
from nbgraph.errors import DeviceError, UnsupportedError
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import address_of

HIDDEN_STREAM = -1
"""Stands for the streams of a library that does not name them, and so cannot be made to wait."""


class DeviceArray:
    """A result that stays on the GPU. It does no arithmetic of its own.

    Pass it to another compiled function; to `cupy.asarray`, `torch.from_dlpack`, `jax.numpy.from_dlpack` or
    `numba.cuda.as_cuda_array`, none of which copies it; or call `to_numpy()`.
    """

    __slots__ = ("__weakref__", "address", "dtype", "gpu", "owner", "shape", "stream", "strides", "writeable")

    def __init__(
        self,
        gpu: Gpu,
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: np.dtype,
        owner: object,
        stream: int = DEFAULT_STREAM,
        writeable: bool = True,
    ) -> None:
        self.gpu, self.address, self.owner = gpu, address, owner
        self.shape, self.strides, self.dtype = shape, strides, dtype
        self.stream = stream  # on which its owner reads and writes it
        self.writeable = writeable

    @classmethod
    def copy_of(cls, array: np.ndarray, gpu: Gpu) -> "DeviceArray":
        """With the same strides, so any gaps between its elements are copied too."""
        (low, high), itemsize = Layout.of(array).span(), array.dtype.itemsize
        if any(stride % itemsize for extent, stride in zip(array.shape, array.strides, strict=True) if extent > 1):
            raise UnsupportedError(f"A GPU cannot read {array.dtype} with strides {array.strides}. Pass array.copy().")
        before = -low + low % ALIGNMENT
        with gpu:
            block = gpu.memory.allocate(before + high)
            if high > low:
                gpu.upload(block.address + before + low, address_of(array) + low, high - low)
        return cls(gpu, block.address + before, array.shape, array.strides, array.dtype, block)

    @classmethod
    def empty(cls, layout: Layout, gpu: Gpu) -> "DeviceArray":
        """Of a dense layout."""
        with gpu:
            block = gpu.memory.allocate(layout.nbytes)
        return cls(gpu, block.address, layout.shape, layout.strides, layout.dtype, block)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        return self.gpu.name

    def __repr__(self) -> str:
        return f"<nbgraph.DeviceArray of {self.dtype} with shape {self.shape} on {self.device}>"

    def view(self, layout: Layout, writeable: bool = True) -> "DeviceArray":
        """The array at `layout`, counted from this one's first element. The caller vouches that it lies inside."""
        address, form = self.address + layout.offset, (layout.shape, layout.strides, layout.dtype)
        return DeviceArray(self.gpu, address, *form, self.owner, self.stream, writeable and self.writeable)

    def to_numpy(self) -> np.ndarray:
        """A copy on the host, once the work that computes it is done."""
        low, high = self._span()
        buffer = np.empty(high - low, np.uint8)
        if buffer.size:
            with self.gpu:
                self._order_before(DEFAULT_STREAM)
                self.gpu.download(address_of(buffer), self.address + low, buffer.size)
        return Layout(self.shape, self.strides, self.dtype, -low).view(buffer)

    def _span(self) -> tuple[int, int]:
        return Layout(self.shape, self.strides, self.dtype).span()

    def _matches(self, other: "np.ndarray | DeviceArray") -> bool:
        """Whether one copy of bytes takes all elements from one to the other, and nothing else."""
        low, high = self._span()
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        is_alike = self.dtype == other.dtype and all(own == its for extent, own, its in axes if extent > 1)
        return is_alike and high - low == self.nbytes

    def copy(self) -> "DeviceArray":
        """Another array on the same device, with the same strides."""
        low, high = self._span()
        with borrowed(self.gpu, [self]), self.gpu:
            block = self.gpu.memory.allocate(high - low)
            if self.size:
                self.gpu.copy(block.address, self.address + low, high - low)
        return DeviceArray(self.gpu, block.address - low, self.shape, self.strides, self.dtype, block)

    def _download_into(self, destination: np.ndarray) -> None:
        if not (self.size and self._matches(destination)):
            destination[...] = self.to_numpy()
            return
        low, _ = self._span()
        with self.gpu:
            self._order_before(DEFAULT_STREAM)
            self.gpu.download(address_of(destination) + low, self.address + low, self.nbytes)

    def _fill(self, source: "np.ndarray | DeviceArray") -> None:
        """Unless the layouts match, the elements are put in their places on the host."""
        if not self.size:
            return
        (low, high), gpu = self._span(), self.gpu
        with borrowed(gpu, [self, source]):
            if isinstance(source, DeviceArray) and source.gpu is gpu and self._matches(source):
                with gpu:
                    gpu.copy(self.address + low, source.address + low, high - low)
                return
            staged = source.to_numpy() if isinstance(source, DeviceArray) else source
            with gpu:
                if not self._matches(staged):
                    elements, staged = staged, self.to_numpy()
                    staged[...] = elements
                gpu.upload(self.address + low, address_of(staged) + low, high - low)

    def __float__(self) -> float:
        return float(self.to_numpy())

    def __int__(self) -> int:
        return int(self.to_numpy())

    def __bool__(self) -> bool:
        return bool(self.to_numpy())

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        raise DeviceError(
            f"{self!r} is not copied to the host unasked. Call its to_numpy() or, for a compiled function to use it, "
            "pass it as an argument."
        )

    def _order_before(self, stream: int) -> None:
        if self.stream not in (DEFAULT_STREAM, HIDDEN_STREAM):
            self.gpu.order(self.stream, DEFAULT_STREAM)
        if stream != DEFAULT_STREAM:
            self.gpu.order(DEFAULT_STREAM, stream)

    def _interface(self) -> dict[str, Any]:
        data = (self.address, not self.writeable)
        return {"version": 3, "data": data, "shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        stream = DEFAULT_STREAM if self.stream == HIDDEN_STREAM else self.stream
        return {**self._interface(), "data": (self.address if self.size else 0, not self.writeable), "stream": stream}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self.gpu.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"{self!r} is exported only where it lies, and without a copy. See its to_numpy().")
        stream = stream or DEFAULT_STREAM
        with self.gpu:
            if stream != dlpack.NO_STREAM:
                self._order_before(stream)
            if stream != DEFAULT_STREAM and isinstance(self.owner, Block):
                self.gpu.memory.retire(self.owner)
        exported = self
        if not self.writeable and (max_version or (0, 0)) < dlpack.VERSION:  # which has no way to say so
            exported = DeviceArray(self.gpu, self.address, self.shape, self.strides, self.dtype, self)
        return dlpack.capsule_of(outline(exported), self.gpu.ordinal, max_version)


def outline(array: np.ndarray | DeviceArray) -> np.ndarray:
    """An ndarray at the same addresses, to tell where it lies and what it overlaps. Its elements must not be read."""
    if not isinstance(array, DeviceArray):
        return array
    return np.asarray(SimpleNamespace(__array_interface__=array._interface(), owner=array))


def assign(destination: np.ndarray | DeviceArray, source: np.ndarray | DeviceArray) -> None:
    """`destination[...] = source` for one shape and dtype, in either byte order, wherever the two lie."""
    if isinstance(destination, DeviceArray):
        destination._fill(source)
    elif isinstance(source, DeviceArray):
        source._download_into(destination)
    else:
        destination[...] = source


@contextlib.contextmanager
def borrowed(gpu: Gpu, arrays: Iterable[object]) -> Iterator[None]:
    """We wait for the arrays' streams, and they for us, or their owners could reuse the memory while we work on it."""
    streams = {array.stream for array in arrays if type(array) is DeviceArray and array.gpu is gpu}
    named = streams - {DEFAULT_STREAM, HIDDEN_STREAM}
    with gpu:
        for stream in named:
            gpu.order(stream, DEFAULT_STREAM)
    try:
        yield
    finally:
        with gpu:
            for stream in named:
                gpu.order(DEFAULT_STREAM, stream)
            if HIDDEN_STREAM in streams:
                gpu.synchronise()
