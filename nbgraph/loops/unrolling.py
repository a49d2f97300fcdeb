"""Short loops written out: the same values from a longer body."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from nbgraph.loops.nest import SHORT, Access, Apply, Literal, Move, Nest, NestBuilder, Reduce
from nbgraph.loops.numbers import BOOL
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.scalars import MULTIPLY_ADD

LARGEST_UNROLLED_COST = 800
_MOST_UNROLLED_STORES = 64  # each costs little to run, but LLVM's time grows with the square of their number


def _at(indices: Mapping[int, int], access: Access) -> Access:
    buffer, offset, strides = access
    for axis, index in indices.items():
        offset += index * strides[axis]
    return Access(buffer, offset, strides)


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
        if axis >= nest.rows:  # an axis of extent 1 has vanished too
            continue
        if nest.extents[axis] > min(longest, _MOST_UNROLLED_STORES // max(len(nest.stores), 1)) or axis in nest.serial:
            continue
        repeats = any(axes and axis not in axes for axes in nest.dependence)
        is_small = nest.body_cost * nest.extents[axis] <= LARGEST_UNROLLED_COST
        if is_small and (repeats or 0 < axis == nest.rows - 1):
            nest = unroll(nest, axis)
    return nest


def unroll_inner_axes(nest: Nest) -> Nest:
    """Every reduction as a chain of operations, and every store once for each index of the inner axes that it has."""
    builder = NestBuilder([*nest.extents[: nest.rows], *[1] * (len(nest.extents) - nest.rows)], nest.rows)
    results: dict[int, int] = {}

    def points(axes: Sequence[int]) -> Iterator[Move]:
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
