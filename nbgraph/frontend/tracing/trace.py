"""The builder behind one run of a user's function."""

import contextlib
import gc
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import Error, SourceLine, TraceError, users_line
from nbgraph.frontend.handle import Builder, Deferred, Handle, PlainArrayError
from nbgraph.frontend.numpy_rules.masks import Selected
from nbgraph.frontend.reach import Reach, reach
from nbgraph.frontend.tracing.aliasing import sharing_groups
from nbgraph.frontend.tracing.arguments import is_array, is_number
from nbgraph.frontend.tracing.captures import Capture, owner_of, place_in
from nbgraph.frontend.tracing.cells import ArgumentCell, Cell, Member
from nbgraph.frontend.tracing.decisions import Decisions
from nbgraph.frontend.tracing.made.blocks import Block, Blocks, Manner, thread
from nbgraph.frontend.tracing.made.interception import intercepting, stand_in_for
from nbgraph.frontend.tracing.made.proxy import Proxy
from nbgraph.frontend.tracing.numbers import TracedNumber
from nbgraph.frontend.tracing.prelude import Prelude
from nbgraph.frontend.tracing.selections import Selection
from nbgraph.frontend.tracing.tracer import Tracer
from nbgraph.graph import Type
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, allocated, c_order
from nbgraph.primitives import (
    Assign,
    Broadcast,
    Cast,
    Control,
    Full,
    Input,
    Node,
    Primitive,
    Span,
    Value,
    ViewPrimitive,
)
from nbgraph.runtime.arrays import AnyArray, computed_as, layout_of

_TRACED = (Handle, Deferred)

_SCALAR_INDEXED = "A plain NumPy scalar takes no traced index. If this one is traced, write np.asarray(scalar)[index]."


def current_trace() -> "Trace | None":
    return None if (blocks := thread.blocks) is None else blocks.trace


def _plain_array_written(line: SourceLine | None = None) -> PlainArrayError:
    return PlainArrayError(
        "The function writes a traced value into a plain array, which later calls would not repeat. "
        "Pass that array as an argument, or write to a copy that np.array makes inside the function.",
        line,
    )


