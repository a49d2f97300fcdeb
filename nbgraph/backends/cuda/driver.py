"""A real card, through the driver's C interface. The few calls that a launch needs cost least by way of ctypes."""

import ctypes
import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from nbgraph.backends.cuda import toolchain
from nbgraph.backends.cuda.cublas import Cublas
from nbgraph.backends.cuda.gpu import DEFAULT_STREAM, Command, Gpu
from nbgraph.backends.cuda.memory import Block
from nbgraph.backends.cuda.strategy import Gemm, Launch, Target
from nbgraph.backends.cuda.strategy.kernel import Kernel
from nbgraph.errors import DeviceError

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

# From cuda.h.
_OUT_OF_MEMORY = 2
_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76
_POINTER_DEVICE_ORDINAL = 9
_STREAM_NON_BLOCKING, _EVENT_DISABLE_TIMING, _CAPTURE_RELAXED = 1, 2, 2

_BUSY_THREADS = 1024
"""For each multiprocessor: half of what it can hold."""

_PARAMETERS: dict[str, list[Any]] = {  # of the functions that take an address or a size as a plain int
    "cuEventRecord": [c_void_p, c_void_p],
    "cuEventSynchronize": [c_void_p],
    "cuGraphInstantiateWithFlags": [c_void_p, c_void_p, c_uint64],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuMemAlloc_v2": [c_void_p, c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemcpyDtoDAsync_v2": [c_uint64, c_uint64, c_size_t, c_void_p],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuMemcpyHtoDAsync_v2": [c_uint64, c_void_p, c_size_t, c_void_p],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuPointerGetAttribute": [c_void_p, c_int, c_uint64],
    "cuStreamBeginCapture_v2": [c_void_p, c_int],
    "cuStreamEndCapture": [c_void_p, c_void_p],
    "cuStreamSynchronize": [c_void_p],
    "cuStreamWaitEvent": [c_void_p, c_void_p, c_uint],
}


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError as error:
        raise DeviceError(
            f"No CUDA driver was found ({error}). Install NVIDIA's driver, or use device='cpu'."
        ) from None
    for name, parameters in _PARAMETERS.items():
        getattr(library, name).argtypes = parameters
    return library


def _check(status: int, action: str) -> None:
    if status:
        reason = c_char_p()
        _driver().cuGetErrorString(status, byref(reason))
        raise DeviceError(f"CUDA cannot {action}: {(reason.value or b'unknown error').decode()} (error {status})")


def _made(kind: Any, function: Any, action: str, *arguments: object) -> Any:
    """What a function leaves in its first parameter."""
    result = kind()
    _check(function(byref(result), *arguments), action)
    return result


