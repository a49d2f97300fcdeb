"""What a nest costs with its lanes along each axis."""

from collections import Counter
from collections.abc import Iterable

from nbgraph.backends.cpu.strategy.bundles import PIECE_BYTES, Bundle, bundles, dtype_of, period, shifts_of
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Load, Nest, Store, cost
from nbgraph.loops.phases import Phase, phases
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.template import Template

_LOOP_COST = 6
_FOLDING_LANES_COST = 12
_MEMORY_COST = 2
_MOST_STAGED = 3


class Model:
    """Estimates, in vector instructions."""

    def __init__(self, nest: Nest, template: Template, rereads: bool, target: Target) -> None:
        self.nest, self.template, self.target, self.phases = nest, template, target, phases(nest)
        self.rereads = rereads  # whether a load may touch memory that a store does
        self._stagings: dict[int, tuple[int, tuple[int, ...]]] = {}
        self._bundles: dict[int, dict[Load | Store, Bundle]] = {}
        weights: Counter[int] = Counter()
        for op, axes in zip(nest.body, nest.dependence, strict=True):
            if op.dtype.kind != "b":
                weights[op.dtype.itemsize] += cost(op) * nest.volume(axes)
        itemsize = max(weights, key=lambda size: (weights[size], size), default=1)
        self.lanes = min(target.vector_bytes // itemsize, 64 if target.has("avx512bw") else 32)

    def varying(self, phase: Phase) -> list[int]:
        axes = frozenset(phase.axes or range(self.nest.rows))
        return [value for value in phase.values if self.nest.dependence[value] & axes]

    def body_cost(self, phase: Phase) -> int:
        return sum(cost(self.nest.body[value]) for value in self.varying(phase)) + len(phase.reductions)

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

    def shuffling(self, accesses: Iterable[Load | Store], axis: int) -> float:
        """The cost of those accesses that are not of adjacent elements."""
        return sum(move for access in accesses if (move := self._moving(access, axis)) > _MEMORY_COST)

    def searches(self, phase: Phase) -> bool:
        return any(REDUCTIONS[self.nest.reductions[index].reduction].finds_index for index in phase.reductions)

    def iteration(self, values: Iterable[int], phase: Phase | None, axis: int | None) -> float:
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
        iteration = self.iteration(self.varying(phase), phase, axis)
        return self._vectorised(self.nest.volume(phase.axes), axis, iteration)

    def lane_axis(self, phase: Phase) -> int:
        """A search must meet its elements in order, so it keeps the order of its axes."""
        if self.searches(phase):
            return phase.axes[-1]
        return min(reversed(phase.axes), key=lambda axis: self._along(phase, axis))

    def instructions(self, across: int | None) -> float:
        nest, loops = self.nest, [phase for phase in self.phases if phase.axes]
        once = (value for value, axes in enumerate(nest.dependence) if max(axes, default=-1) < nest.rows)
        row: float = self.iteration(once, None if self.phases[-1].axes else self.phases[-1], across)
        if across is None:
            row += sum(self._along(phase, self.lane_axis(phase)) for phase in loops)
            return nest.row_count * (row + _FOLDING_LANES_COST * len(nest.reductions))
        row += sum(nest.volume(phase.axes) * self.iteration(self.varying(phase), phase, across) for phase in loops)
        return self._vectorised(nest.row_count, across, row)

    def transposes(self, axis: int) -> bool:
        """Whether lanes along this axis take a cache line each, whose other elements another row needs."""
        return any(
            abs(access.strides[axis]) >= 64 and any(0 < abs(stride) < 64 for stride in access.strides[: self.nest.rows])
            for access in self.nest.accesses
        )

    def staged(self, axis: int) -> tuple[int, tuple[int, ...]]:
        """Another axis, and the loads that are contiguous along that one, but far apart along this."""
        if axis not in self._stagings:
            self._stagings[axis] = self._staged(axis)
        return self._stagings[axis]

    def _staged(self, axis: int) -> tuple[int, tuple[int, ...]]:
        nest, found = self.nest, dict[int, list[int]]()
        for index, op in () if nest.reductions or nest.serial else nest.loads.items():
            strides, itemsize = nest.accesses[op.access].strides, op.dtype.itemsize
            if abs(strides[axis]) >= 64 and itemsize in strides and not op.operands:
                found.setdefault(strides.index(itemsize), []).append(index)
        down = max(found, key=lambda other: len(found[other]), default=0)
        is_worth = nest.extents[down] >= PIECE_BYTES and 0 < len(found.get(down, ())) <= _MOST_STAGED
        return down, tuple(found[down]) if is_worth else ()