class Trace(Builder):
    def __init__(self, decided: Sequence[Any] = (), manner: Manner = Manner.USUAL) -> None:
        super().__init__()
        self.is_open = False
        self.prelude = Prelude()
        self.arguments: list[Tracer] = []
        self._argument_inputs: list[Node] = []
        self.numbers: dict[int, Tracer] = {}  # by their position among the prelude's exports
        self.integers: dict[Value, TracedNumber] = {}  # what those that are used as integers stand for
        self.captures: dict[Node, Capture] = {}
        self._latest_captures: dict[tuple[int, Layout], Tracer] = {}
        self.blocks = Blocks(self, manner)
        self._literals: dict[tuple[Type, bytes], Value] = {}
        self.effects: list[Value] = []
        self._checks: dict[Value, tuple[int, Value]] = {}  # by what is tested: where among the effects, and the token
        self.decisions = Decisions(decided)
        self.relied_on: set[Node] = set()  # the captures whose contents the graph is specialised on
        self.made: list[weakref.ref[Tracer]] = []
        self.written: set[int] = set()  # the positions of arguments
        self.journal: dict[Cell, tuple[Value, Layout]] | None = None  # if kept, each cell before its first write
        self.older: set[int] = set()  # the identities of what the function could reach before it ran
        self.twins: dict[Cell, dict[Cell, Callable[[], Error]]] = {}  # two here, but maybe one in Python

    @contextlib.contextmanager
    def running(self, found: Reach | None = None) -> Iterator[None]:
        """Surrounds the run of the code that reaches these things."""
        self.is_open = True
        found = found or reach(())
        self.older = {id(thing) for thing in (*found.objects, *found.arrays)}
        try:
            with intercepting(self.blocks, found):
                yield
        except ValueError as error:  # `plain[0] = traced`: NumPy hides our refusal behind a complaint about sequences
            if isinstance(error.__cause__, TraceError) and str(error).startswith("setting an array element"):
                raise _plain_array_written(error.__cause__.line) from None
            raise
        except IndexError as error:  # `scalar[traced]`: NumPy drops our refusal, and says the same as of `scalar[0]`
            if str(error).startswith("invalid index to scalar"):
                error.add_note(_SCALAR_INDEXED)
            raise
        finally:
            self.is_open = False

    def own_tracers(self) -> set[int]:
        """The identities of those that it keeps for numbers and plain arrays."""
        return set(map(id, (*self.numbers.values(), *self._latest_captures.values())))

    def has_escaped(self) -> bool:
        """After the run: whether the function has stored a traced array, as in `self.total = self.total + x`."""
        self.arguments.clear()
        own = {id(None), *self.own_tracers()}  # a dead reference gives `None`

        def is_any_alive() -> bool:
            return not own.issuperset(map(id, map(operator.call, self.made)))

        if is_any_alive():
            gc.collect()
        return is_any_alive()

    def release(self) -> None:
        """Once it is compiled. These refer back to it, so its graph would wait for the garbage collector."""
        del self.blocks
        for tracers in (self.numbers, self.integers, self._latest_captures):
            tracers.clear()

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (*self._argument_inputs, *(tracer._value.node for tracer in self.numbers.values()))

    def stand_ins(self, leaves: Sequence[Any]) -> list[Any]:
        """What the function gets in place of these arguments."""
        arrays, self.decisions.leaves = list(filter(is_array, leaves)), leaves
        line = users_line()
        values = [self._input(array, line) for array in arrays]
        self._argument_inputs, cells = [value.node for value in values], {}
        for group in sharing_groups(arrays):
            cell = ArgumentCell([Member(at, values[at], layout) for at, layout in group.items()])
            cells.update({at: (cell, layout._native()) for at, layout in group.items()})
        for at, array in enumerate(arrays):
            self.arguments.append(tracer := Tracer(self, *cells[at], values[at]))
            vars(tracer).update({"_is_scalar": True} if isinstance(array, np.generic) else {"_argument": at})
        tracers = iter(self.arguments)
        return [
            self._number_for(x) if is_number(x) else next(tracers) if is_array(x) else stand_in_for(x) for x in leaves
        ]

    def _number_for(self, number: float) -> TracedNumber:
        name = self.prelude.parameter()
        self.number_input(name, np.dtype(np.float64 if type(number) is float else np.int64))
        return TracedNumber(self, name, number)

    def _input(self, array: AnyArray, line: SourceLine | None = None) -> Value:
        given = Input(Type(array.shape, computed_as(array.dtype, "An array")), layout=layout_of(array))
        return self._noted(Node(given), line).first

    def make_twins(self, a: Cell, b: Cell, error: Callable[[], Error]) -> None:
        """A write to either spoils the other."""
        self.twins.setdefault(a, {})[b] = self.twins.setdefault(b, {})[a] = error

    def will_write(self, cell: Cell) -> None:
        for twin, error in self.twins.get(cell, {}).items():
            self.spoil(twin, error)
        self.remember(cell)

    def spoil(self, cell: Cell, error: Callable[[], Error]) -> None:
        if isinstance(cell, ArgumentCell):  # the caller would see it
            raise error()
        if cell.doubt is None:
            self.remember(cell)
            cell.spoil(error)

    def remember(self, cell: Cell) -> None:
        if isinstance(cell, Block):
            cell.promote()
        if self.journal is not None:
            self.journal.setdefault(cell, (cell.value, cell.layout))

    def write_backs(self) -> tuple[list[Value], dict[Node, Node]]:
        """The effects that leave new contents in the arguments, and what the inputs that share those are read from."""
        effects, bound = list[Value](), dict[Node, Node]()
        for cell in dict.fromkeys(self.arguments[at]._cell for at in sorted(self.written)):
            assert isinstance(cell, ArgumentCell)
            first, *others = cell.members
            before, after = self._emit(Span(cell.span), first.value), cell.contents(self._emit)[0]
            bound.update({x.value.node: Node(cell.window_of(x), [before], x.value.node.source) for x in others})
            for window in (cell.window_of(member) for member in cell.members if member.position in self.written):
                places = self._emit(window, before), self._emit(window, after)
                effects.append(self._emit(Assign(), *places, *self.effects[-1:]))
        return effects, bound

    def number_input(self, expression: str, dtype: np.dtype) -> Tracer:
        self.require_own()
        position = self.prelude.export(expression)
        if position not in self.numbers:
            self.numbers[position] = Tracer.new(self, self._input(np.zeros((), dtype)), ())
        return self.numbers[position]

    def position_of(self, expression: str) -> int:
        """Of an exported number, among the inputs."""
        return len(self._argument_inputs) + self.prelude.export(expression)

    def open_prelude(self, *operands: object) -> Prelude:
        self.require_own(*operands)
        return self.prelude

    def require_own(self, *operands: object) -> None:
        is_own = self.is_open
        for x in operands:
            is_own = is_own and not (isinstance(x, _TRACED) and x._builder is not self)
        if not is_own:
            raise TraceError(
                "A traced value is used outside the trace that made it, where it stands for no data. "
                "Return it from the compiled function, and do not keep it in a global, an attribute or a list."
            )

    def literal(self, type: Type, bits: bytes) -> Value:
        """The turns of a Python loop share theirs."""
        if self._device is not None or self.journal is not None:
            return self._emit(Full(type, bits))
        if (value := self._literals.get((type, bits))) is None:
            value = self._literals[type, bits] = self._emit(Full(type, bits))
        return value

    def _apply(self, primitive: Primitive, *operands: Any) -> Tracer:
        if primitive.has_effects or isinstance(primitive, Control):
            return self._apply_all(primitive, *operands)[0]
        self.require_own(*operands)
        if type(primitive) is Full:
            return self._result(self.literal(primitive.type, primitive.bits), ())
        view: Tracer | None = operands[0]._view_of_written(primitive) if len(operands) == 1 else None
        return self._result(Value(self._node(primitive, *operands)), operands) if view is None else view

    def _apply_all(self, primitive: Primitive, *operands: Handle) -> list[Tracer]:
        if not (primitive.has_effects or isinstance(primitive, Control)):
            return [self._apply(primitive, *operands)]
        self.require_own(*operands)
        # As in the plain function, a host step runs whether or not its result is used, and after the one before it.
        outputs = self._noted(Node(primitive, [*(x._value for x in operands), *self.effects[-1:]])).outputs
        self.effects += outputs[-1:] * primitive.has_effects
        return [Tracer.new(self, value, c_order(value.type.shape)) for value in outputs]

    def _check(self, is_bad: Handle, error: type[Error], message: str) -> Value:
        """An equal check covers this one while it is among the effects, which those of a finished body are not."""
        tested = self._facts.original(is_bad._value)
        at, token = self._checks.get(tested, (0, None))
        if token is None or self.effects[at : at + 1] != [token]:
            token = super()._check(is_bad, error, message)
            self._checks[tested] = len(self.effects) - 1, token
        return token

    def _decided(self, user: str, scalar: Handle) -> Any:
        self.require_own(scalar)
        return self.decisions.decide(self, user, scalar)

    def _difference(self, a: Value, b: Value) -> int | None:
        """A body can decide no length, so there it pins the Python numbers that it must, such as a batch's size."""
        if (difference := super()._difference(a, b)) is not None or not self._is_in_body:
            return difference
        given = {value: int(number._sample()) for value, number in self.integers.items()}
        if (difference := self._facts.difference(a, b, given)) is not None:
            for value in list(given):
                number = given.pop(value)
                if self._facts.difference(a, b, given) is None:
                    given[value] = number
                    self.integers[value]._pinned()
        return difference

    def _selection(self, selected: Selected) -> Handle:
        return Selection(self, selected.snapshot())

    def _rely_on(self, array: np.ndarray) -> None:
        self.relied_on.add(self._capture(array)._value.node)

    def _handle(self, value: Value, order: Order | None = None) -> Tracer:
        return Tracer.new(self, value, order or c_order(value.type.shape))

    def _result(self, value: Value, tracers: Sequence[Tracer]) -> Tracer:
        primitive, made, layouts = value.node.operation, value.type, [tracer._layout for tracer in tracers]
        if isinstance(primitive, ViewPrimitive) and primitive.is_pure and (layout := primitive.view(made, layouts[0])):
            return tracers[0]._view(layout, value, writeable=not isinstance(primitive, Broadcast))
        layout = whole = allocated(*made, primitive.order(made, *layouts))
        if type(primitive) in (Cast, Full):  # NumPy stores neither, so what they repeat has no say in an axis order
            moves = layouts[0].strides if layouts else (0,) * len(whole.shape)
            strides = [stride if move else 0 for stride, move in zip(whole.strides, moves, strict=True)]
            layout = whole._with(whole.shape, moves if 0 in whole.shape else strides, 0)
        result = Tracer(self, Cell(value, whole), layout, value)
        if any(tracer._has_unsure_order for tracer in tracers):
            orders = (primitive.order(made, *each) for each in zip(*map(Tracer._extremes, tracers), strict=True))
            one, other = ([axis for axis in order if made.shape[axis] != 1] for order in orders)
            return result._doubted_if(one != other)
        return result

    def _capture(self, array: Any) -> Tracer:
        self.require_own()
        if type(array) is Proxy:
            if (block := array._own_block) is not None and block.layout.dtype == array.dtype:
                return block.tracer(array._array)
            array = array._array
        owner = owner_of(array)
        key = id(owner), place_in(owner, array)
        tracer = self._latest_captures.get(key)
        if tracer is None or not self.captures[tracer._value.node].is_current(owner):
            cell = ArgumentCell([Member(-1, value := self._input(array), Layout.of(array))])
            tracer = self._latest_captures[key] = Tracer(self, cell, cell.layout, value)
            tracer._cell.refusal = _plain_array_written
            self.captures[value.node] = Capture(array)
        return tracer
