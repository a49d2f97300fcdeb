"""A kernel as an `@njit` function whose loops an `@intrinsic` emits. All that we need of Numba's internals is here.

Only a cache miss imports this module, so a warm start never pays for Numba.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, compiler, lowering, targetconfig, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.extending import intrinsic

from nbgraph.backends.cpu.ir import I32, I64, Code, Module, Pointer, Vector
from nbgraph.backends.cpu.target import Target
from nbgraph.errors import OptionError

Loops = Callable[[Code, Pointer, Pointer, Vector, Vector], None]
"""Emits a kernel's work, given its arguments, the table of base addresses, and its first and last task."""

_SIGNATURE = types.void(types.int64, types.int64, types.int64, types.int64)
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    typed_passes.NopythonTypeInference,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)
"""All that a function of one call needs. Numba's others would take three times as long, and change nothing."""


class _SourceOnly(codegen.AOTCodeLibrary):  # type: ignore[misc]
    """Keeps the IR and does nothing with it: `toolchain` optimises it once, for any target, and can free the result."""

    def __init__(self, context: Any, emit: Callable[[Any, Any], None] = lambda builder, values: None) -> None:
        super().__init__(context.codegen(), "kernel")
        self.emit = emit

    def add_ir_module(self, module: Any) -> None:
        self.source = str(module)


class _StopAtIR(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's pipeline, without the last stage, which would load the function into Numba's own engine."""

    def __init__(self, typing: Any, context: Any, library: Any, args: Any, result: Any, flags: Any, names: Any) -> None:
        flags.no_compile = True
        super().__init__(typing, context, _SourceOnly(context), args, result, flags, names)
        self.state.metadata["state"] = self.state  # a result has no other way to the typed function

    def define_pipelines(self) -> list[Any]:
        pipeline = PassManager("kernel")
        for each in _PASSES:
            pipeline.add_pass(each)
        pipeline.finalize()
        return [pipeline]


@intrinsic  # type: ignore[untyped-decorator]
def _vector_loops(typing: Any, arguments: Any, bases: Any, first: Any, last: Any) -> Any:
    """The loops of the library into which the kernel is being lowered."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.active_code_library.emit(builder, values)
        return context.get_dummy_value()

    return _SIGNATURE, emit


def _export(function: Any, symbol: str, target: Target) -> None:
    """Give an `@njit` function C's calling convention. Numba's puts two result pointers first and returns a status."""
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    for result in function.args[:2]:
        result.attributes.discard("noalias")  # or else inlining would mark every access, for each pass to look at
    code, arguments = Module(target, function.module).function(symbol, I32, I64, I64, I64, I64, exported=True)
    results = [code.builder.alloca(argument.type.pointee) for argument in function.args[:2]]
    code.finish(code.wrap(code.builder.call(function, results + [argument.ir for argument in arguments]), I32))


@functools.cache
def _typed_kernel() -> Any:
    """Kernels differ only in what the intrinsic emits, so Numba reads and types the function once for them all."""

    @numba.njit(pipeline_class=_StopAtIR, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, debug=False)  # type: ignore[untyped-decorator]
    def kernel(arguments: int, bases: int, first: int, last: int) -> None:
        _vector_loops(arguments, bases, first, last)

    result = kernel._compiler.compile(_SIGNATURE.args, _SIGNATURE.return_type)
    gc.collect()  # Numba leaves so many young objects that the collector would stall a later call in each generation
    return result


def kernel_source(loops: Loops, symbol: str, target: Target) -> str:
    """The LLVM IR of `int32 symbol(arguments, bases, first, last)`, which returns 0 on success."""
    if numba.config.DISABLE_JIT:
        raise OptionError("NUMBA_DISABLE_JIT is set, so no kernel can be compiled. Unset it.")

    def emit(builder: Any, values: Any) -> None:
        code = Code(builder, target)
        arguments, bases, first, last = (code.wrap(value, I64) for value in values)
        loops(code, Pointer.at(arguments), Pointer.at(bases), first, last)
        _export(builder.function, symbol, target)

    with global_compiler_lock:
        description, typed = _typed_kernel().fndesc, _typed_kernel().metadata["state"]
        context, library = typed.targetctx, _SourceOnly(typed.targetctx, emit)
        with targetconfig.ConfigStack().enter(typed.flags), context.push_code_library(library):
            lowering.Lower(context, library, description, typed.func_ir, metadata={}).lower()
        return str(library.source)
