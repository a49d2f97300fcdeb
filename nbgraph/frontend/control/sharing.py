"""Values cross the edge of a body as values, where Python would pass references. This keeps the difference unseen.

Memory that a carry would have changed is *spoiled*: reading it is an error. A result is the *twin* of every array that
it may be in Python, so that a write to either spoils the other.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.control.leaves import located
from nbgraph.frontend.tracing.cells import Cell
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.frontend.tracing.tracer import Tracer

Memory = frozenset[Hashable]
"""The blocks in which an array may lie: outer cells, and tags for those that a body makes."""

State = Mapping[str, Memory]


def cells_of(leaf: Any) -> frozenset[Cell]:
    return leaf._cells() if type(leaf) is Tracer else frozenset()


def states(first: State, advance: Callable[[State, int], State]) -> Iterator[State]:
    """Where the carries lie before each turn."""
    return itertools.accumulate(itertools.count(), advance, initial=first)


def sharers(state: State) -> list[list[str]]:
    """The groups of names that may lie in one block."""
    groups: dict[Hashable, list[str]] = {}
    for name, memory in state.items():
        for block in memory:
            groups.setdefault(block, []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def guard_turn(user: str, trace: Trace, state: State, changed: Collection[str], written: Collection[Cell]) -> bool:
    """For a turn that changes these carries in place and writes to these outer cells. Tells if it spoiled any more."""
    for names in sharers(state):
        if name := next((name for name in names if name in changed), None):
            raise UnsupportedError(
                f"{user}: {name} is changed in place while it may share memory with "
                f"{next(other for other in names if other != name)}. Give each an array of its own, with .copy()."
            )
    for name, memory in state.items():
        if not memory.isdisjoint(written):
            raise UnsupportedError(
                f"{user}: {name} may share memory with an array that the body writes to, and would not see those "
                "writes. Start with a .copy(), and return one."
            )
    spoiled = {x: name for name in changed for x in state[name] if isinstance(x, Cell) and x.doubt is None}
    for cell, name in spoiled.items():
        text = (
            f"An array is needed that {located(user)} gets as {name}, and changes in place without returning it in "
            "that position. A compiled loop leaves such an array as it was, so nothing else may use it, and it must "
            "not be an argument. Pass a .copy() of it as the carry."
        )
        trace.spoil(cell, functools.partial(UnsupportedError, text))
    return bool(spoiled)


def entangle(user: str, results: Mapping[str, Any], outcomes: Collection[State]) -> None:
    """Makes twins of all that shares memory in any outcome."""
    cells = {name: x._cell for name, x in results.items() if type(x) is Tracer and not x._is_scalar}
    if not cells:
        return
    pairs = {(cells.get(name), x) for state in outcomes for name in state for x in state[name] if isinstance(x, Cell)}
    for names in (names for state in outcomes for names in sharers(state)):
        pairs.update(itertools.combinations([cells[name] for name in names if name in cells], 2))
    refusal = functools.partial(
        UnsupportedError,
        f"A result of {located(user)} may share memory with another array, which only a call decides. One of the two "
        "is written to, and the other is an argument or is used afterwards. Take a .copy() of the result.",
    )
    trace = results[next(iter(cells))]._builder
    for a, b in pairs:
        if a is not None:
            trace.make_twins(a, b, refusal)
