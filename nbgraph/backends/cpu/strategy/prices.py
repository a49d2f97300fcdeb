"""What one turn of each of a nest's loops costs, in vector instructions, with its lanes along each axis."""

import functools
from collections.abc import Iterable

from nbgraph.backends.cpu.strategy.bundles import PIECE_BYTES, Bundle, bundles, dtype_of, period, shifts_of
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Load, Nest, Store, cost
from nbgraph.loops.phases import Phase, phases
from nbgraph.loops.reductions import REDUCTIONS
from nbgraph.loops.template import Template

MOST_KEPT = 4

_MEMORY_COST = 2
_MOST_STAGED = 3


def prices_of(nest: Nest, template: Template, lanes: int, target: Target) -> "Prices":
    """An extent has a say only by whether it fills a piece, so the nests of most batch sizes share theirs."""
    extents = tuple([min(extent, PIECE_BYTES) for extent in nest.extents])
    return _shared(template, extents, tuple([access.strides for access in nest.accesses]), nest.serial, lanes, target)


@functools.lru_cache(maxsize=256)
def _shared(
    template: Template,
    extents: tuple[int, ...],
    strides: tuple[tuple[int, ...], ...],
    serial: tuple[int, ...],
    lanes: int,
    target: Target,
) -> "Prices":
    return Prices(template.instance(extents, strides, serial), template, lanes, target)


class Prices:
    def __init__(self, nest: Nest, template: Template, lanes: int, target: Target) -> None:
        self._nest, self._template, self._lanes, self._target = nest, template, lanes, target
        self.phases = phases(nest)
        repeats_a_loop = len({phase.axes for phase in self.phases}) < len(self.phases)
        self.keeping_phases = phases(nest, MOST_KEPT) if repeats_a_loop else self.phases
        self._bundles: dict[int, dict[Load | Store, Bundle]] = {}
        self.body_cost, self.staged = functools.cache(self._body_cost), functools.cache(self._staged)
        self.turn, self.row = functools.cache(self._turn), functools.cache(self._row)
        self._moving = functools.cache(self._share)

    def varying(self, phase: Phase) -> list[int]:
        axes = frozenset(phase.axes or range(self._nest.rows))
        return [value for value in phase.values if self._nest.dependence[value] & axes]

    def searches(self, phase: Phase) -> bool:
        return any(REDUCTIONS[self._nest.reductions[index].reduction].finds_index for index in phase.reductions)

    def shuffling(self, accesses: Iterable[Load | Store], axis: int) -> float:
        """The cost of those accesses that are not of adjacent elements."""
        return sum(move for access in accesses if (move := self._moving(access, axis)) > _MEMORY_COST)

    def transposes(self, axis: int) -> bool:
        """Whether lanes along this axis take a cache line each, whose other elements another row needs."""
        return any(
            abs(strides[axis]) >= 64 and any(0 < abs(stride) < 64 for stride in strides[: self._nest.rows])
            for _, _, strides in self._nest.accesses
        )

    def _body_cost(self, phase: Phase) -> int:
        return sum(cost(self._nest.body[value]) for value in self.varying(phase)) + len(phase.reductions)

    def _turn(self, phase: Phase, axis: int | None) -> float:
        return self._values(self.varying(phase), axis) + self._ends(phase, axis)

    def _row(self, axis: int | None) -> float:
        """Of what a row does outside its loops."""
        nest, last = self._nest, self.phases[-1]
        once = (value for value, axes in enumerate(nest.dependence) if max(axes, default=-1) < nest.rows)
        return self._values(once, axis) + (0 if last.axes else self._ends(last, axis))

    def _values(self, values: Iterable[int], axis: int | None) -> float:
        ops = map(self._nest.body.__getitem__, values)
        return sum(self._moving(op, axis) if isinstance(op, Load) else cost(op) for op in ops)

    def _ends(self, phase: Phase, axis: int | None) -> float:
        return sum(self._moving(store, axis) for store in phase.stores) + len(phase.reductions)

    def _share(self, access: Load | Store, axis: int | None) -> float:
        """An access's share of what its bundle costs."""
        nest, is_load = self._nest, isinstance(access, Load)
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
            found = (bundles(self._template, group, axis, self._target) for group in groups)
            self._bundles[axis] = {member: bundle for each in found for member, bundle in each.items()}
        size = len(self._bundles[axis][access].members)
        step = 0 if is_shifted else period(stride, itemsize, self._target)
        if step and (is_load or size == step):
            return _MEMORY_COST * step / size + step
        return _MEMORY_COST * self._lanes / size + size.bit_length() - 1

    def _staged(self, axis: int) -> tuple[int, tuple[int, ...]]:
        """Another axis, and the loads that are contiguous along that one, but far apart along this."""
        nest, found = self._nest, dict[int, list[int]]()
        for index, op in () if nest.reductions or nest.serial else nest.loads.items():
            strides, itemsize = nest.accesses[op.access].strides, op.dtype.itemsize
            if abs(strides[axis]) >= 64 and itemsize in strides and not op.operands:
                found.setdefault(strides.index(itemsize), []).append(index)
        down = max(found, key=lambda other: len(found[other]), default=0)
        is_worth = nest.extents[down] >= PIECE_BYTES and 0 < len(found.get(down, ())) <= _MOST_STAGED
        return down, tuple(found[down]) if is_worth else ()
