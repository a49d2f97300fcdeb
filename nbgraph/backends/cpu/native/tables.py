"""The records as native code reads them: the format of each table, and how it is filled."""

import enum
import itertools
import weakref
from collections.abc import Iterable, Iterator

from nbgraph.backends.cpu.ir import Pointer
from nbgraph.backends.cpu.native import records
from nbgraph.backends.cpu.native.cpython import Cell, DType, List, Object, Objects, Sized
from nbgraph.backends.cpu.native.recycling import block_bytes
from nbgraph.backends.cpu.native.structs import Integer, Link, Reference, Struct, Table
from nbgraph.errors import InternalError, OutOfMemoryError

MOST_THREADS = 256

Row = list[int | Table]


class Operation(enum.IntEnum):
    """Those below `HOST` run without the GIL, and a run of them is a *segment*."""

    KERNEL = enum.auto()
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
    function = Reference(Object)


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
    parts: Link["PatternRow"] = Link()  # of a dict, its keys and items in turn
    leaf = Integer()  # the place of an array or a value among the call's leaves


class VariantRow(Struct):
    """A call's *leaves* are its arrays and NumPy scalars, and then its numbers."""

    argument_count = Integer()
    arguments = Link(PatternRow)
    keyword_count = Integer()
    keywords = Link(PatternRow)
    array_count = Integer()
    leaf_count = Integer()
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
    latest_recording = Reference(Cell)
    latest_bases = Reference(Sized)  # a bytearray


def _step_row(step: records.KernelCall | records.HostCall, threads: int) -> Row:
    if isinstance(step, records.HostCall):
        return StepRow.row(operation=Operation.HOST, function=step.function)
    if step.grain < 1:
        raise InternalError(f"a kernel call has a grain of {step.grain}")
    chunks = -(-step.tasks // step.grain)
    return StepRow.row(
        operation=Operation.KERNEL,
        kernel=step.function,
        arguments=Table(step.arguments),
        tasks=step.tasks,
        grain=step.grain,
        chunks=chunks,
        threads=min(threads, chunks, MOST_THREADS),
    )


def _size(nbytes: int) -> int:
    if nbytes >= 2**62:
        raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes")
    return nbytes


def _result_row(result: records.Result) -> Row:
    layout = result.layout
    if layout.size and (layout.offset or layout.span() != (0, layout.nbytes)):
        raise InternalError(f"the layout of a result is not dense: {layout}")
    return ResultRow.row(
        dtype=layout.dtype,
        ndim=len(layout.shape),
        shape=Table(layout.shape),
        strides=Table(layout.strides),
        block_bytes=block_bytes(_size(layout.nbytes)),
        as_scalar=result.as_scalar,
    )


def _encode(recording: records.Recording) -> Table:
    returns = Returns.ASSEMBLED if callable(recording.returns) else Returns[recording.returns.upper()]
    if returns is Returns.SINGLE and len(recording.results) != 1:
        raise InternalError(f"a recording returns a single result, but has {len(recording.results)}")
    steps = [_step_row(step, recording.threads) for step in recording.steps]
    row = RecordingRow.row(
        source=recording,
        steps=Table(*steps, StepRow.row(operation=Operation.END)),
        arena_bytes=_size(recording.arena_bytes),
        held_count=len(recording.held),
        held=Table(map(id, recording.held)),
        result_count=len(recording.results),
        results=Table(*map(_result_row, recording.results)),
        returns=returns,
        assemble=recording.returns,
        releases_gil=recording.releases_gil,
    )
    return Table(row)


_recording_tables: weakref.WeakKeyDictionary[records.Recording, Table] = weakref.WeakKeyDictionary()


def recording_table(recording: records.Recording) -> Table:
    """Made once. It borrows everything from `recording`, which its user must keep alive."""
    table = _recording_tables.get(recording)
    return _recording_tables.setdefault(recording, _encode(recording)) if table is None else table


def _parts(pattern: records.Pattern) -> Iterable[records.Pattern]:
    if isinstance(pattern, records.DictPattern):
        return itertools.chain.from_iterable(zip(pattern.keys, pattern.items, strict=True))
    return pattern.items if isinstance(pattern, records.SequencePattern) else ()


def _count_arrays(patterns: Iterable[records.Pattern]) -> int:
    return sum(
        isinstance(pattern, records.ArrayPattern | records.ScalarPattern) + _count_arrays(_parts(pattern))
        for pattern in patterns
    )


def _pattern_row(pattern: records.Pattern, arrays: Iterator[int], numbers: Iterator[int]) -> Row:
    """`arrays` and `numbers` hand out places among the leaves."""
    match pattern:
        case records.ArrayPattern(kind, layout):
            axes = [
                AxisRow.row(extent=extent, stride=stride, stride_mask=-1 if extent > 1 and layout.size else 0)
                for extent, stride in zip(layout.shape, layout.strides, strict=True)
            ]
            return PatternRow.row(
                form=Form.ARRAY, type=kind, value=layout.dtype, count=len(axes), axes=Table(*axes), leaf=next(arrays)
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


def variant_table(variant: records.Variant) -> Table:
    signature = variant.signature
    array_count = _count_arrays(signature.arguments)
    arrays, numbers = itertools.count(), itertools.count(array_count)
    arguments = Table(*(_pattern_row(pattern, arrays, numbers) for pattern in signature.arguments))
    row = VariantRow.row(
        argument_count=len(signature.arguments),
        arguments=arguments,
        keyword_count=len(signature.keywords),
        keywords=Table(*(PatternRow.row(form=Form.STATIC, type=str, value=name) for name in signature.keywords)),
        array_count=array_count,
        leaf_count=next(numbers),
        prelude=variant.prelude,
        recording=recording_table(variant.recording),
    )
    return Table(row, source=variant)


def _binding_row(binding: records.Binding) -> Row:
    value = {} if binding.value is records.UNBOUND else {"value": binding.value}
    if isinstance(binding, records.CellBinding):
        return BindingRow.row(holder=binding.cell, **value)
    return BindingRow.row(holder=binding.namespace, name=binding.name, **value)


def bindings_table(bindings: tuple[records.Binding, ...]) -> Table:
    return Table(*map(_binding_row, bindings), BindingRow.row(), source=bindings)
