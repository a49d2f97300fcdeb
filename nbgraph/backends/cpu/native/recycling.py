"""The memory of large results, kept for the next call because page faults cost more than the work.

A large result lies in a *block*, and its `.base` is a *lease* on that block. Every view keeps the lease alive, and
the lease's death puts the block in *stock*. All of this happens under the GIL and runs no Python code, so it needs
no lock and survives a fork.
"""

import ctypes
import os
from pathlib import Path

import numpy as np

from nbgraph.backends.cpu.ir import I32, Code, Pointer, Variable, Vector
from nbgraph.backends.cpu.native.cpython import Array, Object, call_with_integer, new_type
from nbgraph.backends.cpu.native.frames import ALIGNMENT, aligned_bytes, reclaimers
from nbgraph.backends.cpu.native.routines import CInt, Routine
from nbgraph.backends.cpu.native.structs import Integer, Link, Struct, Table
from nbgraph.backends.cpu.toolchain import Library

SMALLEST_BLOCK = 256 * 1024
STALE_AFTER = 256
"""A block that has been passed over for so many leases goes, when one of another size has to be allocated."""

_GET_BUFFER_SLOT, _DEALLOCATE_SLOT = 1, 52
_SEALED_TYPE = 1 << 7 | 1 << 8  # Python code can neither call it nor change it


def block_bytes(nbytes: int) -> int:
    """The size of block that a result needs, or 0 for none. With eight sizes to an octave, near shapes share blocks."""
    return 0 if nbytes < SMALLEST_BLOCK else nbytes + -nbytes % (1 << nbytes.bit_length() - 4)


def allocate_block(nbytes: int) -> np.ndarray:
    return aligned_bytes(ALIGNMENT + nbytes)


class Block(Struct):
    """The cache line before a block's data. Blocks in stock form a ring."""

    older: Link["Block"] = Link()
    newer: Link["Block"] = Link()
    nbytes = Integer()
    owner = Link(Object)
    leases = Integer()  # how many the process had begun when it came into stock

    @property
    def data(self) -> Pointer:
        return self + ALIGNMENT


class Ring(Block):
    """Closes the ring: `older` is the newest block, `newer` the oldest, and the counts are totals."""

    limit = Integer()
    lease_type = Link(Object)

    @classmethod
    def linked(cls, code: Code) -> "Ring":
        return cls.of(code.symbol("stock"))

    def add(self, block: Block) -> None:
        block.older, block.newer, block.leases = self.older, self, self.leases
        self.older.newer = block
        self.older = block
        self.nbytes += block.nbytes

    def remove(self, block: Block) -> None:
        block.older.newer, block.newer.older = block.newer, block.older
        self.nbytes -= block.nbytes

    def drop_oldest(self) -> None:
        self.remove(oldest := self.newer)
        oldest.owner.release()


class Lease(Object):
    block = Link(Block)


@Routine
def _take_block(code: Code, nbytes: Vector) -> Block:
    """The newest block of this size, as the likeliest to be in the processor's cache, or else a fresh one."""
    ring = Ring.linked(code)
    ring.leases += 1
    cursor: Variable[Pointer] = Variable(ring.older)
    with code.forever() as search:
        block = Block.of(cursor.value)
        search.leave_if(block.equals(ring))
        with code.when(block.nbytes == nbytes):
            ring.remove(block)
            code.finish(block)
        cursor.value = block.older
    with code.forever() as sweeping:
        sweeping.leave_if(ring.leases - ring.newer.leases <= STALE_AFTER)  # as it is for an empty ring
        ring.drop_oldest()
    owner = Array.of(call_with_integer(code, Object.known(code, "allocate_block"), nbytes))
    code.finish_if(owner.is_null, code.null)
    block = Block.of(owner.data)
    block.nbytes, block.owner = nbytes, owner
    return block


@Routine
def trim_stock(code: Code, nbytes: Vector) -> None:
    ring = Ring.linked(code)
    with code.forever() as trimming:
        trimming.leave_if(ring.nbytes <= nbytes)
        ring.drop_oldest()


@Routine
def _put_block(code: Code, block: Block) -> None:
    ring = Ring.linked(code)
    with code.when(block.nbytes > ring.limit):
        block.owner.release()
        code.finish()
    ring.add(block)
    trim_stock(code, ring.limit)


@Routine
def new_lease(code: Code, nbytes: Vector) -> Lease:
    block = _take_block(code, nbytes)
    code.finish_if(block.is_null, code.null)
    lease = Lease.returned_by(code, "PyType_GenericAlloc", Ring.linked(code).lease_type, code.word(0))
    with code.when(lease.is_null):
        _put_block(code, block)
        code.finish(code.null)
    lease.block = block
    return lease


@Routine
def end_lease(code: Code, lease: Lease) -> None:
    block, lease_type = lease.block, lease.type
    code.call("PyObject_Free", None, lease)
    lease_type.release()
    _put_block(code, block)


@Routine
def expose_lease(code: Code, lease: Lease, view: Pointer, flags: CInt) -> CInt:
    """NumPy lets `flags.writeable` be switched back on only if an array's base offers a writeable buffer."""
    block, read_only = lease.block, code.constant(False, I32)
    status: Vector = code.call("PyBuffer_FillInfo", I32, view, lease, block.data, block.nbytes, read_only, flags)
    return status


def _memory_bytes() -> int:
    """The machine's memory, or a container's share of it."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    try:
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # no container, or no limit
        return physical


class Stock:
    """The blocks that no array uses: at most `limit` bytes of them, the oldest leaving first."""

    def __init__(self) -> None:
        self._ring = Table(Ring.row(limit=min(2**30, _memory_bytes() // 8)))
        self.address = self._ring.address
        Ring.older.live(self.address).value = Ring.newer.live(self.address).value = self.address

    def connect(self, library: Library) -> None:
        """Make the type of leases, whose methods exist only once the library is linked."""
        methods: dict[int, Routine] = {_GET_BUFFER_SLOT: expose_lease, _DEALLOCATE_SLOT: end_lease}
        slots = {number: library.address(routine.name) for number, routine in methods.items()}
        self._lease_type = new_type(b"nbgraph.Lease", Lease.size, _SEALED_TYPE, slots)
        Ring.lease_type.live(self.address).value = id(self._lease_type)
        self._trim = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(library.address(trim_stock.name))
        reclaimers.append(self.clear)

    @property
    def nbytes(self) -> int:
        return int(Ring.nbytes.live(self.address).value)

    @property
    def limit(self) -> int:
        return int(Ring.limit.live(self.address).value)

    @limit.setter
    def limit(self, nbytes: int) -> None:
        Ring.limit.live(self.address).value = nbytes
        self._trim(nbytes)

    def clear(self) -> None:
        self._trim(0)
