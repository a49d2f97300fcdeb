"""The lanes and tiles of any nest.

Lanes run either *across* rows, which suits elementwise work, columns and short reductions, or *along* the inner axis
of each phase, one row at a time. A count of instructions decides.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from nbgraph.backends.cpu.strategy.bundles import PIECE_BYTES, Bundle, bundles, dtype_of, period, shifts_of
from nbgraph.backends.cpu.strategy.kernel import (
    KEPT_BYTES,
    STAGED_LENGTH,
    TASK_WORK,
    InnerLoop,
    Launch,
    RowKernel,
    Width,
    even_part,
    staged_lines,
    tiled,
)
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.narrowing import NARROW_BLOCK
from nbgraph.loops.nest import Access, Load, Nest, Store, cost
from nbgraph.loops.phases import Phase, phases
from nbgraph.loops.reductions import REDUCTIONS, SUM_BLOCK
from nbgraph.loops.template import Arguments, Template, generalise, is_baked

_MOST_KEPT = 4
_LOOP_COST = 6
_FOLDING_LANES_COST = 12
_MEMORY_COST = 2
_TRANSPOSED_TILE = 8  # lines at a power-of-two stride share a cache set, which holds no more than this
_MOST_STAGED = 3
_LONGEST_REPEATED_BODY = 20  # a longer one is not emitted again for the tail, which would take longer to compile
_LONG_CHAIN = 16  # the cost from which a function waits for its own steps
_DOT_BLOCK = 256
_UNBLOCKED = 1 << 40
_LARGEST_UNROLLED_WINDOW = 200


def row_launch(nest: Nest, homes: Sequence[tuple[int, int]], target: Target) -> Launch:
    arguments = Arguments()
    template = generalise(nest, homes, arguments)
    strides = tuple([access.strides for access in nest.accesses])
    rereads = _rereads(nest, homes)
    launch = _launch(template, nest.extents, strides, nest.serial, _carried(nest), rereads, len(arguments), target)
    return Launch(launch.kernel, (*arguments, *launch.arguments), launch.tasks, launch.work)


def _rereads(nest: Nest, homes: Sequence[tuple[int, int]]) -> bool:
    """Whether some load may touch memory that a store does."""

    def span(access: Load | Store) -> tuple[int, float, float]:
        buffer, offset, strides = nest.accesses[access.access]
        assert buffer is not None
        base, start = homes[buffer]
        if shifts_of(access):
            return base, -math.inf, math.inf
        ends = [stride * (extent - 1) for stride, extent in zip(strides, nest.extents, strict=True)]
        low = start + offset + sum(min(end, 0) for end in ends)
        return base, low, low + sum(map(abs, ends)) + dtype_of(access, nest.body).itemsize

    pairs = itertools.product(map(span, nest.loads.values()), map(span, nest.stores))
    return any(base == other and low < last and first < high for (base, low, high), (other, first, last) in pairs)


def _carried(nest: Nest) -> int | None:
    """The load, if any, of just what the index before has stored along the only serial axis."""
    if len(nest.serial) != 1 or len(nest.stores) != 1 or nest.stores[0].shift is not None:
        return None
    (buffer, offset, strides), dtype = nest.destination, nest.body[nest.stores[0].value].dtype
    before = Access(buffer, offset - strides[nest.serial[0]], strides)
    plain = (index for index, op in nest.loads.items() if op.dtype == dtype and not op.operands)
    return next((index for index in plain if nest.accesses[nest.loads[index].access] == before), None)


@functools.lru_cache(maxsize=1024)
def _launch(
    template: Template,
    extents: tuple[int, ...],
    strides: tuple[tuple[int, ...], ...],
    serial: tuple[int, ...],
    carried: int | None,
    rereads: bool,
    given: int,
    target: Target,
) -> Launch:
    """With only the arguments after the template's. No address has a say, so the turns of a loop all share this."""
    nest = template.instance(extents, strides, serial)
    model = _Model(nest, template, rereads, target)
    candidates: list[int | None] = [axis for axis in reversed(range(nest.rows)) if axis not in nest.serial]
    candidates += [None] * bool(nest.reductions or (nest.serial and carried is None) or not candidates)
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
    least: dict[int, int] = {}  # so that no vector backs up into another task
    staged: tuple[int, ...] = ()
    if across is not None and width:
        down, staged = model.staged(across) if width.backs_up else (0, ())
        most = STAGED_LENGTH if staged else room
        most = min(most, _TRANSPOSED_TILE) if not staged and model.transposes(across) else most
        sizes[across] = even_part(nest.extents[across], most, width.wide)
        least[across] = width.narrow if width.backs_up else 1
        room /= min(sizes[across], nest.extents[across])
        if staged:
            itemsizes = [nest.body[load].dtype.itemsize for load in staged]
            sizes = {down: staged_lines(max(itemsizes)), **sizes}
            least[down] = PIECE_BYTES // min(itemsizes)
            room /= sizes[down]
    for axis in reversed(range(nest.rows)):
        if axis in nest.serial:
            sizes = {axis: nest.extents[axis], **sizes}
        elif axis not in sizes:
            sizes = {axis: even_part(nest.extents[axis], room), **sizes}
            room /= sizes[axis]
    if carried is not None and (across is None or model.is_scattered(across)):
        sizes[serial[0]] = sizes.pop(serial[0])
    else:
        carried = None

    arguments = Arguments([0] * given)
    tiles, tasks = tiled(nest, sizes, arguments, least)
    kernel = RowKernel(template, tiles, across, width, loops, staged, carried)
    return Launch(kernel, tuple(arguments[given:]), tasks, work)


