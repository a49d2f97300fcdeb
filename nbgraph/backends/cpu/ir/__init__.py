"""A small typed wrapper, so that code which emits LLVM IR reads like the arithmetic it emits.

Raw `IRBuilder` calls stay in this package.
"""

from nbgraph.backends.cpu.ir.code import Code, Loop, Module, Variable
from nbgraph.backends.cpu.ir.pointer import Atomic, Pointer
from nbgraph.backends.cpu.ir.vector import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    U8,
    U32,
    U64,
    Operand,
    Vector,
    concatenate,
    copysign,
    fma,
    maximum,
    minimum,
    select,
)

__all__ = [
    "BOOL",
    "F32",
    "F64",
    "I32",
    "I64",
    "U8",
    "U32",
    "U64",
    "Atomic",
    "Code",
    "Loop",
    "Module",
    "Operand",
    "Pointer",
    "Variable",
    "Vector",
    "concatenate",
    "copysign",
    "fma",
    "maximum",
    "minimum",
    "select",
]
