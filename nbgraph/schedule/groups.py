"""A kernel under construction: the loops that compute one stored tensor, and the terms that it needs so far."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nbgraph.loops.nest import SHORT
from nbgraph.loops.tensors import Tensor, Write
from nbgraph.memory.layout import Layout
from nbgraph.schedule.positions import Affine, Axis, Box, indices, locate

_MOST_PIECES = 32
_LONGEST_ROW = 1 << 16
_LONGEST_LONE_ROW = 1 << 13
_MANY_ROWS = 8
_LANES = 8


@dataclass(eq=False, slots=True)
class Term:
    """An element that a group needs, at `position` bytes into `tensor`. Its form says how the kernel gets it."""

    group: "Group"
    tensor: Tensor | None  # none for a term that is born with its form
    position: Affine
    box: Box
    form: "Form | None" = None  # none for an element that is loaded
    must_load: bool = False


class Known(NamedTuple):
    value: np.generic
    is_variable: bool = False  # an argument of the kernel, and no part of its code
    operands: tuple[()] = ()


class Applied(NamedTuple):
    function: str
    dtype: np.dtype
    operands: tuple[Term, ...]


class Reduced(NamedTuple):
    reduction: str
    dtype: np.dtype
    loop: Affine
    operands: tuple[Term, ...]


class Chosen(NamedTuple):
    """The last operand whose start `coordinate` has reached. Cuts make that one operand throughout each piece."""

    coordinate: Affine
    starts: tuple[int, ...]
    operands: tuple[Term, ...]


class Fetched(NamedTuple):
    """The element that is stored as many bytes beyond `source` as the one operand says."""

    source: Term
    operands: tuple[Term, ...]


Form = Known | Applied | Reduced | Chosen | Fetched


@dataclass(eq=False)
class Group:
    """The axes of the root are *rows*, but for those in `sweep`, which a row runs through after its reductions."""

    root: Tensor
    flat: Axis = field(init=False)
    term: Term = field(init=False)
    destination: Affine = field(init=False)
    members: list[Tensor] = field(default_factory=list)
    cost: int = 0
    site: object = None  # of its last tensor that an unrolled loop repeats
    loops: dict[int, Affine] = field(default_factory=dict)  # the inner loop of each length, which reductions share
    sweep: Affine = field(default_factory=Affine)
    cuts: dict[Axis, set[int]] = field(default_factory=dict)
    is_sealed: bool = False  # it runs in tiles, in chunks or serially, and takes no cut and no further reduction
    serial: Affine = field(default_factory=Affine)  # varies along the serial axes of a write
    shift: Term | None = None  # of the destination

    def __post_init__(self) -> None:
        self.flat = Axis(self.root.size)
        self.term = Term(self, self.root, Affine.along(self.flat, self.root.dtype.itemsize), {})
        self.destination, root = self.term.position, self.root
        if isinstance(root, Write) and root.size:
            self.destination = self._in_own_loops(root.target.layout)
            if root.serial_axes:
                strides = [int(axis in root.serial_axes) for axis in range(len(root.shape))]
                self.serial, self.is_sealed = self._in_own_loops(Layout(root.shape, strides)), True

    def _in_own_loops(self, layout: Layout) -> Affine:
        position = locate(Affine.along(self.flat), layout, {}, ())
        assert position is not None
        return position

    @property
    def rows(self) -> list[Axis]:
        axes, swept = self.term.position.steps, self.sweep.steps
        return [axis for axis in axes if axis not in swept] if swept else list(axes)

    def loop(self, length: int) -> Affine:
        return self.loops.get(length) or self.loops.setdefault(length, Affine.along(Axis(length)))

    def evaluations(self, term: Term) -> int:
        """About how often the kernel would compute this term."""
        if term.position is self.term.position and not (term.box or self.loops):
            return self.flat.extent
        used, rows = term.position.steps.keys(), self.rows
        inner = math.prod([length for length, loop in self.loops.items() if not used.isdisjoint(loop.steps)])
        hoisted = 1
        while inner == 1 and rows and rows[-1] not in used:
            hoisted *= rows.pop().extent
        count, unrolled = inner, 1
        for axis in rows:
            count *= len(indices(axis, term.box))
            if unrolled < axis.extent <= SHORT and axis not in used:
                unrolled = axis.extent
        count //= unrolled
        return count * (1 if hoisted <= SHORT else _LANES)  # a hoisted value takes a whole instruction for one lane

    def make_row_of(self, term: Term) -> bool:
        """Whether this term is needed once for each row, after making the axes that it ignores into a sweep."""
        used, rows = term.position.steps.keys(), self.rows
        if not used <= set(rows) or self.is_sealed:
            return False
        ignored = [axis for axis in rows if axis not in used]
        if not ignored:
            return True
        length = math.prod(axis.extent for axis in ignored)
        longest = _LONGEST_ROW if self.root.size >= length * _MANY_ROWS else _LONGEST_LONE_ROW
        if self.loops or length > longest or any(axis in self.cuts for axis in ignored):
            return False
        self.sweep = self.loops[length] = Affine.flat(ignored)
        return True

    def cut(self, axis: Axis, places: set[int], *, at_any_price: bool) -> bool:
        """Divides a row axis, so that each piece is a nest of its own."""
        cuts = {**self.cuts, axis: self.cuts.get(axis, set()) | places}
        is_too_many = math.prod(len(places) + 1 for places in cuts.values()) > _MOST_PIECES
        if axis not in self.rows or self.is_sealed or (is_too_many and cuts != self.cuts and not at_any_price):
            return False
        self.cuts = cuts
        return True
