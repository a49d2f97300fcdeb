"""Nest to nest: the same values from other loops."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nbgraph.loops.nest import Access, Apply, Literal, Nest, NestBuilder, Reduce, cost
from nbgraph.loops.numbers import BOOL
from nbgraph.loops.phases import phases
from nbgraph.loops.reductions import PLAIN_REDUCTIONS, REDUCTIONS
from nbgraph.loops.scalars import MULTIPLY_ADD
from nbgraph.memory.layout import contiguous_strides

SHORT = 4
"""An axis of at most this extent is better written out than looped over."""

LARGEST_UNROLLED_COST = 800
_MOST_UNROLLED_STORES = 64  # each costs little to run, but LLVM's time grows with the square of their number
LARGE_LOAD = 1 << 16
_PARTIAL_BYTES = 8

Chunks = Callable[[int, int, bool], int]
"""Into how many chunks a device wants a reduction cut, given its rows, its length, and whether it walks columns."""


def _at(indices: Mapping[int, int], access: Access) -> Access:
    return access._replace(offset=access.offset + sum(index * access.strides[axis] for axis, index in indices.items()))


def unroll(nest: Nest, axis: int) -> Nest:
    """One copy of the body for each index of a row axis. What does not vary along it is computed once."""
    extents = [1 if other == axis else extent for other, extent in enumerate(nest.extents)]
    builder = NestBuilder(extents, nest.rows, nest.serial)
    for index in range(nest.extents[axis]):
        builder.copy_stores(nest, partial(_at, {axis: index}))
    return builder.finish()


def unroll_short_rows(nest: Nest, longest: int = SHORT) -> Nest:
    """Unrolls each short row axis that is the last, or along which some work would be repeated."""
    for axis in reversed(range(nest.rows)):
        if nest.extents[axis] > min(longest, _MOST_UNROLLED_STORES // max(len(nest.stores), 1)) or axis in nest.serial:
            continue
        repeats = any(axes and axis not in axes for axes in nest.dependence)
        is_small = sum(map(cost, nest.body)) * nest.extents[axis] <= LARGEST_UNROLLED_COST
        if is_small and (repeats or 0 < axis == nest.rows - 1):
            nest = unroll(nest, axis)
    return nest


def unroll_inner_axes(nest: Nest) -> Nest:
    """Every reduction as a chain of operations, and every store once for each index of the inner axes that it has."""
    builder = NestBuilder([*nest.extents[: nest.rows], *[1] * (len(nest.extents) - nest.rows)], nest.rows)
    results: dict[int, int] = {}

    def points(axes: Sequence[int]) -> Iterator[Callable[[Access], Access]]:
        for indices in itertools.product(*(range(nest.extents[axis]) for axis in axes)):
            yield partial(_at, dict(zip(axes, indices, strict=True)))

    for index, op in nest.reductions.items():
        copies = (builder.copy(nest, op.operands, move, given=results) for move in points(op.axes))
        terms = [tuple(new[operand] for operand in op.operands) for new in copies]
        results[index] = _chain(builder, op, nest.body[op.operands[0]].dtype, terms)
    for store in nest.stores:
        for move in points(sorted(axis for axis in nest.axes_of(store.access) if axis >= nest.rows)):
            new = builder.copy(nest, store.operands, move, given=results)
            builder.store(move(nest.accesses[store.access]), *map(new.__getitem__, store.operands))
    return builder.finish()


def _chain(builder: NestBuilder, op: Reduce, dtype: np.dtype, terms: Sequence[tuple[int, ...]]) -> int:
    """The reduction of these operands, the first of which have this dtype."""
    reduction = REDUCTIONS[op.reduction]

    def apply(dtype: np.dtype, function: str, *operands: int) -> int:
        return builder.add(Apply(dtype, function, operands))

    if not reduction.finds_index:
        total = builder.add(Literal.of(dtype.type(reduction.identity(dtype))))
        for term in terms:
            total = apply(dtype, MULTIPLY_ADD if op.reduction == "dot" else reduction.function, *term, total)
        return total
    (best, winner), *others = terms
    for value, position in others:
        loses = apply(BOOL, "less_equal" if reduction.function == "maximum" else "greater_equal", value, best)
        stays = apply(BOOL, "logical_or", loses, apply(BOOL, "isnan", best))
        best, winner = apply(dtype, "where", stays, best, value), apply(op.dtype, "where", stays, winner, position)
    return winner


def _walks_columns(nest: Nest) -> bool:
    """Whether a large operand is read against the order of its memory."""
    for load in nest.loads.values() if math.prod(nest.extents) >= LARGE_LOAD else ():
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
    if len(loops) != 1 or last.axes or loops[0].axes != tuple(range(nest.rows, len(nest.extents))):
        return [nest], 0
    length = -(-inner[0] // wanted)
    length += -length % 64 if length > 64 else 0  # whole vectors and cache lines
    while inner[0] % length == 1:  # the last chunk's axis would vanish, and leave its reduction none
        length += 1
    whole, rest = divmod(inner[0], length)
    count = whole + bool(rest)

    table_bytes = _PARTIAL_BYTES * count * nest.volume(range(nest.rows))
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
