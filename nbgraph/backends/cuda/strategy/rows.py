"""The teams and vectors of any nest.

Neighbouring threads go either *across* rows, which suits elementwise work and columns, or *along* each row. The
number of cache lines that a warp would touch decides.
"""

from collections.abc import Iterable

from nbgraph.backends.cuda.strategy.kernel import (
    BLOCK,
    WARP,
    WIDEST_ACCESS,
    Homes,
    InnerLoop,
    Launch,
    RowKernel,
    Target,
    Walk,
    parts,
    power_of_two,
)
from nbgraph.loops.nest import Nest
from nbgraph.loops.phases import Phase, phases
from nbgraph.loops.reductions import REDUCTIONS, SUM_BLOCK
from nbgraph.loops.template import Arguments, generalise

_CACHE_LINE = 128
_LARGEST_BLOCK = 1024
_SECTOR = 32
_LARGEST_BLOCK_ACROSS = 512  # in a larger one, a thread has only 64 registers
_MOST_TAKEN = 4
_MOST_LANES = 4
_USUAL_BYTES = 64
_MOST_HELD_BYTES = 128
"""Of a row, in one thread's registers."""

_MOST_WRITTEN_OUT = 320
"""Operations in one phase, over all the elements that a thread takes at a time. It bounds compile time."""


