"""The records as native code reads them: the format of each table, and how it is filled."""

import enum
import functools
import itertools
import weakref
from collections.abc import Iterable, Iterator

from nbgraph.backends.cpu.ir import Pointer
from nbgraph.backends.cpu.ir.pointer import WORD
from nbgraph.backends.cpu.native import records
from nbgraph.backends.cpu.native.cpython import WRITEABLE, Cell, DType, List, Object, Objects, Sized
from nbgraph.backends.cpu.native.frames import Turns
from nbgraph.backends.cpu.native.recycling import block_bytes
from nbgraph.backends.cpu.native.structs import Integer, Link, Reference, Struct, Table
from nbgraph.errors import InternalError, OutOfMemoryError

MOST_THREADS = 256

Row = list[int | Table]


class Operation(enum.IntEnum):
    """Those below `HOST` run without the GIL, and a run of them is a *segment*."""

    KERNEL = enum.auto()
    JUMP = enum.auto()
    HOST = enum.auto()
    END = enum.auto()


class Returns(enum.IntEnum):
    SINGLE = enum.auto()
    TUPLE = enum.auto()
    ASSEMBLED = enum.auto()


class Form(enum.IntEnum):
    ARRAY = enum.auto()
    VALUE = enum.auto()  # a NumPy scalar or a number, for which the type says all
    STATIC = enum.auto()
    TUPLE = enum.auto()
    LIST = enum.auto()
    DICT = enum.auto()


class StepRow(Struct):
    operation = Integer()
    kernel = Link(Pointer)
    arguments = Link(Pointer)
    tasks = Integer()
    grain = Integer()
    chunks = Integer()
    threads = Integer()
    has_default_threads = Integer()
    function = Reference(Object)


class JumpRow(Struct):
    """It stands among the steps, so it is padded to their size."""

    operation = Integer()
    base = Integer()
    offset = Integer()
    if_zero = Integer()
    distance = Integer()
    work = Integer()


class ResultRow(Struct):
    dtype = Reference(DType)
    ndim = Integer()
    shape = Link(Pointer)
    strides = Link(Pointer)
    block_bytes = Integer()
    as_scalar = Integer()


class RecordingRow(Struct):
    source = Reference(Object)
    steps = Link(StepRow)
    arena_bytes = Integer()
    held_count = Integer()
    held = Link(Objects)
    result_count = Integer()
    results = Link(ResultRow)
    returns = Integer()
    assemble = Reference(Object)
    releases_gil = Integer()
    poll = Reference(Object)
    allocates = Integer()  # whether the results are dense, as they must be unless they are given


class AxisRow(Struct):
    extent = Integer()
    stride = Integer()
    stride_mask = Integer()  # zero where the stride does not matter


class PatternRow(Struct):
    form = Integer()
    type = Reference(Object)
    value = Reference(Object)  # of an array, its dtype
    count = Integer()
    axes = Link(AxisRow)
    flags = Integer()  # those that an array must have
    parts: Link["PatternRow"] = Link()  # of a dict, its keys and items in turn
    leaf = Integer()  # the place of an array or a value among the call's leaves


class RegionRow(Struct):
    base = Integer()
    low = Integer()
    high = Integer()
    is_of_these = Integer()
    is_of_those = Integer()


class ApartRow(Struct):
    count = Integer()  # 0 in the row that ends the table
    regions = Link(RegionRow)


class VariantRow(Struct):
    """A call's *leaves* are its input arrays and NumPy scalars, then its numbers, then the results that it gives."""

    argument_count = Integer()
    arguments = Link(PatternRow)
    keyword_count = Integer()
    keywords = Link(PatternRow)
    array_count = Integer()
    input_count = Integer()
    leaf_count = Integer()
    gives_results = Integer()
    apart = Link(ApartRow)  # or null
    prelude = Reference(Object)
    recording = Link(RecordingRow)


class BindingRow(Struct):
    holder = Reference(Object)  # a namespace or a cell; null in the row that ends the table
    name = Reference(Object)  # null for a cell
    value = Reference(Object)  # null while unbound


