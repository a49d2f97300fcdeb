"""Arrays of the other byte order, which are read and written where they lie.

Such an array enters as integers of its width, and a `SwapBytes` gives them their meaning. A swap commutes with whatever
only moves elements, so it sinks below views, gathers and assignments. Those then work on the caller's memory, and the
swaps that are left fuse with the arithmetic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbgraph.graph import Rewritten, Type, rewrite
from nbgraph.loops.building import mapped
from nbgraph.loops.scalars import SWAP_BYTES
from nbgraph.loops.tensors import View
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import Order, own_order
from nbgraph.primitives import (
    AddUpdate,
    Assign,
    Held,
    Index,
    Input,
    Node,
    Primitive,
    Put,
    Reshape,
    Span,
    Take,
    Transpose,
    Value,
    Window,
)


@dataclass(frozen=True)
class SwapBytes(Primitive):
    """The elements of this dtype whose bytes are the operand's, backwards. Only this pass makes one."""

    dtype: np.dtype

    name = "swap_bytes"

    def infer(self, *operands: Type) -> Type:
        return Type(operands[0].shape, self.dtype)

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return operands[0].byteswap().view(self.dtype)

    def order(self, result: Type, *operands: Layout) -> Order:
        return own_order(operands[0])

    def lower(self, result: Type, order: Order, *operands: View) -> View:
        return mapped(SWAP_BYTES, self.dtype, order, *operands)


def is_swapped(primitive: Primitive) -> bool:
    """Whether it stands for memory of the other byte order."""
    if isinstance(primitive, Input):
        return primitive.layout is not None and not primitive.layout.dtype.isnative
    return isinstance(primitive, Held) and not primitive.array.dtype.isnative


def swap_bytes(
    inputs: Sequence[Node], outputs: Sequence[Value], effects: Sequence[Value]
) -> tuple[Rewritten[Primitive], list[Node]]:
    """What has become of each value, and the inputs of the new graph."""
    sources: dict[Node, Node] = {}

    def rule(node: Node) -> Node | None:
        if is_swapped(node.operation):
            sources[node] = Node(_as_integers(node.operation), (), node.source)
        raw = sources.get(node) or _on_integers(node)
        return raw and Node(SwapBytes(node.types[0].dtype), [Value(raw)], node.source)

    values = rewrite([*outputs, *effects], [rule])
    for effect in set(effects).difference(outputs):  # nothing reads the numbers that a write has left
        if type((node := values[effect].node).operation) is SwapBytes:
            values[effect] = node.inputs[0]
    return values, [sources.get(node, node) for node in inputs]


def _integers(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"i{dtype.itemsize}")


def _as_integers(source: Primitive) -> Primitive:
    if isinstance(source, Held):
        return replace(source, array=source.array.view(_integers(source.array.dtype)))
    assert isinstance(source, Input) and source.layout is not None
    dtype = _integers(source.type.dtype)
    return replace(source, type=Type(source.type.shape, dtype), layout=source.layout._replace(dtype=dtype))


def _unswapped(value: Value, source: int) -> Value:
    if type(value.node.operation) is SwapBytes:
        return value.node.inputs[0]
    return Value(Node(SwapBytes(_integers(value.type.dtype)), [value], source))


def _on_integers(node: Node) -> Node | None:
    """The node that does the same below the swap of its first operand, if there is one."""
    if not node.inputs or type(node.inputs[0].node.operation) is not SwapBytes:
        return None
    primitive, raw, others = node.operation, node.inputs[0].node.inputs[0], list(node.inputs[1:])
    match primitive:
        case Span(layout=layout):
            primitive = Span(layout._replace(dtype=raw.type.dtype))
        case Put(function=None) | Assign():
            others[0] = _unswapped(others[0], node.source)
        case AddUpdate():
            primitive = replace(primitive, is_swapped=True)
        case Index() | Reshape() | Transpose() | Window() | Take():
            pass
        case _:
            return None
    return Node(primitive, [raw, *others], node.source)
