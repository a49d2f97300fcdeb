"""A long reduction as chunks that run side by side, and a nest that joins their results."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from nbgraph.loops.nest import Access, Nest, NestBuilder, Reduce
from nbgraph.loops.phases import phases
from nbgraph.loops.reductions import PLAIN_REDUCTIONS, REDUCTIONS
from nbgraph.memory.layout import contiguous_strides

LARGE_LOAD = 1 << 16
"""Elements, from which it matters in what order an operand is read."""

_PARTIAL_BYTES = 8

Chunks = Callable[[int, int, bool], int]
"""Into how many chunks a device wants a reduction cut, given its rows, its length, and whether it walks columns."""


def _walks_columns(nest: Nest) -> bool:
    """Whether a large operand is read against the order of its memory."""
    for load in nest.loads.values() if nest.size >= LARGE_LOAD else ():
        axes, strides = nest.axes_of(load.access), nest.accesses[load.access].strides
        if nest.volume(axes) >= LARGE_LOAD and min(axes, key=lambda axis: abs(strides[axis])) < nest.rows <= max(axes):
            return True
    return False


def split_reductions(nest: Nest, chunks: Chunks, scratch: int) -> tuple[list[Nest], int]:
    """Nests that reduce chunks side by side, then one that joins their results; and the bytes that those take.

    Partial results lie in the buffer `scratch`. The cut depends on shapes alone, so results do not
    depend on the number of threads.
    """
    if not nest.reductions:
        return [nest], 0
    rows, inner = nest.extents[: nest.rows], nest.extents[nest.rows :]
    if (wanted := chunks(math.prod(rows), math.prod(inner), _walks_columns(nest))) < 2:
        return [nest], 0
    *loops, last = phases(nest)
    if len(loops) != 1 or last.axes or loops[0].axes != nest.inner_axes:
        return [nest], 0
    length = -(-inner[0] // wanted)
    length += -length % 64 if length > 64 else 0  # whole vectors and cache lines
    while inner[0] % length == 1:  # the last chunk's axis would vanish, and leave its reduction none
        length += 1
    if length >= inner[0]:  # the axis of a lone chunk would vanish too
        return [nest], 0
    whole, rest = divmod(inner[0], length)
    count = whole + bool(rest)

    table_bytes = _PARTIAL_BYTES * count * nest.row_count
    parts = {index: list(_parts(nest, op)) for index, op in nest.reductions.items()}
    tables = dict(zip(dict.fromkeys(itertools.chain(*parts.values())), itertools.count(0, table_bytes), strict=False))

    def partials(first: int, number: int, extent: int) -> Nest:
        def move(access: Access) -> Access:
            step = access.strides[nest.rows] * length
            return Access(access.buffer, access.offset + first * step, (step, *access.strides))

        builder = NestBuilder((number, *rows, extent, *inner[1:]), nest.rows + 1)
        new = builder.copy(nest, (operand for part in tables for operand in part.operands), move)
        for part, offset in tables.items():
            strides = contiguous_strides((count, *rows), part.dtype.itemsize)
            axes, operands = tuple(axis + 1 for axis in part.axes), tuple(new[operand] for operand in part.operands)
            result = builder.add(Reduce(part.dtype, part.reduction, axes, operands))
            builder.store(Access(scratch, offset + first * strides[0], strides + (0,) * len(inner)), result)
        builder.copy_stores(replace(nest, stores=loops[0].stores), move)
        return builder.finish()

    def on_rows(access: Access) -> Access:
        return Access(access.buffer, access.offset, (*access.strides[: nest.rows], 0))

    joiner, joined = NestBuilder((*rows, count), nest.rows), {}
    for index, op in nest.reductions.items():
        loads = []
        for part in parts[index]:
            across, *along = contiguous_strides((count, *rows), part.dtype.itemsize)
            loads.append(joiner.load(part.dtype, Access(scratch, tables[part], (*along, across))))
        reduction = REDUCTIONS[op.reduction]
        name = op.reduction if reduction.finds_index else PLAIN_REDUCTIONS[reduction.function]
        joined[index] = joiner.add(Reduce(op.dtype, name, (nest.rows,), tuple(loads)))
    joiner.copy_stores(replace(nest, stores=last.stores), on_rows, joined)

    ragged = [partials(whole, 1, rest)] if rest else []
    if rest > 1 and whole > 1:  # it keeps the axis that counts chunks, so that it can share the others' kernel
        pair = partials(whole, 2, rest)
        ragged = [replace(pair, extents=(1, *pair.extents[1:]))]
    return [partials(0, whole, length), *ragged, joiner.finish()], len(tables) * table_bytes


def _parts(nest: Nest, op: Reduce) -> Iterator[Reduce]:
    """What each chunk must report: a search needs the winning value as well as its index."""
    reduction = REDUCTIONS[op.reduction]
    if reduction.finds_index:
        yield Reduce(nest.body[op.operands[0]].dtype, PLAIN_REDUCTIONS[reduction.function], op.axes, op.operands[:1])
    yield op
