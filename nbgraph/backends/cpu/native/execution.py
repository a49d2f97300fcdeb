"""One run of a recording: its arena, its results, the addresses of its bases, and what it returns."""

from typing import NoReturn

from nbgraph.backends.cpu.ir import I32, Code, Pointer, Variable, Vector
from nbgraph.backends.cpu.ir.pointer import WORD
from nbgraph.backends.cpu.native.cpython import Array, Object, Objects, Scalar, exception_is, low_bits, new_tuple
from nbgraph.backends.cpu.native.frames import lease_arena, return_arena
from nbgraph.backends.cpu.native.recycling import new_lease
from nbgraph.backends.cpu.native.replay import replay
from nbgraph.backends.cpu.native.routines import Routine
from nbgraph.backends.cpu.native.tables import EntryRow, RecordingRow, ResultRow, Returns
from nbgraph.errors import InternalError, OutOfMemoryError

_WRITEABLE = 0x400  # NPY_ARRAY_WRITEABLE


def out_of_memory() -> NoReturn:
    raise OutOfMemoryError("cannot allocate a result")


def unusable_input(value: object) -> NoReturn:
    raise InternalError(f"an input must be an array, a NumPy scalar or a number, not {type(value).__name__}")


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
    array = _new_array(code, result, lease.block.data, _WRITEABLE)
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


def _remember(code: Code, entry: EntryRow, recording: RecordingRow, bases: Pointer, count: Vector) -> None:
    """Note this run as the entry's latest, or fail the call.

    The recording goes last, because dropping the one before may run any code.
    """
    with code.when(entry.latest_bases.length != count * WORD, likely=False):
        code.finish_if(code.call("PyByteArray_Resize", I32, entry.latest_bases, count * WORD) != 0, code.null)
    latest: Pointer = code.call("PyByteArray_AsString", Pointer, entry.latest_bases)
    with code.loop(0, count) as index:
        latest[index] = bases[index]
    with code.when(~entry.latest_recording.contents.equals(recording.source), likely=False):
        code.call("PyCell_Set", I32, entry.latest_recording, recording.source)


@Routine
def _compute(code: Code, entry: EntryRow, recording: RecordingRow, owners: Objects, count: Vector) -> Object:
    bases, spare_words = code.stack_words(count), code.stack_words(count)
    with code.loop(0, count) as index:
        base = _base_of(code, owners.item(index), spare_words + index * WORD)
        code.finish_if(base.is_null, code.null)
        bases[index] = base
    _remember(code, entry, recording, bases, count)
    code.finish_if(~replay(code, recording, bases, owners, count), code.null)

    results = owners.after(count - recording.result_count)
    with code.loop(0, recording.result_count) as index:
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


@Routine
def execute(code: Code, entry: EntryRow, recording: RecordingRow, inputs: Objects, input_count: Vector) -> Object:
    """The caller keeps the recording and the inputs alive."""
    arena = lease_arena(code, entry.idle_arenas, entry.grow_arena, recording.arena_bytes)
    code.finish_if(arena.is_null, code.null)
    count = 1 + input_count + recording.held_count + recording.result_count
    owners = Objects.on_stack(code, count)
    owners[0] = arena
    owners.after(1).fill(inputs, input_count)
    owners.after(1 + input_count).fill(recording.held, recording.held_count)
    results = owners.after(count - recording.result_count)

    allocated, outcome = Variable(code.word(0)), Variable(code.null)
    with code.forever() as allocating:
        index = allocated.value
        allocating.leave_if(index == recording.result_count)
        results[index] = _new_result(code, recording.results.nth(index))
        allocating.leave_if(results.item(index).is_null)
        allocated.value = index + 1
    with code.when(allocated.value == recording.result_count, likely=True):
        outcome.value = _compute(code, entry, recording, owners, count)
    results.release(allocated.value)
    return_arena(code, entry.idle_arenas, arena)
    return Object.of(outcome.value)
