"""A kernel's description to explicit vector IR. Everything here sees templates only, never a nest's own numbers."""

from nbgraph.backends.cpu.emit.product import emit_product
from nbgraph.backends.cpu.emit.rows import emit_rows
from nbgraph.backends.cpu.emit.scope import Scope
from nbgraph.backends.cpu.emit.strips import emit_strips
from nbgraph.backends.cpu.emit.thin import emit_thin
from nbgraph.backends.cpu.ir import Code, Pointer, Vector
from nbgraph.backends.cpu.strategy import Kernel, ProductKernel, StripKernel, ThinKernel


def emit_kernel(
    kernel: Kernel, fastmath: bool, code: Code, arguments: Pointer, bases: Pointer, first: Vector, last: Vector
) -> None:
    if isinstance(kernel, StripKernel):
        emit_strips(kernel, arguments, bases)
        return
    scope = Scope(code, kernel.template, arguments, bases, fastmath)
    if isinstance(kernel, ProductKernel):
        emit_product(kernel, scope, first, last)
    elif isinstance(kernel, ThinKernel):
        emit_thin(kernel, scope, first, last)
    else:
        emit_rows(kernel, scope, first, last)
