"""What `jit` hands to a function in place of an array. It knows where NumPy would have each element."""

import functools
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.errors import ReadOnlyError, UnsupportedError
from nbgraph.frontend.array import Array
from nbgraph.frontend.handle import TRACED, Handle
from nbgraph.frontend.numpy_rules import call_ufunc
from nbgraph.frontend.numpy_rules.linear import matmul
from nbgraph.frontend.numpy_rules.operands import bits_of, cast
from nbgraph.frontend.numpy_rules.ufuncs import promoted
from nbgraph.frontend.tracing.cells import ArgumentCell, Cell, Shift, Sure
from nbgraph.frontend.tracing.made.call_sites import called_method
from nbgraph.frontend.tracing.recipes import Form, recipe_for
from nbgraph.frontend.weak import WeakScalar
from nbgraph.graph import Shape, Type
from nbgraph.memory.layout import BasicIndex, Layout
from nbgraph.memory.order import Order, allocated, c_order, common_order, dense, own_order
from nbgraph.memory.views import view_from
from nbgraph.primitives import Broadcast, Full, Index, Node, Primitive, Put, Reshape, Take, Transpose, Value

if TYPE_CHECKING:
    from nbgraph.frontend.tracing.trace import Trace

_PLAIN_VIEWS = (Index, Reshape, Transpose)

set_type = vars(object)["__class__"].__set__
"""Makes an object a tracer, or a proxy again, past the `__class__` with which both pass for ndarrays."""


def by_recipe(ufunc: np.ufunc, operands: Sequence[Any]) -> "Tracer | None":
    """A short way to what `apply_ufunc` gives, for tracers of one open trace and Python numbers."""
    trace: Trace | None = None
    forms: list[Form] = []
    for x in operands:
        if (kind := type(x)) is Tracer and (trace is None or x._builder is trace) and x._cell.sure is not Sure.NOTHING:
            trace = x._builder
            forms.append(x._layout[:3])
        elif kind is float or kind is int:
            forms.append(kind)
        else:
            return None
    if trace is None or not trace.is_open or (recipe := recipe_for(ufunc, *forms)) is None:
        return None
    primitive, common, stretches, results, layout = recipe
    values = []
    for x, stretch in zip(operands, stretches, strict=True):
        value = x._value if type(x) is Tracer else trace.literal(common, bits_of(x, common.dtype, primitive.function))
        if stretch is not None and isinstance(source := value.node.operation, Full):
            value = trace.literal(common, source.bits)
        elif stretch is not None:
            value = trace._noted(Node(stretch, (value,), types=(common,))).first
        values.append(value)
    return Tracer.result(trace, trace._noted(Node(primitive, values, types=results)).first, layout)


def _has_an_order(layout: Layout) -> bool:
    return sum(extent > 1 and stride != 0 for extent, stride in zip(layout.shape, layout.strides, strict=True)) > 1


