"""One run of a recording: its arena, its results, the addresses of its bases, and what it returns."""

from typing import NoReturn

from nbgraph.backends.cpu.ir import BOOL, I32, Code, Pointer, Variable, Vector, maximum, select
from nbgraph.backends.cpu.ir.pointer import WORD
from nbgraph.backends.cpu.native.cpython import (
    WRITEABLE,
    Array,
    Object,
    Objects,
    Scalar,
    call_with_integer,
    exception_is,
    low_bits,
    new_tuple,
)
from nbgraph.backends.cpu.native.frames import end_turn, lease_arena, return_arena, take_turn
from nbgraph.backends.cpu.native.recycling import new_lease
from nbgraph.backends.cpu.native.replay import replay
from nbgraph.backends.cpu.native.routines import Flag, Routine
from nbgraph.backends.cpu.native.tables import ApartRow, EntryRow, RecordingRow, ResultRow, Returns
from nbgraph.errors import InternalError, OutOfMemoryError

_LOWEST = -(1 << 63)


def out_of_memory() -> NoReturn:
    raise OutOfMemoryError("cannot allocate a result")


def unusable_input(value: object) -> NoReturn:
    raise InternalError(f"an input must be an array, a NumPy scalar or a number, not {type(value).__name__}")


def unusable_region(base: int) -> NoReturn:
    raise InternalError(f"a region must lie in an input, a held array or a given result, not in base {base}")


def _new_array(code: Code, result: ResultRow, data: Pointer, flags: int) -> Object:
    """An array over `data`, or over memory of its own if that is null."""
    ndarray, dtype = Object.known(code, "ndarray"), result.dtype.retain()
    layout = result.ndim.astype(I32), result.shape, result.strides
    return Object.returned_by(
        code, "PyArray_NewFromDescr", ndarray, dtype, *layout, data, code.constant(flags, I32), code.null
    )


@Routine
def _new_result(code: Code, result: ResultRow) -> Object:
    with code.when(result.block_bytes == 0, likely=True):
        array = _new_array(code, result, code.null, 0)
        with code.when(array.is_null, likely=False):
            with code.when(exception_is(code, "MemoryError")):
                code.call("PyErr_Clear", None)
                Object.known(code, "out_of_memory").call(code.null, 0)
        code.finish(array)
    lease = new_lease(code, result.block_bytes)
    code.finish_if(lease.is_null, code.null)
    array = _new_array(code, result, lease.block.data, WRITEABLE)
    with code.when(array.is_null, likely=False):
        lease.release()
        code.finish(code.null)
    code.call("PyArray_SetBaseObject", I32, array, lease)  # takes over the lease, and cannot fail on a new array
    return array


@Routine
def _base_of(code: Code, owner: Object, spare_word: Pointer) -> Pointer:
    """Where kernels find a value. Only an integer is not held in their format, and is copied to `spare_word`."""
    array, scalar = Array.of(owner), Scalar.of(owner)
    with code.when(owner.is_exactly("ndarray"), likely=True):
        code.finish(array.data)
    code.finish_if(owner.is_exactly("float"), scalar.value)
    with code.when(owner.is_instance("int")):
        spare_word[0] = low_bits(owner)
        code.finish(spare_word)
    code.finish_if(owner.is_instance("generic"), scalar.value)
    with code.when(owner.is_instance("ndarray")):
        code.finish(array.data)
    return Object.known(code, "unusable_input").call_with(owner)


def _sort(code: Code, order: Pointer, keys: Pointer, count: Vector) -> None:
    """Shell's way, of positions by their keys."""
    gap = Variable(count)
    with code.forever() as passes:
        passes.leave_if(gap.value <= 1)
        gap.value = step = (gap.value + 1) // 3
        with code.loop(step, count) as index:
            moved, hole = order[index], Variable(index)
            with code.forever() as shifting:
                shifting.leave_if(hole.value < step)
                shifting.leave_if(keys[before := order[hole.value - step]] <= keys[moved])
                order[hole.value], hole.value = before, hole.value - step
            order[hole.value] = moved


@Routine
def _holds(code: Code, apart: ApartRow, owners: Objects, count: Vector) -> Flag:
    """One sweep up the addresses, so a thousand updated arrays do not take a million comparisons in each call."""
    no, lows, order = code.constant(False, BOOL), code.stack_words(apart.count), code.stack_words(apart.count)
    with code.loop(0, apart.count) as index:
        region = apart.regions.nth(index)
        with code.when(region.base >= count, likely=False):
            call_with_integer(code, Object.known(code, "unusable_region"), region.base)
            code.finish(no)
        base = _base_of(code, owners.item(region.base), code.stack_words(1))
        code.finish_if(base.is_null, no)
        lows[index], order[index] = base.address + region.low, index
    _sort(code, order, lows, apart.count)
    these_end, those_end = Variable(code.word(_LOWEST)), Variable(code.word(_LOWEST))
    with code.loop(0, apart.count) as index:
        region, low = apart.regions.nth(order[index]), lows[order[index]]
        of_these, of_those = region.is_of_these != 0, region.is_of_those != 0
        code.finish_if((of_these & (low < those_end.value)) | (of_those & (low < these_end.value)), no)
        for is_of, end in ((of_these, these_end), (of_those, those_end)):
            end.value = select(is_of, maximum(end.value, low + region.high - region.low), end.value)
    return code.constant(True, BOOL)


