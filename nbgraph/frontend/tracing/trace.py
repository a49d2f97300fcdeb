"""The builder behind one run of a user's function."""

import contextlib
import gc
import threading
import weakref
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from nbgraph.errors import TraceError
from nbgraph.frontend.handle import Builder, Deferred, Handle
from nbgraph.frontend.tracing.arguments import is_array, is_number
from nbgraph.frontend.tracing.captures import Capture, owner_of, place_in
from nbgraph.frontend.tracing.numbers import TracedNumber
from nbgraph.frontend.tracing.prelude import Prelude
from nbgraph.frontend.tracing.tracer import Cell, Tracer
from nbgraph.graph import Type
from nbgraph.memory.layout import Layout
from nbgraph.primitives import Broadcast, Cast, Full, Hosted, Input, Node, Primitive, Value, ViewPrimitive
from nbgraph.primitives.base import supported
from nbgraph.runtime.arrays import AnyArray, layout_of

_thread = threading.local()


def current_trace() -> "Trace | None":
    return getattr(_thread, "trace", None)


class Trace(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.is_open = False
        self.prelude = Prelude()
        self.arguments: list[Tracer] = []
        self.numbers: dict[int, Tracer] = {}  # by their position among the prelude's exports
        self.captures: dict[Node, Capture] = {}
        self._latest_captures: dict[tuple[int, Layout], Tracer] = {}
        self.effects: list[Value] = []
        self.made: list[weakref.ref[Tracer]] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        outer, _thread.trace, self.is_open = current_trace(), self, True
        try:
            yield
        except ValueError as error:  # `plain[0] = traced`: NumPy hides our refusal behind a complaint about sequences
            if isinstance(error.__cause__, TraceError) and str(error).startswith("setting an array element"):
                raise error.__cause__ from None
            raise
        finally:
            _thread.trace, self.is_open = outer, False

    def has_escaped(self) -> bool:
        """After the run: whether the function has stored a traced array, as in `self.total = self.total + x`."""
        self.arguments = [Tracer(self, x._value, x._cell, x._layout) for x in self.arguments]  # the function saw none
        own = set(map(id, (*self.arguments, *self.numbers.values(), *self._latest_captures.values())))

        def is_any_alive() -> bool:
            return any(tracer() is not None and id(tracer()) not in own for tracer in self.made)

        if is_any_alive():
            gc.collect()
        return is_any_alive()

    @property
    def inputs(self) -> tuple[Node, ...]:
        return tuple(tracer._value.node for tracer in (*self.arguments, *self.numbers.values()))

    def stand_in(self, leaf: Any) -> Any:
        """What the function gets in place of this argument."""
        if is_number(leaf):
            name = self.prelude.parameter()
            self.number_input(name, np.dtype(np.float64 if type(leaf) is float else np.int64))
            return TracedNumber(self, name, leaf)
        if not is_array(leaf):
            return leaf
        tracer = self._input(leaf, argument=len(self.arguments))
        tracer._is_scalar = isinstance(leaf, np.generic)
        self.arguments.append(tracer)
        return tracer

    def _input(self, array: AnyArray, argument: int | None = None) -> Tracer:
        dtype = supported(array.dtype, "An array")
        value = Value(self._node(Input(Type(array.shape, dtype), layout=layout_of(array))))
        return Tracer(self, value, Cell(value, argument=argument), Layout(array.shape, array.strides, array.dtype))

    def number_input(self, expression: str, dtype: np.dtype) -> Tracer:
        self.require_own()
        position = self.prelude.export(expression)
        if position not in self.numbers:
            self.numbers[position] = self._input(np.zeros((), dtype))
        return self.numbers[position]

    def open_prelude(self, *operands: object) -> Prelude:
        self.require_own(*operands)
        return self.prelude

    def require_own(self, *operands: object) -> None:
        if not self.is_open or any(isinstance(x, Handle | Deferred) and x._builder is not self for x in operands):
            raise TraceError(
                "A traced value is used outside the trace that made it, where it stands for no data. "
                "Return it from the compiled function, and do not keep it in a global, an attribute or a list."
            )

    def _apply_all(self, primitive: Primitive, *operands: Handle) -> list[Tracer]:
        self.require_own(*operands)
        tracers = [operand for operand in operands if type(operand) is Tracer]
        if not isinstance(primitive, Hosted):
            return [self._result(Value(self._node(primitive, *tracers)), tracers)]
        # As in the plain function, a host step runs whether or not its result is used, and after the one before it.
        earlier = [Handle(self, token) for token in self.effects[-1:]]
        outputs = self._node(primitive, *tracers, *earlier).outputs
        self.effects.append(outputs[-1])
        return [Tracer.new(self, value, tuple(range(len(value.type.shape)))) for value in outputs]

    def _result(self, value: Value, tracers: list[Tracer]) -> Tracer:
        primitive = value.node.operation
        is_view = isinstance(primitive, ViewPrimitive) and primitive.is_pure
        if is_view and (layout := cast(ViewPrimitive, primitive).view(value.type, tracers[0]._layout)):
            viewed = tracers[0]
            cell = Cell(viewed._value, ()) if viewed._is_scalar else viewed._cell  # NumPy first makes it an array
            writeable = viewed._is_writeable and not isinstance(primitive, Broadcast)
            return Tracer(self, value, cell, layout, writeable=writeable)
        layouts = [tracer._layout for tracer in tracers]
        result = Tracer.new(self, value, primitive.order(value.type, *layouts))
        if isinstance(primitive, Cast | Full):  # NumPy stores neither, so what they repeat has no say in an axis order
            moves = layouts[0].strides if layouts else (0,) * result.ndim
            strides = [stride if move else 0 for stride, move in zip(result.strides, moves, strict=True)]
            result._layout = Layout(value.type.extents, strides, result.dtype)
        return result

    def _capture(self, array: np.ndarray) -> Tracer:
        self.require_own()
        owner = owner_of(array)
        key = id(owner), place_in(owner, array)
        tracer = self._latest_captures.get(key)
        if tracer is None or not self.captures[tracer._value.node].is_current(owner):
            tracer = self._latest_captures[key] = self._input(array)
            self.captures[tracer._value.node] = Capture(array)
        return tracer