class EntryRow(Struct):
    miss = Reference(Object)
    variants = Reference(List)
    bindings = Reference(Cell)
    idle_arenas = Reference(List)
    grow_arena = Reference(Object)
    turns = Link(Turns)  # or null
    latest_recording = Reference(Cell)
    latest_bases = Reference(Sized)  # a bytearray of words: how many bases there are, and then those


def step_threads(step: records.KernelCall, threads: int) -> int:
    return min(threads, -(-step.tasks // step.grain), MOST_THREADS)


def _steps_table(recording: records.Recording) -> Table:
    """Kernels' rows are spelled out, and their arguments share a table, because a recording may have thousands."""
    arguments = Table(*(step.arguments for step in recording.steps if isinstance(step, records.KernelCall)))
    address, kernel, is_default = arguments.address, int(Operation.KERNEL), int(recording.has_default_threads)
    words: Row = []
    for step in recording.steps:
        if isinstance(step, records.HostCall):
            words += StepRow.row(operation=Operation.HOST, function=step.function)
            continue
        if isinstance(step, records.Jump):
            row = int(Operation.JUMP), step.base, step.offset, int(step.if_zero), step.distance, 1 + int(step.work)
            words += *row, *[0] * (len(StepRow.fields) - len(JumpRow.fields))
            continue
        if step.grain < 1:
            raise InternalError(f"a kernel call has a grain of {step.grain}")
        chunks, threads = -(-step.tasks // step.grain), step_threads(step, recording.threads)
        words += kernel, step.function, address, step.tasks, step.grain, chunks, threads, is_default, 0
        address += WORD * len(step.arguments)
    return Table(words, StepRow.row(operation=Operation.END), source=arguments)


def _size(nbytes: int) -> int:
    if nbytes >= 2**62:
        raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes")
    return nbytes


def _is_dense(result: records.Result) -> bool:
    layout = result.layout
    return not layout.size or (not layout.offset and layout.span() == (0, layout.nbytes))


def _result_row(result: records.Result) -> Row:
    layout = result.layout
    return ResultRow.row(
        dtype=layout.dtype,
        ndim=len(layout.shape),
        shape=Table(layout.shape),
        strides=Table(layout.strides),
        block_bytes=block_bytes(_size(layout.nbytes)),
        as_scalar=bool(result.as_scalar),
    )


def _encode(recording: records.Recording) -> Table:
    returns = Returns.ASSEMBLED if callable(recording.returns) else Returns[recording.returns.upper()]
    if returns is Returns.SINGLE and len(recording.results) != 1:
        raise InternalError(f"a recording returns a single result, but has {len(recording.results)}")
    row = RecordingRow.row(
        source=recording,
        steps=_steps_table(recording),
        arena_bytes=_size(recording.arena_bytes),
        held_count=len(recording.held),
        held=Table(map(id, recording.held)),
        result_count=len(recording.results),
        results=Table(*map(_result_row, recording.results)),
        returns=returns,
        assemble=recording.returns,
        poll=recording.poll,
        releases_gil=bool(recording.releases_gil),
        allocates=all(map(_is_dense, recording.results)),
    )
    return Table(row)


_recording_tables: weakref.WeakKeyDictionary[records.Recording, Table] = weakref.WeakKeyDictionary()


def recording_table(recording: records.Recording, *, allocates: bool) -> Table:
    """Made once. It borrows everything from `recording`, which its user must keep alive."""
    table = _recording_tables.get(recording)
    if table is None:
        table = _recording_tables.setdefault(recording, _encode(recording))
    if allocates and not table[RecordingRow.allocates.offset // WORD]:
        layout = next(itertools.filterfalse(_is_dense, recording.results)).layout
        raise InternalError(f"the layout of a result is not dense: {layout}")
    return table


def _parts(pattern: records.Pattern) -> Iterable[records.Pattern]:
    if isinstance(pattern, records.DictPattern):
        return itertools.chain.from_iterable(zip(pattern.keys, pattern.items, strict=True))
    return pattern.items if isinstance(pattern, records.SequencePattern) else ()


def _leaves(patterns: Iterable[records.Pattern]) -> Iterator[records.Pattern]:
    for pattern in patterns:
        if isinstance(pattern, records.SequencePattern | records.DictPattern):
            yield from _leaves(pattern.items)
        elif not isinstance(pattern, records.StaticPattern):
            yield pattern


@functools.lru_cache(maxsize=256)
def _axes_table(shape: tuple[int, ...], strides: tuple[int, ...]) -> Table:
    """Most arguments are alike in all variants of a function, which share these."""
    masks = [-1 if extent > 1 and 0 not in shape else 0 for extent in shape]
    return Table(*zip(shape, strides, masks, strict=True))


def _pattern_row(pattern: records.Pattern, arrays: Iterator[int], numbers: Iterator[int]) -> Row:
    """`arrays` and `numbers` hand out places among the leaves."""
    match pattern:
        case records.ArrayPattern(kind, layout, writeable):
            return PatternRow.row(
                form=Form.ARRAY,
                type=kind,
                value=layout.dtype,
                count=len(layout.shape),
                axes=_axes_table(layout.shape, layout.strides),
                flags=WRITEABLE if writeable else 0,
                leaf=next(arrays),
            )
        case records.ScalarPattern(kind):
            return PatternRow.row(form=Form.VALUE, type=kind, leaf=next(arrays))
        case records.NumberPattern(kind):
            return PatternRow.row(form=Form.VALUE, type=kind, leaf=next(numbers))
        case records.StaticPattern(kind, value):
            return PatternRow.row(form=Form.STATIC, type=kind, value=value)
        case records.DictPattern():
            form, kind = Form.DICT, dict
        case records.SequencePattern(kind):
            if not issubclass(kind, list | tuple):
                raise InternalError(f"a sequence pattern has the type {kind.__name__}")
            form = Form.LIST if issubclass(kind, list) else Form.TUPLE
    parts = Table(*(_pattern_row(part, arrays, numbers) for part in _parts(pattern)))
    return PatternRow.row(form=form, type=kind, count=len(pattern.items), parts=parts)


def _apart_table(conditions: Iterable[records.Apart]) -> Table | int:
    rows = []
    for condition in conditions:
        these, those = (dict.fromkeys(x for x in side if x.low < x.high) for side in condition)
        if any(region.base < 1 for region in these | those):
            raise InternalError("a region must lie in an input, a held array or a given result")
        if these and those:
            regions = [(x.base, x.low, x.high, int(x in these), int(x in those)) for x in these | those]
            rows.append(ApartRow.row(count=len(regions), regions=Table(*regions)))
    return Table(*rows, ApartRow.row()) if rows else 0


def variant_table(variant: records.Variant) -> Table:
    signature = variant.signature
    leaves = list(_leaves(signature.arguments))
    matched = [leaf for leaf in leaves if not isinstance(leaf, records.NumberPattern)]
    given = len(variant.recording.results) if variant.gives_results else 0
    array_count, input_count = len(matched) - given, len(leaves) - given
    if array_count < 0 or not all(isinstance(leaf, records.ArrayPattern) for leaf in matched[array_count:]):
        raise InternalError(f"a variant gives {given} results, but its signature does not end with as many arrays")
    arrays, numbers = itertools.chain(range(array_count), itertools.count(input_count)), itertools.count(array_count)
    arguments = Table(*(_pattern_row(pattern, arrays, numbers) for pattern in signature.arguments))
    row = VariantRow.row(
        argument_count=len(signature.arguments),
        arguments=arguments,
        keyword_count=len(signature.keywords),
        keywords=Table(*(PatternRow.row(form=Form.STATIC, type=str, value=name) for name in signature.keywords)),
        array_count=array_count,
        input_count=input_count,
        leaf_count=len(leaves),
        gives_results=bool(variant.gives_results),
        apart=_apart_table(variant.apart),
        prelude=variant.prelude,
        recording=recording_table(variant.recording, allocates=not variant.gives_results),
    )
    return Table(row, source=variant)


def _binding_row(binding: records.Binding) -> Row:
    value = {} if binding.value is records.UNBOUND else {"value": binding.value}
    if isinstance(binding, records.CellBinding):
        return BindingRow.row(holder=binding.cell, **value)
    return BindingRow.row(holder=binding.namespace, name=binding.name, **value)


def bindings_table(bindings: tuple[records.Binding, ...]) -> Table:
    return Table(*map(_binding_row, bindings), BindingRow.row(), source=bindings)
