"""The builtins that Python calls, and the search for the variant that a call fits.

In that search, null with no exception set means that a variant does not apply. A variant is retained while it is
tried and run, so other threads and callbacks are free to remove it.
"""

from typing import NoReturn

from nbgraph.backends.cpu.ir import Code, Pointer, Variable, Vector
from nbgraph.backends.cpu.native.cpython import List, Object, Objects, TableObject, Tuple, exception_is_set
from nbgraph.backends.cpu.native.execution import execute
from nbgraph.backends.cpu.native.matching import bindings_hold, matches
from nbgraph.backends.cpu.native.routines import Routine
from nbgraph.backends.cpu.native.structs import Integer, Link, Struct
from nbgraph.backends.cpu.native.tables import BindingRow, EntryRow, RecordingRow, VariantRow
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


@Routine
def _execute_with_prelude(code: Code, entry: EntryRow, variant: VariantRow, leaves: Objects) -> Object:
    arrays = variant.array_count
    numbers = Tuple.of(variant.prelude.call(leaves.after(arrays), variant.leaf_count - arrays))
    code.finish_if(numbers.is_null, code.null)
    outcome = Variable(code.null)
    with code.branch(numbers.is_exactly("tuple"), likely=True) as (applies, otherwise):
        with applies:
            inputs = Objects.on_stack(code, arrays + numbers.length)
            inputs.fill(leaves, arrays)
            inputs.after(arrays).fill(numbers.items, numbers.length)
            outcome.value = execute(code, entry, variant.recording, inputs, arrays + numbers.length)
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
                outcome.value = execute(code, entry, variant.recording, leaves, variant.leaf_count)
            with with_prelude:
                outcome.value = _execute_with_prelude(code, entry, variant, leaves)
    leaves.release(variant.leaf_count)
    return Object.of(outcome.value)


@Routine
def _try_others(code: Code, entry: EntryRow, tried: Object, call: Call) -> Object:
    """Walks a copy of the list: a prelude lets other threads reorder it, which must not hide a variant."""
    code.finish_if(exception_is_set(code), code.null)
    variants = Tuple.returned_by(code, "PyList_AsTuple", entry.variants)
    code.finish_if(variants.is_null, code.null)
    with code.loop(0, variants.length) as index:
        table = variants.items.item(index)
        with code.when(~table.equals(tried)):
            outcome = _try_variant(code, entry, table, call)
            with code.when(~outcome.is_null | exception_is_set(code)):
                _move_to_front(code, entry.variants, table)
                variants.release()
                code.finish(outcome)
    variants.release()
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
    """`Entry.run`, given a recording's table and then the inputs."""
    recording = TableObject.of(arguments.item(0)).holding(RecordingRow)
    return execute(code, table.holding(EntryRow), recording, arguments.after(1), positional - 1)
