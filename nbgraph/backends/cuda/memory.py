"""Device memory that is recycled, because the driver's own allocation is slow and its release waits for the card."""

from collections import defaultdict
from collections.abc import Callable

from nbgraph.errors import OutOfMemoryError

ALIGNMENT = 256

_SIZE_BITS = 5
"""Sizes are rounded up to this many leading bits, so that similar requests share blocks and waste under 7%."""

_IDLE_SHARE = 4
"""The pool does not grow while more than one part in this many of the card lies idle in it."""


class Block:
    """Goes back to its pool when dropped. Work that is still queued is safe: its next user queues behind it."""

    __slots__ = ("address", "home")

    def __init__(self, address: int, home: list[int]) -> None:
        self.address, self.home = address, home

    def __del__(self) -> None:
        self.home.append(self.address)  # atomic, as it must be: this runs in any thread, at any time


class Pool:
    """Its methods must be called inside `with gpu:`."""

    def __init__(
        self, name: str, total_bytes: int, reserve: Callable[[int], int | None], release: Callable[[int], None]
    ) -> None:
        self._name, self._total_bytes, self._reserve, self._release = name, total_bytes, reserve, release
        self._idle: defaultdict[int, list[int]] = defaultdict(list)
        self._homes: dict[int, tuple[int, list[int]]] = {}  # by the size that was asked for
        self._retired: list[int] = []

    def allocate(self, nbytes: int) -> Block:
        size, home = self._homes.get(nbytes) or self._find_home(nbytes)
        return Block(home.pop() if home else self._grow(size), home)

    def retire(self, block: Block) -> None:
        """The block is used on a stream that ours does not wait for, so only the driver may hand it out again."""
        block.home = self._retired

    def trim(self) -> None:
        """Gives all idle memory back to the driver."""
        for home in (self._retired, *self._idle.values()):
            self._empty(home)
        self._homes.clear()

    def _empty(self, home: list[int]) -> None:
        while home:
            self._release(home.pop())

    def _find_home(self, nbytes: int) -> tuple[int, list[int]]:
        step = max(1 << max(nbytes.bit_length() - _SIZE_BITS, 0), ALIGNMENT)
        size = max(nbytes + -nbytes % step, ALIGNMENT)
        return self._homes.setdefault(nbytes, (size, self._idle[size]))

    def _grow(self, size: int) -> int:
        self._empty(self._retired)
        if sum(each * len(home) for each, home in self._idle.items()) > self._total_bytes // _IDLE_SHARE:
            self.trim()
        if (address := self._reserve(size)) is None:
            self.trim()
            address = self._reserve(size)
        if address is None:
            raise OutOfMemoryError(
                f"{self._name} has no room for {size:,} more bytes; it holds {self._total_bytes:,} in all. "
                "Drop earlier results, free what other libraries keep in their pools, or use smaller arrays."
            )
        return address
