"""What NumPy's rules are written against: a handle on a value, and the builder that makes more of them.

A `Var` and the tracer of `jit` are both handles, so both follow one set of rules.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.errors import Error, ShapeError, SourceLine, TraceError, UnsupportedError, users_line
from nbgraph.frontend import unrolling
from nbgraph.frontend.facts import Facts
from nbgraph.graph import Device, Note, Shape, limits
from nbgraph.loops.numbers import INT64
from nbgraph.memory.layout import BasicIndex, contiguous_strides
from nbgraph.memory.order import Order
from nbgraph.primitives import (
    Broadcast,
    Cast,
    Check,
    Elementwise,
    Full,
    Index,
    Iota,
    Node,
    Primitive,
    Reduce,
    Stateful,
    Take,
    Value,
    Window,
)

if TYPE_CHECKING:
    from nbgraph.frontend.numpy_rules.masks import Selected

TRACED = "a traced"
"""How the text of a value begins that has no contents yet."""


class PlainArrayError(TraceError, UnsupportedError):
    """A traced value is to be converted to a plain array, or written to one."""


class Handle:
    _builder: "Builder"
    _value: Value
    _is_scalar = False
    _is_swapped = False  # it views a user's memory of the other byte order, which its dtype does not show
    _pending: "Selected | None" = None  # what it stands for, if it is `x[mask]` and nothing has needed its length
    _is_pending = False  # a selection that has no length yet, which most rules would force on it
    _has_sure_layout = True  # or it comes from a loop or a branch, and NumPy does not always have it alike
    _is_var = False  # of a hand-built graph: tools may replace it, and unlike a trace's, a plan may depend on it
    _is_indexed_while_planning = False  # by a var with no axes, so that the result is a view

    def __init__(self, builder: "Builder", value: Value) -> None:
        vars(self).update(_builder=builder, _value=value)  # past the test that `Array` makes of each assignment

    @property
    def shape(self) -> Shape:
        return self._value.type.shape

    @property
    def dtype(self) -> np.dtype:
        return self._value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def _note(self) -> Note:
        return self._builder._notes[self._value.node.id]

    @property
    def _has_fixed_shape(self) -> bool:
        """Whether a rule may build on its extents."""
        return None not in self.shape and not self._note.is_elastic

    def _apply(self, primitive: Primitive, *others: "Handle") -> "Handle":
        return self._builder._apply(primitive, self, *others)

    # NumPy tells apart what a pure graph does not. Only a tracer gives the methods below their full meaning.

    def _write(self, user: str, values: "Handle", *indices: "Handle", function: str | None = None) -> None:
        """Stores values of this dtype over all elements, or at indices into the first axes. See `Put`."""
        raise UnsupportedError(
            f"{user}: {self!r} is a pure value, and cannot be written to. Make a new one with np.where or "
            "np.concatenate, or use ng.jit."
        )

    def _part(self, key: BasicIndex) -> "Handle":
        """The view at a key that the caller has checked, for one who may only write to it."""
        return self._apply(Index.of(key))

    def _row(self, index: "Handle") -> "Handle":
        """`self[index]` for an int64 with no axes that the caller has checked. NumPy would give a view."""
        return self._apply(Take(1), index)

    def _rows(self, start: "Handle", count: int) -> "Handle":
        """`self[start : start + count]`, likewise, where `start` is not negative."""
        indices = start._apply(Broadcast((count,)))._apply(Elementwise("add"), self._builder._apply(Iota(count)))
        return self._apply(Take(1), indices)

    def _settled(self) -> "Handle":
        """Itself, with nothing pending."""
        return self

    def _walked(self, shape: tuple[int, ...], axes: Sequence[Sequence[int]]) -> "Handle":
        """The view in which one step along each axis is one along all of these. Its own extents must be known."""
        steps = contiguous_strides(self._value.type.extents, 1)
        return self._apply(Window(shape, tuple(sum(steps[axis] for axis in group) for group in axes)))

    def _read_only(self) -> "Handle":
        return self

    def _view_or_copy_of(self, user: str, source: "Handle", *, is_dense: bool = False) -> "Handle":
        """This is one or the other, according to how the source lies. It may be known to be dense either way."""
        return self

    def _shares_memory(self, test: Callable[..., bool], other: "Handle") -> bool:
        raise UnsupportedError(f"{test.__name__}: {self!r} is a pure value. Ask the compiled function's overlap().")

    def _as_python(self) -> Any:
        """With no axes, NumPy would give this value as one of Python's numbers."""
        return self

    def _as_scalar(self) -> "Handle":
        """With no axes, NumPy would give this value as a scalar, not as an array."""
        return self

    def _scalar_if(self, other: "Handle") -> "Handle":
        """The methods of a NumPy scalar give scalars."""
        return self._as_scalar() if other._is_scalar else self

    def _laid_out_as(self, other: "Handle") -> "Handle":
        """NumPy would put this value into an `empty_like(other)`."""
        return self

    def _as_one_loop(self, operands: Sequence["Handle"]) -> "Handle":
        """It took several steps, but NumPy would give it from one ufunc on these operands, and in their axis order."""
        return self

    def _as_fortran_as(self, operands: Sequence["Handle"]) -> "Handle":
        """It is new, and has Fortran's order or C's by whether these are contiguous so: `order="A"`."""
        return self

    def _axis_order(self) -> tuple[int, ...]:
        """That of `empty_like(self)`, from the outermost axis to the innermost."""
        return tuple(range(self.ndim))

    def _lies_in(self, order: str) -> bool:
        """Whether NumPy would have the elements contiguous in the order `"C"` or `"F"`."""
        return order == "C"


