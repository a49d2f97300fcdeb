"""The state of a loop. Its body is traced again until nothing new is learned of that state.

A leaf that the body returns just as it got it is not carried: the body gets the outer array itself, and what it writes
there is a write like any other. The other leaves are carried by value.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import ShapeError, UnsupportedError
from nbgraph.frontend.control import sharing
from nbgraph.frontend.control.leaves import Kind, Tree, handle_of, is_same, is_static
from nbgraph.frontend.control.scopes import Scope, Writes, closed
from nbgraph.frontend.control.sharing import Memory, State, cells_of
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.tracing.cells import Cell
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.frontend.tracing.tracer import Tracer
from nbgraph.primitives import Body, Control, Value

Turn = Callable[[Scope, Any], Any]
"""Runs the user's step on a carry, and returns the next. It adds any further inputs and outputs to the scope."""


class Loop:
    def __init__(self, user: str, builder: Builder, carry: Any, turns: range) -> None:
        """`turns` has every number of turns that the loop may make."""
        self.user, self.builder, self._turns = user, builder, turns
        self.writes = Writes(user, builder)
        self.borrowed: dict[Cell, Memory] = {}  # placeholders that stand for parts of outer arrays
        self._initial = self._final = Tree("carry", carry)
        leaves = {name: leaf for name, leaf in self._initial.leaves.items() if not is_static(leaf)}
        self._kinds = {name: Kind.of(leaf) for name, leaf in leaves.items()}  # of those that are carried by value
        self._moved: set[str] = set()  # that the body has been seen to replace
        starts = {name: handle_of(user, builder, leaf) for name, leaf in leaves.items() if isinstance(leaf, _ARRAYS)}
        self._starts = {name: handle._value for name, handle in starts.items()}
        self._first: State = {name: cells_of(handle) for name, handle in starts.items()}
        self._outcomes: list[State] = []

    def settle(self, turn: Turn) -> None:
        tried = []
        while (assumed := (dict(self._kinds), self.writes.revision)) not in tried:
            tried.append(assumed)
            self._scope = self.writes.scope()
            with self._scope.running():
                self._run(turn, self._scope)

    def like_carry(self, returned: Any) -> Tree:
        if not (tree := Tree("carry", returned)).nests_as(self._initial):
            raise ShapeError(
                f"{self.user}: the carry is {self._initial} at first, but the body returns {tree}. "
                "It must keep its structure."
            )
        return tree

    def _run(self, turn: Turn, scope: Scope) -> None:
        given = {
            name: kind.held_by(self.builder, scope.placeholder(kind.type, self._starts.get(name)))
            for name, kind in self._kinds.items()
        }
        self._final = self.like_carry(turn(scope, self._initial.filled(given)))
        kinds = {}
        for name, returned in self._final.leaves.items():
            initial = self._initial.leaves[name]
            if name in self._moved or not is_same(given.get(name, initial), returned):
                self._moved.add(name)
                kinds[name] = self._joined(name, initial, returned)
            elif type(initial) is np.ndarray and _is_changed(given.get(name)):
                raise UnsupportedError(
                    f"{self.user}: the body changes {name} in place, which is a plain array, and later calls would not "
                    "repeat that. Pass it as an argument, or start with a copy that np.array makes inside the function."
                )
        results = {
            name: handle_of(self.user, self.builder, self._final.leaves[name], kinds[name].type.dtype)
            for name in self._initial.leaves
            if name in kinds
        }
        scope.outputs[:0] = [handle._value for handle in results.values()]
        if isinstance(self.builder, Trace) and kinds.keys() == given.keys():
            self._follow(self.builder, scope, given, results)
        self._kinds = {name: kinds[name] for name in results}

    def _joined(self, name: str, initial: Any, returned: Any) -> Kind:
        if is_static(initial) or is_static(returned):
            raise UnsupportedError(
                f"{self.user}: the carry is {self._initial} at first, but the body returns {self._final}. "
                f"Only arrays and numbers can change, and {name} must be one from the start."
            )
        first, new = Kind.of(initial), Kind.of(returned)
        old = self._kinds.get(name, first)
        complaint = f"{self.user}: {name} is {old} before a turn, but {new} after it."
        return old.joined(new, complaint, may_widen=first.form == "number")

    def _follow(self, trace: Trace, scope: Scope, given: dict[str, Any], results: dict[str, Handle]) -> None:
        """Passes references from turn to turn as Python would, until their pattern has had time to repeat."""
        names = {x._cell: name for name, x in given.items() if type(x) is Tracer}
        returned = {name: cells_of(handle) for name, handle in results.items()}

        def advance(state: State, turn: int) -> State:
            def blocks(cell: Cell) -> Memory:
                own = frozenset([scope.block(cell, turn)])
                return state[names[cell]] if cell in names else self.borrowed.get(cell, own)

            return {name: frozenset().union(*map(blocks, cells)) for name, cells in returned.items()}

        passed = len(names.keys() & frozenset().union(*returned.values())) + 1
        first = {name: self._first.get(name, frozenset()) for name in given}
        history = list(itertools.islice(sharing.states(first, advance), min(2 * passed, self._turns[-1]) + 1))
        changed = [name for name, x in given.items() if _is_changed(x)]
        for state in history[: self._turns[-1]]:
            self.writes.revision += sharing.guard_turn(self.user, trace, state, changed, self.writes.cells)
        self._outcomes = history[self._turns[0] if self._turns[0] < len(history) else passed :]

    def finish(
        self, make: Callable[[tuple[Body, ...], int], Control], operands: Sequence[Value]
    ) -> tuple[Any, list[Value]]:
        """The last carry and the other results of the node that `make` gives for a body and its number of carries."""
        starts = [
            self._starts.get(name)
            or handle_of(self.user, self.builder, self._initial.leaves[name], kind.type.dtype)._value
            for name, kind in self._kinds.items()
        ]
        bodies, closure = closed([self._scope])
        values = self.writes.apply(lambda written: make(bodies, written + len(starts)), [*starts, *operands, *closure])
        results = {
            name: kind.result_in(self.builder, value)
            for (name, kind), value in zip(self._kinds.items(), values, strict=False)
        }
        sharing.entangle(self.user, results, self._outcomes)
        return self._final.filled(self._initial.leaves | results), values[len(starts) :]


_ARRAYS = (Handle, np.ndarray)


def _is_changed(placeholder: Any) -> bool:
    return type(placeholder) is Tracer and placeholder._cell.version > 0
