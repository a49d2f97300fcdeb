"""What native code knows of CPython and NumPy: the heads of their objects, and their C functions."""

import ctypes
import sys
import types
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from nbgraph.backends.cpu.ir import I32, I64, U8, Code, Pointer, Vector
from nbgraph.backends.cpu.ir.pointer import WORD
from nbgraph.backends.cpu.native.routines import Routine
from nbgraph.backends.cpu.native.structs import Field, Integer, Link, Storage, Struct, Table
from nbgraph.errors import UnsupportedError

AnyStruct = TypeVar("AnyStruct", bound=Struct)

SWAPPED = ord(">" if sys.byteorder == "little" else "<")
"""The one mark of a foreign byte order. The native order has three."""

WRITEABLE = 0x400
"""NumPy's flag."""

_NUMPY_FUNCTIONS = {"PyArray_Return": 76, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}
_KNOWN_OBJECTS = {
    known.__name__: known for known in (int, float, tuple, Exception, MemoryError, np.ndarray, np.generic)
} | {"None": None, "True": True}


class Object(Struct):
    """A `PyObject *`. Null stands for an exception, unless a routine says otherwise."""

    references = Integer()
    type: Link["Object"] = Link()

    @classmethod
    def known(cls, code: Code, name: str) -> Self:
        """The object that `imports` gives the linker under this name."""
        return cls.of(code.symbol(f"python_{name}"))

    @classmethod
    def returned_by(cls, code: Code, function: str, *arguments: Vector | Pointer) -> Self:
        return cls.of(code.call(function, Pointer, *arguments))

    def retain(self) -> Self:
        _retain(self.code, self)
        return self

    def release(self) -> None:
        """Null is left alone."""
        _release(self.code, self)

    def is_exactly(self, type_name: str) -> Vector:
        return self.type.equals(Object.known(self.code, type_name))

    def is_instance(self, type_name: str) -> Vector:
        answer: Vector = self.code.call("PyType_IsSubtype", I32, self.type, Object.known(self.code, type_name))
        return answer != 0

    def call(self, arguments: Pointer, count: Vector | int, keywords: Pointer | None = None) -> "Object":
        code = self.code
        return Object.returned_by(code, "PyObject_Vectorcall", self, arguments, code.word(count), keywords or code.null)

    def call_with(self, argument: "Object") -> "Object":
        return Object.returned_by(self.code, "PyObject_CallOneArg", self, argument)


def _is_counted(references: Vector) -> Vector:
    """Whether the word is a plain count, and not the last. Each version marks its immortal objects in higher bits."""
    return (references > 1) & (references < 1 << 30)


@Routine
def _retain(code: Code, target: Object) -> None:
    with code.branch(_is_counted(more := target.references + 1), likely=True) as (plain, otherwise):
        with plain:
            target.references = more
        with otherwise:
            code.call("Py_IncRef", None, target)


@Routine
def _release(code: Code, target: Object) -> None:
    with code.when(~target.is_null, likely=True):
        with code.branch(_is_counted(references := target.references), likely=True) as (plain, otherwise):
            with plain:
                target.references = references - 1
            with otherwise:
                code.call("Py_DecRef", None, target)


class Objects(Pointer):
    """A C array of objects."""

    def item(self, index: Vector | int) -> Object:
        return Object.of(self.pointer(index))

    def after(self, count: Vector | int) -> "Objects":
        return Objects(self.code, (self + count * WORD).ir)

    @classmethod
    def on_stack(cls, code: Code, count: Vector | int) -> "Objects":
        return cls(code, code.stack_words(count).ir)

    def fill(self, source: "Objects", count: Vector) -> None:
        with self.code.loop(0, count) as index:
            self[index] = source.item(index)

    def release(self, count: Vector | int) -> None:
        with self.code.loop(0, count) as index:
            self.item(index).release()


class Sized(Object):
    length = Integer()


class Tuple(Sized):
    @property
    def items(self) -> Objects:
        return Objects(self.code, (self + tuple.__basicsize__).ir)


class List(Sized):
    items = Link(Objects)
    room = Integer()


class Cell(Object):
    contents = Link(Object)


class Scalar(Object):
    """A `float` or a NumPy scalar."""

    value = Storage()


class TableObject(Sized):
    """A `Table`, as the Python object that it is."""

    words = Link(Pointer)

    def holding(self, struct: type[AnyStruct]) -> AnyStruct:
        return struct.of(self.words)


class DType(Object):
    scalar_type = Link(Object)
    kind = Integer(U8)
    character = Integer(U8)
    byte_order = Integer(U8)
    number = Integer(I32)
    flags = Integer()
    itemsize = Integer()


class Array(Object):
    data = Link(Pointer)
    ndim = Integer(I32)
    shape = Link(Pointer)
    strides = Link(Pointer)
    base = Link(Object)
    dtype = Link(DType)
    flags = Integer(I32)


