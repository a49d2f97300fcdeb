"""The table of reductions. Each is a state with a first value, a step that takes in an element, and a merge."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nbgraph.loops import formulas
from nbgraph.loops.numbers import INT64, Machine, Number, where
from nbgraph.loops.scalars import FUNCTIONS

State = tuple[Number, ...]
"""The last number of a state is the reduction's result."""


@dataclass(frozen=True)
class Reduction:
    name: str
    identity: Callable[[np.dtype], float]
    function: str  # the scalar function that combines two values
    step: Callable[[State, State], State]  # takes in the operands at one position, later than all before
    merge: Callable[[State, State], State]  # joins two states, in any order
    finds_index: bool = False  # its second operand is the position, and its result is the winner's

    def start(self, machine: Machine, dtype: np.dtype, position: np.dtype = INT64) -> State:
        """Index 0 is right if no element ever beats the identity, because all of them equal it then."""
        value = Number.constant(machine, self.identity(dtype), dtype)
        return (value, Number.constant(machine, 0, position)) if self.finds_index else (value,)


def _lowest(dtype: np.dtype) -> float:
    return -math.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: np.dtype) -> float:
    return math.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype).max


def _combine(function: str, a: State, b: State) -> State:
    return (FUNCTIONS[function].formula(a[0], b[0]),)


def _plain(name: str, identity: Callable[[np.dtype], float], function: str) -> Reduction:
    return Reduction(name, identity, function, partial(_combine, function), partial(_combine, function))


def _extreme(name: str, identity: Callable[[np.dtype], float], function: str) -> Reduction:
    """Any NaN will do for the result. With a constant one, the comparison stays a single instruction."""

    def step(state: State, operands: State) -> State:
        (old,), (new,) = state, operands
        better = where(new > old if function == "maximum" else new < old, new, old)
        return (where(formulas.is_nan(new), math.nan, better) if new.kind == "f" else better,)

    return Reduction(name, identity, function, step, step)


def _dot_step(state: State, factors: State) -> State:
    return (formulas.multiply_add(factors[0], factors[1], state[0]),)


def _search(name: str, identity: Callable[[np.dtype], float], function: str) -> Reduction:
    """NumPy's rule: the first NaN wins, and else the first of the best."""

    def beats(new: Number, old: Number) -> Number:
        return ~(new <= old if function == "maximum" else new >= old) & ~formulas.is_nan(old)

    def pick(take: Number, old: State, new: State) -> State:
        return tuple(where(take, b, a) for a, b in zip(old, new, strict=True))

    def step(old: State, new: State) -> State:
        return pick(beats(new[0], old[0]), old, new)

    def merge(old: State, new: State) -> State:
        return pick(beats(new[0], old[0]) | (~beats(old[0], new[0]) & (new[1] < old[1])), old, new)

    return Reduction(name, identity, function, step, merge, finds_index=True)


_ROWS = [
    _plain("sum", lambda dtype: 0, "add"),
    _plain("prod", lambda dtype: 1, "multiply"),
    _extreme("max", _lowest, "maximum"),
    _extreme("min", _highest, "minimum"),
    _search("argmax", _lowest, "maximum"),
    _search("argmin", _highest, "minimum"),
    Reduction("dot", lambda dtype: 0, "add", _dot_step, partial(_combine, "add")),
]

REDUCTIONS = {row.name: row for row in _ROWS}

PLAIN_REDUCTIONS = {row.function: row.name for row in _ROWS[:4]}
"""The reduction that repeats each scalar function, and so the one that joins partial results."""

SUM_BLOCK = 32
"""A float sum adds at most this many terms in a row, and then moves their total into a `CompensatedSum`."""


@dataclass(frozen=True)
class CompensatedSum:
    """A total and the rounding errors that it has dropped, so that its accuracy does not depend on its length."""

    total: Number
    error: Number

    def plus(self, term: Number) -> "CompensatedSum":
        total = self.total + term
        absorbed = total - self.total  # Knuth's two-sum, which needs no order between the magnitudes
        return CompensatedSum(total, self.error + ((self.total - (total - absorbed)) + (term - absorbed)))

    def result(self) -> Number:
        return where(formulas.is_finite(self.error), self.total + self.error, self.total)
