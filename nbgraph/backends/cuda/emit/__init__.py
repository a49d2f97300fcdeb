"""A kernel as the Python source of a `@cuda.jit` function.

Beside `cuda`, NumPy's scalar types and libdevice's functions, the source names only `load`, `store`, the atomics and
`shuffle_xor`. Its parameters are the address of the table of bases, then the launch's arguments.
"""

from nbgraph.backends.cuda.emit.rows import emit_rows
from nbgraph.backends.cuda.emit.scope import Scope
from nbgraph.backends.cuda.emit.serial import emit_serial
from nbgraph.backends.cuda.emit.tiles import emit_product, emit_transpose
from nbgraph.backends.cuda.strategy.kernel import Kernel, ProductKernel, SerialKernel, TransposeKernel


def source_of(kernel: Kernel, arguments: int, fastmath: bool) -> str:
    scope = Scope(kernel.template, fastmath)
    if isinstance(kernel, ProductKernel):
        emit_product(kernel, scope)
    elif isinstance(kernel, TransposeKernel):
        emit_transpose(kernel, scope)
    elif isinstance(kernel, SerialKernel):
        emit_serial(kernel, scope)
    else:
        emit_rows(kernel, scope)
    return scope.code.function("kernel", ["table", *(f"a{position}" for position in range(arguments))])