class Type(Sized):
    other_fields = Storage(18 * WORD)
    flags = Integer()


class Forwarder(Object):
    """A `NativeCallable`."""

    vectorcall = Link(Pointer)
    target = Link(Object)


class _TypeSpecification(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basicsize", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_void_p),
    )


class _TypeSlot(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("address", ctypes.c_void_p))


def exception_is_set(code: Code) -> Vector:
    return ~Object.returned_by(code, "PyErr_Occurred").is_null


def exception_is(code: Code, type_name: str) -> Vector:
    answer: Vector = code.call("PyErr_ExceptionMatches", I32, Object.known(code, type_name))
    return answer != 0


@Routine
def new_tuple(code: Code, items: Objects, count: Vector) -> Tuple:
    made = Tuple.returned_by(code, "PyTuple_New", count)
    code.finish_if(made.is_null, made)
    with code.loop(0, count) as index:
        made.items[index] = items.item(index).retain()
    return made


@Routine
def call_with_integer(code: Code, function: Object, word: Vector) -> Object:
    integer = Object.returned_by(code, "PyLong_FromLongLong", word)
    code.finish_if(integer.is_null, integer)
    result = function.call_with(integer)
    integer.release()
    return result


def low_bits(integer: Object) -> Vector:
    bits: Vector = integer.code.call("PyLong_AsUnsignedLongLongMask", I64, integer)
    return bits


def c_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of CPython's, for Python to call. Those on `ctypes.pythonapi` share their signatures with everyone."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def new_type(name: bytes, size: int, flags: int, slots: dict[int, int]) -> type:
    """A type whose instances have `size` bytes. `slots` has the address that goes with each of CPython's numbers."""
    table = (_TypeSlot * (len(slots) + 1))(*(_TypeSlot(*slot) for slot in slots.items()))
    specification = _TypeSpecification(name, size, 0, flags, ctypes.addressof(table))
    made: type = c_function("PyType_FromSpec", ctypes.py_object, ctypes.c_void_p)(ctypes.byref(specification))
    return made


def imports(**objects: object) -> dict[str, int]:
    """The addresses of NumPy's C functions, and of the objects that `Object.known` names, these among them."""
    open_capsule = c_function(
        "PyCapsule_GetPointer", ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p
    )
    functions = open_capsule(sys.modules["numpy._core._multiarray_umath"]._ARRAY_API, None)
    return {name: functions[index] for name, index in _NUMPY_FUNCTIONS.items()} | {
        f"python_{name}": id(known) for name, known in (_KNOWN_OBJECTS | objects).items()
    }


def check_layouts() -> None:
    """Refuse an interpreter or a NumPy whose objects do not lie as the structs above say."""

    def read(field: Field, probe: object) -> int:
        return int(field.live(id(probe)).value)

    def words(address: int, count: int) -> tuple[int, ...]:
        return tuple((ctypes.c_int64 * count).from_address(address))

    owner = np.zeros((3, 5), np.dtype(np.int16).newbyteorder())
    array, table = owner.T, Table([7])
    pair, items, cell = (owner, array), [owner, array], types.CellType(array)
    # A pointer is followed only once its neighbours have been found where they should be.
    checks: dict[str, Callable[[], bool]] = {
        "object": lambda: read(Object.type, cell) == id(types.CellType),
        "type": lambda: read(Type.flags, Table) == Table.__flags__,
        "tuple": lambda: read(Tuple.length, pair) == 2 and words(id(pair) + tuple.__basicsize__, 1) == (id(owner),),
        "list": lambda: read(List.length, items) == 2 and words(read(List.items, items), 1) == (id(owner),),
        "cell": lambda: read(Cell.contents, cell) == id(array),
        "array.array": lambda: read(TableObject.words, table) == table.address,
        "float": lambda: read(Scalar.value, 5e-324) == 1,
        "NumPy scalar": lambda: read(Scalar.value, np.int64(7)) == 7,
        "dtype": lambda: (
            [read(field, array.dtype) for field in (DType.kind, DType.byte_order, DType.itemsize)]
            == [ord("i"), SWAPPED, 2]
        ),
        "ndarray": lambda: (
            [read(field, array) for field in (Array.data, Array.ndim, Array.base, Array.dtype)]
            == [array.ctypes.data, 2, id(owner), id(array.dtype)]
            and read(Array.flags, array) == array.flags.num
            and words(read(Array.shape, array), 2) == array.shape
            and words(read(Array.strides, array), 2) == array.strides
        ),
    }
    for name, holds in checks.items():
        if not holds():
            raise UnsupportedError(
                f"nbgraph cannot read the {name} struct of Python {sys.version.split()[0]} with NumPy {np.__version__}:"
                " it needs a 64-bit CPython with the GIL, and NumPy 2"
            )
