"""What the front end guarantees of a node, and so neither inference nor lowering checks.

Together with inference, this keeps every view inside its operand. Indices that are data need no proof, since kernels
clamp them to such a view.
"""

import math
import threading
from collections.abc import Collection, Sequence

import numpy as np

from nbgraph import primitives as p
from nbgraph.graph import Type, nodes_of
from nbgraph.loops.numbers import BOOL, INT64
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives.windows import Conv2d
from nbgraph.saving.codecs import DEEPEST, require
from nbgraph.saving.data import LARGEST
from nbgraph.transforms.gradients.sweep import LateRule

_WORD = Type((), INT64)
_MOST_AXES = 64
_MOST_REUSES = 100
_PLAIN_VIEWS = (p.Reshape, p.Transpose, p.Index, p.Window)
_OPTIONS = {
    "sort": {"axis", "kind"},
    "argsort": {"axis", "kind"},
    "linalg.pinv": {"rcond", "rtol", "hermitian"},
}
"""Inference of the other routines names its options."""


def is_order(axes: Sequence[int], rank: int) -> bool:
    return sorted(axes) == list(range(rank))


def check_node(node: p.Node) -> None:
    """Extents that are unknown pass, so it is checked again once a call has settled them."""
    for shape, dtype in node.types:
        nbytes = math.prod(extent or 1 for extent in shape) * dtype.itemsize
        require(len(shape) <= _MOST_AXES and nbytes <= LARGEST, "an array of a size that memory can have")
    _check(node.operation, [value.type for value in node.inputs], node.types[0])
    if isinstance(node.operation, p.AddUpdate):
        require(isinstance(node.inputs[0].node.operation, p.Stateful), "an update of a shared value")


def _check(primitive: p.Primitive, operands: Sequence[Type], result: Type) -> None:
    least, most = _operand_counts(primitive)
    require(least <= len(operands) <= most, f"another number of operands for {primitive.name} than {len(operands)}")
    x = operands[0] if operands else result
    rank, has_one_dtype = len(x.shape), len({each.dtype for each in operands}) == 1
    match primitive:
        case p.Empty():
            require(result.is_concrete, "known extents")
        case p.Elementwise(function="where"):
            require(x.dtype == BOOL, "a condition of bools")
        case p.Copy(axes=axes):
            require(axes is None or is_order(axes, rank), "an order of all axes")
        case p.Reduce(axes=axes):
            require(list(axes) == [axis for axis in range(rank) if axis in axes], "ascending axes of the operand")
        case p.Count(axes=axes):
            require(max(axes, default=-1) < rank, "axes of the operand")
        case p.Concatenate(axis=axis):
            require(all(len(each.shape) == rank > axis for each in operands), "an axis that all operands have")
        case p.Cumulate(function=function, axis=axis):
            _check_combining(function, x.dtype)
            require(axis < rank, "an axis of the operand")
        case p.SetOneHot(axis=axis):
            require(axis < rank and (operands[1].dtype, operands[2].dtype) == (INT64, x.dtype), "operands that fit")
        case p.Index(items=items) | p.IndexByValues(items=items):
            require(sum(item is not None for item in items) == rank, "an index for each axis")
        case p.Window():
            require(len(primitive.steps) == len(primitive.shape), "a step for each axis")
            if x.size is not None:
                primitive.require_inside(x.size)
        case p.Span(layout=layout):
            require(layout.dtype == x.dtype, "a span of its operand's dtype")
        case p.Take() | p.Put():
            _check_place(primitive, x)
        case p.Assign():
            require(operands[1] == x, "a value of the destination's type")
        case p.AddUpdate(alpha=alpha, beta=beta, bias=bias):
            require(has_one_dtype and alpha.dtype == beta.dtype == bias.dtype == x.dtype, "terms of one dtype")
        case p.Postponed(build=LateRule() as rule):
            require(rule.position < rule.operands and any(rule.is_given), "a gradient by an operand")
            require(not isinstance(rule.primitive, p.Control), "the gradient of an operation that has no body")
            forward = operands[: rule.operands]
            _check(rule.primitive, forward, rule.primitive.infer(*forward))
        case p.Control():
            _check_control(primitive, operands)
        case p.Check():
            require(primitive.reads == 1 and x == _WORD, "a check of one int64")
        case p.Routine():
            _check_routine(primitive, operands[: primitive.reads])
        case p.Sleep(seconds=seconds):
            require(primitive.reads == 1 and 0 <= seconds < threading.TIMEOUT_MAX / 2, "a time to sleep")


