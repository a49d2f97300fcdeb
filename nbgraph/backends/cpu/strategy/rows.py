"""The lanes and tiles of any nest.

Lanes run either *across* rows, which suits elementwise work, columns and short reductions, or *along* the inner axis
of each phase, one row at a time. A count of instructions decides.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from nbgraph.backends.cpu.strategy.bundles import PIECE_BYTES, dtype_of, shifts_of
from nbgraph.backends.cpu.strategy.kernel import (
    BAND,
    BANDED_COLUMNS,
    KEPT_BYTES,
    STAGED_LENGTH,
    TASK_WORK,
    InnerLoop,
    Launch,
    RowKernel,
    Width,
    staged_lines,
)
from nbgraph.backends.cpu.strategy.model import Model
from nbgraph.backends.cpu.strategy.prices import MOST_KEPT
from nbgraph.backends.cpu.strategy.tasks import even_part, tiled
from nbgraph.backends.cpu.strategy.widths import MOST_LINES, inner_loop, width_of
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Load, Nest, Store
from nbgraph.loops.phases import Phase
from nbgraph.loops.template import Arguments, Template, Word, generalise

_PAIRED_LINE_BYTES = 4096  # a few such lines fill the first cache
_BANDED_BYTES, _BANDED_LINE_BYTES = 4 << 20, 2048


class _Form(NamedTuple):
    """What decides a row kernel, apart from the extents. It has no address, so the turns of a loop share one."""

    template: Template
    strides: tuple[tuple[int, ...], ...]
    serial: tuple[int, ...]
    carried: tuple[tuple[int, int], ...]
    may_pair: bool
    rereads: bool
    target: Target

    def model(self, extents: tuple[int, ...]) -> Model:
        nest = self.template.instance(extents, self.strides, self.serial)
        return Model(nest, self.template, self.rereads, self.target)


class _Lanes(NamedTuple):
    across: int | None
    width: Width | None
    loops: tuple[InnerLoop, ...]
    is_paired: bool


def row_launch(nest: Nest, homes: Sequence[tuple[int, int]], target: Target) -> Launch:
    arguments = Arguments()
    template = generalise(nest, homes, arguments)
    strides = tuple([access.strides for access in nest.accesses])
    rereads = _rereads(nest, homes)
    may_pair = not rereads and _shares_long_lines(nest)
    form = _Form(template, strides, nest.serial, nest.carried(), may_pair, rereads, target)
    launch = _launch(form, nest.extents, len(arguments))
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


def _shares_long_lines(nest: Nest) -> bool:
    """Whether it is a stencil, each of whose rows reads a long line that the next row reads too."""
    if nest.rows < 2 or nest.reductions or nest.rows < len(nest.extents) or nest.serial:
        return False
    lines = {
        access
        for op in nest.loads.values()
        if (access := nest.accesses[op.access]).buffer is not None
        and access.strides[-1] == op.dtype.itemsize
        and access.strides[-2] >= nest.extents[-1] * op.dtype.itemsize >= _PAIRED_LINE_BYTES
    }
    is_shared = any(line._replace(offset=line.offset + line.strides[-2]) in lines for line in lines)
    return is_shared and not any(map(shifts_of, nest.stores))


def _gains_by_bands(nest: Nest, loops: Sequence[InnerLoop], across: int, width: Width) -> bool:
    """Whether the nest only reduces the long lines of a large operand, which one walk for each vector would scatter."""
    first, *others = [loop.phase for loop in loops]
    if len(others) != 1 or others[0].axes or len(first.axes) != 1 or first.stores or len(first.reductions) > MOST_KEPT:
        return False
    if width.has_body or not width.backs_up or nest.extents[first.axes[0]] <= 2 * BAND:
        return False
    return any(
        nest.accesses[op.access].strides[across] == op.dtype.itemsize >= 4
        and nest.extents[across] * op.dtype.itemsize >= _BANDED_LINE_BYTES
        and nest.volume(nest.axes_of(op.access)) * op.dtype.itemsize >= _BANDED_BYTES
        for op in nest.loads.values()
    )


def _lanes(form: _Form, model: Model, judge: Model) -> _Lanes:
    """Where the lanes lie and how the loops run. The axis is the one that costs `judge` the fewest instructions."""
    nest = model.nest
    candidates: list[int | None] = [axis for axis in reversed(range(nest.rows)) if axis not in nest.serial]
    candidates += [None] * bool(nest.reductions or (nest.serial and not form.carried) or not candidates)
    across = min(candidates, key=judge.instructions)
    hottest = max(model.prices.phases, key=lambda phase: nest.volume(phase.axes) * model.prices.body_cost(phase))
    width, is_paired = None if across is None else width_of(model, across, hottest), False
    if form.may_pair and across == nest.rows - 1 and width and width.has_body and not model.prices.staged(across)[1]:
        width, is_paired = width._replace(wide=max(width.wide // 2, width.narrow)), True  # the other row hides latency

    def fits(phase: Phase) -> bool:
        if len(phase.axes) != 1:
            return False
        elements = nest.volume(phase.axes) * (width.wide if width else 1) + model.lanes
        return all(elements * nest.body[value].dtype.itemsize <= KEPT_BYTES for value in phase.recalled)

    keeping = model.prices.keeping_phases
    chosen = keeping if all(fits(phase) for phase in keeping if phase.recalled) else model.prices.phases
    return _Lanes(across, width, tuple(inner_loop(model, phase, across) for phase in chosen), is_paired)


@functools.lru_cache(maxsize=256)
def _loose_lanes(form: _Form, inner: tuple[int, ...]) -> _Lanes:
    """For any number of rows. Their axis is chosen as if all open extents were long, so the strides alone decide."""

    def opened(extents: Sequence[Word], long: int) -> tuple[int, ...]:
        return tuple([extent if isinstance(extent, int) else long for extent in extents])

    template = form.template
    model = form.model(opened(template.extents[: template.rows], 4 * form.target.vector_bytes) + inner)
    return _lanes(form, model, form.model(opened(template.extents, 4 * model.lanes)))


@functools.lru_cache(maxsize=1024)
def _launch(form: _Form, extents: tuple[int, ...], given: int) -> Launch:
    """With only the arguments after the `given` ones of the template."""
    model, carried = form.model(extents), form.carried
    nest = model.nest
    lanes = _loose_lanes(form, extents[nest.rows :]) if nest.is_loose else _lanes(form, model, model)
    across, width, loops, is_paired = lanes
    work = model.instructions(across) * form.target.vector_bytes / 4
    is_banded = across is not None and width is not None and _gains_by_bands(nest, loops, across, width)
    sizes, least, staged = _task(model, across, width, work, is_banded=is_banded, is_paired=is_paired)
    walks_whole_rows = across is not None and nest.extents[across] > 4 * model.lanes
    if carried and (across is None or model.prices.shuffling(nest.stores, across) or not walks_whole_rows):
        sizes[nest.serial[0]] = sizes.pop(nest.serial[0])
    else:
        carried = ()

    arguments = Arguments([0] * given)
    tiles, tasks = tiled(nest, sizes, arguments, least)
    kernel = RowKernel(form.template, tiles, across, width, loops, staged, carried, is_banded, is_paired)
    return Launch(kernel, tuple(arguments[given:]), tasks, work)


def _task(
    model: Model, across: int | None, width: Width | None, work: float, *, is_banded: bool, is_paired: bool
) -> tuple[dict[int, int], dict[int, int], tuple[int, ...]]:
    """Its size along each row axis, outermost first; the least that it may be there; and the loads that it stages."""
    nest = model.nest
    room = TASK_WORK * nest.row_count / work / nest.volume(nest.serial)
    sizes: dict[int, int] = {}
    least: dict[int, int] = {}  # so that no vector backs up into another task
    staged: tuple[int, ...] = ()
    if across is not None and width:
        down, staged = model.prices.staged(across) if width.backs_up else (0, ())
        most = STAGED_LENGTH if staged else BANDED_COLUMNS if is_banded else room
        most = min(most, MOST_LINES) if not (staged or is_banded) and model.prices.transposes(across) else most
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
            multiple = 2 if is_paired and axis == nest.rows - 2 else 1
            sizes = {axis: even_part(nest.extents[axis], room, multiple), **sizes}
            room /= sizes[axis]
    return sizes, least, staged