def _are_apart(code: Code, first: ApartRow, owners: Objects, count: Vector) -> Vector:
    """Only bases below `count` exist yet."""
    cursor: Variable[Pointer] = Variable(first)
    with code.forever() as checking:
        apart = ApartRow.of(cursor.value)
        checking.leave_if(apart.count == 0)
        checking.leave_if(~_holds(code, apart, owners, count))
        cursor.value = apart.nth(1)
    return ApartRow.of(cursor.value).count == 0


def _remember(code: Code, entry: EntryRow, recording: RecordingRow, bases: Pointer, count: Vector) -> None:
    """Note this run as the entry's latest, or fail the call.

    The recording goes last, because dropping the one before may run any code.
    """
    nbytes = (1 + count) * WORD
    with code.when(entry.latest_bases.length < nbytes, likely=False):
        code.finish_if(code.call("PyByteArray_Resize", I32, entry.latest_bases, nbytes) != 0, code.null)
    latest: Pointer = code.call("PyByteArray_AsString", Pointer, entry.latest_bases)
    latest[0] = count
    with code.loop(0, count) as index:
        latest[1 + index] = bases[index]
    with code.when(~entry.latest_recording.contents.equals(recording.source), likely=False):
        code.call("PyCell_Set", I32, entry.latest_recording, recording.source)


@Routine
def _compute(
    code: Code, entry: EntryRow, recording: RecordingRow, owners: Objects, count: Vector, allocated: Vector
) -> Object:
    bases, spare_words = code.stack_words(count), code.stack_words(count)
    with code.loop(0, count) as index:
        base = _base_of(code, owners.item(index), spare_words + index * WORD)
        code.finish_if(base.is_null, code.null)
        bases[index] = base
    _remember(code, entry, recording, bases, count)
    code.finish_if(~replay(code, recording, bases, owners, count), code.null)

    results = owners.after(count - recording.result_count)
    with code.loop(0, allocated) as index:
        with code.when(recording.results.nth(index).as_scalar != 0):
            results[index] = Object.returned_by(code, "PyArray_Return", results.item(index))
            code.finish_if(results.item(index).is_null, code.null)
    with code.when(recording.returns == Returns.SINGLE):
        code.finish(results.item(0).retain())
    with code.when(recording.returns == Returns.TUPLE):
        code.finish(new_tuple(code, results, recording.result_count))
    owners_tuple = new_tuple(code, owners, count)
    code.finish_if(owners_tuple.is_null, code.null)
    assembled = recording.assemble.call_with(owners_tuple)
    owners_tuple.release()
    return assembled


def _compute_in_arena(
    code: Code, entry: EntryRow, recording: RecordingRow, owners: Objects, count: Vector, missing: Vector
) -> Object:
    """`owners` lacks the arena, and the `missing` results at its end."""
    outcome = Variable(code.null)
    arena = lease_arena(code, entry.idle_arenas, entry.grow_arena, recording.arena_bytes)
    with code.when(~arena.is_null, likely=True):
        owners[0] = arena
        results, allocated = owners.after(count - missing), Variable(code.word(0))
        with code.forever() as allocating:
            index = allocated.value
            allocating.leave_if(index == missing)
            results[index] = _new_result(code, recording.results.nth(index))
            allocating.leave_if(results.item(index).is_null)
            allocated.value = index + 1
        with code.when(allocated.value == missing, likely=True):
            outcome.value = _compute(code, entry, recording, owners, count, missing)
        results.release(allocated.value)
        return_arena(code, entry.idle_arenas, arena)
    return Object.of(outcome.value)


@Routine
def execute(
    code: Code,
    entry: EntryRow,
    recording: RecordingRow,
    inputs: Objects,
    input_count: Vector,
    given: Objects,
    apart: ApartRow,
) -> Object:
    """The caller keeps the recording, the inputs and the `given` results alive. Those and `apart` may be null.

    If two regions meet, nothing happens, and the answer is null with no exception set.
    """
    count = 1 + input_count + recording.held_count + recording.result_count
    owners, missing = Objects.on_stack(code, count), Variable(recording.result_count)
    owners.after(1).fill(inputs, input_count)
    owners.after(1 + input_count).fill(recording.held, recording.held_count)
    with code.when(~given.is_null):
        owners.after(count - recording.result_count).fill(given, recording.result_count)
        missing.value = code.word(0)
    with code.when(~apart.is_null):
        code.finish_if(~_are_apart(code, apart, owners, count - missing.value), code.null)
    turns = entry.turns
    with code.when(~turns.is_null):
        code.finish_if(~take_turn(code, turns), code.null)
    outcome = _compute_in_arena(code, entry, recording, owners, count, missing.value)
    with code.when(~turns.is_null):
        end_turn(code, turns)
    return outcome
