"""The lanes and tiles of any nest.

Lanes run either *across* rows, which suits elementwise work, columns and short reductions, or *along* the inner axis
of each phase, one row at a time. A count of instructions decides.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence

from nbgraph.backends.cpu.strategy.kernel import (
    KEPT_BYTES,
    TASK_WORK,
    InnerLoop,
    Launch,
    RowKernel,
    Width,
    even_part,
    tiled,
)
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Load, Nest, cost
from nbgraph.loops.phases import Phase, phases
from nbgraph.loops.reductions import REDUCTIONS, SUM_BLOCK
from nbgraph.loops.template import Arguments, Template, generalise, is_baked

_MOST_KEPT = 4
_LOOP_COST = 6
_FOLDING_LANES_COST = 12
_MEMORY_COST = 2
_TRANSPOSED_TILE = 8  # lines at a power-of-two stride share a cache set, which holds no more than this
_DOT_BLOCK = 256
_UNBLOCKED = 1 << 40
_LARGEST_UNROLLED_WINDOW = 200


def row_launch(nest: Nest, homes: Sequence[tuple[int, int]], target: Target) -> Launch:
    arguments = Arguments()
    template = generalise(nest, homes, arguments)
    strides = tuple([access.strides for access in nest.accesses])
    launch = _launch(template, nest.extents, strides, nest.serial, len(arguments), target)
    return Launch(launch.kernel, (*arguments, *launch.arguments), launch.tasks, launch.work)


@functools.lru_cache(maxsize=1024)
def _launch(
    template: Template,
    extents: tuple[int, ...],
    strides: tuple[tuple[int, ...], ...],
    serial: tuple[int, ...],
    given: int,
    target: Target,
) -> Launch:
    """With only the arguments after the template's. No address has a say, so the turns of a loop all share this."""
    nest = template.instance(extents, strides, serial)
    model = _Model(nest, target)
    candidates: list[int | None] = [axis for axis in reversed(range(nest.rows)) if axis not in nest.serial]
    candidates += [None] * bool(nest.reductions or nest.serial or not nest.rows)
    across = min(candidates, key=model.instructions)
    hottest = max(model.phases, key=lambda phase: nest.volume(phase.axes) * model.body_cost(phase))
    width = None if across is None else model.width(across, hottest)

    def fits(phase: Phase) -> bool:
        if len(phase.axes) != 1:
            return False
        elements = nest.volume(phase.axes) * (width.wide if width else 1) + model.lanes
        return all(elements * nest.body[value].dtype.itemsize <= KEPT_BYTES for value in phase.recalled)

    keeping = phases(nest, _MOST_KEPT)
    chosen = keeping if all(fits(phase) for phase in keeping if phase.recalled) else model.phases
    loops = tuple(model.inner_loop(phase, across) for phase in chosen)

    work = model.instructions(across) * target.vector_bytes / 4
    room = TASK_WORK * nest.volume(range(nest.rows)) / work
    room /= nest.volume(nest.serial)
    sizes: dict[int, int] = {}
    if across is not None and width:
        most = min(room, _TRANSPOSED_TILE) if model.transposes(across) else room
        sizes[across] = even_part(nest.extents[across], most, width.wide)
        room /= min(sizes[across], nest.extents[across])
    for axis in reversed(range(nest.rows)):
        if axis in nest.serial:
            sizes = {axis: nest.extents[axis], **sizes}
        elif axis != across:
            sizes = {axis: even_part(nest.extents[axis], room), **sizes}
            room /= sizes[axis]

    arguments = Arguments([0] * given)
    tiles, tasks = tiled(nest, sizes, arguments)
    return Launch(RowKernel(template, tiles, width, loops), tuple(arguments[given:]), tasks, work)


