"""Typed SSA values: lanes of one NumPy dtype, with Python's operators."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir

from nbgraph.backends.cpu.ir.text import Spelled
from nbgraph.errors import InternalError

if TYPE_CHECKING:
    from nbgraph.backends.cpu.ir.code import Code

BOOL: np.dtype = np.dtype(np.bool_)
U8: np.dtype = np.dtype(np.uint8)
I32: np.dtype = np.dtype(np.int32)
U32: np.dtype = np.dtype(np.uint32)
I64: np.dtype = np.dtype(np.int64)
U64: np.dtype = np.dtype(np.uint64)
F32: np.dtype = np.dtype(np.float32)
F64: np.dtype = np.dtype(np.float64)


@functools.cache
def llvm_type(dtype: np.dtype, lanes: int = 1) -> Any:
    """One lane is a scalar, and a bool is one bit."""
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return element if lanes == 1 else ir.VectorType(element, lanes)


@functools.cache
def overload_suffix(dtype: np.dtype, lanes: int) -> str:
    """How the name of an LLVM intrinsic spells a type: `v8f32`."""
    element = "i1" if dtype.kind == "b" else f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    return element if lanes == 1 else f"v{lanes}{element}"


def _arithmetic(floating: str, signed: str, unsigned: str, *, swap: bool = False) -> "Callable[[Any, Operand], Vector]":
    def method(self: "Vector", other: "Operand") -> "Vector":
        a, b = unify(other, self) if swap else unify(self, other)
        kind = a.dtype.kind
        name = " ".join((floating, *a.code.float_flags)) if kind == "f" else signed if kind == "i" else unsigned
        return a.computed(f"{name} {a.ir}, {b.ir.reference}")

    return method


def _comparison(floating: str, signed: str, unsigned: str) -> "Callable[[Any, Any], Vector]":
    def method(self: "Vector", other: "Operand") -> "Vector":
        a, b = unify(self, other)
        kind = a.dtype.kind
        name = f"fcmp {floating}" if kind == "f" else f"icmp {signed if kind == 'i' else unsigned}"
        return a.code.computed(f"{name} {a.ir}, {b.ir.reference}", BOOL, a.lanes)

    return method


class Vector:
    """Lanes of one dtype. Nothing promotes: a Python number takes the dtype, and one lane spreads to many.

    Each operator is one machine instruction, with that instruction's rules: integers wrap, `//` and `%` truncate
    and must not divide by zero, a shift must be shorter than the width, and only `!=` holds for NaN.
    """

    __slots__ = ("code", "dtype", "ir", "lanes")

    def __init__(self, code: "Code", value: Spelled, dtype: np.dtype, lanes: int = 1) -> None:
        self.code, self.ir, self.dtype, self.lanes = code, value, dtype, lanes

    __add__ = __radd__ = _arithmetic("fadd", "add", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub", "sub"), _arithmetic("fsub", "sub", "sub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "", ""), _arithmetic("fdiv", "", "", swap=True)
    __floordiv__, __mod__ = _arithmetic("", "sdiv", "udiv"), _arithmetic("frem", "srem", "urem")
    __lshift__, __rshift__ = _arithmetic("", "shl", "shl"), _arithmetic("", "ashr", "lshr")
    __and__ = __rand__ = _arithmetic("", "and", "and")
    __or__ = __ror__ = _arithmetic("", "or", "or")
    __xor__ = __rxor__ = _arithmetic("", "xor", "xor")
    __lt__, __le__ = _comparison("olt", "slt", "ult"), _comparison("ole", "sle", "ule")
    __gt__, __ge__ = _comparison("ogt", "sgt", "ugt"), _comparison("oge", "sge", "uge")
    __eq__, __ne__ = _comparison("oeq", "eq", "eq"), _comparison("une", "ne", "ne")  # type: ignore[assignment]

    def __neg__(self) -> "Vector":
        return self.computed(f"fneg {self.ir}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Vector":
        return self ^ -1

    def __abs__(self) -> "Vector":
        return self.intrinsic("fabs") if self.dtype.kind == "f" else select(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise InternalError("an IR value has no truth while it is emitted: use select() or code.when()")

    def like(self, value: Spelled) -> "Vector":
        """Wrap an LLVM value that has this type."""
        return Vector(self.code, value, self.dtype, self.lanes)

    def computed(self, instruction: str) -> "Vector":
        """The result of a pure instruction that has this type."""
        return self.like(self.code.lines.pure(self.ir.type, instruction))

    def constant(self, number: float) -> "Vector":
        """A number of this dtype, in this many lanes."""
        return self.code.constant(number, self.dtype, self.lanes)

    def intrinsic(self, name: str, *others: "Operand") -> "Vector":
        """`llvm.<name>` on operands of one type: sqrt, floor, ceil, trunc, rint, fma..."""
        operands = unify(self, *others)
        first = operands[0]
        symbol = f"llvm.{name}.{overload_suffix(first.dtype, first.lanes)}"
        return first.like(self.code.call_symbol(symbol, first.ir.type, [operand.ir for operand in operands]))

    def astype(self, dtype: np.dtype) -> "Vector":
        """Convert as C does. A float that the integer cannot hold gives an arbitrary value, but never poison."""
        kinds = self.dtype.kind + dtype.kind
        if dtype == self.dtype:
            return self
        if dtype.kind == "b":
            return self.__ne__(0)
        if kinds == "ff":
            return self._converted("fpext" if dtype.itemsize == 8 else "fptrunc", dtype)
        if dtype.kind == "f":
            return self._converted("sitofp" if kinds == "if" else "uitofp", dtype)
        if self.dtype.kind == "f":
            raw = self._converted("fptosi" if kinds == "fi" else "fptoui", dtype)
            return raw.computed(f"freeze {raw.ir}")
        if dtype.itemsize < self.dtype.itemsize:
            return self._converted("trunc", dtype)
        return self._converted("sext" if self.dtype.kind == "i" else "zext", dtype)

    def view(self, dtype: np.dtype) -> "Vector":
        """The same bits as another dtype of this size."""
        return self._converted("bitcast", dtype)

    def _converted(self, instruction: str, dtype: np.dtype) -> "Vector":
        if (wanted := llvm_type(dtype, self.lanes)) == self.ir.type:
            return Vector(self.code, self.ir, dtype, self.lanes)
        return self.code.computed(f"{instruction} {self.ir} to {wanted}", dtype, self.lanes)

    def spread(self, lanes: int) -> "Vector":
        """This value in `lanes` lanes, if it has one."""
        if lanes == self.lanes:
            return self
        if self.lanes != 1:
            raise InternalError(f"{self.lanes} lanes meet {lanes}")
        if self.ir.is_constant:
            return Vector(self.code, Spelled(llvm_type(self.dtype, lanes), f"splat ({self.ir})"), self.dtype, lanes)
        return self.code.constant(0, self.dtype, lanes).with_lane(0, self).shuffle([0] * lanes)

    def lane(self, index: "Vector | int") -> "Vector":
        if self.lanes == 1:
            return self
        return self.code.computed(f"extractelement {self.ir}, {self.code.word(index).ir}", self.dtype)

    def with_lane(self, index: "Vector | int", value: "Vector") -> "Vector":
        if self.lanes == 1:
            return value
        return self.computed(f"insertelement {self.ir}, {value.ir}, {self.code.word(index).ir}")

    def shuffle(self, indices: Sequence[int], other: "Vector | None" = None) -> "Vector":
        """The lanes at these indices. Those of another vector of this type follow this one's."""
        if other is None and list(indices) == list(range(self.lanes)):
            return self
        if other is None and len(indices) == 1:
            return self.lane(indices[0])
        mask = f"{llvm_type(I32, len(indices))} <i32 {', i32 '.join(map(str, indices))}>"
        second = self if other is None else other
        return self.code.computed(f"shufflevector {self.ir}, {second.ir}, {mask}", self.dtype, len(indices))

    def any(self) -> "Vector":
        """Whether any lane of a bool holds."""
        if self.lanes == 1:
            return self
        symbol = f"llvm.vector.reduce.or.{overload_suffix(BOOL, self.lanes)}"
        return Vector(self.code, self.code.call_symbol(symbol, llvm_type(BOOL), [self.ir]), BOOL)


