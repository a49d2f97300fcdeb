"""Writes that need not happen. What is left of them is pure arithmetic, which fuses."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import cast

from nbgraph.graph import Rewritten
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import dense
from nbgraph.memory.views import may_share
from nbgraph.primitives import (
    Concatenate,
    Copy,
    Elementwise,
    Full,
    Index,
    Node,
    Primitive,
    Put,
    Reshape,
    Transpose,
    Value,
    ViewPrimitive,
    Window,
)

_WORTH_PIECES = 4096
"""Elements. Each piece of a concatenation is a kernel to compile and to call."""

_LARGEST_STENCIL = 256


def _plain_window(node: Node) -> Window | None:
    """Its place, if it is an assignment to a view."""
    put = node.operation
    is_plain = type(put) is Put and not put.indices and put.function is None
    return put.view if is_plain and type(put.view) is Window else None  # type: ignore[attr-defined]


def without_dead_writes(nodes: Sequence[Node], outputs: Sequence[Value]) -> Rewritten[Primitive]:
    """Earlier values that others equal, where a place is written again and until then read only as a whole.

    So `x += a; x *= b` is one pass over an argument, as it is over a temporary.
    """
    places = {node: window for node in nodes if (window := _plain_window(node))}
    readers: dict[Node, list[Node]] = {node: [] for node in places}
    alive = {value.node for value in outputs}
    for node in nodes if places else ():
        for position, (write, _) in enumerate(node.inputs):
            if (place := places.get(write)) is None:
                continue
            if node.operation == place:
                readers[write].append(node)
            elif position or places.get(node) != place:
                alive.add(write)
    equal: Rewritten[Primitive] = {}
    for write in places.keys() - alive:
        equal[Value(write)] = write.inputs[0]
        equal.update((Value(reader), write.inputs[1]) for reader in readers[write])
    return equal


def frame_large_writes(uses: Counter[int]) -> Callable[[Node], Node | None]:
    """`x[1:-1, 1:-1] = inner` becomes `inner` in a frame, where working in place would write each element twice.

    That is so if `x` is made just for this, and if `inner` is a stencil of `x`, which then goes from buffer to buffer.
    """

    def rule(node: Node) -> Node | None:
        if (window := _plain_window(node)) is None or cast(Put, node.operation).has_gaps:
            return None
        x, inner = node.inputs[:2]
        size, axes = x.type.size or 0, sorted(range(len(window.steps)), key=window.steps.__getitem__, reverse=True)
        if not _WORTH_PIECES <= size <= 2 * (inner.type.size or 0) or (found := _box(window, axes, size)) is None:
            return None
        maker = x.node.inputs[0].node if isinstance(x.node.operation, Transpose) else x.node
        is_fresh = isinstance(maker.operation, Copy | Elementwise) and uses[maker.source] == uses[x.node.source] == 1
        if not (is_fresh or isinstance(maker.operation, Full) or _is_stencil(inner, Value(Node(window, [x])))):
            return None

        def apply(primitive: Primitive, *operands: Value) -> Value:
            return Value(Node(primitive, operands, node.source))

        shape, key = found
        old, inner = apply(Reshape(shape), x), apply(Transpose(tuple(axes)), inner)
        for axis in reversed(range(len(shape))):
            sides = slice(key[axis].start), slice(key[axis].stop, None)
            before, after = (apply(Index.of((*key[:axis], side, *key[axis + 1 :])), old) for side in sides)
            inner, key[axis] = apply(Concatenate(axis), before, inner, after), slice(None)
        return apply(Reshape(x.type.extents), inner).node

    return rule


def _box(window: Window, axes: Sequence[int], size: int) -> tuple[tuple[int, ...], list[slice]] | None:
    """A shape of so many elements, and the slices without a step that select these axes of the window from it."""
    start, shape, key = window.start, [], []
    for step, length in ((window.steps[axis], window.shape[axis]) for axis in axes):
        if step < 1 or size % step or start // step + length > size // step:
            return None
        shape.append(size // step)
        key.append(slice(start // step, start // step + length))
        size, start = step, start % step
    return (tuple(shape), key) if size == 1 else None


def _viewed(value: Value) -> tuple[Value, Layout | None]:
    """What a value is a view or a plain copy of, and where its elements would lie in that."""
    views: list[Node] = []
    while isinstance(primitive := value.node.operation, ViewPrimitive | Copy):
        if value.type.dtype != value.node.inputs[0].type.dtype:
            break
        views += [value.node] * isinstance(primitive, ViewPrimitive)
        value = value.node.inputs[0]
    layout: Layout | None = getattr(primitive, "layout", None) or dense(*value.type)
    for view in reversed(views):
        layout = layout and view.operation.view(view.types[0], layout)  # type: ignore[attr-defined]
    return value, layout


def _is_stencil(inner: Value, target: Value) -> bool:
    """Whether elementwise work leads to it from the target's memory, at another place of that size."""
    (memory, place), pending = _viewed(target), [inner]
    for value in itertools.islice(pending, _LARGEST_STENCIL):
        base, layout = _viewed(value)
        if base == memory:
            if layout and place and layout != place and 0 not in layout.strides and may_share(layout, place):
                return True
        elif isinstance(base.node.operation, Elementwise | Copy):
            pending += base.node.inputs
    return False
