"""The sums that a sweep gathers. What comes through a view keeps its own size until the whole is needed.

Layouts here count the elements of a value in C order.
"""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nbgraph.memory.layout import Layout
from nbgraph.primitives import Put, Value, ViewPrimitive, Window
from nbgraph.transforms.gradients.terms import Term, concatenate

_ELEMENT = np.dtype(np.uint8)
_FEW_PARTS = 16
_LEAST_COVER = 1 / 4

Box = tuple[range, ...]


class Placed(NamedTuple):
    """A cotangent for `view(x)[indices]`, and 0 for the rest of `x`."""

    term: Term
    view: ViewPrimitive | None
    indices: Sequence[Term] = ()


class _Part(NamedTuple):
    layout: Layout
    term: Term
    indices: Sequence[Term] = ()


def _whole(shape: Sequence[int]) -> Layout:
    return Layout(shape, None, _ELEMENT)


class Cotangents:
    def __init__(self) -> None:
        self._views: dict[Value, tuple[Value, Layout]] = {}  # what each is a view of, in the end, and where
        self._sums: defaultdict[Value, dict[Layout | None, Term]] = defaultdict(dict)  # `None` is the whole
        self._indexed: defaultdict[Value, list[_Part]] = defaultdict(list)

    def see_through(self, value: Value, view: ViewPrimitive) -> None:
        """What is added for this view goes straight to its base, so that `x[i][j]` costs one element and no row."""
        base, layout = self._place(value.node.inputs[0])
        if (found := view.view(value.type, layout)) is not None:
            self._views[value] = base, found

    def _place(self, value: Value) -> tuple[Value, Layout]:
        return self._views.get(value) or (value, _whole(value.type.extents))

    def add(self, value: Value, cotangent: Term | Placed) -> None:
        if isinstance(cotangent, Term) and value not in self._views:
            self._accumulate(value, None, cotangent)
            return
        term, view, indices = Placed(cotangent, None) if isinstance(cotangent, Term) else cotangent
        if not term.size:
            return
        base, place = self._place(value)
        if view is not None:
            seen = view.infer(value.type) if indices else term.value.type
            if (found := view.view(seen, place)) is None:
                base, found = value, view.view(seen, _whole(value.type.extents))
            assert found is not None
            place = found
        if indices:
            self._indexed[base].append(_Part(place, term, indices))
            return
        place, term, _ = _forwards(place, term)
        if place.size == base.type.size and place.is_contiguous:
            self._accumulate(base, None, term.reshape(base.type.extents))
        else:
            self._accumulate(base, place, term)

    def _accumulate(self, value: Value, layout: Layout | None, term: Term) -> None:
        sums = self._sums[value]
        sums[layout] = sums[layout] + term if layout in sums else term

    def pop(self, value: Value) -> Term | None:
        """All that has been added for the value, or `None` for 0."""
        sums, indexed = self._sums.pop(value, {}), self._indexed.pop(value, [])
        total = sums.pop(None, None)
        if not (sums or indexed):
            return total
        shape = value.type.extents
        joined, others = _concatenated(shape, [_Part(layout, term) for layout, term in sums.items() if layout])
        wholes, others = joined if total is None else [total, *joined], others + indexed
        total = _total(wholes) if wholes else others[0].term.tape.full(0, shape, value.type.dtype)
        return functools.reduce(_added_in_place, others, total)


def _total(terms: Iterable[Term]) -> Term:
    return functools.reduce(operator.add, terms)


def _forwards(layout: Layout, term: Term) -> _Part:
    """The same sum with no axis that stands still or runs backwards, and with the longest steps first."""
    axes = [axis for axis, extent in enumerate(layout.shape) if extent > 1]
    layout, term = layout.select_axes(axes), term.reshape(layout.shape[axis] for axis in axes)
    term = term.sum(axis for axis, step in enumerate(layout.strides) if not step)
    layout = layout.select_axes(axis for axis, step in enumerate(layout.strides) if step)
    steps = layout.strides
    for axis in (axis for axis, step in enumerate(steps) if step < 0):
        term = term.flip(axis)
    layout = Layout(layout.shape, map(abs, steps), _ELEMENT, layout.span().low)
    order = sorted(range(len(steps)), key=lambda axis: -abs(steps[axis]))
    return _Part(layout.select_axes(order), term.transpose(order))


