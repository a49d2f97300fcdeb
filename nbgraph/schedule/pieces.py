"""From a finished group to its nests: one for each piece that its cuts leave."""

import bisect
import itertools
import sys
from collections.abc import Callable, Iterator

import numpy as np

from nbgraph.loops.nest import Access, Apply, Literal, Nest, NestBuilder, Reduce
from nbgraph.loops.numbers import INT64
from nbgraph.loops.scalars import CAST, FROM_BITS
from nbgraph.loops.tensors import Tensor
from nbgraph.schedule.groups import Applied, Chosen, Fetched, Group, Known, Reduced, Term
from nbgraph.schedule.positions import Affine, Box


def nests_of(group: Group, number_of: Callable[[Tensor], int]) -> Iterator[Nest]:
    """`number_of` gives the buffer that a stored tensor lies in."""
    if not group.root.size:
        return
    if not group.cuts:
        yield _nest(group, {}, number_of)
        return
    edges = [itertools.pairwise([0, *sorted(places), axis.extent]) for axis, places in group.cuts.items()]
    for ranges in itertools.product(*edges):
        yield _nest(group, {axis: range(*ends) for axis, ends in zip(group.cuts, ranges, strict=True)}, number_of)


def _terms(roots: list[Term], piece: Box) -> dict[Term, tuple[Term, ...]]:
    """The terms that a piece needs, each after its operands, and with them."""
    done: dict[Term, tuple[Term, ...]] = {}
    pending = roots.copy()
    while pending:
        if (form := pending[-1].form) is None:
            done[pending.pop()] = ()
            continue
        operands, height = form.operands, len(pending)
        if type(form) is Chosen:
            operands = (operands[bisect.bisect_right(form.starts, form.coordinate.bounds(piece)[0]) - 1],)
        for operand in reversed(operands):
            if operand not in done:
                pending.append(operand)
        if len(pending) == height:
            done[pending.pop()] = operands
    return done


def _nest(group: Group, piece: Box, number_of: Callable[[Tensor], int]) -> Nest:
    stored = [group.term, *([] if group.shift is None else [group.shift])]
    terms = _terms(stored, piece)
    loops = [group.sweep, *[term.form.loop for term in terms if type(term.form) is Reduced]]
    rows = group.rows
    if len(loops) > 1:
        axes = list(dict.fromkeys([*rows, *[axis for loop in loops for axis in loop.steps]]))
    else:
        axes = list(group.term.position.steps)
    extents = [len(piece[axis]) if axis in piece else axis.extent for axis in axes]
    builder = NestBuilder(extents, len(rows), sorted(map(axes.index, group.serial.steps)))

    zeros = [0] * len(axes)

    def access(tensor: Tensor | None, position: Affine) -> Access:
        steps, offset = position.steps, position.constant
        for axis, part in piece.items():
            offset += steps.get(axis, 0) * part.start
        return Access(None if tensor is None else number_of(tensor), offset, tuple(map(steps.get, axes, zeros)))

    values: dict[Term, int] = {}
    dtypes: dict[int, np.dtype] = {}
    for term, operand_terms in terms.items():
        form, operands = term.form, tuple(map(values.__getitem__, operand_terms))
        if isinstance(form, Applied) and (form.function != CAST or dtypes[operands[0]] != form.dtype):
            value, dtype = builder.add(Apply(form.dtype, form.function, operands)), form.dtype
        elif form is None:
            dtype = INT64 if term.tensor is None else term.tensor.dtype
            value = builder.load(dtype, access(term.tensor, term.position))
        elif isinstance(form, Fetched):
            assert form.source.tensor is not None
            dtype = form.source.tensor.dtype
            value = builder.load(dtype, access(form.source.tensor, form.source.position), *operands)
        elif isinstance(form, Known) and form.is_variable:
            dtype, bits = form.value.dtype, int.from_bytes(form.value.tobytes(), sys.byteorder, signed=True)
            value = builder.add(Apply(dtype, FROM_BITS, (builder.load(INT64, access(None, Affine(bits))),)))
        elif isinstance(form, Known):
            value, dtype = builder.add(Literal.of(form.value)), form.value.dtype
        elif isinstance(form, Reduced):
            reduced = tuple(sorted(map(axes.index, form.loop.steps)))
            value, dtype = builder.add(Reduce(form.dtype, form.reduction, reduced, operands)), form.dtype
        else:  # a choice that the piece has made, or a copy
            value, dtype = operands[0], dtypes[operands[0]]
        values[term], dtypes[value] = value, dtype
    builder.store(access(group.root, group.destination), *map(values.__getitem__, stored))
    return builder.finish()
