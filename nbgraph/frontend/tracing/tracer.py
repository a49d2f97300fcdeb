"""What `jit` hands to a function in place of an array. It knows where NumPy would have each element."""

import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.errors import DTypeError, ShapeError, UnsupportedError
from nbgraph.frontend.array import Array
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import broadcast, cast
from nbgraph.frontend.numpy_rules.ufuncs import promoted
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, dense, own_order
from nbgraph.primitives import Value

if TYPE_CHECKING:
    from nbgraph.frontend.tracing.trace import Trace


@dataclass(eq=False)
class Cell:
    """A block of NumPy's memory: an argument's, a captured array's, or that of a new value in this order of axes."""

    value: Value
    order: Order | None = None
    argument: int | None = None
    tracers: "list[weakref.ref[Tracer]]" = field(default_factory=list)


class Tracer(Array):
    _builder: "Trace"
    _layout: Layout
    _is_writeable: bool

    def __init__(self, trace: "Trace", value: Value, cell: Cell, layout: Layout, *, writeable: bool = True) -> None:
        super().__init__(trace, value)
        vars(self).update(_layout=layout, _is_writeable=writeable)
        self._move_into(cell)
        trace.made.append(weakref.ref(self))

    @classmethod
    def new(cls, trace: "Trace", value: Value, order: Order) -> "Tracer":
        return cls(trace, value, Cell(value, order), dense(value.type.extents, value.type.dtype, order))

    def _move_into(self, cell: Cell) -> None:
        self._cell = cell
        if cell.order is not None:
            cell.tracers.append(weakref.ref(self))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the user's `isinstance(x, np.ndarray)` holds."""
        return self.dtype.type if self._is_scalar else np.ndarray

    @property
    def strides(self) -> tuple[int, ...]:
        return self._layout.strides

    def __repr__(self) -> str:
        return f"a traced {self._value.type}"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __pow__(self, exponent: Any) -> Any:
        """A scalar lacks an array's shortcuts, which show in `(-0.0) ** 0.5` and in the dtype of `True ** 2`."""
        if not self._is_scalar:
            return super().__pow__(exponent)
        may_be_root = isinstance(exponent, float | np.floating) and (isinstance(exponent, Handle) or exponent == 0.5)
        return promoted("power", [self, exponent]) if may_be_root else np.power(self, exponent)

    def _as_scalar(self) -> Handle:
        if self.ndim or self._is_scalar:
            return self
        scalar = Tracer.new(self._builder, self._value, ())
        scalar._is_scalar = True
        return scalar

    def _laid_out_as(self, other: Handle) -> Handle:
        assert type(other) is Tracer
        return Tracer.new(self._builder, self._value, own_order(other._layout))

    def _lies_in(self, order: str) -> bool:
        return self._layout.select_axes(range(self.ndim)[:: 1 if order == "C" else -1]).is_contiguous

    def _written(self, user: str, result: Handle) -> Handle:
        """A write that no other array can see only gives this one a new value."""
        if self._is_scalar:
            return result
        is_alone = all(tracer() is self or tracer() is None for tracer in self._cell.tracers)
        if self._cell.order is None or not is_alone or not self._is_writeable:
            raise UnsupportedError(
                f"{user} would write into {self!r}, which is an argument or shares its memory with another array. "
                "That is not supported: write a = a + b in place of a += b."
            )
        result, _ = broadcast(user, [result, self])
        if result.shape != self.shape:
            raise ShapeError(
                f"{user}: a result of shape {result.shape} does not fit into shape {self.shape}. Write a = a + b."
            )
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise DTypeError(f"{user}: a {result.dtype} result cannot be written into {self!r}. Convert with astype.")
        written = Tracer.new(self._builder, cast(result, self.dtype)._value, own_order(self._layout))
        self._value, self._layout = written._value, written._layout
        self._move_into(written._cell)
        return self