def row_launch(nest: Nest, homes: Homes, target: Target, is_aligned: bool) -> Launch:
    model = _Model(nest, homes, is_aligned)
    fastest = min(reversed(range(nest.rows)), key=model.traffic, default=None)
    axes = tuple(sorted(range(nest.rows), key=lambda axis: axis == fastest))
    is_along = bool(nest.reductions) and (fastest is None or model.traffic(None) <= model.traffic(fastest))
    volume, width, taken, team = nest.volume(axes), 1, 1, 1
    if is_along:
        team = model.team_along(volume, target)
        slots = max(min(BLOCK // team, power_of_two(volume)), parts(WARP, team))
    else:
        if volume * (model.neighbours if nest.reductions else 1) >= 2 * target.capacity:
            width = model.width(axes, model.phases)
        if nest.reductions:
            wanted = min(model.length // _MOST_TAKEN, target.capacity * width // volume)
            team = min(power_of_two(wanted), _LARGEST_BLOCK_ACROSS // model.neighbours)
        elif volume >= 2 * target.capacity:
            wanted = WIDEST_ACCESS * (2 if volume >= 16 * target.capacity else 1) // model.itemsize
            taken = max(min(wanted, 8, model.room(model.phases[0])) // width, 1)
        slots = min(max(BLOCK // team, model.neighbours), power_of_two(volume // width))
        slots = max(slots, parts(WARP, team))

    rows = model.walk(axes, width, (True,) * taken)
    loops = tuple(model.inner_loop(phase, team, width, is_along) for phase in model.phases)
    kernel = RowKernel(model.template, rows, loops, slots, team, is_along)
    return Launch(kernel, tuple(model.arguments), parts(volume // width, slots * taken))


class _Model:
    def __init__(self, nest: Nest, homes: Homes, is_aligned: bool) -> None:
        self.nest, self.homes, self.is_aligned, self.phases = nest, homes, is_aligned, phases(nest)
        self.arguments = Arguments()
        self.template = generalise(nest, homes, self.arguments)
        self.itemsizes = {load.access: load.dtype.itemsize for load in nest.loads.values()}
        self.itemsizes |= {store.access: nest.body[store.value].dtype.itemsize for store in nest.stores}
        self.shifted = {load.access for load in nest.loads.values() if load.operands}
        self.shifted |= {store.access for store in nest.stores if store.shift is not None}
        self.itemsize = max(self.itemsizes.values())
        self.neighbours = _SECTOR // max(self.itemsize, 4)  # the fewest that waste no part of a sector of memory
        self.is_read_again = sum(bool(phase.axes) for phase in self.phases) > 1
        self.longest = max(self.phases, key=lambda phase: nest.volume(phase.axes))
        self.length = nest.volume(self.longest.axes)

    def _gap(self, access: int, axis: int) -> int:
        """How much of the cache's bandwidth a thread takes, if its neighbour is one step away along this axis."""
        return min(max(abs(self.nest.accesses[access].strides[axis]), self.itemsizes[access]), _CACHE_LINE)

    def traffic(self, across: int | None) -> int:
        """For one row, with neighbouring threads across this axis, or along the row."""
        total = 0
        for access in self.itemsizes:
            inner = [axis for axis in self.nest.axes_of(access) if axis >= self.nest.rows]
            gaps = [self._gap(access, axis) for axis in (inner if across is None else [across])]
            total += self.nest.volume(inner) * min(gaps, default=WARP)
        return total

    def room(self, phase: Phase) -> int:
        """How many elements a thread may take at a time."""
        return max(_MOST_WRITTEN_OUT // len(phase.values or [0]), 1)

    def _is_dense(self, access: int, axis: int) -> bool:
        """A shift may part neighbours, and says nothing of their alignment."""
        return access not in self.shifted and self.nest.accesses[access].strides[axis] == self.itemsizes[access]

    def _is_wide(self, access: int, axis: int, width: int) -> bool:
        found, size = self.nest.accesses[access], width * self.itemsizes[access]
        assert found.buffer is not None
        steps = [self.homes[found.buffer][1] + found.offset, *found.strides[:axis], *found.strides[axis + 1 :]]
        return self._is_dense(access, axis) and not any(step % size for step in steps)

    def width(self, axes: tuple[int, ...], among: Iterable[Phase]) -> int:
        """The most neighbours along the last axis that are worth moving together."""
        if not (axes and self.is_aligned):
            return 1
        axis, room = axes[-1], min(map(self.room, among))
        dense = [access for access in self.itemsizes if self._is_dense(access, axis)]
        width = min(WIDEST_ACCESS // self.itemsize, _MOST_LANES)
        while width > 1:
            wide = sum(self._is_wide(access, axis, width) for access in dense)
            if width <= room and self.nest.extents[axis] % width == 0 and 2 * wide > len(dense):
                break
            width //= 2
        return width

    def _order(self, phase: Phase) -> tuple[int, ...]:
        """The densest axis goes last. But a search must meet its elements in order."""
        if any(REDUCTIONS[self.nest.reductions[index].reduction].finds_index for index in phase.reductions):
            return phase.axes
        return tuple(sorted(phase.axes, key=lambda axis: -sum(self._gap(access, axis) for access in self.itemsizes)))

    def team_along(self, rows: int, target: Target) -> int:
        """As few threads as hold the row comfortably, since each pays for the merging; more if the card has room."""
        vectors = self.length // self.width(self._order(self.longest), [self.longest])
        needed = parts(self.length, min(_USUAL_BYTES // self.itemsize, 16, self.room(self.longest)))
        needed = min(needed, _LARGEST_BLOCK if self.is_read_again else BLOCK)
        spare = min(target.capacity // rows, max(BLOCK, vectors // 4))
        return min(power_of_two(max(needed, spare, self.neighbours)), power_of_two(vectors), _LARGEST_BLOCK)

    def walk(self, axes: tuple[int, ...], width: int, may_overrun: tuple[bool, ...]) -> Walk:
        wide = tuple(access for access in self.itemsizes if width > 1 and self._is_wide(access, axes[-1], width))
        return Walk(axes, width, wide, self.arguments.add(self.nest.volume(axes) // width), may_overrun)

    def inner_loop(self, phase: Phase, team: int, rows: int, is_along: bool) -> InnerLoop:
        """A thread works on `rows` neighbouring rows at once."""
        axes = self._order(phase)
        width = self.width(axes, [phase]) if is_along else 1
        vectors, room = self.nest.volume(axes) // width, self.room(phase) // (width * rows)
        trips = parts(vectors, team)
        held = min(_MOST_HELD_BYTES // self.itemsize, SUM_BLOCK) // (width * rows)
        if trips <= max(min(room, held if self.is_read_again else _MOST_TAKEN), 1):
            may_overrun = tuple((trip + 1) * team > vectors for trip in range(trips))
            return InnerLoop(phase, self.walk(axes, width, may_overrun), repeats=False, is_long=False)
        taken = min(power_of_two(room // 2 + 1), _MOST_TAKEN)
        may_overrun = (False, *[vectors % (team * taken) != 0] * (taken - 1))
        return InnerLoop(phase, self.walk(axes, width, may_overrun), repeats=True, is_long=trips * width > SUM_BLOCK)
