"""Addresses, and the ways to move lanes to and from them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir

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

    def __init__(self, code: "Code", value: Any) -> None:
        self.code, self.ir = code, value

    @classmethod
    def at(cls, address: Vector) -> "Pointer":
        return cls(address.code, address.code.builder.inttoptr(address.ir, POINTER))

    @property
    def address(self) -> Vector:
        return Vector(self.code, self.code.builder.ptrtoint(self.ir, llvm_type(I64)), I64)

    @property
    def is_null(self) -> Vector:
        return self.equals(self.code.null)

    def equals(self, other: "Pointer") -> Vector:
        return Vector(self.code, self.code.builder.icmp_unsigned("==", self.ir, other.ir), BOOL)

    def like(self, value: Any) -> "Pointer":
        return Pointer(self.code, value)

    def __add__(self, offset: Vector | int) -> "Pointer":
        if isinstance(offset, int) and offset == 0:
            return self
        return self.like(self.code.builder.gep(self.ir, [self.code.word(offset).ir], source_etype=llvm_type(U8)))

    def __getitem__(self, index: Vector | int) -> Vector:
        return (self + index * WORD).load(I64)

    def __setitem__(self, index: Vector | int, value: "Vector | Pointer | int") -> None:
        (self + index * WORD).store(value.address if isinstance(value, Pointer) else self.code.word(value))

    def pointer(self, index: Vector | int = 0) -> "Pointer":
        """The address that word `index` holds."""
        return self.like(self.code.builder.load((self + index * WORD).ir, typ=POINTER))

    def load(self, dtype: np.dtype, lanes: int = 1, mask: Vector | None = None) -> Vector:
        """Adjacent elements. Lanes that the mask leaves out touch no memory and hold zero."""
        if dtype == BOOL:
            return self.load(U8, lanes, mask).astype(BOOL)
        if mask is None:
            loaded = self.code.builder.load(self.ir, typ=llvm_type(dtype, lanes), align=1)
            return Vector(self.code, loaded, dtype, lanes)
        return self._masked_load(dtype, mask)

    def store(self, value: Vector, mask: Vector | None = None) -> None:
        value = value.astype(U8) if value.dtype == BOOL else value
        if mask is None:
            self.code.builder.store(value.ir, self.ir, align=1)
        else:
            self._masked_store(value, mask)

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
        return self._word(self._code.builder.load_atomic(self._where, "acquire", WORD, typ=llvm_type(I64)))

    def store(self, value: Vector | int) -> None:
        builder = self._code.builder  # whose `store_atomic` refuses an opaque pointer
        builder._insert(ir.StoreAtomicInstr(builder.block, self._code.word(value).ir, self._where, "release", WORD))

    def exchange(self, value: Vector | int) -> Vector:
        """Store `value`, and give what was there."""
        return self._update("xchg", value)

    def add(self, value: Vector | int) -> Vector:
        """Add `value`, and give what was there."""
        return self._update("add", value)

    def replace(self, expected: int, value: int) -> Vector:
        """Store `value` if the word holds `expected`, and give whether it did."""
        code = self._code
        outcome = code.builder.cmpxchg(self._where, code.word(expected).ir, code.word(value).ir, "acq_rel", "acquire")
        return Vector(code, code.builder.extract_value(outcome, 1), BOOL)

    def _update(self, operation: str, value: Vector | int) -> Vector:
        return self._word(self._code.builder.atomic_rmw(operation, self._where, self._code.word(value).ir, "acq_rel"))

    def _word(self, value: Any) -> Vector:
        return Vector(self._code, value, I64)
