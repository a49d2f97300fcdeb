"""Functions being emitted: their constants, variables, control flow and calls."""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from llvmlite import ir

from nbgraph.backends.cpu.ir.pointer import POINTER, Pointer
from nbgraph.backends.cpu.ir.text import Lines, Spelled
from nbgraph.backends.cpu.ir.vector import I32, I64, Vector, llvm_type
from nbgraph.backends.cpu.target import Target
from nbgraph.errors import InternalError

Held = TypeVar("Held", Vector, Pointer)
Kind = np.dtype | tuple[np.dtype, int] | type[Pointer] | None
"""The type of a parameter or a result: a scalar, a dtype with its lanes, an address, or nothing."""


def _type_of(kind: Kind) -> Any:
    if kind is None:
        return ir.VoidType()
    if isinstance(kind, type):
        return POINTER
    return llvm_type(*kind) if isinstance(kind, tuple) else llvm_type(kind)


def _literal(number: float, dtype: np.dtype) -> str:
    if dtype.kind == "f":  # LLVM spells floats of both sizes with the bits of a double
        return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    return str(int(number) % 2**bits)


class Variable(Generic[Held]):
    """A value that changes across branches and loops. LLVM turns it back into SSA."""

    def __init__(self, initial: Held) -> None:
        self._model: Held = initial
        self._cell = initial.code.on_stack(initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Held:
        kind = self._model.ir.type
        return self._model.like(self._model.code.lines.result(kind, f"load {kind}, {self._cell}"))

    @value.setter
    def value(self, new: Held) -> None:
        if new.ir.type != self._model.ir.type:
            raise InternalError(f"a variable of {self._model.ir.type} is given a {new.ir.type}")
        self._model.code.lines.effect(f"store {new.ir}, {self._cell}")


class Loop:
    """The way out of `Code.forever`."""

    def __init__(self, builder: Any, exit_block: Any) -> None:
        self._builder, self._exit = builder, exit_block

    def leave(self) -> None:
        self._builder.branch(self._exit)

    def leave_if(self, condition: Vector) -> None:
        rest = self._builder.append_basic_block()
        self._builder.cbranch(condition.ir, self._exit, rest)
        self._builder.position_at_end(rest)


class Code:
    """The body of one function, at the point where the next instruction goes."""

    def __init__(self, builder: Any, target: Target) -> None:
        self.builder, self.lines, self.target = builder, Lines(builder), target
        self.float_flags: tuple[str, ...] = ()

    @property
    def module(self) -> "Module":
        return Module(self.target, self.builder.module)

    @property
    def null(self) -> Pointer:
        return Pointer(self, Spelled(POINTER, "null"))

    def wrap(self, value: Any, kind: Kind) -> Any:
        """An LLVM value as the `Vector` or `Pointer` that `kind` calls for."""
        if kind is None:
            return None
        value = Spelled.of(value)
        if isinstance(kind, type):
            return Pointer(self, value)
        return Vector(self, value, *kind) if isinstance(kind, tuple) else Vector(self, value, kind)

    def computed(self, instruction: str, dtype: np.dtype, lanes: int = 1) -> Vector:
        """The result of a pure instruction."""
        return Vector(self, self.lines.pure(llvm_type(dtype, lanes), instruction), dtype, lanes)

    def constant(self, number: float, dtype: np.dtype, lanes: int = 1) -> Vector:
        return Vector(self, Spelled(llvm_type(dtype), _literal(number, dtype)), dtype).spread(lanes)

    def constants(self, numbers: Sequence[float], dtype: np.dtype) -> Vector:
        """One lane for each number."""
        if len(numbers) == 1:
            return self.constant(numbers[0], dtype)
        element = llvm_type(dtype)
        text = "<" + ", ".join(f"{element} {_literal(number, dtype)}" for number in numbers) + ">"
        return Vector(self, Spelled(llvm_type(dtype, len(numbers)), text), dtype, len(numbers))

    def word(self, value: Vector | int) -> Vector:
        return value if isinstance(value, Vector) else self.constant(value, I64)

    def table(self, name: str, values: np.ndarray) -> Pointer:
        """Read-only data, stored once in the module."""
        module = self.builder.module
        if name not in module.globals:
            content = ir.Constant(ir.ArrayType(ir.IntType(8), values.nbytes), bytearray(values.tobytes()))
            data = ir.GlobalVariable(module, content.type, name)
            data.initializer, data.global_constant, data.linkage, data.align = content, True, "private", 64
        return self.symbol(name)

    def symbol(self, name: str) -> Pointer:
        """The address of a function of this module, or of data that the linker supplies."""
        module = self.builder.module
        if name not in module.globals:
            ir.GlobalVariable(module, ir.IntType(8), name)
        return Pointer(self, Spelled(POINTER, module.globals[name].get_reference()))

    def on_stack(self, kind: Any, alignment: int | None = None) -> Spelled:
        """Reserve a cell in the entry block, the only place where LLVM promotes one to a register."""
        entry = self.builder.function.entry_basic_block
        cell = ir.AllocaInstr(entry, kind, None, "")
        cell.type, cell.align = POINTER, alignment
        entry.instructions.insert(0, cell)
        if self.builder.block is entry:
            self.builder.position_at_end(entry)
        return Spelled.of(cell)

    def stack(self, nbytes: Vector | int) -> Pointer:
        """Scratch memory on the stack, aligned to a cache line. It lasts until the function returns."""
        if isinstance(nbytes, int):
            return Pointer(self, self.on_stack(ir.ArrayType(ir.IntType(8), nbytes), alignment=64))
        return Pointer(self, self.lines.result(POINTER, f"alloca i8, {nbytes.ir}, align 64"))

    def stack_words(self, count: Vector | int) -> Pointer:
        """Words on the stack, as many as turn out to be needed. They last until the function returns."""
        if isinstance(count, int):
            return Pointer(self, self.on_stack(ir.ArrayType(llvm_type(I64), count)))
        return Pointer(self, self.lines.result(POINTER, f"alloca i64, {count.ir}"))

    def drain(self) -> None:
        """Finish the stores that go past the caches, which only x86 leaves unordered."""
        if self.target.is_x86:
            self.call("llvm.x86.sse.sfence", None)

    def pause(self) -> None:
        """Tell the processor that this loop waits for another thread."""
        if self.target.is_x86:
            self.call("llvm.x86.sse2.pause", None)
        elif self.target.triple.startswith(("aarch64", "arm64")):
            self.call("llvm.aarch64.hint", None, self.constant(1, I32))  # yield

    @contextlib.contextmanager
    def relaxed(self, *flags: str) -> Iterator[None]:
        """Give float arithmetic these fast-math flags, in place of the current ones."""
        before, self.float_flags = self.float_flags, flags
        yield
        self.float_flags = before

    @contextlib.contextmanager
    def when(self, condition: Vector, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.ir, likely):
            yield

    @contextlib.contextmanager
    def branch(self, condition: Vector, likely: bool | None = None) -> Iterator[tuple[Any, Any]]:
        """`with code.branch(c) as (then, otherwise)`, and inside it `with then:` and `with otherwise:`."""
        with self.builder.if_else(condition.ir, likely) as arms:
            yield arms

    @contextlib.contextmanager
    def forever(self) -> Iterator[Loop]:
        top, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(top)
        self.builder.position_at_end(top)
        yield Loop(self.builder, after)
        if not self.builder.block.is_terminated:
            self.builder.branch(top)
        self.builder.position_at_end(after)

    @contextlib.contextmanager
    def loop(self, start: Vector | int, stop: Vector | int, step: Vector | int = 1) -> Iterator[Vector]:
        """`for i in range(start, stop, step)`, with a positive step."""
        counter = Variable(self.word(start))
        with self.forever() as loop:
            index = counter.value
            loop.leave_if(index >= stop)
            yield index
            counter.value = index.computed(f"add nsw {index.ir}, {self.word(step).ir.reference}")

    def call_symbol(self, name: str, result_type: Any, arguments: Sequence[Spelled]) -> Any:
        module, types = self.builder.module, tuple(argument.type for argument in arguments)
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result_type, types), name)
        if module.globals[name].ftype.args != types:  # which LLVM would let pass
            raise InternalError(f"{name} is a {module.globals[name].ftype}, and is given {', '.join(map(str, types))}")
        return self._call(module.globals[name].get_reference(), module.globals[name].ftype.return_type, arguments)

    def _call(self, callee: str, result_type: Any, arguments: Sequence[Spelled]) -> Spelled | None:
        call = f"call {result_type} {callee}({', '.join(map(str, arguments))})"
        if isinstance(result_type, ir.VoidType):
            self.lines.effect(call)
            return None
        return self.lines.result(result_type, call)

    def call(self, callee: str | Pointer, result: Kind, *arguments: Vector | Pointer) -> Any:
        """Call a function by its name or its address, with C's convention."""
        values = [argument.ir for argument in arguments]
        if isinstance(callee, str):
            return self.wrap(self.call_symbol(callee, _type_of(result), values), result)
        return self.wrap(self._call(callee.ir.reference, _type_of(result), values), result)

    def finish(self, result: Vector | Pointer | None = None) -> None:
        """Return from the function."""
        if result is None:
            self.builder.ret_void()
        else:
            self.builder.ret(result.ir)

    def finish_if(self, condition: Vector, result: Vector | Pointer | None = None) -> None:
        with self.when(condition):
            self.finish(result)


class Module:
    """A set of functions that are compiled together."""

    def __init__(self, target: Target, module: Any = None) -> None:
        self.target = target
        self.ir = ir.Module() if module is None else module

    def __contains__(self, name: str) -> bool:
        return name in self.ir.globals

    def function(
        self, name: str, result: Kind, *parameters: Kind, exported: bool = False, inline: bool = True
    ) -> tuple[Code, list[Any]]:
        """Start a function, and give its body and its arguments. `inline=False` keeps it out of its callers."""
        signature = ir.FunctionType(_type_of(result), [_type_of(kind) for kind in parameters])
        function = ir.Function(self.ir, signature, name)
        function.linkage = "" if exported else "internal"
        function.attributes.add("nounwind")
        function.attributes.add("alwaysinline" if inline else "noinline")
        code = Code(ir.IRBuilder(function.append_basic_block()), self.target)
        return code, [code.wrap(value, kind) for value, kind in zip(function.args, parameters, strict=True)]
