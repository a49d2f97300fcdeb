"""What a traced function returned, as outputs of its graph and a way to rebuild the rest on each call.

Results share memory as NumPy's would. One that is alone in its cell is made natively. The others are views: of an
argument, of a cell that is computed whole, or of a plain array.
"""

import dataclasses
import enum
import operator
import types
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, cast

import numpy as np

from nbgraph.backends.cpu.native import Owners, Recording, Result
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import LayoutError, UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.tracing.captures import Memory, owner_of, place_in, snapshot_of
from nbgraph.frontend.tracing.cells import ArgumentCell
from nbgraph.frontend.tracing.made.proxy import Proxy, promote_shared, unwrapped
from nbgraph.frontend.tracing.numbers import TracedNumber
from nbgraph.frontend.tracing.selections import Selection
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.frontend.tracing.tracer import Tracer
from nbgraph.frontend.tracing.trees import Branch, flatten, rebuild
from nbgraph.frontend.weak import WeakScalar
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, common_order, inverse, own_order
from nbgraph.memory.views import view_from
from nbgraph.runtime.arrays import AnyArray, on_host
from nbgraph.schedule import Output

_IMMUTABLE = (types.NoneType, int, float, complex, str, bytes, range, np.generic, np.dtype, type, enum.Enum)

Getter = Callable[[Owners], Any]


@dataclasses.dataclass(frozen=True)
class Leaf:
    """Object number `source` of a call's sources, or a view of it."""

    source: int
    layout: Layout | None = None
    writeable: bool = True
    shift: tuple[int, int] | None = None  # the source that says by how many steps it has moved, and the bytes of each
    is_number: bool = False  # of Python's
    length: tuple[int, int] | None = None  # an axis of which only a part counts, and the source that says how much

    def of(self, sources: Sequence[Any]) -> Any:
        source, layout = sources[self.source], self.layout
        if self.length is not None:
            return _trimmed(source, self.length[0], int(on_host(sources[self.length[1]])))
        if layout is None:
            return on_host(source).item() if self.is_number else source
        if self.shift is not None:
            moved = int(on_host(sources[self.shift[0]])) * self.shift[1]
            layout = Layout(layout.shape, layout.strides, layout.dtype, layout.offset + moved)
            if not layout._lies_in(Layout.of(source).span()):
                raise LayoutError(f"A result of shape {layout.shape} lies outside the array that it is a view of")
        if isinstance(source, DeviceArray):
            return source.view(layout, self.writeable)
        return view_from(np.asarray(source), layout, self.writeable)


def _trimmed(array: AnyArray, axis: int, length: int) -> AnyArray:
    """A short part is copied, so that it does not keep the whole alive."""
    shape = (*array.shape[:axis], min(length, array.shape[axis]), *array.shape[axis + 1 :])
    if isinstance(array, DeviceArray):
        return array.view(Layout(shape, array.strides, array.dtype))
    part = array[tuple(map(slice, shape))]
    return part.copy("K") if 2 * length < array.shape[axis] else part


@dataclasses.dataclass(frozen=True)
class Argument:
    position: int  # among the arrays


@dataclasses.dataclass(frozen=True)
class Computed:
    position: int  # among the results


@dataclasses.dataclass(frozen=True)
class Number:
    position: int  # among the inputs
    type: type


@dataclasses.dataclass(frozen=True)
class Same:
    """Every call returns this very object."""

    value: Any


@dataclasses.dataclass(frozen=True)
class Fresh:
    """Every call returns a new copy, with its axes in this order."""

    array: np.ndarray
    order: Order


Origin = Argument | Computed | Number | Same | Fresh


@dataclasses.dataclass(frozen=True)
class _Plain:
    memory: Memory
    copy: Fresh

    def settle(self) -> Same | Fresh:
        owner = self.memory.alive(surely=True)
        return self.copy if owner is None else Same(owner)


