"""The builtins that Python calls, and the search for the variant that a call fits.

In that search, null with no exception set means that a variant does not apply. A variant is retained while it is
tried and run, so other threads and callbacks are free to remove it.
"""

from typing import NoReturn

from nbgraph.backends.cpu.ir import Code, Pointer, Variable, Vector
from nbgraph.backends.cpu.native.cpython import Forwarder, List, Object, Objects, TableObject, Tuple, exception_is_set
from nbgraph.backends.cpu.native.execution import execute
from nbgraph.backends.cpu.native.matching import bindings_hold, matches
from nbgraph.backends.cpu.native.routines import Routine
from nbgraph.backends.cpu.native.structs import Integer, Link, Struct
from nbgraph.backends.cpu.native.tables import ApartRow, BindingRow, EntryRow, RecordingRow, VariantRow
from nbgraph.errors import InternalError


class Call(Struct):
    """Arguments as CPython's vectorcall passes them."""

    arguments = Link(Objects)
    positional = Integer()
    keywords = Link(Tuple)


def unusable_prelude(numbers: object) -> NoReturn:
    raise InternalError(f"a prelude must return a tuple or None, not {type(numbers).__name__}")


def _move_to_front(code: Code, variants: List, table: Object) -> None:
    items = variants.items
    with code.loop(1, variants.length) as place:
        with code.when(items.item(place).equals(table)):
            with code.loop(0, place) as moved:
                items[place - moved] = items.item(place - moved - 1)
            items[0] = table


def _execute_variant(
    code: Code, entry: EntryRow, variant: VariantRow, leaves: Objects, inputs: Objects, count: Vector
) -> Object:
    given = Variable(code.null)
    with code.when(variant.gives_results != 0):
        given.value = leaves.after(variant.input_count)
    return execute(code, entry, variant.recording, inputs, count, Objects(code, given.value.ir), variant.apart)


@Routine
def _execute_with_prelude(code: Code, entry: EntryRow, variant: VariantRow, leaves: Objects) -> Object:
    arrays = variant.array_count
    numbers = Tuple.of(variant.prelude.call(leaves.after(arrays), variant.input_count - arrays))
    code.finish_if(numbers.is_null, code.null)
    outcome = Variable(code.null)
    with code.branch(numbers.is_exactly("tuple"), likely=True) as (applies, otherwise):
        with applies:
            inputs = Objects.on_stack(code, arrays + numbers.length)
            inputs.fill(leaves, arrays)
            inputs.after(arrays).fill(numbers.items, numbers.length)
            outcome.value = _execute_variant(code, entry, variant, leaves, inputs, arrays + numbers.length)
        with otherwise:
            with code.when(~numbers.equals(Object.known(code, "None"))):
                Object.known(code, "unusable_prelude").call_with(numbers)
    numbers.release()
    return Object.of(outcome.value)


@Routine
def _try_variant(code: Code, entry: EntryRow, table: Object, call: Call) -> Object:
    variant = TableObject.of(table).holding(VariantRow)
    leaves, outcome = Objects.on_stack(code, variant.leaf_count), Variable(code.null)
    with code.when(matches(code, variant, call.arguments, call.positional, call.keywords, leaves), likely=True):
        with code.branch(variant.prelude.equals(Object.known(code, "None"))) as (plain, with_prelude):
            with plain:
                outcome.value = _execute_variant(code, entry, variant, leaves, leaves, variant.input_count)
            with with_prelude:
                outcome.value = _execute_with_prelude(code, entry, variant, leaves)
    leaves.release(variant.leaf_count)
    return Object.of(outcome.value)


@Routine
def _try_others(code: Code, entry: EntryRow, tried: Object, call: Call) -> Object:
    """Walks a copy of the list: a prelude lets other threads reorder it, which must not hide a variant."""
    code.finish_if(exception_is_set(code), code.null)
    count = entry.variants.length
    variants = Objects.on_stack(code, count)
    with code.loop(0, count) as index:
        variants[index] = entry.variants.items.item(index).retain()
    with code.loop(0, count) as index:
        table = variants.item(index)
        with code.when(~table.equals(tried)):
            outcome = _try_variant(code, entry, table, call)
            with code.when(~outcome.is_null | exception_is_set(code)):
                _move_to_front(code, entry.variants, table)
                variants.release(count)
                code.finish(outcome)
    variants.release(count)
    return Object.of(code.null)


@Routine
def _try_variants(code: Code, entry: EntryRow, call: Call) -> Object:
    bindings = entry.bindings.contents.retain()
    unchanged = bindings_hold(code, TableObject.of(bindings).holding(BindingRow))
    bindings.release()
    code.finish_if(~unchanged | (entry.variants.length == 0), code.null)
    first = entry.variants.items.item(0).retain()
    outcome: Variable[Pointer] = Variable(_try_variant(code, entry, first, call))
    with code.when(outcome.value.is_null, likely=False):
        outcome.value = _try_others(code, entry, first, call)
    first.release()
    return Object.of(outcome.value)


@Routine
def enter(code: Code, table: TableObject, arguments: Objects, positional: Vector, keywords: Tuple) -> Object:
    """`Entry.function`."""
    entry, call = table.holding(EntryRow), Call.of(code.stack_words(len(Call.fields)))
    call.arguments, call.positional, call.keywords = arguments, positional, keywords
    outcome = _try_variants(code, entry, call)
    code.finish_if(~outcome.is_null, outcome)
    code.finish_if(exception_is_set(code), code.null)
    return entry.miss.call(arguments, positional, keywords)


@Routine
def run(code: Code, table: TableObject, arguments: Objects, positional: Vector, keywords: Tuple) -> Object:
    """`Entry.run`, given a recording's table, a tuple of results or `None`, and then the inputs."""
    recording, results = TableObject.of(arguments.item(0)).holding(RecordingRow), Tuple.of(arguments.item(1))
    given = Variable(code.null)
    with code.when(results.is_exactly("tuple")):
        given.value = results.items
    entry, inputs, unguarded = table.holding(EntryRow), arguments.after(2), ApartRow.of(code.null)
    return execute(code, entry, recording, inputs, positional - 2, Objects(code, given.value.ir), unguarded)


@Routine
def forward(code: Code, forwarder: Forwarder, arguments: Objects, positional: Vector, keywords: Tuple) -> Object:
    """The vectorcall function of a `NativeCallable`. The target is retained, because the call may replace it."""
    with code.when(forwarder.target.is_null, likely=False):  # the garbage collector has cleared it
        code.finish(Object.known(code, "None").call(code.null, 0))
    target = forwarder.target.retain()
    outcome = target.call(arguments, positional, keywords)
    target.release()
    return outcome
