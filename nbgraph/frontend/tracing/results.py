"""What a traced function returned, as outputs of its graph and a `Returned` that rebuilds the rest on each call.

Results share memory as NumPy's would. One that is alone in its cell is made natively. The others are views: of an
argument, of a cell that is computed whole, or of a plain array.
"""

import dataclasses
import enum
import re
import types
from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from nbgraph.errors import TraceError, UnsupportedError
from nbgraph.frontend.handle import TRACED, Handle
from nbgraph.frontend.tracing.captures import Memory, owner_of, place_in, snapshot_of
from nbgraph.frontend.tracing.cells import ArgumentCell
from nbgraph.frontend.tracing.made.proxy import Proxy, promote_shared, unwrapped
from nbgraph.frontend.tracing.numbers import TracedNumber
from nbgraph.frontend.tracing.returning import Argument, Computed, Fresh, Leaf, Number, Origin, Returned, Same
from nbgraph.frontend.tracing.selections import Selection
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.frontend.tracing.tracer import Tracer
from nbgraph.frontend.tracing.trees import flatten
from nbgraph.frontend.weak import WeakScalar
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import common_order, own_order
from nbgraph.schedule import Output

_IMMUTABLE = (types.NoneType, int, float, complex, str, bytes, range, np.generic, np.dtype, type, enum.Enum)
_SHOWN = re.compile(rf"{TRACED} (\w+\[|Python )")  # what `str` and `format` have made of a traced value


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
        is_given = any(leaf is x for x in self._statics)
        if isinstance(leaf, str) and not is_given and _SHOWN.search(leaf):
            raise TraceError(
                f"The function returns the text {leaf!r}, which needs contents that are not known while compiling. "
                "Return the numbers, and format them outside."
            )
        if isinstance(leaf, Handle) or not (isinstance(leaf, _IMMUTABLE) or is_given):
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
        trace.number_input(expression, np.dtype(np.float64 if issubclass(kind, float | np.floating) else np.int64))
        return Leaf(self._source(Number(trace.position_of(expression), kind)))

    def _plain(self, array: np.ndarray) -> Leaf:
        owner = owner_of(array)
        if array.dtype.hasobject:
            raise UnsupportedError("The function returns an array of objects. Join traced values with np.stack.")
        if id(owner) not in self._shared:
            snapshot = snapshot_of(owner) if owner.flags.owndata else owner
            self._shared[id(owner)] = self._source(_Plain(Memory(owner), Fresh(snapshot, own_order(Layout.of(owner)))))
        source = self._shared[id(owner)]
        return Leaf(source) if array is owner else Leaf(source, place_in(owner, array), array.flags.writeable)

    def settle(self) -> Returned:
        """Once the function's own arrays have died."""
        sources = tuple(x.settle() if isinstance(x, _Plain) else x for x in self._sources)
        return Returned(self._tree, tuple(self._picks), tuple(self._leaves), sources, tuple(self._scalars))
