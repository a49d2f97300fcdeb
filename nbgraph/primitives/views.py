"""The primitives that compute nothing, and only say where their elements come from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nbgraph.errors import IndexingError, LayoutError, ShapeError
from nbgraph.graph import Type
from nbgraph.memory.layout import BasicIndex, Layout, coalesce
from nbgraph.memory.views import view_from
from nbgraph.primitives.base import DATA, SHAPE, Primitive, Role, ViewPrimitive, broadcast_shape


@dataclass(frozen=True)
class Reshape(ViewPrimitive):
    """In C order. One extent may be -1, for whatever is left."""

    shape: tuple[int, ...]

    def infer(self, *operands: Type) -> Type:
        (x,) = operands
        if self.shape.count(-1) > 1 or min(self.shape, default=0) < -1:
            raise ShapeError(
                f"reshape: {self.shape} is no shape. Only one extent may be -1 or None, and none lower. "
                "An extent that only a call can tell is ng.ops.shape_of(x)[axis]."
            )
        if not x.is_concrete:
            return Type(tuple(None if extent == -1 else extent for extent in self.shape), x.dtype)
        size, known = math.prod(x.extents), math.prod(extent for extent in self.shape if extent != -1)
        if (known == 0 or size % known) if -1 in self.shape else size != known:
            raise ShapeError(
                f"reshape: shape {x.shape} has {size} elements, which do not make shape {self.shape}. "
                "Choose extents with that product, or -1 for one of them."
            )
        return Type(tuple(size // known if extent == -1 else extent for extent in self.shape), x.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0].reshape(self.shape)

    def view(self, result: Type, layout: Layout) -> Layout | None:
        return layout.reshaped(result.extents)


@dataclass(frozen=True)
class Transpose(ViewPrimitive):
    axes: tuple[int, ...]

    def infer(self, *operands: Type) -> Type:
        (x,) = operands
        if sorted(self.axes) != list(range(len(x.shape))):
            raise ShapeError(f"transpose: axes {self.axes} must name each axis of shape {x.shape} once")
        return Type(tuple(x.shape[axis] for axis in self.axes), x.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0].transpose(self.axes)

    def view(self, result: Type, layout: Layout) -> Layout:
        return layout.select_axes(self.axes)


@dataclass(frozen=True)
class Broadcast(ViewPrimitive):
    """To `shape` or, with none, to the shape that all operands broadcast to. Only the first one is read."""

    shape: tuple[int, ...] | None
    user: str = field(default="broadcast_to", compare=False, repr=False)  # for an error that only a call reveals

    def infer(self, *operands: Type) -> Type:
        x = operands[0]
        if self.shape is None:
            return Type(broadcast_shape(self.user, [operand.shape for operand in operands]), x.dtype)
        grows = all(old in (1, None, new) for old, new in zip(x.shape[::-1], self.shape[::-1], strict=False))
        if not grows or len(x.shape) > len(self.shape) or min(self.shape, default=0) < 0:
            raise ShapeError(
                f"{self.user}: shape {x.shape} does not broadcast to {self.shape}. Only new axes and extents of 1 grow."
            )
        return Type(self.shape, x.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.broadcast_arrays(*operands)[0] if self.shape is None else np.broadcast_to(operands[0], self.shape)

    def view(self, result: Type, layout: Layout) -> Layout:
        return layout.broadcast(result.extents)

    def roles(self, count: int) -> tuple[Role, ...]:
        return DATA + SHAPE * (count - 1)

    def settled(
        self, results: Sequence[Type], shapes: Sequence[tuple[int, ...]], values: Sequence[np.ndarray]
    ) -> Primitive:
        return Broadcast(results[0].extents, self.user)


@dataclass(frozen=True)
class Index(ViewPrimitive):
    """Basic indexing. A slice is a tuple `(start, stop, step)` here, because Python 3.11 cannot hash one."""

    items: tuple[int | tuple[int | None, int | None, int | None] | None, ...]

    @classmethod
    def of(cls, key: BasicIndex) -> "Index":
        return cls(tuple((item.start, item.stop, item.step) if isinstance(item, slice) else item for item in key))

    @property
    def key(self) -> BasicIndex:
        return tuple([slice(*item) if isinstance(item, tuple) else item for item in self.items])

    def infer(self, *operands: Type) -> Type:
        (x,) = operands
        axes = iter(enumerate(x.shape))
        shape: list[int | None] = []
        for item in self.key:
            axis, extent = (None, 1) if item is None else next(axes)
            if not isinstance(item, int):
                shape.append(None if extent is None else len(range(extent)[item or slice(None)]))
            elif extent is not None and not -extent <= item < extent:
                raise IndexingError(
                    f"index {item} is out of bounds for axis {axis} of shape {x.shape}: it must lie in "
                    f"range({-extent}, {extent})"
                )
        return Type(tuple(shape), x.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0][(*self.key, ...)]

    def view(self, result: Type, layout: Layout) -> Layout:
        return layout.indexed(self.key)


@dataclass(frozen=True)
class Window(ViewPrimitive):
    """Element `i` is the operand's element number `start + sum(i * steps)`, counted in C order."""

    shape: tuple[int, ...]
    steps: tuple[int, ...]
    start: int = 0

    def infer(self, *operands: Type) -> Type:
        return Type(self.shape, operands[0].dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        flat = operands[0].reshape(-1)
        self.require_inside(flat.size)
        return view_from(flat, self._along(Layout.of(flat), flat.strides[0]))

    def require_inside(self, size: int) -> None:
        """Inference trusts the front end with this, because a loop over elements makes a great many windows."""
        if not Layout(self.shape, self.steps, np.uint8, self.start)._lies_in((0, size)):
            raise LayoutError(f"{self} reaches outside its operand, which has {size} elements")

    def _along(self, flat: Layout, pitch: int) -> Layout:
        return flat._with(self.shape, [step * pitch for step in self.steps], flat.offset + self.start * pitch)

    def view(self, result: Type, layout: Layout) -> Layout | None:
        strides = coalesce(layout.shape, layout.strides)[1] if layout.size > 1 else (0,)
        return self._along(layout, strides[0]) if len(strides) == 1 else None


@dataclass(frozen=True)
class Span(ViewPrimitive):
    """The memory around an input, at this layout from its first element, with the gaps between its elements."""

    layout: Layout

    def infer(self, *operands: Type) -> Type:
        return Type(self.layout.shape, operands[0].dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return view_from(operands[0], self.layout)

    def view(self, result: Type, layout: Layout) -> Layout:
        return self.layout