Operand = Vector | float


def unify(*operands: Operand) -> list[Vector]:
    """The operands at one dtype and one number of lanes."""
    first, lanes = None, 1
    for operand in operands:
        if isinstance(operand, Vector):
            first, lanes = operand if first is None else first, max(lanes, operand.lanes)
            if operand.dtype != first.dtype:
                raise InternalError(f"IR operands differ in dtype: {first.dtype} and {operand.dtype}")
    assert first is not None
    return [x.spread(lanes) if isinstance(x, Vector) else first.code.constant(x, first.dtype, lanes) for x in operands]


def concatenate(parts: Sequence[Vector]) -> Vector:
    """The lanes of all these vectors, which are of one type."""
    first, half = parts[0], 1 << (len(parts) - 1).bit_length() >> 1
    if not half:
        return first
    if first.lanes == 1:
        whole = first.code.constant(0, first.dtype, len(parts))
        for index, part in enumerate(parts):
            whole = whole.with_lane(index, part)
        return whole
    front, back = concatenate(parts[:half]), concatenate(parts[half:])
    padded = back.shuffle([lane % back.lanes for lane in range(front.lanes)])
    return front.shuffle(range(front.lanes + back.lanes), padded)


def select(condition: Vector, if_true: Operand, if_false: Operand) -> Vector:
    """Choose lane by lane. One of the two choices must be a `Vector`."""
    a, b = unify(if_true, if_false)
    lanes = max(a.lanes, condition.lanes)
    a, b = a.spread(lanes), b.spread(lanes)
    return a.computed(f"select {condition.ir}, {a.ir}, {b.ir}")


def fma(a: Operand, b: Operand, c: Operand) -> Vector:
    """`a*b + c`: rounded once where the target has FMA, and twice where it has not."""
    x, y, z = unify(a, b, c)
    return x.intrinsic("fma", y, z) if x.dtype.kind == "f" and x.code.target.has_fma else x * y + z


def minimum(a: Operand, b: Operand) -> Vector:
    """`a if a < b else b`, which x86 does in one instruction: a NaN on either side gives `b`."""
    x, y = unify(a, b)
    return select(x < y, x, y)


def maximum(a: Operand, b: Operand) -> Vector:
    """`a if a > b else b`: a NaN on either side gives `b`."""
    x, y = unify(a, b)
    return select(x > y, x, y)


def copysign(magnitude: Operand, sign: Operand) -> Vector:
    x, y = unify(magnitude, sign)
    return x.intrinsic("copysign", y)
