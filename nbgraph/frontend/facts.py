"""What can be told of a value without its data: which others it equals, and where its integers lie."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from nbgraph.primitives import Constant, Copy, Elementwise, Full, Iota, Node, Reduce, Span, Take, Value, ViewPrimitive

Fact = TypeVar("Fact")

Terms = Counter[Value | None]
"""A sum of values, each with a whole factor. `None` stands for the number 1."""


class Interval(NamedTuple):
    """With both of its ends."""

    low: int
    high: int

    @classmethod
    def of(cls, dtype: np.dtype) -> "Interval":
        return cls(0, 1) if dtype.kind == "b" else cls(np.iinfo(dtype).min, np.iinfo(dtype).max)

    def lies_in(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high


_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
}
_MOST_TERMS = 8


class Facts:
    """Each value is looked at once, so a long trace may ask at every statement."""

    def __init__(self) -> None:
        self._originals: dict[Value, Value] = {}
        self._expressions: dict[Hashable, Node] = {}
        self._intervals: dict[Value, Interval] = {}
        self._terms: dict[Value, Terms] = {}
        self._constants: dict[Value, bool] = {}

    def original(self, value: Value) -> Value:
        """One value that stands for all that the same expression gives."""
        return _derived(self._originals, value, _pure_operands, self._original)

    def is_constant(self, value: Value) -> bool:
        return _derived(self._constants, value, _pure_operands, _is_constant)

    def interval(self, value: Value) -> Interval:
        """It holds every element of this array of integers."""
        return _derived(self._intervals, value, _whole_operands, _interval)

    def promise(self, value: Value, low: int, high: int) -> None:
        """For whoever makes a value whose elements must lie there, such as a loop's counter or a permutation."""
        self._intervals[value] = Interval(low, high)

    def difference(self, a: Value, b: Value, given: Mapping[Value, int] | None = None) -> int | None:
        """`a - b` for two integers with no axes, if that is one number on every call in which nothing wraps around.

        Only calls count in which the `given` values are these numbers.
        """
        table = {x: Terms({None: number}) for x, number in given.items()} if given else self._terms
        first, second = (_derived(table, x, _whole_operands, self._terms_of) for x in (a, b))
        terms = _combined(first, second, -1)
        return terms[None] if terms.keys() <= {None} else None

    def _original(self, value: Value, operands: Sequence[Value]) -> Value:
        node = value.node
        if not node.operation.is_pure:
            return value
        return Value(self._expressions.setdefault((node.operation, *operands), node), value.slot)

    def _terms_of(self, value: Value, operands: Sequence[Terms]) -> Terms:
        primitive, itself = value.node.operation, Terms({self.original(value): 1})
        if isinstance(primitive, Full):
            return Terms({None: int(primitive.value)})
        if (
            isinstance(primitive, Copy)
            and operands
            and (value.type.dtype.itemsize == 8 or operands[0].keys() <= {None})
        ):
            return operands[0]
        function = primitive.function if isinstance(primitive, Elementwise) and operands else None
        if function in ("add", "subtract"):
            total = _combined(operands[0], operands[1], 1 if function == "add" else -1)
            return total if len(total) <= _MOST_TERMS else itself
        for factor, other in itertools.permutations(operands) if function == "multiply" else ():
            if factor.keys() <= {None}:
                return _combined(Terms(), other, factor[None])
        return itself


def _combined(a: Terms, b: Terms, factor: int) -> Terms:
    return Terms({key: total for key in (*a, *b) if (total := a[key] + factor * b[key])})


def _derived(
    table: dict[Value, Fact],
    value: Value,
    operands_of: Callable[[Node], Sequence[Value]],
    derive: Callable[[Value, Sequence[Fact]], Fact],
) -> Fact:
    pending = [value]
    while pending:
        if (each := pending.pop()) not in table:
            operands = operands_of(each.node)
            if missing := [operand for operand in operands if operand not in table]:
                pending += each, *missing
            else:
                table[each] = derive(each, [table[operand] for operand in operands])
    return table[value]


def _pure_operands(node: Node) -> Sequence[Value]:
    return node.inputs if node.operation.is_pure else ()


def _is_constant(value: Value, operands: Sequence[bool]) -> bool:
    return all(operands) if operands else isinstance(value.node.operation, Constant | Full | Iota)


def _whole_operands(node: Node) -> Sequence[Value]:
    """Those whose elements it passes on or computes with, if all are integers."""
    primitive = node.operation
    if not isinstance(primitive, Elementwise | Copy | Take | ViewPrimitive) or isinstance(primitive, Span):
        return ()
    operands = node.inputs if isinstance(primitive, Elementwise) else node.inputs[:1]
    return operands if all(operand.type.dtype.kind != "f" for operand in operands) else ()


def _interval(value: Value, operands: Sequence[Interval]) -> Interval:
    """Where a result may wrap around, it may be anything."""
    anything, ends = Interval.of(value.type.dtype), _extremes(value.node, operands)
    return found if ends and (found := Interval(min(ends), max(ends))).lies_in(*anything) else anything


def _extremes(node: Node, operands: Sequence[Interval]) -> Sequence[int]:
    match node.operation:
        case Full() as number:
            return [int(number.value)]
        case Constant(array=array) if array.size:
            return int(array.min()), int(array.max())
        case Iota(length=length):
            return 0, max(length - 1, 0)
        case Reduce(reduction="argmax" | "argmin", axes=axes) if node.inputs[0].type.is_concrete:
            return 0, int(np.prod([node.inputs[0].type.extents[axis] for axis in axes])) - 1
        case Elementwise(function=function) if operands and node.types[0].dtype.kind != "b":
            return _extremes_of_function(function, operands)
        case Copy() | Take() | ViewPrimitive() if operands:
            return operands[0]
    return ()


def _extremes_of_function(function: str, operands: Sequence[Interval]) -> Sequence[int]:
    last = operands[-1]
    if function in _MONOTONIC:
        return list(itertools.starmap(_MONOTONIC[function], itertools.product(*operands)))
    if function == "floor_divide" and last.low > 0:
        return list(itertools.starmap(operator.floordiv, itertools.product(*operands)))
    if function == "remainder" and last.low > 0:
        return 0, last.high - 1
    if function == "bitwise_and" and last.low >= 0:
        return 0, last.high
    return (*operands[1], *last) if function == "where" else ()
