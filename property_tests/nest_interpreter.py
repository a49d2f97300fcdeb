"""Runs a program's nests with NumPy, to test the scheduler on far more programs than LLVM has time for."""

import numpy as np

from nbgraph.loops.nest import Apply, Literal, Load
from nbgraph.loops.scalars import CAST, FROM_BITS, FUNCTIONS, MULTIPLY_ADD
from nbgraph.memory import Layout
from nbgraph.memory.views import view_from

POISON = 0xFF


def run_program(program, inputs):
    arena = np.full(program.plan.arena_bytes, POISON, np.uint8)
    results = [layout.view(np.full(layout.nbytes, POISON, np.uint8)) for layout in program.results]
    bases = [arena, *map(np.asarray, inputs), *program.held, *results]
    with np.errstate(all="ignore"):
        for step in program.steps:
            for nest in step.nests:
                _run_nest(nest, program.buffers, bases)
    return results


def _run_nest(nest, buffers, bases):
    def memory(number, dtype):
        access = nest.accesses[number]
        shape = [extent if stride else 1 for extent, stride in zip(nest.extents, access.strides, strict=True)]
        if access.buffer is None:
            return np.asarray(access.offset + sum(map(np.multiply, np.indices(shape, sparse=True), access.strides)))
        buffer = buffers[access.buffer]
        layout = Layout(shape, access.strides, dtype, buffer.offset + access.offset)
        inside, reach = Layout.of(bases[buffer.base]).span(), layout.span()
        assert inside.low <= reach.low and reach.high <= inside.high
        return view_from(bases[buffer.base], layout)

    values = []
    for op in nest.body:
        operands = [values[operand] for operand in op.operands]
        if isinstance(op, Load):
            value = memory(op.access, op.dtype)
        elif isinstance(op, Literal):
            value = np.full([1] * len(nest.extents), op.value, op.dtype)
        else:
            value = _apply(op, operands) if isinstance(op, Apply) else _reduce(op, operands, nest.extents)
        assert value.dtype == op.dtype
        values.append(np.asarray(value))
    for store in nest.stores:
        target = memory(store.access, values[store.value].dtype)
        for load in nest.loads.values():
            source = memory(load.access, load.dtype)
            if np.may_share_memory(source, target) and np.shares_memory(source, target):
                assert (source.strides, source.ctypes.data) == (target.strides, target.ctypes.data), "unsafe overwrite"
        target[...] = values[store.value]


def _apply(op, operands):
    if op.function == FROM_BITS:
        return operands[0].astype(f"i{op.dtype.itemsize}").view(op.dtype)
    if op.function == CAST:
        return operands[0].astype(op.dtype)
    return np.asarray(FUNCTIONS["fuse_mul_add3" if op.function == MULTIPLY_ADD else op.function].reference(*operands))


def _reduce(op, operands, extents):
    shape = np.broadcast_shapes(*(x.shape for x in operands), [e if a in op.axes else 1 for a, e in enumerate(extents)])
    operands = [np.broadcast_to(x, shape) for x in operands]
    if op.reduction.startswith("arg"):  # the reduced axes are adjacent, and their indices ascend
        merged = (*shape[: op.axes[0]], -1, *[1] * (len(op.axes) - 1), *shape[op.axes[-1] + 1 :])
        values, indices = (x.reshape(merged) for x in operands)
        return np.take_along_axis(indices, getattr(np, op.reduction)(values, op.axes[0], keepdims=True), op.axes[0])
    terms = operands[0] * operands[1] if op.reduction == "dot" else operands[0]
    function = {"sum": np.add, "dot": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}[op.reduction]
    wide = np.longdouble if op.dtype.kind == "f" else op.dtype
    return function.reduce(terms, op.axes, wide, keepdims=True).astype(op.dtype)
