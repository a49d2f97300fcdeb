"""Rewrites that change no bit of any result. `x * 0`, `x - x` and `x + 0` are not among them: think of NaN and -0.0."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from nbgraph.graph import Rewritten, nodes_of, rewrite
from nbgraph.primitives import (
    Broadcast,
    Check,
    Constant,
    Copy,
    Elementwise,
    Full,
    Node,
    Primitive,
    Put,
    Value,
    ViewPrimitive,
)
from nbgraph.primitives.interpreter import evaluate
from nbgraph.transforms.invariants import hoist_invariants
from nbgraph.transforms.writes import frame_large_writes, without_dead_writes

Rule = Callable[[Node], Node | None]
Placement = Callable[[Node], Hashable]

_SMALL_CONSTANT = 1024
_NO_FAULT = Full.of(np.int64(0))
_LITERALS = frozenset({Constant, Full})
_MULTIPLY_ADD = Elementwise("fuse_mul_add3")


def simplify(outputs: Sequence[Value], placement: Placement) -> Rewritten[Primitive]:
    """Only nodes of equal placement become one."""
    merged = rewrite(outputs, [fold_literals, hoist_invariants, merge_equal_nodes(placement)])
    outputs = [merged[output] for output in outputs]
    nodes = nodes_of(outputs)
    if not any(type(node.operation) is Put or _applies(node, "multiply") for node in nodes):
        return merged
    uses = Counter([value.node.source for node in nodes for value in node.inputs] + [x.node.source for x in outputs])
    equal = without_dead_writes(nodes, outputs)
    uses.update(earlier.node.source for earlier in equal.values())
    fused = rewrite(outputs, [fuse_multiply_add(uses, placement), frame_large_writes(uses)], equal)
    return {old: fused[new] for old, new in merged.items() if new in fused}


def fold_literals(node: Node) -> Node | Value | None:
    if not node.inputs or type(node.inputs[0].node.operation) not in _LITERALS:
        return None
    return (_fold_uniform(node) or _fold_constants(node)) if node.operation.is_pure else _drop_passed_check(node)


def _fold_uniform(node: Node) -> Node | None:
    """What treats all positions alike makes one number of one number, at any size."""
    if not isinstance(node.operation, Elementwise | Copy | ViewPrimitive):
        return None
    numbers = [value.node.operation for value in node.inputs]
    operands = [np.asarray(number.value) for number in numbers if isinstance(number, Full)]
    if len(operands) < len(numbers):
        return None
    value = operands[0] if isinstance(node.operation, ViewPrimitive) else evaluate(node.operation, operands)[0]
    return Node(Full.of(value, node.types[0].extents), (), node.source)


def _fold_constants(node: Node) -> Node | None:
    """Computes now what follows from constants alone, unless it is much larger than they are."""
    sources = [value.node.operation for value in node.inputs]
    if not _LITERALS.issuperset(map(type, sources)):
        return None
    held = sum(_distinct_elements(source.array) for source in sources if isinstance(source, Constant))
    if not isinstance(node.operation, Broadcast) and math.prod(node.types[0].extents) > max(held, _SMALL_CONSTANT):
        return None
    (array,) = evaluate(node.operation, [source.evaluate() for source in sources])
    return Node(Constant(array) if array.ndim else Full.of(array), (), node.source)


def _drop_passed_check(node: Node) -> Node | Value | None:
    """A check of constants that cannot fail leaves only what it came after, or a token that stands for no step."""
    if type(node.operation) is not Check or node.inputs[0].node.operation != _NO_FAULT or len(node.inputs) > 2:
        return None
    return node.inputs[1] if len(node.inputs) == 2 else Node(Full.of(np.uint8(0), (0,)), (), node.source)


def _distinct_elements(array: np.ndarray) -> int:
    return math.prod(extent for extent, stride in zip(array.shape, array.strides, strict=True) if stride)


def merge_equal_nodes(placement: Placement) -> Rule:
    seen: dict[Hashable, Node] = {}

    def rule(node: Node) -> Node | None:
        return seen.setdefault((node.operation, node.inputs, placement(node)), node) if node.operation.is_pure else None

    return rule


def _applies(node: Node, function: str) -> bool:
    return type(node.operation) is Elementwise and node.operation.function == function


def fuse_multiply_add(uses: Counter[int], placement: Placement) -> Rule:
    """`a*b + c` becomes FUSE_MUL_ADD3, which still rounds twice, if nothing else needs the product."""

    def rule(node: Node) -> Node | None:
        if _applies(node, "add"):
            for product, other in (node.inputs, node.inputs[::-1]):
                is_own = _applies(product.node, "multiply") and uses[product.node.source] == 1
                if is_own and placement(product.node) == placement(node):
                    return Node(_MULTIPLY_ADD, (*product.node.inputs, other), node.source)
        return None

    return rule
