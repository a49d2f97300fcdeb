"""What the rest of the back end asks of a device, be it a card or the simulator."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from nbgraph.backends.cuda.memory import Pool
from nbgraph.backends.cuda.strategy import Gemm, Launch, Target

DEFAULT_STREAM = 1
"""The legacy default stream, as the driver, DLPack and `__cuda_array_interface__` all number it."""

Command = Callable[[int], None]
"""Puts work on a stream."""


class Gpu(ABC):
    """All work goes on the default stream. Call the methods below inside `with gpu:`, where threads take turns."""

    has_blas: bool

    def __init__(self, ordinal: int, target: Target, total_bytes: int) -> None:
        self.ordinal, self.target, self.name = ordinal, target, f"cuda:{ordinal}"
        self.memory = Pool(self.name, total_bytes, self.reserve, self.release)
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    @abstractmethod
    def reserve(self, nbytes: int) -> int | None:
        """The address of new memory, aligned to 256 bytes, if there is room. Use `memory`, which recycles it."""

    @abstractmethod
    def release(self, address: int) -> None:
        """Waits for whatever still uses the memory."""

    @abstractmethod
    def upload(self, address: int, source: int | bytes, nbytes: int) -> None:
        """The source may change as soon as this returns."""

    @abstractmethod
    def download(self, destination: int, address: int, nbytes: int) -> None:
        """Waits for earlier work, and for the copy."""

    @abstractmethod
    def kernel(self, launch: Launch, fastmath: bool) -> Callable[[int], Command]:
        """Compiles and loads it. What comes back takes the address of a table of bases."""

    @abstractmethod
    def gemm(self, gemm: Gemm, bases: Sequence[int], fastmath: bool) -> Command: ...

    @abstractmethod
    def capture(self, commands: Sequence[Command]) -> Command | None:
        """One command that does the work of all, unless another thread's use of the driver has spoilt the capture."""

    @abstractmethod
    def order(self, first: int, then: int) -> None:
        """Makes later work on the stream `then` wait for all that is now on the stream `first`."""

    @abstractmethod
    def synchronise(self) -> None:
        """Waits until the default stream is idle."""

    @abstractmethod
    def ordinal_of(self, address: int) -> int | None:
        """The device that this memory belongs to, if any. It needs no `with`."""
