"""What the rest of the back end asks of a device, be it a card or the simulator."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from nbgraph.backends.cuda.memory import Pool

if TYPE_CHECKING:
    from nbgraph.backends.cuda.strategy import Gemm, Launch, Target

DEFAULT_STREAM = 1
"""The legacy default stream, as the driver, DLPack and `__cuda_array_interface__` all number it."""

Command = Callable[[int], None]
"""Puts work on a stream."""


class Gpu(ABC):
    """Call the methods below inside `with gpu:`, where threads take turns.

    Work that names no stream goes on the default one, and only there is memory safe to use as soon as it is allocated.
    """

    has_blas: bool

    def __init__(self, ordinal: int, target: "Target", total_bytes: int) -> None:
        self.ordinal, self.target, self.total_bytes, self.name = ordinal, target, total_bytes, f"cuda:{ordinal}"
        self.memory = Pool(self.name, total_bytes, self.reserve, self.release)
        self._lock = threading.RLock()
        self._streams = {0: DEFAULT_STREAM}

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def stream(self, number: int) -> int:
        """The stream that a device's name, such as `"cuda:0:1"`, ends in."""
        if number not in self._streams:
            self._streams[number] = self.new_stream()
        return self._streams[number]

    @abstractmethod
    def reserve(self, nbytes: int) -> int | None:
        """The address of new memory, aligned to 256 bytes, if there is room. Use `memory`, which recycles it."""

    @abstractmethod
    def release(self, address: int) -> None:
        """Waits for whatever still uses the memory."""

    @abstractmethod
    def upload(self, address: int, source: int | bytes, nbytes: int, stream: int = DEFAULT_STREAM) -> None:
        """The source may change as soon as this returns. Only `bytes` can go on another stream."""

    @abstractmethod
    def download(self, destination: int, address: int, nbytes: int) -> None:
        """Waits for earlier work, and for the copy."""

    @abstractmethod
    def copy(self, destination: int, address: int, nbytes: int) -> None:
        """Within the device."""

    @abstractmethod
    def kernel(self, launch: "Launch", fastmath: bool) -> Callable[[int], Command]:
        """Compiles and loads it. What comes back takes the address of a table of bases."""

    @abstractmethod
    def gemm(self, gemm: "Gemm", bases: Sequence[int], fastmath: bool, stream: int) -> Command:
        """For use on this stream, or in a graph that is launched on it."""

    @abstractmethod
    def capture(self, commands: Sequence[Command]) -> Command | None:
        """One command that does the work of all, unless another thread's use of the driver has spoilt the capture."""

    @abstractmethod
    def order(self, first: int, then: int) -> None:
        """Makes later work on the stream `then` wait for all that is now on the stream `first`."""

    @abstractmethod
    def new_stream(self) -> int:
        """One that keeps no order with the default stream. Use `stream`, which remembers it."""

    @abstractmethod
    def mark(self, stream: int) -> Any:
        """An event that happens once all that is now on the stream is done."""

    @abstractmethod
    def wait(self, event: Any, stream: int | None) -> None:
        """Holds up later work on the stream until the event. With no stream, it holds up the caller."""

    @abstractmethod
    def synchronise(self, stream: int = DEFAULT_STREAM) -> None:
        """Waits until the stream is idle."""

    @abstractmethod
    def ordinal_of(self, address: int) -> int | None:
        """The device that this memory belongs to, if any. It needs no `with`."""
