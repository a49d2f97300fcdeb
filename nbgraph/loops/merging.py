"""Two nests as one, so that what both read is loaded once, and what one stores the other need not load."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from nbgraph.loops.nest import SHORT, Access, Nest, NestBuilder, Reduce
from nbgraph.loops.unrolling import unroll

LARGEST_MERGED = 800
"""In the unit of `Function.cost`."""

_MOST_PIECES = 8


def joined_pieces(pieces: Sequence[Nest]) -> list[Nest]:
    """Pieces of one result that have the same loops, such as the channels of a stack, share their work."""
    if len(pieces) < 2:
        return list(pieces)
    alike: defaultdict[object, list[list[Nest]]] = defaultdict(lambda: [[]])
    for piece in pieces:
        runs = alike[piece if piece.reductions else piece.extents]
        if len(runs[-1]) == _MOST_PIECES or sum(each.body_cost for each in (*runs[-1], piece)) > LARGEST_MERGED:
            runs.append([])
        runs[-1].append(piece)
    return [run[0] if len(run) == 1 else side_by_side(run) for runs in alike.values() for run in runs if run]


def side_by_side(nests: Sequence[Nest]) -> Nest:
    """Of nests with the same loops. A load takes the value that an earlier nest stores at its very place."""
    builder = NestBuilder(nests[0].extents, nests[0].rows)
    stored: dict[Access, int] = {}
    for nest in nests:
        loads = ((index, nest.accesses[load.access]) for index, load in nest.loads.items() if not load.operands)
        known = {index: stored[access] for index, access in loads if access in stored}
        new = builder.copy(nest, (x for store in nest.stores for x in store.operands), given=known)
        for store in nest.stores:
            access, operands = nest.accesses[store.access], [new[operand] for operand in store.operands]
            stored[access] = operands[0]
            builder.store(access, *operands)
    return builder.finish()


def merged(first: Nest, second: Nest) -> Nest | None:
    """One nest that does what the two do one after the other, if their loops can be made the same."""
    if first.serial or second.serial or (pair := _aligned(first, second)) is None:
        return None
    if not (_is_undisturbed(*pair) and _is_undisturbed(*pair[::-1])):
        return None
    nest = side_by_side(pair)
    written = {nest.accesses[store.access].buffer for store in nest.stores}
    if nest.reductions and any(nest.source_of(load).buffer in written for load in nest.loads):
        return None  # a later phase may load again what an earlier one has overwritten
    return nest


def without_stores(nest: Nest, buffers: Collection[int]) -> Nest:
    return side_by_side(
        [replace(nest, stores=tuple(x for x in nest.stores if nest.accesses[x.access].buffer not in buffers))]
    )


def _is_undisturbed(writer: Nest, other: Nest) -> bool:
    """Whether the other touches what this one writes only by loading it at the very place, in the same iteration."""
    written = {writer.accesses[store.access]: store.shift is None for store in writer.stores}
    buffers = {access.buffer for access in written}
    if any(other.accesses[store.access].buffer in buffers for store in other.stores):
        return False
    loads = ((other.accesses[load.access], load) for load in other.loads.values())
    return all(written.get(access) and not load.operands for access, load in loads if access.buffer in buffers)


def _aligned(a: Nest, b: Nest) -> tuple[Nest, Nest] | None:
    if (a.extents, a.rows) == (b.extents, b.rows):
        return a, b
    if bool(a.reductions) < bool(b.reductions) or (
        bool(a.reductions) == bool(b.reductions) and a.row_count > b.row_count
    ):
        pair = _aligned(b, a)
        return pair and (pair[1], pair[0])
    # From here on, `a` has the rows that both will have.
    rows, inner = a.extents[: a.rows], a.extents[a.rows :]
    times, rest = divmod(b.row_count, a.row_count)
    if rest:
        return None
    if b.reductions or times != math.prod(inner):
        if times > SHORT or (b := _unrolled_by(b, times)) is None:  # type: ignore[assignment]
            return None
        own_rows, own_inner = b.extents[: b.rows], b.extents[b.rows :] or inner
        b = b if b.reductions else _with_idle_axes(b, inner)
    elif (whole := _refinement(b.extents, a.extents)) is not None:  # its elements are swept, row by row
        b, count = _split(b, whole), next(at for at in range(len(whole) + 1) if math.prod(whole[:at]) == a.row_count)
        own_rows, own_inner = whole[:count], whole[count:]
    else:
        return None
    common_rows, common_inner = _refinement(rows, own_rows), _refinement(inner, own_inner)
    if common_rows is None or common_inner is None:
        return None
    first, second = (replace(_split(x, common_rows + common_inner), rows=len(common_rows)) for x in (a, b))
    return first, second


def _refinement(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...] | None:
    """The fewest axes into which those of both can be split."""
    marks = sorted({math.prod(extents[:end]) for extents in (a, b) for end in range(len(extents) + 1)})
    if math.prod(a) != math.prod(b) or any(later % mark for mark, later in itertools.pairwise(marks)):
        return None
    return tuple(later // mark for mark, later in itertools.pairwise(marks))


def _split(nest: Nest, extents: tuple[int, ...]) -> Nest:
    """With its axes split into these."""
    if extents == nest.extents:
        return nest
    parts: list[tuple[int, int]] = []  # for each new axis: the old one, and the steps along that which it takes
    axis, left = -1, 1
    for extent in extents:
        axis, left = (axis + 1, nest.extents[axis + 1]) if left == 1 else (axis, left)
        left //= extent
        parts.append((axis, left))
    accesses = tuple(x._replace(strides=tuple(x.strides[old] * steps for old, steps in parts)) for x in nest.accesses)
    body = tuple(
        op._replace(axes=tuple(new for new, (old, _) in enumerate(parts) if old in op.axes))
        if type(op) is Reduce
        else op
        for op in nest.body
    )
    return Nest(extents, sum(old < nest.rows for old, _ in parts), accesses, body, nest.stores)


def _unrolled_by(nest: Nest, times: int) -> Nest | None:
    """With so many neighbouring rows written out."""
    if times == 1:
        return nest
    rows = nest.extents[: nest.rows]
    if (finer := _refinement(rows, (math.prod(rows) // times, times))) is None:
        return None
    nest = _split(nest, finer + nest.extents[nest.rows :])
    while nest.row_count * times > math.prod(rows):
        nest = unroll(nest, nest.rows - 1)
    return nest


def _with_idle_axes(nest: Nest, inner: tuple[int, ...]) -> Nest:
    accesses = tuple(access._replace(strides=access.strides + (0,) * len(inner)) for access in nest.accesses)
    return replace(nest, extents=nest.extents + inner, accesses=accesses)