def _operators(ufunc: np.ufunc, name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    usual, usual_reflected = getattr(Array, f"__{name}__"), getattr(Array, f"__r{name}__")

    def forward(self: "Tracer", other: Any) -> Any:
        return usual(self, other) if (result := by_recipe(ufunc, (self, other))) is None else result

    def reflected(self: "Tracer", other: Any) -> Any:
        return usual_reflected(self, other) if (result := by_recipe(ufunc, (other, self))) is None else result

    return forward, reflected


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    """A NumPy scalar cannot change, so `total += x` rebinds it."""
    plain, writing = getattr(operator, f"__{name}__"), getattr(Array, f"__i{name}__")
    return lambda self, other: (plain if self._is_scalar else writing)(self, other)


class Padding:
    """Compiled code may take an object for an ndarray unchecked. It then finds no data and no flags, and refuses."""

    __slots__ = tuple(f"_empty{number}" for number in range(8))


class Tracer(Array, Padding):
    """A view of a cell. Its value is read again whenever the cell has been written to."""

    _builder: "Trace"
    _cell: Cell
    _layout: Layout
    _read: tuple[int, Value | None]  # a version of the cell, and this view of it
    _shift: Shift | None = None
    _argument: int | None = None  # the one of which it is a view
    _is_writeable = True
    _has_fixed_shape = True

    def __init__(self, trace: "Trace", cell: Cell, layout: Layout, value: Value | None = None) -> None:
        vars(self).update(_builder=trace, _cell=cell, _layout=layout, _read=(cell.version, value))
        trace.made.append(weakref.ref(self))

    @classmethod
    def new(cls, trace: "Trace", value: Value, order: Order) -> "Tracer":
        layout = allocated(*value.type, order)
        return cls(trace, Cell(value, layout), layout, value)

    @classmethod
    def result(cls, trace: "Trace", value: Value, layout: Layout) -> "Tracer":
        """A new array, or with no axes a NumPy scalar."""
        tracer = cls(trace, Cell(value, layout), layout, value)
        if not layout.shape:
            vars(tracer)["_is_scalar"] = True
        return tracer

    def _view(self, layout: Layout, value: Value | None = None, *, writeable: bool = True) -> "Tracer":
        cell = Cell(self._value, self._layout) if self._is_scalar else self._cell  # NumPy first makes it an array
        view = Tracer(self._builder, cell, layout, value)
        vars(view).update(_shift=self._shift, _argument=self._argument, _is_writeable=writeable and self._is_writeable)
        return view

    def _is_partly_written(self) -> bool:
        return self._cell.version > 0 and type(self._cell.value.node.operation) is Put and self._shift is None

    def _view_of_written(self, primitive: Primitive) -> "Tracer | None":
        """A view of a partly written cell needs no node yet: it is read, if ever, as one window of that cell."""
        if not (isinstance(primitive, _PLAIN_VIEWS) and self._is_partly_written()):
            return None
        layout = primitive.view(primitive.infer(Type(self.shape, self.dtype)), self._layout)
        return None if layout is None else self._view(layout)

    @property
    def _value(self) -> Value:  # type: ignore[override]
        (version, value), cell = self._read, self._cell
        if value is None or version != cell.version:
            value = cell.read(self._builder._emit, self._layout, self._shift)
            vars(self)["_read"] = cell.version, value
        return value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the user's `isinstance(x, np.ndarray)` holds."""
        return self.dtype.type if self._is_scalar else np.ndarray

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def dtype(self) -> np.dtype:
        return self._layout.dtype

    @property
    def _is_swapped(self) -> bool:  # type: ignore[override]
        return isinstance(self._cell, ArgumentCell) and not self._cell.dtype_of(self._argument).isnative

    @property
    def strides(self) -> tuple[int, ...]:
        return self._layout.strides

    def __repr__(self) -> str:
        return f"{TRACED} {self.dtype}[{', '.join(map(str, self.shape))}]"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __len__(self) -> int:
        """A generator begins to shuffle by asking for this. It would go on to swap views of rows, and lose some."""
        if self.ndim > 1 and called_method(sys._getframe(1)) == "shuffle":
            raise UnsupportedError(f"shuffle cannot work on {self!r}. Write x[:] = x[generator.permutation(len(x))].")
        return super().__len__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        result = by_recipe(ufunc, operands) if method == "__call__" and not keywords else None
        return call_ufunc(ufunc, method, operands, keywords) if result is None else result

    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)._as_scalar() if type(self) is type(other) is Tracer else super().__matmul__(other)

    def __pow__(self, exponent: Any) -> Any:
        """A scalar lacks an array's shortcuts, which show in `(-0.0) ** 0.5` and in the dtype of `True ** 2`."""
        if not self._is_scalar:
            return super().__pow__(exponent)
        is_unknown = isinstance(exponent, Handle | WeakScalar)
        may_be_root = isinstance(exponent, float | np.floating) and (is_unknown or exponent == 0.5)
        return promoted("power", [self, exponent]) if may_be_root else np.power(self, exponent)

    def __getitem__(self, key: Any) -> Any:
        """A loop that fills an array reads it by plain integers, turn after turn, and needs none of the other rules."""
        trace = self._builder
        if not (trace.is_open and (part := self._at_integers(key)) and self._is_partly_written()):
            return super().__getitem__(key)
        if part.shape:
            return self._view(part)
        return Tracer.result(trace, self._cell.read(trace._emit, part, None), dense((), part.dtype))

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._is_scalar:
            raise UnsupportedError(f"{self!r} is a NumPy scalar, which has no items to assign to. Rebind its name.")
        part = self._at_integers(key) if type(value) is Tracer else None
        if part and (part.shape, part.dtype) == (value.shape, value.dtype):
            self._view(part)._write("assignment", value)
        else:
            super().__setitem__(key, value)

    def _at_integers(self, key: Any) -> Layout | None:
        """The part at plain integers, if the key is nothing else and they lie in the first axes."""
        items = key if type(key) is tuple else (key,)
        if type(self) is not Tracer or not 0 < len(items) <= len(self._layout.shape):
            return None
        shape, strides, _, offset = layout = self._layout
        for item, extent, stride in zip(items, shape, strides, strict=False):
            if type(item) is not int or not -extent <= item < extent:
                return None
            offset += item % extent * stride
        return layout._with(shape[len(items) :], strides[len(items) :], offset)

    __add__, __radd__ = _operators(np.add, "add")
    __sub__, __rsub__ = _operators(np.subtract, "sub")
    __mul__, __rmul__ = _operators(np.multiply, "mul")
    __truediv__, __rtruediv__ = _operators(np.divide, "truediv")
    __iadd__, __isub__, __imul__, __itruediv__, __imod__ = map(_in_place, ("add", "sub", "mul", "truediv", "mod"))
    __ifloordiv__, __ipow__, __ilshift__, __irshift__ = map(_in_place, ("floordiv", "pow", "lshift", "rshift"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("and", "or", "xor"))

    def _as_scalar(self) -> Handle:
        if self.ndim or self._is_scalar:
            return self
        value = self._value
        return Tracer.result(self._builder, value, dense(*value.type))

    def _laid_out_as(self, other: Any) -> Handle:
        return Tracer.new(self._builder, self._value, other._axis_order())._doubted_if(other._has_unsure_order)

    def _as_one_loop(self, operands: Sequence[Any]) -> Handle:
        if self.ndim < 2 or self._is_pending:
            return self
        order = common_order([x._layout.broadcast(self.shape) for x in operands])
        return Tracer.new(self._builder, self._value, order)._doubted_if(any(x._has_unsure_order for x in operands))

    def _as_fortran_as(self, operands: Sequence[Any]) -> Handle:
        doubtful = (x for x in operands if not x._has_sure_layout and _has_an_order(x._layout))
        return self._doubted_if(any(x._has_unsure_order or x._lies_in("F") for x in doubtful))

    def _doubted_if(self, may_vary: bool) -> "Tracer":
        """Marks a new array, if Python may have its axes in another order on some turns or after some branches."""
        if may_vary and _has_an_order(self._layout):
            self._cell.sure = Sure.NOTHING
        return self

    @property
    def _has_unsure_order(self) -> bool:
        return self._cell.sure is Sure.NOTHING and _has_an_order(self._layout)

    def _extremes(self) -> tuple[Layout, Layout]:
        """Two ways in which it may lie. If its order is unsure, they disagree about every pair of axes."""
        layout, axes = self._layout, c_order(self.shape)
        if not self._has_unsure_order:
            return layout, layout
        stored = tuple(extent if stride else 1 for extent, stride in zip(layout.shape, layout.strides, strict=True))
        one, other = (dense(stored, layout.dtype, order).broadcast(layout.shape) for order in (axes, axes[::-1]))
        return one, other

    @property
    def _has_sure_layout(self) -> bool:  # type: ignore[override]
        return self._cell.sure is Sure.LAYOUT

    def _axis_order(self) -> Order:
        return own_order(self._layout)

    def _lies_in(self, order: str) -> bool:
        return self._layout.select_axes(range(self.ndim)[:: 1 if order == "C" else -1]).is_contiguous

    def _walked(self, shape: tuple[int, ...], axes: Sequence[Sequence[int]]) -> Handle:
        own, strides = self._layout, [sum(self.strides[axis] for axis in group) for group in axes]
        packed = Tracer.new(self._builder, self._value, c_order(own.shape))  # so that the read is of this view alone
        return self._view(Layout(shape, strides, own.dtype, own.offset), Handle._walked(packed, shape, axes)._value)

    def _read_only(self) -> Handle:
        return self._view(self._layout, self._value, writeable=False)

    def _cells(self) -> frozenset[Cell]:
        """All in which it may lie in Python."""
        return frozenset(() if self._is_scalar else [self._cell, *self._builder.twins.get(self._cell, ())])

    def _view_or_copy_of(self, user: str, source: Handle, *, is_dense: bool = False) -> Handle:
        assert isinstance(source, Tracer)
        if source._has_sure_layout or self._layout.size < 2:
            return self
        twin = Tracer.new(self._builder, self._value, self._axis_order())
        if not is_dense:
            twin._cell.sure = source._cell.sure if source._lies_in("C") else Sure.NOTHING
        refusal = functools.partial(
            UnsupportedError,
            f"{user} is given an array from a loop or a branch, which does not always lie alike, so that NumPy would "
            "give now a view and now a copy. One of the two is then written to. Take a .copy() of the array first.",
        )
        for cell in source._cells():
            self._builder.make_twins(twin._cell, cell, refusal)
        return twin

    def _shares_memory(self, test: Callable[..., bool], other: Handle) -> bool:
        assert isinstance(other, Tracer)
        are_given = all(isinstance(x._cell, ArgumentCell) and not x._is_scalar for x in (self, other))
        if are_given and (self._argument != other._argument or self._cell is not other._cell):
            raise UnsupportedError(f"{test.__name__}: how two arguments lie may differ between calls. Test it outside.")
        if self._cell is not other._cell or self._is_scalar or other._is_scalar:
            return False
        if self._shift or other._shift:
            raise UnsupportedError(f"{test.__name__}: a traced index decides where one of these views lies")
        anywhere = np.empty(1)  # the test looks at addresses only
        return test(view_from(anywhere, self._layout), view_from(anywhere, other._layout))

    def _as_python(self) -> Any:
        if self.dtype == np.uint64:
            raise UnsupportedError("item(): a uint64 may not fit a traced Python int, which is signed. Use astype.")
        return WeakScalar(cast(self._as_scalar(), np.result_type(self.dtype.type(0).item())))

    def _part(self, key: BasicIndex) -> Handle:
        return self._view(self._layout.indexed(key))

    def _row(self, index: Handle) -> Handle:
        trace, extent = self._builder, self._layout.shape[0]
        given: Any = index
        forwards = given if trace._facts.interval(index._value).low >= 0 else np.where(given < 0, given + extent, given)
        row = self._moved(self._layout.select_axes(range(1, self.ndim)), forwards, max(extent - 1, 0))
        row._read = row._cell.version, trace._emit(Take(1), self._value, index._value)
        return row

    def _rows(self, start: Handle, count: int) -> Handle:
        """Where the elements lie densely, all of them move by one shift. Else each row is looked up."""
        layout, key = self._layout, (slice(count), *[slice(None)] * (self.ndim - 1))
        rows = self._moved(layout.indexed(key), start, layout.shape[0] - count)
        if (packed := dense(layout.shape, layout.dtype, own_order(layout))).strides == layout.strides:
            alone = Tracer(self._builder, Cell(self._value, packed), packed)
            value = alone._moved(packed.indexed(key), start, layout.shape[0] - count)._value
        else:
            value = super()._rows(start, count)._value
        rows._read = rows._cell.version, value
        return rows

    def _moved(self, part: Layout, by: Any, most: int) -> "Tracer":
        """A view that lies `by` rows further on, from 0 to `most`. Its shift is never negative."""
        stride = self._layout.strides[0] if most else 0
        view = self._view(Layout(part.shape, part.strides, part.dtype, part.offset + min(stride, 0) * most))
        steps = abs(stride) // view._cell.pitch
        shift, reach = (most - by if stride < 0 else by) * steps, most * steps
        if self._shift is not None:
            shift, reach = shift + self._builder._handle(self._shift.value), reach + self._shift.reach
        view._shift = Shift(shift._value, reach)
        return view

    def _write(self, user: str, values: Handle, *indices: Handle, function: str | None = None) -> None:
        trace, cell, layout, shift = self._builder, self._cell, self._layout, self._shift
        trace.require_own(values, *indices)
        if cell.refusal is not None:
            raise cell.refusal()
        if not self._is_writeable or (layout.shape and layout.may_repeat):
            cause = "repeats its elements" if self._is_writeable else "is read-only"
            raise ReadOnlyError(f"{user}: {self!r} {cause}, so it cannot be written to. Write to a .copy().")
        if self._argument is not None:
            trace.written.add(self._argument)
        if 0 in values.shape or (not indices and function is None and self._is(values)):
            return
        operands = [values._value, *(index._value for index in indices)]
        if shift is not None:
            spread = indices and trace._emit(Broadcast(indices[0]._value.type.extents), shift.value)
            operands.insert(1, spread or shift.value)
        count = len(operands) - 1
        if isinstance(cell, ArgumentCell):  # a check that fails must leave the caller's array as NumPy would
            operands += trace.effects[-1:]
        trace.will_write(cell)
        cell.write(trace._emit, layout, shift, operands, count, function)

    def _is(self, other: Handle) -> bool:
        """`x[1:] += y` ends by assigning the view to itself."""
        if not isinstance(other, Tracer) or other._cell is not self._cell or other._layout != self._layout:
            return False
        return len({x._shift and self._builder._facts.original(x._shift.value) for x in (self, other)}) == 1