def _added_in_place(total: Term, part: _Part) -> Term:
    """Threads share out the slices of a `Put`, so two positions in a slice must never meet, at whatever indices.

    A window that overlaps itself is therefore added one tap of its shortest axis at a time.
    """
    layout, term, indices = part
    outer, axes = indices[0].shape if indices else (), range(len(indices), len(layout.shape))
    if math.prod(outer) > 1 and layout.may_repeat:
        inner = range(len(outer), term.ndim)
        indices = [
            *(x.spread(inner, term.shape) for x in indices),
            *(term.tape.positions(term.shape, a) for a in inner),
        ]
    elif layout.select_axes(axes).may_repeat:
        axis = min((each for each in axes if layout.shape[each] > 1), key=layout.shape.__getitem__)
        for tap in range(layout.shape[axis]):
            place = layout.indexed(tuple(tap if each == axis else slice(None) for each in range(axes.stop)))
            total = _added_in_place(total, _Part(place, term.along(axis - len(indices) + len(outer), tap), indices))
        return total
    return total.apply(Put(len(indices), Window(layout.shape, layout.strides, layout.offset), "add"), term, *indices)


def _concatenated(shape: tuple[int, ...], parts: list[_Part]) -> tuple[list[Term], list[_Part]]:
    """Whole terms for the parts that are best padded and joined, which fuses with its neighbours, and the others."""
    size, covered = math.prod(shape), sum(part.layout.size for part in parts)
    if covered < size * _LEAST_COVER or (len(parts) > _FEW_PARTS and covered > size):
        return [], parts
    boxes, others = defaultdict(list), []
    for part in parts:
        for grid in (shape, _grid(size, part.layout)):
            if box := _box(grid, part.layout):
                boxes[grid].append((box, part.term.reshape(map(len, box))))
                break
        else:
            others.append(part)
    return [_assembled(grid, found, 0).reshape(shape) for grid, found in boxes.items()], others


def _grid(size: int, layout: Layout) -> tuple[int, ...]:
    """A shape of this size that has the layout's steps, if there is one: `x[::2]` is a column of pairs."""
    pairs = list(itertools.pairwise([size, *layout.coalesced().strides, 1]))
    return (size,) if any(outer % inner for outer, inner in pairs) else tuple(outer // inner for outer, inner in pairs)


def _box(shape: tuple[int, ...], layout: Layout) -> Box | None:
    """The ranges along the axes of this shape that make up the layout, if there are any."""
    low, high = layout.span()
    ends = zip(np.unravel_index(low, shape), np.unravel_index(high - 1, shape), strict=True)
    box = tuple(range(first, last + 1) for first, last in ends)
    selected = _whole(shape).indexed(tuple(slice(each.start, each.stop) for each in box))
    return box if selected.coalesced() == layout.coalesced() else None


def _assembled(shape: tuple[int, ...], boxes: list[tuple[Box, Term]], axis: int) -> Term:
    """The sum of boxes that agree on the earlier axes. Those that do not meet along this one are concatenated."""
    if axis == len(shape):
        return _total(term for _, term in boxes)
    groups: defaultdict[range, list[tuple[Box, Term]]] = defaultdict(list)
    for box, term in boxes:
        groups[box[axis]].append((box, term))
    layers: list[list[range]] = []
    for span in sorted(groups, key=lambda span: span.start):
        if fitting := [layer for layer in layers if layer[-1].stop <= span.start]:
            max(fitting, key=lambda layer: layer[-1].stop).append(span)
        else:
            layers.append([span])
    box, model = boxes[0]

    def joined(layer: list[range]) -> Term:
        pieces, end = [], 0
        for span in [*layer, range(shape[axis], shape[axis])]:
            if gap := span.start - end:
                pieces.append(model.tape.full(0, (*map(len, box[:axis]), gap, *shape[axis + 1 :]), model.dtype))
            if span:
                pieces.append(_assembled(shape, groups[span], axis + 1))
            end = span.stop
        return concatenate(pieces, axis)

    return _total(map(joined, layers))
