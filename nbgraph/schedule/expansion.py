"""How one element of a computed tensor is made of its operands' elements, inside a group's loops."""

import math
from collections.abc import Sequence

from nbgraph.loops.chunking import LARGE_LOAD, Chunks
from nbgraph.loops.nest import SHORT
from nbgraph.loops.numbers import INT64
from nbgraph.loops.product import is_tiled
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.scalars import MULTIPLY_ADD
from nbgraph.loops.tensors import Fold, Join, Map, Pick, Tensor, View, Write
from nbgraph.memory.layout import coalesce
from nbgraph.schedule.groups import Applied, Chosen, Fetched, Form, Known, Reduced, Term
from nbgraph.schedule.positions import Affine, Box, coordinates, indices, locate

_LONGEST_UNROLLED = 16


class NotAffineError(Exception):
    """The element cannot be computed in these loops, so its tensor must be stored."""


def is_product(fold: Fold) -> bool:
    """Whether it is a matmul large enough for tiles: each factor has a long axis that the other ignores."""
    if fold.reduction != "dot" or not is_tiled(fold.dtype) or fold.length <= SHORT:
        return False
    (_, a), (_, b) = fold.operands
    axes = zip(fold.shape, a.strides, b.strides, strict=False)
    return len({not left for extent, left, right in axes if extent > SHORT and (not left) != (not right)}) == 2


def is_unrolled(fold: Fold) -> bool:
    return fold.length <= (1 if REDUCTIONS[fold.reduction].finds_index else SHORT)


def _walks_columns(fold: Fold) -> bool:
    layout = fold.operands[-1].layout
    steps = [
        abs(stride) if stride and extent > 1 else math.inf
        for extent, stride in zip(layout.shape, layout.strides, strict=True)
    ]
    return layout.size >= LARGE_LOAD and steps.index(min(steps)) < len(fold.shape)


