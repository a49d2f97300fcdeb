"""A kernel as an `@njit` function whose loops an `@intrinsic` emits. All that we need of Numba's internals is here.

Only a cache miss imports this module, so a warm start never pays for Numba.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, compiler, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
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

    def add_ir_module(self, module: Any) -> None:
        self.source = str(module)


class _StopAtIR(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's pipeline, without the last stage, which would load the function into Numba's own engine."""

    def __init__(self, typing: Any, context: Any, library: Any, args: Any, result: Any, flags: Any, names: Any) -> None:
        flags.no_compile = True
        super().__init__(typing, context, _SourceOnly(context.codegen(), "kernel"), args, result, flags, names)

    def define_pipelines(self) -> list[Any]:
        pipeline = PassManager("kernel")
        for each in _PASSES:
            pipeline.add_pass(each)
        pipeline.finalize()
        return [pipeline]


def _export(function: Any, symbol: str, target: Target) -> None:
    """Give an `@njit` function C's calling convention. Numba's puts two result pointers first and returns a status."""
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    code, arguments = Module(target, function.module).function(symbol, I32, I64, I64, I64, I64, exported=True)
    results = [code.builder.alloca(argument.type.pointee) for argument in function.args[:2]]
    code.finish(code.wrap(code.builder.call(function, results + [argument.ir for argument in arguments]), I32))


@functools.cache
def _warm_up() -> None:
    """Numba leaves so many young objects that the collector would stall three later calls, once in each generation."""
    cpu_target.target_context.refresh()
    gc.collect()


def kernel_source(loops: Loops, symbol: str, target: Target) -> str:
    """The LLVM IR of `int32 symbol(arguments, bases, first, last)`, which returns 0 on success."""
    if numba.config.DISABLE_JIT:
        raise OptionError("NUMBA_DISABLE_JIT is set, so no kernel can be compiled. Unset it.")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = Code(builder, target)
        arguments, bases, first, last = (code.wrap(value, I64) for value in values)
        loops(code, Pointer.at(arguments), Pointer.at(bases), first, last)
        _export(builder.function, symbol, target)
        return context.get_dummy_value()

    vector_loops = intrinsic(lambda typing, arguments, bases, first, last: (_SIGNATURE, emit))

    @numba.njit(pipeline_class=_StopAtIR, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, debug=False)  # type: ignore[untyped-decorator]
    def kernel(arguments: int, bases: int, first: int, last: int) -> None:
        vector_loops(arguments, bases, first, last)

    with global_compiler_lock:
        _warm_up()
        return str(kernel._compiler.compile(_SIGNATURE.args, _SIGNATURE.return_type).library.source)
