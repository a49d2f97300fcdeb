"""C structs, declared once for both sides: Python fills and inspects them, and emitted code reads them by name."""

import array
import ctypes
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, overload

import numpy as np

from nbgraph.backends.cpu.ir import I64, Atomic, Pointer, Vector
from nbgraph.backends.cpu.ir.pointer import WORD

Value = TypeVar("Value")
Pointee = TypeVar("Pointee", bound=Pointer)


class Table(array.array):
    """Words for native code, in which another table stands for its address and is kept alive.

    The Python objects that a table points to are borrowed: from `source`, or from whoever holds the table.
    """

    __slots__ = ("_parts", "source")

    def __new__(cls, *rows: object, source: object = None) -> Self:
        return cast(Self, super().__new__(cls, "q"))

    def __init__(self, *rows: Iterable["int | Table"], source: object = None) -> None:
        words: list[Any] = []
        for row in rows:
            words += row
        self._parts = tuple(filter(Table.__instancecheck__, words))
        try:
            self.fromlist(words)
        except (OverflowError, TypeError):  # an unsigned word, or one of NumPy's bools
            self.fromlist([(int(word) + 2**63) % 2**64 - 2**63 for word in words])
        self.source = source

    def __index__(self) -> int:
        return self.buffer_info()[0]

    @property
    def address(self) -> int:
        return self.buffer_info()[0]


class Field(Generic[Value]):
    """A member of a struct. On an instance it emits a load or a store; on the class it reads live memory."""

    def __init__(self, size: int = WORD, alignment: int = WORD) -> None:
        self.size, self._alignment = size, alignment

    def __set_name__(self, owner: type["Struct"], name: str) -> None:
        self.owner = owner
        self.offset = owner.size + -owner.size % self._alignment
        owner.size, owner.fields = self.offset + self.size, {**owner.fields, name: self}
        owner.zeros = {**owner.zeros, name: 0}

    @overload
    def __get__(self, struct: None, owner: type) -> Self: ...
    @overload
    def __get__(self, struct: "Struct", owner: type) -> Value: ...
    def __get__(self, struct: "Struct | None", owner: type) -> Self | Value:
        return self if struct is None else self.emit(Pointer(struct.code, struct.ir) + self.offset)

    def emit(self, where: Pointer) -> Value:
        raise NotImplementedError

    def live(self, address: int) -> Any:
        """This member of the struct at `address`, as a ctypes integer."""
        return getattr(ctypes, f"c_uint{8 * self.size}").from_address(address + self.offset)


class Integer(Field[Vector]):
    """An integer of any width, which emitted code sees as a word."""

    def __init__(self, dtype: np.dtype = I64) -> None:
        super().__init__(dtype.itemsize, dtype.itemsize)
        self._dtype = dtype

    def emit(self, where: Pointer) -> Vector:
        return where.load(self._dtype).astype(I64)

    def __set__(self, struct: "Struct", value: Vector | int) -> None:
        (struct + self.offset).store(struct.code.word(value).astype(self._dtype))


class Shared(Field[Atomic]):
    """A word that threads share."""

    def emit(self, where: Pointer) -> Atomic:
        return Atomic(where)


class Link(Field[Pointee]):
    """The address of a `pointee`, which by default is another struct of this kind."""

    def __init__(self, pointee: type[Pointee] | None = None) -> None:
        super().__init__()
        self._pointee = pointee

    def emit(self, where: Pointer) -> Pointee:
        pointee: Any = self._pointee or self.owner
        linked: Pointee = pointee(where.code, where.pointer().ir)
        return linked

    def __set__(self, struct: "Struct", value: Pointer) -> None:
        (struct + self.offset)[0] = value


class Reference(Link[Pointee]):
    """A borrowed Python object."""

    def __set_name__(self, owner: type["Struct"], name: str) -> None:
        super().__set_name__(owner, name)
        owner.reference_names = (*owner.reference_names, name)


class Storage(Field[Pointer]):
    """Bytes that lie in the struct itself."""

    def emit(self, where: Pointer) -> Pointer:
        return where


class Struct(Pointer):
    """The address of a struct, whose fields lie in the order of their declaration, as C would place them."""

    size: ClassVar[int] = 0
    fields: ClassVar[dict[str, Field]] = {}
    zeros: ClassVar[dict[str, Any]] = {}
    reference_names: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, pointer: Pointer) -> Self:
        return cls(pointer.code, pointer.ir)

    @classmethod
    def row(cls, **values: object) -> list[int | Table]:
        """One of these for a `Table`, with zero in the fields left out. Every field must be a word."""
        words: dict[str, Any] = cls.zeros | values
        if len(words) != len(cls.zeros):
            raise KeyError(*values.keys() - cls.zeros)
        for name in cls.reference_names:
            if name in values:
                words[name] = id(values[name])
        return list(words.values())

    def nth(self, index: Vector | int) -> Self:
        """The struct `index` places further on in an array of them."""
        return self.of(self + index * self.size)