class Expansion:
    """The form of one term. `needs` collects the new terms, which become demands only if the tensor is inlined."""

    def __init__(self, tensor: Tensor, term: Term, chunks: Chunks) -> None:
        self.term, self.group, self.chunks = term, term.group, chunks
        self._itemsize = tensor.dtype.itemsize
        self.is_root = term is self.group.term
        self.needs: list[Term] = []
        self.form = self._form(tensor)

    @property
    def index(self) -> Affine:
        return self.term.position // self._itemsize

    def _form(self, tensor: Tensor) -> Form:
        if isinstance(tensor, Write) and tensor.is_shifted:
            *operands, self.group.shift = self._alongside(tensor.operands)
            operands[:-1] = (self._born(Fetched(old, (self.group.shift,))) for old in operands[:-1])
            return Applied(tensor.function, tensor.dtype, tuple(operands))
        if isinstance(tensor, Pick):
            source, shift = self._alongside(tensor.operands)
            source.must_load = True
            return Fetched(source, (shift,))
        if isinstance(tensor, Map):
            return Applied(tensor.function, tensor.dtype, self._alongside(tensor.operands))
        if isinstance(tensor, Join):
            return self._choose(tensor)
        assert isinstance(tensor, Fold)
        return self._unroll(tensor) if is_unrolled(tensor) else self._fold(tensor)

    def _fold(self, fold: Fold) -> Form:
        """A reduction joins a kernel only if it then runs once for each result, and as fast as it would alone."""
        has_tiles = is_product(fold)
        seals = has_tiles or self.chunks(fold.size, fold.length, _walks_columns(fold)) > 1
        if self.is_root or (self._can_take_over(fold, has_tiles) if seals else self.group.make_row_of(self.term)):
            reduced = self._reduce(fold, must_load=has_tiles)
            self.group.is_sealed |= seals
            return reduced
        if fold.length > _LONGEST_UNROLLED or has_tiles or REDUCTIONS[fold.reduction].finds_index:
            raise NotAffineError
        return self._unroll(fold)

    def _element(self, view: View, index: Affine, box: Box) -> Term:
        if (position := locate(index, view.layout, box, self.group.cuts)) is None:
            raise NotAffineError
        self.needs.append(Term(self.group, view.base, position, box))
        return self.needs[-1]

    def _elements(self, views: Sequence[View], index: Affine) -> tuple[Term, ...]:
        return tuple([self._element(view, index, self.term.box) for view in views])

    def _alongside(self, views: Sequence[View]) -> tuple[Term, ...]:
        """The operands of a map. Most lie as the map itself would, or are one number, and need no locating."""
        position, box, needs, own = self.term.position, self.term.box, self.needs, (self._itemsize,)
        for view in views:
            base, (shape, strides, _, offset) = view
            if not any(strides):
                needs.append(Term(self.group, base, Affine(offset, {}), box))
            elif coalesce(shape, strides)[1] == own:
                needs.append(Term(self.group, base, position + offset if offset else position, box))
            else:
                self._element(view, self.index, box)
        return tuple(needs)

    def _born(self, form: Form | None, position: Affine | None = None) -> Term:
        return Term(self.group, None, position or Affine(), self.term.box, form)

    def _can_take_over(self, fold: Fold, has_tiles: bool) -> bool:
        """Whether the kernel can become this reduction's own, which runs in tiles or in chunks."""
        group = self.group
        if group.loops or group.cuts or group.is_sealed:
            return False
        rows = group.rows
        is_whole = not has_tiles or len(rows) <= sum(extent > 1 for extent in fold.shape)
        return is_whole and self.index.steps.keys() == set(rows)

    def _reduce(self, fold: Fold, *, must_load: bool) -> Form:
        loop = self.group.loop(fold.length)
        operands = self._elements(fold.operands, self.index * fold.length + loop)
        for operand in operands:
            operand.must_load = must_load
        if REDUCTIONS[fold.reduction].finds_index:
            operands += (self._born(None, loop),)
        return Reduced(fold.reduction, fold.dtype, loop, operands)

    def _unroll(self, fold: Fold) -> Form:
        reduction = REDUCTIONS[fold.reduction]
        if reduction.finds_index:
            return Known(INT64.type(0))
        function = MULTIPLY_ADD if reduction.name == "dot" else reduction.function
        form: Form = Known(fold.dtype.type(reduction.identity(fold.dtype)))
        first = self.index * fold.length
        for step in range(fold.length):
            operands = self._elements(fold.operands, first + step)
            form = Applied(function, fold.dtype, (*operands, self._born(form)))
        return form

    def _choose(self, join: Join) -> Form:
        box, group = self.term.box, self.group
        inner = math.prod(join.shape[join.axis + 1 :])
        shape = (math.prod(join.shape[: join.axis]), join.shape[join.axis], inner)
        if (found := coordinates(self.index, shape, box, group.cuts)) is None:
            raise NotAffineError
        before, along, after = found
        low, high = along.bounds(box)
        met = join.parts_between(low, high)
        boxes = self._cut(along, [span for _, span in met]) if len(met) > 1 else [box]
        chosen = {
            span.start: self._element(view, (before * len(span) + along + -span.start) * inner + after, part)
            for (view, span), part in zip(met, boxes, strict=True)
            if part is not None
        }
        return Chosen(along, tuple(chosen), tuple(chosen.values()))

    def _cut(self, along: Affine, spans: list[range]) -> list[Box | None]:
        """For each span, the part of the box in which `along` lies in it."""
        if len(along.steps) != 1:
            raise NotAffineError
        ((axis, step),) = along.steps.items()
        whole, parts = indices(axis, self.term.box), []
        for span in spans:
            first, last = (span[0], span[-1]) if step > 0 else (span[-1], span[0])
            start, stop = -((along.constant - first) // step), (last - along.constant) // step + 1
            parts.append(range(max(start, whole.start), min(stop, whole.stop)))
        if not self.group.cut(axis, {part.start for part in parts if part} - {0}, at_any_price=self.is_root):
            raise NotAffineError
        return [{**self.term.box, axis: part} if part else None for part in parts]
