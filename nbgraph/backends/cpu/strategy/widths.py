"""How many lanes a loop has, how it ends, and the blocks in which it reduces."""

from nbgraph.backends.cpu.strategy.bundles import dtype_of, shifts_of
from nbgraph.backends.cpu.strategy.kernel import InnerLoop, Width, any_extent
from nbgraph.backends.cpu.strategy.model import Model
from nbgraph.loops.narrowing import NARROW_BLOCK
from nbgraph.loops.nest import Load, Store, cost
from nbgraph.loops.phases import Phase
from nbgraph.loops.reductions import SUM_BLOCK
from nbgraph.loops.template import is_baked

MOST_LINES = 8
"""Cache lines at a power-of-two stride share a set, which holds no more than this."""

_LONGEST_REPEATED_BODY = 20  # a longer one is not emitted again for the tail, which would take longer to compile
_LONG_FUNCTION = 16  # the cost from which a function mostly waits for its own steps
_STREAMED_BYTES = 16 << 20  # such a result and its operands do not stay in the last cache anyway
_FEWEST_GATHERED = 4
_DOT_BLOCK = 256
_UNBLOCKED = 1 << 40
_LARGEST_UNROLLED_WINDOW = 200


def width_of(model: Model, axis: int, phase: Phase) -> Width:
    nest, extent, is_known = model.nest, model.nest.extents[axis], is_baked(model.nest, axis)
    accesses: list[Load | Store] = [*nest.loads.values(), *phase.stores]
    shuffles = model.prices.shuffling(accesses, axis)
    narrow, chains = model.lanes, _chains(model, axis, phase, accesses)
    if nest.serial and model.prices.transposes(axis):
        narrow, chains = min(narrow, MOST_LINES), 1
    if nest.is_loose and not is_known:
        return any_extent(narrow, narrow)
    if is_known:
        covering = 1 << (extent - 1).bit_length()
        narrow = min(narrow, covering)
        has_free_mask = covering == narrow and model.target.has("avx512f")
        if extent < covering <= 4 * narrow and not has_free_mask:
            return Width(covering, covering, has_body=False, has_tail=False, used=extent)
    if 4 <= extent < narrow and not _has_masks(model, accesses):
        narrow = 1 << extent.bit_length() - 1
    if extent < narrow:
        return Width(narrow, narrow, has_body=False, has_tail=True)

    is_long = model.prices.body_cost(phase) + shuffles > _LONGEST_REPEATED_BODY
    is_once = is_long or (axis < nest.rows and bool(phase.axes))
    wide = narrow * chains
    if is_once and any(axis in nest.dependence[shift] for access in accesses for shift in shifts_of(access)):
        narrow = min(narrow, _FEWEST_GATHERED)  # a gather pays for each lane, even for one that is repeated
    while wide > narrow and (wide > extent or (is_once and -extent % wide > extent / 4)):
        wide //= 2
    if is_known and extent % wide == 0:
        return Width(narrow, wide, has_body=True, has_tail=False)
    width = Width(wide if is_once else narrow, wide, not is_once, has_tail=True, backs_up=True, rereads=model.rereads)
    if nest.reductions or nest.serial or model.prices.staged(axis)[1] or any(map(shifts_of, accesses)):
        return width
    is_folded = narrow == model.lanes and _gains_by_folding(model, accesses, axis)
    return width._replace(streams=_streams(model), is_folded=is_folded)


def _chains(model: Model, axis: int, phase: Phase, accesses: list[Load | Store]) -> int:
    """How many registers of lanes run side by side, to hide each other's latency. A power of two."""
    nest, body = model.nest, model.prices.body_cost(phase)
    if phase.reductions and body <= 8:  # little else hides the latency of the accumulators
        most = 8 if body <= 3 and axis < nest.rows and not model.prices.searches(phase) else 4
        sources = len({nest.body[index].operands[0] for index in phase.reductions})
        return most >> min(sources - 1, 3).bit_length()
    shuffles = model.prices.shuffling(accesses, axis)
    if any(cost(nest.body[value]) >= _LONG_FUNCTION for value in model.prices.varying(phase)):
        return 1 if body > 1000 else 4 if body <= 500 and shuffles < body / 8 else 2  # spills cost less than waiting
    if body + shuffles > 300:
        return 1
    if shuffles and not nest.reductions:
        sizes = [dtype_of(access, nest.body).itemsize for access in accesses if model.prices.shuffling([access], axis)]
        is_narrow = 4 * max(sizes) * model.lanes <= model.target.vector_bytes  # four chains just fill a register
        if (is_narrow and not model.prices.transposes(axis)) or _gains_by_folding(model, accesses, axis):
            return 4
    if shuffles > body:
        return 1 if body + shuffles > 60 else 2
    return model.target.vector_registers // 8


def _has_masks(model: Model, accesses: list[Load | Store]) -> bool:
    """Without the instructions, a masked access takes a branch for each lane."""
    smallest = min((dtype_of(access, model.nest.body).itemsize for access in accesses), default=8)
    return model.target.has("avx" if smallest >= 4 else "avx512bw")


def _streams(model: Model) -> bool:
    nest = model.nest
    stored = nest.extents[0] * sum(dtype_of(store, nest.body).itemsize for store in nest.stores)
    return model.target.is_x86 and nest.rows == 1 and not model.rereads and stored >= _STREAMED_BYTES


def _gains_by_folding(model: Model, accesses: list[Load | Store], axis: int) -> bool:
    """Whether most accesses are of every second element of four bytes, in registers that have two halves."""
    steps = [(model.nest.accesses[x.access].strides[axis], dtype_of(x, model.nest.body).itemsize) for x in accesses]
    moving = [step for step in steps if step[0]]
    return model.target.vector_bytes == 32 and model.lanes == 8 and 2 * moving.count((8, 4)) > len(moving)


def inner_loop(model: Model, phase: Phase, across: int | None) -> InnerLoop:
    axes, width = phase.axes, None
    if across is None and axes:
        last = model.lane_axis(phase)
        axes, width = (*(axis for axis in axes if axis != last), last), width_of(model, last, phase)
    reductions = [model.nest.reductions[index] for index in phase.reductions]
    sums = {op.reduction for op in reductions if op.dtype.kind == "f"}
    trips = SUM_BLOCK if "sum" in sums else _DOT_BLOCK if "dot" in sums else _UNBLOCKED
    if any(op.dtype != model.nest.body[op.operands[0]].dtype for op in reductions if op.reduction == "sum"):
        trips = min(trips, NARROW_BLOCK)
    block = trips * (width.wide if width else 1)
    covered = 1
    while not width and covered < len(axes) and model.nest.volume(axes[-covered - 1 :]) <= block:
        covered += 1
    needs_blocks = bool(reductions) and (len(axes) > covered or model.nest.extents[axes[-1]] > block)
    window, iteration = axes[-covered:], model.prices.turn(phase, across)
    is_unrolled = (
        covered > 1
        and all(is_baked(model.nest, axis) for axis in window)
        and model.nest.volume(window) * iteration <= _LARGEST_UNROLLED_WINDOW
    )
    return InnerLoop(phase, axes, width, block if needs_blocks else 0, covered, is_unrolled)
