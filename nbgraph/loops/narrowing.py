"""Reductions whose operands are narrower than their results, so that more of them fit into a vector."""

import numpy as np

from nbgraph.loops.nest import Apply, Load, Nest, NestBuilder, Reduce
from nbgraph.loops.numbers import BOOL
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.scalars import CAST

NARROW_BLOCK = 127
"""So many terms of a narrowed sum cannot overflow, after which their total must be widened."""

_AS_EXTREMES = {"sum": "max", "max": "max", "prod": "min", "min": "min"}


def narrow_reductions(nest: Nest) -> Nest:
    """Counts and sums of small integers run in small integers, and a search holds its positions in int32.

    `any` and `all` run in integers too, because bools in many lanes would be packed and unpacked at every step.
    """
    narrowed = {index: found for index, op in nest.reductions.items() if (found := _narrower(nest, op))}
    if not narrowed:
        return nest
    builder, new = NestBuilder(nest.extents, nest.rows), dict[int, int]()
    for index, op in nest.reductions.items():
        source, dtype = narrowed.get(index, (op.operands[-1], None))
        new = builder.copy(nest, (*op.operands[:-1], source), given=new)
        last = new[source] if dtype is None else builder.add(Apply(dtype, CAST, (new[source],)))
        op = op._replace(operands=(*(new[operand] for operand in op.operands[:-1]), last))
        if dtype is not None and op.dtype == BOOL:
            extreme = builder.add(op._replace(dtype=dtype, reduction=_AS_EXTREMES[op.reduction]))
            new[index] = builder.add(Apply(BOOL, CAST, (extreme,)))
        else:
            new[index] = builder.add(op)
    builder.copy_stores(nest, given=new)
    return builder.finish()


def _narrower(nest: Nest, op: Reduce) -> tuple[int, np.dtype] | None:
    """A value and a dtype to which it may be cast, to stand for the reduction's last operand."""
    last = nest.body[op.operands[-1]]
    if REDUCTIONS[op.reduction].finds_index and isinstance(last, Load) and nest.body[op.operands[0]].dtype.itemsize < 8:
        buffer, offset, strides = nest.accesses[last.access]
        farthest = abs(offset) + sum(abs(stride) * extent for stride, extent in zip(strides, nest.extents, strict=True))
        return (op.operands[-1], np.dtype(np.int32)) if buffer is None and farthest < 1 << 31 else None
    if op.dtype == BOOL and op.reduction in _AS_EXTREMES:
        return op.operands[0], np.dtype(f"u{min(_widest(nest, op.operands[0]), 4)}")
    if op.reduction == "sum" and op.dtype.kind in "iu" and isinstance(last, Apply) and last.function == CAST:
        term = nest.body[last.operands[0]].dtype
        size = max(1 if term == BOOL else 2 * term.itemsize, _widest(nest, last.operands[0]))
        if term.kind != "f" and size < op.dtype.itemsize:
            return last.operands[0], np.dtype(f"i{size}")
    return None


def _widest(nest: Nest, value: int) -> int:
    """The largest itemsize in what a value is made from. Going below it would only add packing."""
    return max((nest.body[x].dtype.itemsize for x in nest.needed_for([value]) if nest.dependence[x]), default=1)
