"""What every compiled function tells about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from nbgraph.errors import GraphError
from nbgraph.memory import Overlap, Plan, overlap
from nbgraph.primitives import Value
from nbgraph.runtime import report
from nbgraph.schedule import Place, Program, Step


@runtime_checkable
class Handle(Protocol):
    """A `Var`, as far as the runtime knows it."""

    _value: Value


class Latest(NamedTuple):
    program: Program
    bases: Sequence[int] | None  # none before the program has run


class Executable(ABC):
    """A compiled function. All that it reports is for the shapes and strides of its latest call."""

    # As a slot that holds a builtin, `__call__` runs no Python code on the way to the kernels.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]

    @abstractmethod
    def _latest(self) -> Latest: ...

    @property
    def sequence(self) -> tuple[Step, ...]:
        """The steps in order. Each has a `name`, a `kind` and its `oprs`."""
        return self._latest().program.steps

    @property
    def plan(self) -> Plan:
        """`arena_bytes`, `lower_bound_bytes` and `unshared_bytes`."""
        return self._latest().program.plan

    def explain(self) -> str:
        """The sequence and the plan as text, with the source lines of each step."""
        return report.explain(self._latest().program)

    def address(self, var: Handle) -> int:
        """Where the var's first element lay in the latest run."""
        program, bases = self._latest()
        buffer, layout = _place(program, var, "address")
        if bases is None:
            raise GraphError("address: the function has not run yet. Call it first.")
        return bases[buffer.base] + buffer.offset + layout.offset

    def storage(self, var: Handle) -> Literal["static", "persistent"]:
        """`"static"` in the arena; `"persistent"` in an argument, a constant or a result."""
        return "static" if _place(self._latest().program, var, "storage").buffer.home == "arena" else "persistent"

    def overlap(self, a: Handle, b: Handle) -> Overlap:
        """How two vars meet. Those of different buffers are disjoint, even if they take turns on the same bytes."""
        program = self._latest().program
        first, second = _place(program, a, "overlap"), _place(program, b, "overlap")
        return overlap(first.layout, second.layout) if first.buffer is second.buffer else Overlap.DISJOINT


def _place(program: Program, var: Handle, user: str) -> Place:
    if not isinstance(var, Handle) or var._value.key not in program.places:
        raise GraphError(f"{user}: {var!r} is not a var that this function computes or reads")
    if (place := program.places[var._value.key]) is None:
        raise GraphError(
            f"{user}: {var!r} was fused away, and never lies in memory. Compile with opt_level=0, "
            "or list it among the outputs as (var, callback)."
        )
    return place
