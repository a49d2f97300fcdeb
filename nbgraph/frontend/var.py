"""The handles by which a user holds the values and operators of a graph."""

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.errors import Error, GraphError
from nbgraph.frontend.array import Array
from nbgraph.graph import Note
from nbgraph.primitives import Node
from nbgraph.primitives.forwarding import INJECT_CALLBACK
from nbgraph.schedule.program import Identified, OprRecord

if TYPE_CHECKING:
    from nbgraph.frontend.graph import Graph


def _rebinding(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda self, other: ufunc(self, other)


class Var(Array):
    """A value of a graph. It takes NumPy's operators, methods and functions, and never changes: `x += 1` rebinds."""

    _builder: "Graph"
    _is_var = True
    _leak: Callable[[], Error] | None = None  # if it was made in a body that has ended

    @property
    def _is_indexed_while_planning(self) -> bool:  # type: ignore[override]
        """A body is planned once for all its turns."""
        return not self._builder._is_in_body

    @property
    def graph(self) -> "Graph":
        return self._builder

    @property
    def opr(self) -> "Opr":
        return Opr(self._builder, self._value.node)

    @property
    def id(self) -> int:
        return self._note.var_id(self._value.slot)

    @property
    def name(self) -> str:
        return self._note.var_name(self._value.slot)

    @name.setter
    def name(self, name: str) -> None:
        self._builder._rename(self._value, name)

    @property
    def priority(self) -> int:
        """That of its operator. Among the operators that are ready, the lowest goes first."""
        return self.opr.priority

    @priority.setter
    def priority(self, priority: int) -> None:
        self.opr.priority = priority

    @property
    def device(self) -> str | None:
        """`None` for the device that the function is compiled for."""
        return self.opr.device

    @property
    def value(self) -> np.ndarray:
        """Its contents, in an eager graph."""
        return self._builder._contents(self)

    def __repr__(self) -> str:
        return f"Var({self.name!r}, {self._value.type})"

    def __hash__(self) -> int:
        """By identity, so that vars can be the keys of a dict although `==` makes a var."""
        return id(self)

    __iadd__, __isub__, __imul__, __itruediv__ = map(_rebinding, (np.add, np.subtract, np.multiply, np.divide))
    __ifloordiv__, __imod__, __ipow__, __imatmul__ = map(_rebinding, (np.floor_divide, np.mod, np.power, np.matmul))
    __iand__, __ior__, __ixor__ = map(_rebinding, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __ilshift__, __irshift__ = map(_rebinding, (np.left_shift, np.right_shift))


class Opr(Identified):
    """An operator of a graph. It equals its record in a compiled function's steps."""

    def __init__(self, graph: "Graph", node: Node) -> None:
        self.graph, self._node, self.name = graph, node, node.operation.name

    @property
    def _note(self) -> Note:  # type: ignore[override]
        return self.graph._notes[self._node.id]

    @property
    def kind(self) -> str:
        return type(self._node.operation).__name__

    @property
    def inputs(self) -> tuple[Var, ...]:
        return tuple(map(self.graph._var, self._node.inputs))

    @property
    def outputs(self) -> tuple[Var, ...]:
        return tuple(map(self.graph._var, self._node.outputs))

    @property
    def device(self) -> str | None:
        return None if self._note.device is None else str(self._note.device)

    @property
    def priority(self) -> int:
        return self._note.priority

    @priority.setter
    def priority(self, priority: int) -> None:
        if not isinstance(priority, int | np.integer):
            raise GraphError(f"A priority must be an integer, not {priority!r}")
        callback = [self._node.inputs[1].node] if self._node.operation is INJECT_CALLBACK else []  # its hidden half
        for node in (self._node, *callback):
            self.graph._annotate(node, priority=operator.index(priority))

    @property
    def source(self) -> Identified:
        """The operator that the user wrote, from which a tool may have made this one."""
        origin = self._note.origin
        return self if origin is None else OprRecord(origin, origin.name, self.kind)


def listed(things: Any) -> list[Any]:
    """One thing or several. An array is one, although it has rows."""
    return list(things) if isinstance(things, Iterable) and not isinstance(things, Array | np.ndarray) else [things]


def vars_of(user: str, things: Any) -> list[Var]:
    """One var, or several of one graph."""
    found = listed(things)
    for var in found:
        if not isinstance(var, Var):
            raise GraphError(f"{user} takes Vars, not {var!r}. An array becomes one by Graph.constant.")
        if var.graph is not found[0].graph:
            raise GraphError(
                f"{user}: {found[0]!r} and {var!r} belong to two graphs. Bring one over with ng.copy_to_graph."
            )
    return found
