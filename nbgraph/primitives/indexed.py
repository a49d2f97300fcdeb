"""Primitives that read and write at positions which are data, and those that count.

An index is an int64, and counts from the end if it is negative. One that is out of range is clamped, so that no kernel
can leave its array. Raising the error is the front end's task.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbgraph.errors import DTypeError
from nbgraph.graph import Type
from nbgraph.loops.building import arranged, copied, mapped, restored, uniform
from nbgraph.loops.numbers import INT64
from nbgraph.loops.scalars import CAST, FUNCTIONS, LOCATE
from nbgraph.loops.tensors import Blank, Pick, Position, Uniform, View, Write
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, c_order, common_order, dense, own_order
from nbgraph.primitives.base import DATA, ORDER, Primitive, Role, ViewPrimitive, agreed


def _in_domain(function: str, operand: np.ndarray) -> np.ndarray:
    """A second operand as a kernel takes it: a negative integer exponent, which NumPy refuses, counts as 0."""
    return np.maximum(operand, 0) if function == "power" and operand.dtype.kind == "i" else operand


@dataclass(frozen=True)
class Iota(Primitive):
    """0, 1, 2 and so on, as int64."""

    length: int

    def infer(self, *operands: Type) -> Type:
        return Type((self.length,), INT64)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.arange(self.length, dtype=INT64)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return copied(View(Position((), INT64, ()), Layout((self.length,), (1,), INT64)), (0,))


@dataclass(frozen=True)
class _Indexed(Primitive):
    """Its place is `view(x)[indices]`: so many indices of one shape, for the first axes of a view of `x`."""

    indices: int
    view: ViewPrimitive | None = None

    def place(self, x: Type, indices: tuple[Type, ...]) -> Type:
        if any(index.dtype != INT64 for index in indices):
            raise DTypeError(f"{self.name} takes int64 indices, not {', '.join(map(str, indices))}")
        viewed = x if self.view is None else self.view.infer(x)
        shape = agreed(self.name, [index.shape for index in indices]) if indices else ()
        return Type((*shape, *viewed.shape[self.indices :]), x.dtype)

    def _select(self, x: np.ndarray, indices: tuple[np.ndarray, ...]) -> np.ndarray:
        viewed = x if self.view is None else self.view.evaluate(x)
        if 0 in viewed.shape[: self.indices]:
            return np.zeros(indices[0].shape + viewed.shape[self.indices :], x.dtype)
        extents = zip(indices, viewed.shape, strict=False)
        key = [np.minimum(np.where(i < 0, i + n, i).astype(np.uint64), n - 1) for i, n in extents]
        return np.array(viewed[(*key, ...)])

    def _viewed(self, x: View) -> tuple[View, Layout]:
        if self.view is None:
            return x, x.layout
        return self.view.placed(self.view.infer(Type(x.layout.shape, x.layout.dtype)), x)

    def _located(self, layout: Layout, indices: tuple[View, ...]) -> tuple[Layout, View]:
        """The place if every index were 0, and how many bytes from there each element really lies."""
        shape, slices = indices[0].layout.shape, layout.shape[self.indices :]
        order, terms = common_order([index.layout for index in indices]), []
        for index, *numbers in zip(indices, layout.shape, layout.strides, strict=False):
            words = (View(Position((), INT64, ()), Layout(shape, (0,) * len(shape), INT64, n)) for n in numbers)
            terms.append(mapped(LOCATE, INT64, order, index, *words))
        shift = terms[0]
        for term in terms[1:]:
            shift = mapped("add", INT64, order, shift, term)
        return (
            Layout(shape + slices, (0,) * len(shape) + layout.strides[self.indices :], layout.dtype, layout.offset),
            View(shift.base, Layout(shape + slices, shift.layout.strides + (0,) * len(slices), INT64)),
        )


class Take(_Indexed):
    """The elements at its place, from the operands `x, *indices`."""

    def infer(self, *operands: Type) -> Type:
        return self.place(operands[0], operands[1:])

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return self._select(operands[0], operands[1:])

    def order(self, result: Type, *operands: Layout) -> Order:
        """The axes of the indices are outermost, and the others follow as they lie in `x`."""
        if self.view is not None:
            return c_order(result.shape)
        strides, is_by_elements = operands[0].strides[self.indices :], operands[1].size == result.size
        outer = common_order(operands[1:]) if is_by_elements else c_order(operands[1].shape)
        return (*outer, *(len(outer) + axis for axis in sorted(range(len(strides)), key=lambda a: -abs(strides[a]))))

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        x, layout = self._viewed(operands[0])
        if isinstance(x.base, Uniform) or not layout.size:
            number = x.base.value if isinstance(x.base, Uniform) else result.dtype.type(0)
            return copied(uniform(number, result.extents), order)
        first, shift = self._located(layout, operands[1:])
        views = arranged(View(x.base, first), order), arranged(shift, order)
        return restored(Pick(views[0].layout.shape, result.dtype, views), order)


@dataclass(frozen=True)
class Put(_Indexed):
    """`x` with new elements at its place, from the operands `x, values, *indices`. It comes after any others.

    With a binary `function`, an element becomes that of its old value and the new one. Repeated indices take effect one
    after the other, in C order. Two positions within a slice must not name one element, even at different indices.
    """

    function: str | None = None
    has_gaps: bool = False  # `x` takes in memory that is not the program's to write to, even with what is there

    overwrites = 1

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA * (2 + self.indices) + ORDER * (count - 2 - self.indices)

    def infer(self, *operands: Type) -> Type:
        x, values = operands[:2]
        if values.dtype != x.dtype:
            raise DTypeError(f"put does not take {values} into {x}. Convert with astype.")
        agreed("put", [self.place(x, operands[2 : 2 + self.indices]).shape, values.shape])
        return x

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        x, values = operands[:2]
        flat = x.flatten()
        positions = self._select(np.arange(x.size).reshape(x.shape), operands[2 : 2 + self.indices])
        if x.size and self.function is None:
            flat[positions.ravel()] = values.ravel()
        elif x.size and self.function is not None:
            values = _in_domain(self.function, values)
            FUNCTIONS[self.function].reference.at(flat, positions.ravel(), values.ravel())  # type: ignore[attr-defined]
        return flat.reshape(x.shape)

    def order(self, result: Type, *operands: Layout) -> Order:
        return own_order(operands[0])

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        (x, layout), values, indices = self._viewed(operands[0]), operands[1], operands[2 : 2 + self.indices]
        if not (layout.size and values.layout.size):
            return x
        shifts, rank = [], len(indices[0].layout.shape) if indices else 0
        axes = (*range(rank), *(rank + axis for axis in own_order(layout.select_axes(self._slice_axes(layout)))))
        if indices:
            layout, shift = self._located(layout, indices)
            shifts.append(arranged(shift, axes))
        target, values = arranged(View(x.base, layout), axes), arranged(values, axes)
        if values.base.root is x.base.root:  # fusion drops this copy if the two do not get in each other's way
            values = copied(values, c_order(axes))
        write = Write.over(
            target,
            self.function or CAST,
            (*[target] * (self.function is not None), values, *shifts),
            after=tuple(token.base for token in operands[2 + self.indices :]),
            is_shifted=bool(shifts),
            serial_axes=tuple(axis for axis in range(rank) if layout.shape[axis] > 1),
        )
        return View(write, x.layout)

    def _slice_axes(self, viewed: Layout) -> range:
        return range(self.indices, len(viewed.shape))


@dataclass(frozen=True)
class Cumulate(Primitive):
    """`ufunc.accumulate` for a binary row of the scalar table: strictly from left to right, so with NumPy's bits."""

    function: str
    axis: int

    def infer(self, *operands: Type) -> Type:
        (x,), row = operands, FUNCTIONS[self.function]
        if x.dtype.kind not in row.kinds or row.result_dtype(x.dtype) != x.dtype:
            raise DTypeError(f"{row.name}.accumulate does not take {x}. Convert with astype.")
        return x

    def evaluate(self, *operands: np.ndarray) -> Any:
        first, later = np.split(operands[0], [1], self.axis)
        x = np.concatenate([first, _in_domain(self.function, later)], self.axis)
        return FUNCTIONS[self.function].reference.accumulate(x, self.axis, x.dtype)  # type: ignore[attr-defined]

    def order(self, result: Type, *operands: Layout) -> Order:
        return common_order(operands)

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        x, axis = arranged(operands[0], order), order.index(self.axis)
        shape = x.layout.shape
        if shape[axis] < 2 or not math.prod(shape):
            return copied(operands[0], order)

        def part(view: View, start: int | None, stop: int | None) -> View:
            key = tuple(slice(start, stop) if each == axis else slice(None) for each in range(len(shape)))
            return View(view.base, view.layout.indexed(key))

        blank = Blank(shape, result.dtype, ()).whole()
        begun = View(Write.over(part(blank, 0, 1), CAST, (part(x, 0, 1),)), blank.layout)
        terms = part(begun, 0, -1), part(x, 1, None)
        whole = Write.over(part(begun, 1, None), self.function, terms, serial_axes=(axis,))
        return View(whole, dense(result.extents, result.dtype, order))