class Card(Gpu):
    """Works in the primary context, as CuPy, PyTorch, JAX and Numba do."""

    has_blas = True

    def __init__(self, ordinal: int) -> None:
        self._cuda = cuda = _driver()
        _check(cuda.cuInit(0), "start, so check nvidia-smi and CUDA_VISIBLE_DEVICES, or use device='cpu'")
        count = _made(c_int, cuda.cuDeviceGetCount, "count its devices").value
        if ordinal >= count:
            names = ", ".join(f"'cuda:{each}'" for each in range(count))
            raise DeviceError(f"There is no device 'cuda:{ordinal}'. Use {names} or 'cpu'.")
        device = _made(c_int, cuda.cuDeviceGet, "open the device", ordinal)
        processors, major, minor = (
            _made(c_int, cuda.cuDeviceGetAttribute, "describe the device", attribute, device).value
            for attribute in (_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        total_bytes = _made(c_size_t, cuda.cuDeviceTotalMem_v2, "describe the device", device).value
        super().__init__(ordinal, Target((major, minor), processors * _BUSY_THREADS), total_bytes)
        self._context = _made(c_void_p, cuda.cuDevicePrimaryCtxRetain, "open the device", device)
        holding_the_gil = ctypes.PyDLL(_LIBRARY)  # these two never wait, and getting the GIL back may take long
        self._push = functools.partial(holding_the_gil.cuCtxPushCurrent_v2, self._context)
        self._pop = functools.partial(holding_the_gil.cuCtxPopCurrent_v2, byref(c_void_p()))
        self._functions: dict[tuple[Kernel, bool], c_void_p] = {}
        self._cublas: dict[int, Cublas] = {}
        self._idle_events: list[int] = []
        with self:
            self._capturing = self.new_stream()
            self._event = _made(c_void_p, cuda.cuEventCreate, "make an event", _EVENT_DISABLE_TIMING)

    def __enter__(self) -> None:
        """The thread's own context comes back afterwards, since it is the current device of other libraries."""
        self._lock.acquire()
        try:
            self._push()
        except BaseException:  # Ctrl-C, which shows as the call returns
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        try:
            self._pop()
        finally:
            self._lock.release()

    def reserve(self, nbytes: int) -> int | None:
        address = c_uint64()
        if nbytes.bit_length() > 63 or (status := self._cuda.cuMemAlloc_v2(byref(address), nbytes)) == _OUT_OF_MEMORY:
            return None
        _check(status, "allocate memory")
        return address.value

    def release(self, address: int) -> None:
        _check(self._cuda.cuMemFree_v2(address), "free memory")

    def upload(self, address: int, source: int | bytes, nbytes: int, stream: int = DEFAULT_STREAM) -> None:
        """The driver stages pageable memory before it returns. A `bytes` is pageable, but an array may be pinned."""
        if isinstance(source, bytes):
            status = self._cuda.cuMemcpyHtoDAsync_v2(address, source, nbytes, stream)
        else:
            status = self._cuda.cuMemcpyHtoD_v2(address, source, nbytes)
        if status:
            _check(status, "copy to the device")

    def download(self, destination: int, address: int, nbytes: int) -> None:
        _check(self._cuda.cuMemcpyDtoH_v2(destination, address, nbytes), "copy from the device")

    def copy(self, destination: int, address: int, nbytes: int) -> None:
        _check(self._cuda.cuMemcpyDtoDAsync_v2(destination, address, nbytes, DEFAULT_STREAM), "copy on the device")

    def kernel(self, launch: Launch, fastmath: bool) -> Callable[[int], Command]:
        cuda, key = self._cuda, (launch.kernel, fastmath)
        if key not in self._functions:
            image = toolchain.cubin(launch, self.target, fastmath)
            module = _made(c_void_p, cuda.cuModuleLoadData, "load a kernel, so the driver may be too old", image)
            symbol = toolchain.SYMBOL.encode()
            self._functions[key] = _made(c_void_p, cuda.cuModuleGetFunction, "find a kernel", module, symbol)
        shape = self._functions[key], launch.blocks, 1, 1, launch.kernel.threads, 1, 1, 0

        def bind(table: int) -> Command:
            words = [ctypes.c_int64(word) for word in (table, *launch.arguments)]
            pointers = (ctypes.POINTER(ctypes.c_int64) * len(words))(*map(ctypes.pointer, words))
            return lambda stream: _check(cuda.cuLaunchKernel(*shape, stream, pointers, None), "launch a kernel")

        return bind

    def gemm(self, gemm: Gemm, bases: Sequence[int], fastmath: bool, stream: int) -> Command:
        if stream not in self._cublas:  # streams that run at once cannot share a workspace
            self._cublas[stream] = Cublas(self.memory)
            self.synchronise()  # for the workspace's last user
        return functools.partial(self._cublas[stream].gemm, gemm, bases, fastmath)

    def capture(self, commands: Sequence[Command]) -> Command | None:
        cuda, graph = self._cuda, c_void_p()
        _check(cuda.cuStreamBeginCapture_v2(self._capturing, _CAPTURE_RELAXED), "capture a graph")
        try:
            for command in commands:
                command(self._capturing)
        except DeviceError:
            is_whole = False  # if the fault lies in the commands, they will report it when they run one by one
        else:
            is_whole = True
        finally:
            status = cuda.cuStreamEndCapture(self._capturing, byref(graph))
        if status:
            return None
        try:
            if not is_whole:
                return None
            executable = _made(c_void_p, cuda.cuGraphInstantiateWithFlags, "instantiate a graph", graph, 0)
        finally:
            cuda.cuGraphDestroy(graph)

        def launch(stream: int) -> None:
            if status := cuda.cuGraphLaunch(executable, stream):
                _check(status, "launch a graph")

        weakref.finalize(launch, cuda.cuGraphExecDestroy, executable).atexit = False  # one in flight finishes first
        return launch

    def order(self, first: int, then: int) -> None:
        _check(self._cuda.cuEventRecord(self._event, first), "order two streams")
        _check(self._cuda.cuStreamWaitEvent(then, self._event, 0), "order two streams")

    def new_stream(self) -> int:
        return int(_made(c_void_p, self._cuda.cuStreamCreate, "make a stream", _STREAM_NON_BLOCKING).value)

    def mark(self, stream: int) -> Block:
        """Events are recycled as memory is. To record one again does not disturb a wait that is already queued."""
        idle = self._idle_events
        if not idle:
            idle.append(_made(c_void_p, self._cuda.cuEventCreate, "make an event", _EVENT_DISABLE_TIMING).value)
        event = Block(idle.pop(), idle)
        _check(self._cuda.cuEventRecord(event.address, stream), "record an event")
        return event

    def wait(self, event: Block, stream: int | None) -> None:
        if stream is None:
            _check(self._cuda.cuEventSynchronize(event.address), "finish its work")
        else:
            _check(self._cuda.cuStreamWaitEvent(stream, event.address, 0), "order two streams")

    def synchronise(self, stream: int = DEFAULT_STREAM) -> None:
        _check(self._cuda.cuStreamSynchronize(stream), "finish its work")

    def ordinal_of(self, address: int) -> int | None:
        ordinal = c_int()
        status = self._cuda.cuPointerGetAttribute(byref(ordinal), _POINTER_DEVICE_ORDINAL, address)
        return None if status else ordinal.value
