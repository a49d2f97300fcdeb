"""The dynamic storage of one call."""

import contextlib
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from nbgraph.errors import OptionError
from nbgraph.runtime.bases import Bases
from nbgraph.runtime.domains import Lane
from nbgraph.schedule import Block, VarRecord


@runtime_checkable
class Allocator(Protocol):
    """A block is any writeable buffer of at least `nbytes`, such as a `uint8` array. Any stream may call these.

    For a `device` that is a GPU, it is a contiguous array there.
    """

    def allocate(self, var: VarRecord, nbytes: int, device: str) -> Any: ...

    def release(self, block: Any) -> None: ...


class _Lease:
    """A block goes back when the call and every array that a callback has kept are done with it."""

    def __init__(self, allocator: Allocator, block: Any) -> None:
        self._allocator, self._block = allocator, block
        self._holders = [True]  # the last to be popped is the only true one, and `pop` is atomic

    def share_with(self, array: np.ndarray) -> None:
        self._holders.append(False)
        weakref.finalize(array, self.drop).atexit = False

    def drop(self) -> None:
        if self._holders.pop():
            self._allocator.release(self._block)


class DynamicStorage:
    """Fills and empties the slots of `bases` that stand for blocks. `uses` counts the steps that need each."""

    def __init__(
        self, blocks: Mapping[int, Block], uses: Counter[int], allocator: Allocator | None, bases: Bases
    ) -> None:
        self._blocks, self._uses, self._allocator, self._bases = blocks, uses.copy(), allocator, bases
        self._leases: dict[int, _Lease] = {}
        self._lock = threading.Lock()

    def allocate(self, base: int, lane: Lane) -> Any:
        var, nbytes, device = self._blocks[base]
        if self._allocator is None:
            return lane.allocate(base, nbytes)
        block = self._allocator.allocate(var, nbytes, str(device))
        self._leases[base] = _Lease(self._allocator, block)
        if (memory := lane.bytes_of(block)) is None or memory.size < nbytes:
            example = "np" if lane.gpu is None else "cupy"
            raise OptionError(
                f"The allocator must return a contiguous, writeable buffer of {nbytes:,} bytes on {device} for "
                f"{var.name!r}, such as {example}.empty({nbytes}, np.uint8). It returned a {type(block).__name__} "
                "that is none."
            )
        return memory

    def keep(self, base: int, array: np.ndarray) -> None:
        if base in self._leases:
            self._leases[base].share_with(array)

    def used(self, bases: Iterable[int]) -> None:
        """A step is done with these."""
        for base in bases:
            with self._lock:
                self._uses[base] -= 1
                is_last = not self._uses[base]
            if is_last:
                self._free(base)

    def _free(self, base: int) -> None:
        self._bases.forget(base)
        if lease := self._leases.pop(base, None):
            lease.drop()

    def close(self) -> None:
        """After an error, some blocks are still held. Each goes back, even if another's release fails."""
        with contextlib.ExitStack() as stack:
            for base in self._blocks:
                if self._uses[base]:
                    stack.callback(self._free, base)