class _Model:
    """Estimates, in vector instructions."""

    def __init__(self, nest: Nest, template: Template, rereads: bool, target: Target) -> None:
        self.rereads = rereads
        self.nest, self.template, self.target, self.phases = nest, template, target, phases(nest)
        self.staged = functools.cache(self._staged)
        self._bundles: dict[int, dict[Load | Store, Bundle]] = {}
        weights: Counter[int] = Counter()
        for op, axes in zip(nest.body, nest.dependence, strict=True):
            if op.dtype.kind != "b":
                weights[op.dtype.itemsize] += cost(op) * nest.volume(axes)
        itemsize = max(weights, key=lambda size: (weights[size], size), default=1)
        self.lanes = min(target.vector_bytes // itemsize, 64 if target.has("avx512bw") else 32)

    def _varying(self, phase: Phase) -> list[int]:
        axes = frozenset(phase.axes or range(self.nest.rows))
        return [value for value in phase.values if self.nest.dependence[value] & axes]

    def body_cost(self, phase: Phase) -> int:
        return sum(cost(self.nest.body[value]) for value in self._varying(phase)) + len(phase.reductions)

    def _moving(self, access: Load | Store, axis: int | None) -> float:
        """An access's share of what its bundle costs."""
        nest, is_load = self.nest, isinstance(access, Load)
        if axis is None:
            return 1
        itemsize = dtype_of(access, nest.body).itemsize
        stride = abs(nest.accesses[access.access].strides[axis])
        is_shifted = any(axis in nest.dependence[shift] for shift in shifts_of(access))
        if not is_shifted and (stride in (0, itemsize) or nest.accesses[access.access].buffer is None):
            return _MEMORY_COST if stride else 1
        if any(nest.body[load] == access for load in self.staged(axis)[1]):
            return 3 * _MEMORY_COST + (PIECE_BYTES // itemsize).bit_length()
        if axis not in self._bundles:
            groups: list[Iterable[Load | Store]] = [nest.loads.values(), *(phase.stores for phase in self.phases)]
            found = (bundles(self.template, group, axis, self.target) for group in groups)
            self._bundles[axis] = {member: bundle for each in found for member, bundle in each.items()}
        size = len(self._bundles[axis][access].members)
        step = 0 if is_shifted else period(stride, itemsize, self.target)
        if step and (is_load or size == step):
            return _MEMORY_COST * step / size + step
        return _MEMORY_COST * self.lanes / size + size.bit_length() - 1

    def is_scattered(self, axis: int) -> bool:
        return self._moving(self.nest.stores[0], axis) > _MEMORY_COST

    def _iteration(self, values: Iterable[int], phase: Phase | None, axis: int | None) -> float:
        """The cost of these values, and of a phase's ends, with lanes along this axis."""
        body = self.nest.body
        ops = [body[value] for value in values]
        total = sum(self._moving(op, axis) if isinstance(op, Load) else cost(op) for op in ops)
        if phase is None:
            return total
        stores = sum(self._moving(store, axis) for store in phase.stores)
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

    def _staged(self, axis: int) -> tuple[int, tuple[int, ...]]:
        """Another axis, and the loads that are contiguous along that one, but far apart along this."""
        nest, found = self.nest, dict[int, list[int]]()
        for index, op in () if nest.reductions or nest.serial else nest.loads.items():
            strides, itemsize = nest.accesses[op.access].strides, op.dtype.itemsize
            if abs(strides[axis]) >= 64 and itemsize in strides and not op.operands:
                found.setdefault(strides.index(itemsize), []).append(index)
        down = max(found, key=lambda other: len(found[other]), default=0)
        is_worth = nest.extents[down] >= PIECE_BYTES and 0 < len(found.get(down, ())) <= _MOST_STAGED
        return down, tuple(found[down]) if is_worth else ()

    def width(self, axis: int, phase: Phase) -> Width:
        nest, narrow = self.nest, self.lanes
        extent, body = nest.extents[axis], self.body_cost(phase)
        accesses: list[Load | Store] = [*nest.loads.values(), *phase.stores]
        moves = [self._moving(access, axis) for access in accesses]
        shuffles = sum(move for move in moves if move > _MEMORY_COST)
        is_across = axis < nest.rows
        is_once = body + shuffles > _LONGEST_REPEATED_BODY or (is_across and bool(phase.reductions))
        if phase.reductions and body <= 8:  # little else hides the latency of the accumulators
            chains = (8 if body <= 3 and is_across else 4) // min(
                len({nest.body[each].operands[0] for each in phase.reductions}), 4
            )
        elif nest.serial and self.transposes(axis):
            chains, narrow = 1, min(narrow, _TRANSPOSED_TILE)
        elif shuffles > body or body + shuffles > 300:
            chains = 1 if body + shuffles > 60 else 2
        elif shuffles < body / 4 and any(cost(nest.body[value]) >= _LONG_CHAIN for value in self._varying(phase)):
            chains = 4
        else:
            chains = self.target.vector_registers // 8
        chains = 1 << chains.bit_length() - 1
        if is_baked(nest, axis):
            covering = 1 << (extent - 1).bit_length()
            narrow = min(narrow, covering)
            if extent < covering <= 4 * narrow and not (covering == narrow and self.target.has("avx512f")):
                return Width(covering, covering, has_body=False, has_tail=False, used=extent)
        while chains > 1 and (narrow * chains > extent or (is_once and -extent % (narrow * chains) > extent / 4)):
            chains //= 2
        wide = narrow * chains
        if extent < narrow:
            return Width(narrow, narrow, has_body=False, has_tail=True)
        if is_baked(nest, axis) and extent % wide == 0:
            return Width(narrow, wide, has_body=True, has_tail=False)
        narrow = wide if is_once else narrow
        return Width(narrow, wide, has_body=not is_once, has_tail=True, backs_up=True, rereads=self.rereads)

    def inner_loop(self, phase: Phase, across: int | None) -> InnerLoop:
        axes, width = phase.axes, None
        if across is None and axes:
            last = self._lane_axis(phase)
            axes, width = (*(axis for axis in axes if axis != last), last), self.width(last, phase)
        reductions = [self.nest.reductions[index] for index in phase.reductions]
        sums = {op.reduction for op in reductions if op.dtype.kind == "f"}
        trips = SUM_BLOCK if "sum" in sums else _DOT_BLOCK if "dot" in sums else _UNBLOCKED
        if any(op.dtype != self.nest.body[op.operands[0]].dtype for op in reductions if op.reduction == "sum"):
            trips = min(trips, NARROW_BLOCK)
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