class Results:
    """Holds no plain array of the result, so that those which the function made for itself can die."""

    def __init__(self, trace: Trace, result: Any, statics: Sequence[Any]) -> None:
        leaves: list[Any] = []
        self._tree = flatten(result, leaves)
        self._trace, self._statics = trace, statics
        self.outputs: list[Output] = []
        self._scalars: list[bool] = []
        self._sources: list[Origin | _Plain] = []
        self._shared: dict[object, int] = {}
        distinct = {id(leaf): leaf for leaf in leaves}
        trace.require_own(*distinct.values())
        promote_shared(distinct.values())
        self._sharers = Counter(leaf._cell for leaf in distinct.values() if type(leaf) is Tracer)
        self._leaves = [self._leaf(leaf) for leaf in distinct.values()]
        positions = {key: position for position, key in enumerate(distinct)}
        self._picks = [positions[id(leaf)] for leaf in leaves]

    def _source(self, source: Origin | _Plain) -> int:
        self._sources.append(source)
        return len(self._sources) - 1

    def _output(self, output: Output, *, as_scalar: bool = False) -> int:
        self.outputs.append(output)
        self._scalars.append(as_scalar)
        return self._source(Computed(len(self.outputs) - 1))

    def _leaf(self, leaf: Any) -> Leaf:
        if type(leaf) is Tracer:
            return self._traced(leaf)
        if type(leaf) is Selection:
            selected = leaf._pending
            whole, count = cast(Tracer, selected.packed()), self._output(Output(selected.length()._value))
            return Leaf(self._output(Output(whole._value, common_order([whole._layout]))), length=(selected.at, count))
        if type(leaf) is TracedNumber:
            return self._number(leaf)
        if type(leaf) is WeakScalar:
            return Leaf(self._output(Output(leaf._handle._value), as_scalar=True), is_number=True)
        if type(leaf) in (np.ndarray, np.memmap, Proxy):
            return self._plain(unwrapped(leaf))
        if isinstance(leaf, Handle) or not (isinstance(leaf, _IMMUTABLE) or any(leaf is x for x in self._statics)):
            raise UnsupportedError(
                f"The function returns a {type(leaf).__name__}, which a compiled call cannot rebuild. "
                "Return arrays and numbers, in tuples, lists, named tuples or dicts."
            )
        return Leaf(self._source(Same(leaf)))

    def _traced(self, tracer: Tracer) -> Leaf:
        cell, layout, writeable = tracer._cell, tracer._layout, tracer._is_writeable
        if cell.doubt is not None:
            raise cell.doubt()
        if isinstance(cell, ArgumentCell) and cell.members[0].position >= 0:
            if (argument := tracer._argument) is None:  # a NumPy scalar
                return Leaf(self._source(Argument(cell.members[0].position)))
            source, itself = self._source(Argument(argument)), self._trace.arguments[argument]
            if tracer is itself:
                return Leaf(source)
            layout = layout._replace(dtype=cell.dtype_of(argument), offset=layout.offset - itself._layout.offset)
        elif isinstance(cell, ArgumentCell) or (self._sharers[cell] == 1 and writeable) or tracer._is_scalar:
            return Leaf(self._output(Output(tracer._value, common_order([layout])), as_scalar=tracer._is_scalar))
        elif (source := self._shared.get(cell, -1)) < 0:
            source = self._shared[cell] = self._output(Output(cell.value, cell.order))
        if tracer._shift is None:
            return Leaf(source, layout, writeable)
        return Leaf(source, layout, writeable, (self._output(Output(tracer._shift.value)), cell.pitch))

    def _number(self, number: TracedNumber) -> Leaf:
        trace, kind = self._trace, type(number._number)
        expression = f"{number._name}.item()" if issubclass(kind, np.generic) else number._name
        tracer = trace.number_input(
            expression, np.dtype(np.float64 if issubclass(kind, float | np.floating) else np.int64)
        )
        return Leaf(self._source(Number(trace.inputs.index(tracer._value.node), kind)))

    def _plain(self, array: np.ndarray) -> Leaf:
        owner = owner_of(array)
        if array.dtype.hasobject:
            raise UnsupportedError("The function returns an array of objects. Join traced values with np.stack.")
        if id(owner) not in self._shared:
            snapshot = snapshot_of(owner) if owner.flags.owndata else owner
            self._shared[id(owner)] = self._source(_Plain(Memory(owner), Fresh(snapshot, own_order(Layout.of(owner)))))
        source = self._shared[id(owner)]
        return Leaf(source) if array is owner else Leaf(source, place_in(owner, array), array.flags.writeable)

    def settle(self) -> "Returned":
        """Once the function's own arrays have died."""
        sources = tuple(x.settle() if isinstance(x, _Plain) else x for x in self._sources)
        return Returned(self._tree, tuple(self._picks), tuple(self._leaves), sources, tuple(self._scalars))


@dataclasses.dataclass(frozen=True)
class Returned:
    """How a call's result is put together."""

    tree: Branch | None
    picks: tuple[int, ...]  # for each place in the tree, one of the leaves
    leaves: tuple[Leaf, ...]
    sources: tuple[Origin, ...]
    scalars: tuple[bool, ...]  # for each output of the graph, whether it becomes a NumPy scalar

    def present(self, recording: Recording, inputs: int) -> Recording:
        """The recording, made to return what the function did."""
        results = tuple(Result(x.layout, flag) for x, flag in zip(recording.results, self.scalars, strict=True))
        returns = self._returns(1 + inputs + len(recording.held))
        return dataclasses.replace(recording, results=results, returns=returns)

    def _returns(self, first_result: int) -> Literal["single", "tuple"] | Getter:
        """Whole arrays, alone or in a tuple, and `None` take no Python code."""
        tree, leaves, picks = self.tree, self.leaves, self.picks
        is_flat = tree is None or (tree.type is tuple and not any(tree.children))
        bases = [_base(self.sources[x.source], first_result) if x == Leaf(x.source) else None for x in leaves]
        chosen = [bases[pick] for pick in picks]
        if is_flat and chosen == [first_result + at for at in range(len(self.scalars))]:
            return "single" if tree is None else "tuple"
        if is_flat and None not in chosen and (tree is None or len(chosen) > 1):
            return operator.itemgetter(*chosen)
        if tree is None and isinstance(only := self.sources[0], Same) and only.value is None:
            return deque(maxlen=0).extend  # a builtin that takes a tuple and gives None
        getters = [_getter(source, first_result) for source in self.sources]

        def returns(owners: Owners) -> Any:
            sources = [getter(owners) for getter in getters]
            objects = [leaf.of(sources) for leaf in leaves]
            picked: Iterator[Any] = map(objects.__getitem__, picks)
            return rebuild(tree, picked)

        return returns


def _base(source: Origin, first_result: int) -> int | None:
    """Where a call's owners have it."""
    if isinstance(source, Computed):
        return first_result + source.position
    return 1 + source.position if isinstance(source, Argument) else None


def _getter(source: Origin, first_result: int) -> Getter:
    match source:
        case Number(position, kind):
            return lambda owners: kind(owners[1 + position])
        case Same(value):
            return lambda owners: value
        case Fresh(array, order):
            return lambda owners: array.transpose(order).copy().transpose(inverse(order))
    return operator.itemgetter(_base(source, first_result))
