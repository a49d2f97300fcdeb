"""Writes that need not happen. What is left of them is pure arithmetic, which fuses."""

from collections import Counter
from collections.abc import Callable, Sequence

from nbgraph.graph import Rewritten
from nbgraph.memory.layout import contiguous_strides
from nbgraph.primitives import (
    Concatenate,
    Copy,
    Elementwise,
    Full,
    Index,
    Node,
    Primitive,
    Put,
    Value,
    Window,
)

_WORTH_PIECES = 4096
"""Elements. Each piece of a concatenation is a kernel to compile and to call."""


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
    """`new = old.copy(); new[1:-1, 1:-1] = inner` becomes `inner` in a frame, so that no element is written twice."""

    def rule(node: Node) -> Node | None:
        if (window := _plain_window(node)) is None or len(node.inputs) > 2:
            return None
        x, inner = node.inputs
        is_fresh = isinstance(maker := x.node.operation, Copy | Elementwise) and uses[x.node.source] == 1
        size = x.type.size or 0
        if not (is_fresh or isinstance(maker, Full)) or not _WORTH_PIECES <= size <= 2 * (inner.type.size or 0):
            return None
        if (box := _box(window, x.type.extents)) is None:
            return None
        key, framed = [slice(each.start, each.stop) for each in box], None
        for axis in reversed(range(len(box))):
            sides = slice(box[axis].start), slice(box[axis].stop, None)
            before, after = (Node(Index.of((*key[:axis], side, *key[axis + 1 :])), [x], node.source) for side in sides)
            framed = Node(Concatenate(axis), [Value(before), inner, Value(after)], node.source)
            inner, key[axis] = Value(framed), slice(None)
        return framed

    return rule


def _box(window: Window, shape: tuple[int, ...]) -> list[range] | None:
    """The indices of each axis, if slices without a step select the window."""
    strides, start, box = contiguous_strides(shape, 1), window.start, []
    if window.steps != strides:
        return None
    for extent, stride, length in zip(shape, strides, window.shape, strict=True):
        first, start = divmod(start, stride)
        if first + length > extent:
            return None
        box.append(range(first, first + length))
    return box