class _Model:
    """Estimates, in vector instructions."""

    def __init__(self, nest: Nest, target: Target) -> None:
        self.nest, self.target, self.phases = nest, target, phases(nest)
        weights: Counter[int] = Counter()
        for op, axes in zip(nest.body, nest.dependence, strict=True):
            if op.dtype.kind != "b":
                weights[op.dtype.itemsize] += cost(op) * nest.volume(axes)
        itemsize = max(weights, key=lambda size: (weights[size], size), default=1)
        self.lanes = min(target.vector_bytes // itemsize, 32)

    def _varying(self, phase: Phase) -> list[int]:
        axes = frozenset(phase.axes or range(self.nest.rows))
        return [value for value in phase.values if self.nest.dependence[value] & axes]

    def body_cost(self, phase: Phase) -> int:
        return sum(cost(self.nest.body[value]) for value in self._varying(phase)) + len(phase.reductions)

    def _moving(self, access: int, itemsize: int, axis: int | None) -> int:
        stride = 0 if axis is None else abs(self.nest.accesses[access].strides[axis])
        return 1 if not stride else _MEMORY_COST if stride == itemsize else _MEMORY_COST * self.lanes

    def _loading(self, op: Load, axis: int | None) -> int:
        if any(axis in self.nest.dependence[shift] for shift in op.operands):
            return _MEMORY_COST * self.lanes
        return self._moving(op.access, op.dtype.itemsize, axis)

    def _iteration(self, values: Iterable[int], phase: Phase | None, axis: int | None) -> int:
        """The cost of these values, and of a phase's ends, with lanes along this axis."""
        body = self.nest.body
        ops = [body[value] for value in values]
        total = sum(self._loading(op, axis) if isinstance(op, Load) else cost(op) for op in ops)
        if phase is None:
            return total
        stores = sum(self._moving(store.access, body[store.value].dtype.itemsize, axis) for store in phase.stores)
        return total + stores + len(phase.reductions)

    def _vectorised(self, volume: int, axis: int, iteration: float) -> float:
        extent = self.nest.extents[axis]
        return volume / extent * (-(-extent // self.lanes) * iteration + _LOOP_COST)

    def _along(self, phase: Phase, axis: int) -> float:
        iteration = self._iteration(self._varying(phase), phase, axis)
        return self._vectorised(self.nest.volume(phase.axes), axis, iteration)

    def _lane_axis(self, phase: Phase) -> int:
        """A search must meet its elements in order, so it keeps the order of its axes."""
        if any(REDUCTIONS[self.nest.reductions[index].reduction].finds_index for index in phase.reductions):
            return phase.axes[-1]
        return min(reversed(phase.axes), key=lambda axis: self._along(phase, axis))

    def instructions(self, across: int | None) -> float:
        nest, loops = self.nest, [phase for phase in self.phases if phase.axes]
        once = (value for value, axes in enumerate(nest.dependence) if max(axes, default=-1) < nest.rows)
        row: float = self._iteration(once, None if self.phases[-1].axes else self.phases[-1], across)
        if across is None:
            row += sum(self._along(phase, self._lane_axis(phase)) for phase in loops)
            return nest.volume(range(nest.rows)) * (row + _FOLDING_LANES_COST * len(nest.reductions))
        row += sum(nest.volume(phase.axes) * self._iteration(self._varying(phase), phase, across) for phase in loops)
        return self._vectorised(nest.volume(range(nest.rows)), across, row)

    def transposes(self, axis: int) -> bool:
        """Whether lanes along this axis take a cache line each, whose other elements another row needs."""
        return any(
            abs(access.strides[axis]) >= 64 and any(0 < abs(stride) < 64 for stride in access.strides[: self.nest.rows])
            for access in self.nest.accesses
        )

    def width(self, axis: int, phase: Phase) -> Width:
        nest, narrow = self.nest, self.lanes
        extent, body = nest.extents[axis], self.body_cost(phase)
        gathers = any(self._loading(load, axis) > _MEMORY_COST for load in nest.loads.values())
        chains = self.target.vector_registers // 8
        if phase.reductions and body <= 8:  # little else hides the latency of the accumulators
            chains = (8 if body <= 3 and axis < nest.rows else 4) // min(len(phase.reductions), 4)
        elif gathers or body > 300:
            chains = 1
        chains = 1 << chains.bit_length() - 1
        while chains > 1 and narrow * chains > extent:
            chains //= 2
        if not is_baked(nest, axis):
            return Width(narrow, narrow * chains, has_body=True, has_tail=True)
        narrow = min(narrow, 1 << (extent - 1).bit_length())
        wide = narrow * chains
        return Width(narrow, wide, has_body=extent >= wide, has_tail=extent % wide != 0)

    def inner_loop(self, phase: Phase, across: int | None) -> InnerLoop:
        axes, width = phase.axes, None
        if across is None and axes:
            last = self._lane_axis(phase)
            axes, width = (*(axis for axis in axes if axis != last), last), self.width(last, phase)
        reductions = [self.nest.reductions[index] for index in phase.reductions]
        sums = {op.reduction for op in reductions if op.dtype.kind == "f"}
        trips = SUM_BLOCK if "sum" in sums else _DOT_BLOCK if "dot" in sums else _UNBLOCKED
        block = trips * (width.wide if width else 1)
        covered = 1
        while not width and covered < len(axes) and self.nest.volume(axes[-covered - 1 :]) <= block:
            covered += 1
        needs_blocks = bool(reductions) and (len(axes) > covered or self.nest.extents[axes[-1]] > block)
        window, iteration = axes[-covered:], self._iteration(self._varying(phase), phase, across)
        is_unrolled = (
            covered > 1
            and all(is_baked(self.nest, axis) for axis in window)
            and self.nest.volume(window) * iteration <= _LARGEST_UNROLLED_WINDOW
        )
        return InnerLoop(phase, axes, width, block if needs_blocks else 0, covered, is_unrolled)
