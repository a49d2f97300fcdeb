"""The one importer of numba-cuda: what a kernel's source may name, and its way to PTX."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nbgraph.backends.cuda.emit.instructions import ATOMICS
from nbgraph.errors import DeviceError

if not hasattr(np, "row_stack"):  # gone in NumPy 2.5, but numba-cuda 0.30 looks for it before it compiles anything
    vars(np)["row_stack"] = np.vstack

try:
    from llvmlite import ir
    from numba import cuda
    from numba.cuda import types
    from numba.cuda.extending import intrinsic
except ImportError as error:
    raise DeviceError(f"numba-cuda cannot be imported ({error}). Install nbgraph[cuda].") from error

__all__ = ["cuda", "kernel_from", "ptx_of"]

_GLOBAL_MEMORY = 1
_SCALAR_TYPES = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"


def _pointer(builder: Any, address: Any, element: Any, count: int) -> Any:
    return builder.inttoptr(
        address, (ir.VectorType(element, count) if count > 1 else element).as_pointer(_GLOBAL_MEMORY)
    )


def _load(typing_context: Any, address: Any, scalar_type: Any, count: Any) -> Any:
    """`load(address, float32, 4)` is a tuple of neighbouring elements, read by one instruction."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = types.UniTuple(scalar_type.instance_type, count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        pointer = _pointer(builder, operands[0], context.get_value_type(result.dtype), result.count)
        moved = builder.load(pointer, align=result.count * result.dtype.bitwidth // 8)
        lanes = map(ir.IntType(32), range(result.count))
        elements = [builder.extract_element(moved, lane) for lane in lanes] if result.count > 1 else [moved]
        return context.make_tuple(builder, result, elements)

    return result(types.int64, scalar_type, count), lower


def _store(typing_context: Any, address: Any, elements: Any) -> Any:
    """`store(address, (a, b))` writes neighbouring elements by one instruction."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        pointer = _pointer(builder, operands[0], context.get_value_type(elements.dtype), elements.count)
        moved = builder.extract_value(operands[1], 0)
        if elements.count > 1:
            moved = pointer.type.pointee(ir.Undefined)
            for lane in range(elements.count):
                moved = builder.insert_element(moved, builder.extract_value(operands[1], lane), ir.IntType(32)(lane))
        builder.store(moved, pointer, align=elements.count * elements.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(types.int64, elements), lower


def _register(number_type: Any) -> str:
    """Its letter among the constraints of inline PTX."""
    return ("fd" if isinstance(number_type, types.Float) else "rl")[number_type.bitwidth == 64]


def _atomic(operation: str) -> Any:
    """`atomic_add(address, value)` and its kin, as PTX. Numba's own take only arrays."""

    def atomic(typing_context: Any, address: Any, value: Any) -> Any:
        is_signed = operation != "add" and getattr(value, "signed", False)  # there is no add.s64, and no need of one
        kind = "f" if isinstance(value, types.Float) else "b" if operation in ("and", "or", "xor") else "us"[is_signed]

        def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            instruction = f"red.global.{operation}.{kind}{value.bitwidth} [$0], $1;"
            prototype = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
            builder.asm(prototype, instruction, f"l,{_register(value)},~{{memory}}", operands, side_effect=True)
            return context.get_dummy_value()

        return types.none(types.int64, value), lower

    return intrinsic(atomic)


def _compare_and_swap(typing_context: Any, address: Any, old: Any, new: Any) -> Any:
    """Stores `new` if the integer there is `old`, and gives the one that was there."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        instruction, letter = f"atom.global.cas.b{old.bitwidth} $0, [$1], $2, $3;", _register(old)
        prototype = ir.FunctionType(operands[1].type, [operand.type for operand in operands])
        return builder.asm(prototype, instruction, f"={letter},l,{letter},{letter},~{{memory}}", operands, True)

    return old(types.int64, old, old), lower


_MEMORY_ACCESS = {
    "load": intrinsic(_load),
    "store": intrinsic(_store),
    "compare_and_swap": intrinsic(_compare_and_swap),
    **{f"atomic_{operation}": _atomic(operation) for operation in ATOMICS.values()},
}


def kernel_from(source: str, names: Mapping[str, object]) -> Callable[..., None]:
    """`names` supplies what the simulator and the compiler cannot share: memory, shuffles and libdevice."""
    namespace = {name: getattr(np, name) for name in _SCALAR_TYPES.split()}
    namespace |= {"__name__": "nbgraph", "cuda": cuda, "inf": math.inf, "nan": math.nan, **names}
    exec(compile(source, "<nbgraph kernel>", "exec"), namespace)
    kernel: Callable[..., None] = namespace["kernel"]
    return kernel


def ptx_of(source: str, threads: int, compute_capability: tuple[int, int]) -> str:
    """Needs no driver. Numba's own `fastmath` stays off: it would also approximate functions and flush subnormals."""
    from numba.cuda import libdevice
    from numba.cuda.cudadrv import nvvm

    if not nvvm.is_available():
        raise DeviceError(
            "numba-cuda cannot find NVVM, the CUDA compiler. Install it with: pip install 'nbgraph[cuda]'"
        )
    functions = {name: function for name, function in vars(libdevice).items() if callable(function) and name != "min"}
    functions |= {"shuffle_xor": cuda.shfl_xor_sync, **_MEMORY_ACCESS}
    kernel = kernel_from(source, functions)
    signature = (types.int64,) * kernel.__code__.co_argcount
    ptx: str = cuda.compile_ptx(kernel, signature, debug=False, cc=compute_capability, launch_bounds=threads)[0]
    return ptx
