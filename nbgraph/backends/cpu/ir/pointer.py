"""Addresses, and the ways to move lanes to and from them."""

from typing import TYPE_CHECKING

import numpy as np
from llvmlite import ir

from nbgraph.backends.cpu.ir.text import Spelled
from nbgraph.backends.cpu.ir.vector import BOOL, I32, I64, U8, Vector, llvm_type, overload_suffix

if TYPE_CHECKING:
    from nbgraph.backends.cpu.ir.code import Code

POINTER = ir.PointerType()
WORD = 8


class Pointer:
    """An address, which `+` moves by bytes and `[]` reads and writes as 64-bit words.

    No access assumes alignment, because users' arrays need not have any. A bool is a byte in memory.
    """

    __slots__ = ("code", "ir")

    def __init__(self, code: "Code", value: Spelled) -> None:
        self.code, self.ir = code, value

    @classmethod
    def at(cls, address: Vector) -> "Pointer":
        return cls(address.code, address.code.lines.pure(POINTER, f"inttoptr {address.ir} to ptr"))

    @property
    def address(self) -> Vector:
        return self.code.computed(f"ptrtoint {self.ir} to i64", I64)

    @property
    def is_null(self) -> Vector:
        return self.equals(self.code.null)

    def equals(self, other: "Pointer") -> Vector:
        return self.code.computed(f"icmp eq {self.ir}, {other.ir.reference}", BOOL)

    def like(self, value: Spelled) -> "Pointer":
        return Pointer(self.code, value)

    def __add__(self, offset: Vector | int) -> "Pointer":
        if isinstance(offset, int) and offset == 0:
            return self
        return self.like(self.code.lines.pure(POINTER, f"getelementptr i8, {self.ir}, {self.code.word(offset).ir}"))

    def __getitem__(self, index: Vector | int) -> Vector:
        return (self + index * WORD).load(I64)

    def __setitem__(self, index: Vector | int, value: "Vector | Pointer | int") -> None:
        (self + index * WORD).store(value.address if isinstance(value, Pointer) else self.code.word(value))

    def pointer(self, index: Vector | int = 0) -> "Pointer":
        """The address that word `index` holds."""
        return self.like(self.code.lines.result(POINTER, f"load ptr, {(self + index * WORD).ir}"))

    def load(self, dtype: np.dtype, lanes: int = 1, mask: Vector | None = None) -> Vector:
        """Adjacent elements. Lanes that the mask leaves out touch no memory and hold zero."""
        if dtype == BOOL:
            return self.load(U8, lanes, mask).astype(BOOL)
        if mask is None:
            kind = llvm_type(dtype, lanes)
            return Vector(self.code, self.code.lines.result(kind, f"load {kind}, {self.ir}, align 1"), dtype, lanes)
        return self._masked_load(dtype, mask)

    def store(self, value: Vector, mask: Vector | None = None) -> None:
        value = value.astype(U8) if value.dtype == BOOL else value
        if mask is None:
            self.code.lines.effect(f"store {value.ir}, {self.ir}, align 1")
        else:
            self._masked_store(value, mask)

    def stream(self, value: Vector, alignment: int) -> None:
        """Store past the caches, at an aligned address. Other threads see it only after `Code.drain`."""
        self.code.lines.effect(f"store {value.ir}, {self.ir}, align {alignment}, !nontemporal !{{i32 1}}")

    def prefetch(self, cache: int = 1) -> None:
        """Ask for this line in the first or the second cache. Any address will do: it cannot fault."""
        reading, locality, data = (self.code.constant(number, I32) for number in (0, 4 - cache, 1))
        self.code.call("llvm.prefetch.p0", None, self, reading, locality, data)

    def _masked_load(self, dtype: np.dtype, mask: Vector) -> Vector:
        zero, alignment = self.code.constant(0, dtype, mask.lanes), self.code.constant(1, I32)
        name = f"llvm.masked.load.{overload_suffix(dtype, mask.lanes)}.p0"
        return zero.like(self.code.call_symbol(name, zero.ir.type, [self.ir, alignment.ir, mask.ir, zero.ir]))

    def _masked_store(self, value: Vector, mask: Vector) -> None:
        name, alignment = (
            f"llvm.masked.store.{overload_suffix(value.dtype, value.lanes)}.p0",
            self.code.constant(1, I32),
        )
        self.code.call_symbol(name, ir.VoidType(), [value.ir, self.ir, alignment.ir, mask.ir])


class Atomic:
    """An aligned word that threads share. Whoever reads a value also sees all that its writer did before."""

    def __init__(self, where: Pointer) -> None:
        self._code, self._where = where.code, where.ir

    def load(self) -> Vector:
        return self._word(f"load atomic i64, {self._where} acquire, align {WORD}")

    def store(self, value: Vector | int) -> None:
        self._code.lines.effect(f"store atomic {self._code.word(value).ir}, {self._where} release, align {WORD}")

    def exchange(self, value: Vector | int) -> Vector:
        """Store `value`, and give what was there."""
        return self._update("xchg", value)

    def add(self, value: Vector | int) -> Vector:
        """Add `value`, and give what was there."""
        return self._update("add", value)

    def replace(self, expected: int, value: int) -> Vector:
        """Store `value` if the word holds `expected`, and give whether it did."""
        exchange = f"cmpxchg {self._where}, i64 {int(expected)}, i64 {int(value)} acq_rel acquire"
        return self._code.computed(f"extractvalue {self._code.lines.result('{i64, i1}', exchange)}, 1", BOOL)

    def _update(self, operation: str, value: Vector | int) -> Vector:
        return self._word(f"atomicrmw {operation} {self._where}, {self._code.word(value).ir} acq_rel")

    def _word(self, instruction: str) -> Vector:
        return Vector(self._code, self._code.lines.result(llvm_type(I64), instruction), I64)