class Deferred:
    """A number whose value each call supplies."""

    _builder: "Builder"
    _is_pinned = False
    _can_be_pinned = True

    @abstractmethod
    def _sample(self) -> Any:
        """Its value in the call that is being traced. Only its type may be relied on."""

    @abstractmethod
    def _pinned(self) -> Any:
        """Its value, on which the trace is specialised from now on."""

    @abstractmethod
    def _as_handle(self, dtype: np.dtype) -> Handle: ...

    def _as_index(self, extent: int | None) -> "int | Handle":
        """For an axis of this extent. The caller checks the range, unless the builder's facts settle it."""
        return self._as_handle(INT64)


class Builder(ABC):
    def __init__(self) -> None:
        self._notes: dict[int, Note] = {}  # by the ids of nodes
        self._extras: dict[Value, list[Value]] = {}  # see `_depend`
        self._facts = Facts()
        self._numbered = 0
        self._operators_left = unrolling.MOST_OPERATORS  # not counting inputs and literals
        self._open_bodies = 0  # of loops and branches
        self._device: Device | None = None

    @contextlib.contextmanager
    def _placed(self, device: object) -> Iterator[None]:
        """Operators made inside run on this device, or with `None` where they would anyway."""
        before = self._device
        self._device = before if device is None else Device.parse(device)
        try:
            yield
        finally:
            self._device = before

    def _node(self, primitive: Primitive, *operands: Handle) -> Node:
        return self._noted(Node(primitive, [operand._value for operand in operands]))

    def _emit(self, primitive: Primitive, *operands: Value) -> Value:
        """A value that needs no handle."""
        return self._noted(Node(primitive, operands)).first

    def _noted(self, node: Node, line: SourceLine | None = None) -> Node:
        """It runs where its first operand does, not counting numbers and plain arrays."""
        primitive, notes = node.operation, self._notes
        leader, is_elastic = None, type(primitive) is Stateful
        for operand, _ in reversed(node.inputs):
            note = notes[operand.id]
            leader, is_elastic = leader if note.is_literal else note, is_elastic or note.is_elastic
        device = self._device or (leader.device if leader else None)
        is_literal = leader is None and primitive.is_pure if node.inputs else type(primitive) is Full
        line = line or users_line(2)
        fields = node.id, self._numbered, primitive.name, line, device, 0, (), None, is_literal, is_elastic
        notes[node.id] = tuple.__new__(Note, fields)  # a call of the class would run Python code
        return self._counted(node)

    def _counted(self, node: Node) -> Node:
        """Each new node passes here once it has its note, and is held to the limits."""
        self._numbered += 1 + len(node.types)
        if len(shape := node.types[0].shape) > 1 and (fault := limits.fault_of(shape)):
            raise ShapeError(f"{self._notes[node.id].name}: {fault}")
        if node.inputs:
            self._operators_left -= 1
            if self._operators_left < 0:
                raise unrolling.too_long()
        return node

    def _depend(self, value: Value, extras: Sequence[Value]) -> None:
        """Whatever computes the value computes these too."""
        if extras:
            self._extras[value] = list(dict.fromkeys([*self._extras.get(value, ()), *extras]))

    def _extras_of(self, node: Node) -> list[Value]:
        return [extra for value in node.outputs for extra in self._extras.get(value, ())] if self._extras else []

    def _number(self, whole: int) -> Handle:
        return self._apply(Full.of(np.int64(whole)))

    def _check(self, is_bad: Handle, error: type[Error], message: str) -> Value:
        """A step that raises the error at run time if any element holds. Its token is for `_depend`."""
        found = is_bad._apply(Reduce("sum", tuple(range(is_bad.ndim)))) if is_bad.ndim else is_bad
        return found._apply(Cast(INT64))._apply(Check(error, message, reads=1))._value

    def _decided(self, user: str, scalar: Handle) -> Any:
        """A number that a shape follows from. A graph is planned in stages, so there it can stay a var."""
        return scalar

    def _difference(self, a: Value, b: Value) -> int | None:
        """`a - b` for two integers with no axes, if that is one number in every call that is served."""
        return self._facts.difference(a, b)

    def _selection(self, selected: "Selected") -> Handle:
        return selected.decided()

    def _meet_stranger(self, user: str, operand: Handle) -> None:
        """Another builder's operand. A refusal here names it as the user does, before a rule has made others of it."""
        return

    def _rely_on(self, array: np.ndarray) -> None:
        """Says that a rule builds on what this plain array holds now. In a graph it is a constant anyway."""
        return

    @property
    def _is_in_body(self) -> bool:
        """Whether a loop or a branch is being built."""
        return self._open_bodies > 0

    def _apply(self, primitive: Primitive, *operands: Handle) -> Handle:
        return self._apply_all(primitive, *operands)[0]

    @abstractmethod
    def _apply_all(self, primitive: Primitive, *operands: Handle) -> Sequence[Handle]: ...

    @abstractmethod
    def _handle(self, value: Value, order: Order | None = None) -> Handle:
        """A new array with this value, whose axes lie in this order or in C's."""

    @abstractmethod
    def _capture(self, array: np.ndarray) -> Handle:
        """A plain array that an operator meets beside this builder's values."""