def _operand_counts(primitive: p.Primitive) -> tuple[int, float]:
    """The least and the most. Operands that only say what a node comes after may be any number."""
    match primitive:
        case p.Input() | p.Held() | p.Full() | p.Empty() | p.Iota():
            count = 0
        case p.Elementwise(function=function):
            count = FUNCTIONS[function].arity
        case p.Matmul() | p.AddUpdate():
            count = 2
        case p.SetOneHot():
            count = 3
        case p.Take(indices=indices):
            count = 1 + indices
        case p.IndexByValues(items=items):
            count = 1 + sum(item.count(...) if isinstance(item, tuple) else item is ... for item in items)
        case p.Postponed(needs=needs):
            return len(needs), len(needs) + 1  # as the subject of another gradient, it lacks the last
        case Conv2d():
            return 2, 3
        case p.Concatenate() | p.Forward() | p.ToShape() | p.Broadcast(shape=None):
            return 1, math.inf
        case p.Assign():
            return 2, math.inf
        case p.Put(indices=indices):
            return 2 + indices, math.inf
        case p.Control(reads=reads) | p.Hosted(reads=reads):
            return reads, math.inf
        case _:
            count = 1
    return count, count


def _check_combining(function: str, dtype: np.dtype) -> None:
    row = FUNCTIONS[function]
    is_closed = dtype.kind in row.kinds and row.result_dtype(dtype) == dtype
    require(row.arity == 2 and isinstance(row.reference, np.ufunc) and is_closed, f"a ufunc that combines two {dtype}")


def _check_place(primitive: p.Take | p.Put, x: Type) -> None:
    viewed = x
    if primitive.view is not None:
        require(isinstance(primitive.view, _PLAIN_VIEWS), "a reshape, a transpose, an index or a window as the view")
        _check(primitive.view, [x], viewed := primitive.view.infer(x))
    require(primitive.indices <= len(viewed.shape), "no more indices than axes")
    if isinstance(primitive, p.Put) and primitive.function is not None:
        _check_combining(primitive.function, x.dtype)


def _check_control(control: p.Control, operands: Sequence[Type]) -> None:
    require(len(control.bodies) == 1 + isinstance(control, p.Cond), "two bodies for a branch, and one for a loop")
    require(control.varying <= control.reads, "an input for each carry")
    taken = _kinds(control.input_types(*operands))
    given = _kinds([value.type for value in control.bodies[0].outputs])
    require(given[: control.carries] == taken[: control.carries], "an output like each carry")
    for body in control.bodies:
        require(_kinds([node.types[0] for node in body.inputs]) == taken, "an input like each operand")
        require(_kinds([value.type for value in body.outputs]) == given, "branches that give the same")
    if isinstance(control, p.Scan):
        require(control.sliced or control.length is not None, "a length or an operand to slice")
    elif isinstance(control, p.While):
        require(len(given) == control.carries and given[-1:] == _kinds([_WORD]), "an int64 as the last carry")
    else:
        require(taken[control.carries :][-1:] == _kinds([_WORD]), "an int64 as the last input")


def _kinds(types: Sequence[Type]) -> list[tuple[int, np.dtype]]:
    """Specialising compares the extents."""
    return [(len(shape), dtype) for shape, dtype in types]


def _check_routine(routine: p.Routine, operands: Sequence[Type]) -> None:
    options, ranks = dict(routine.options), {len(each.shape) for each in operands}
    require(options.keys() <= _OPTIONS.get(routine.function, options.keys()), f"the options of {routine.function}")
    require(options.get("rcond") is None or "rtol" not in options, "rcond or rtol, and not both")
    if routine.function.startswith("linalg."):
        require(len({x.dtype for x in operands}) == 1 and operands[0].dtype.kind == "f", "floats of one dtype")
        require(ranks == {2} if routine.function == "linalg.lstsq" else min(ranks) >= 2, "matrices")
    else:
        require(options.get("axis", _MOST_AXES) < min(ranks), "an axis of the operand")


class Nesting:
    """Checks the bodies of loops and branches, which must be met from the inside out."""

    def __init__(self, nodes: int) -> None:
        self._most_nodes = _MOST_REUSES * nodes
        self._depths: dict[p.Node, int] = {}
        self._sizes: dict[p.Node, int] = {}  # as if no two had a body in common, which is how they are compiled

    def check(self, node: p.Node) -> None:
        if not isinstance(node.operation, p.Control):
            return
        inner = []
        for body in node.operation.bodies:
            require(all(type(x.operation) is p.Input and not x.operation.copy for x in body.inputs), "plain inputs")
            inner += closed(body.roots, body.inputs, without=(p.AddUpdate, p.Assign, p.Span))
        self._depths[node] = 1 + max((self._depths.get(each, 0) for each in inner), default=0)
        self._sizes[node] = sum(self._sizes.get(each, 1) for each in inner)
        require(self._depths[node] <= DEEPEST, f"loops and branches that are nested at most {DEEPEST} deep")
        require(self._sizes[node] <= self._most_nodes, "bodies that are not repeated without end")


def closed(roots: Sequence[p.Value], inputs: Collection[p.Node], without: tuple[type, ...]) -> list[p.Node]:
    """The nodes of a graph that must have no inputs but these, and none of those operations."""
    nodes, declared = nodes_of(roots), set(inputs)
    require(len(declared) == len(inputs) and all(isinstance(x.operation, p.Input) for x in inputs), "distinct inputs")
    for node in nodes:
        require(node in declared or not isinstance(node.operation, p.Input), "only inputs that are declared")
        require(not isinstance(node.operation, without), f"no {node.operation.name} here")
    return nodes
