"""Numbers that follow from a call's data, and that its shapes follow from: the length of `x[mask]`, for one.

A trace is specialised on them. For a later call a small program computes each, and so picks the variant.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import ShapeError, TraceError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc
from nbgraph.frontend.sources import enclosed
from nbgraph.frontend.tracing.aliasing import sharing_groups
from nbgraph.frontend.tracing.arguments import is_array, is_number
from nbgraph.graph import nodes_of
from nbgraph.primitives import Check, Hosted, Routine, Value, interpret
from nbgraph.runtime.arrays import on_host

if TYPE_CHECKING:
    from nbgraph.frontend.tracing.trace import Trace

_UNSTEADY = (
    "a length that follows from the data differs from what was computed just before. An argument has changed during "
    "the call, or a mask depends on how a sum is rounded. Pass the mask in."
)


class Decision(NamedTuple):
    value: Value
    number: Any


class Decisions:
    """`known` has the first numbers, if compiled programs have given them for this call already."""

    def __init__(self, known: Sequence[Any]) -> None:
        self.made: dict[Value, Decision] = {}  # in order, by the original of each value
        self.leaves: Sequence[Any] = ()  # of the call's arguments
        self._known = known

    def decide(self, trace: "Trace", user: str, scalar: Handle) -> Any:
        value = scalar._value
        if trace._facts.is_constant(value):
            return interpret([value])[0].item()
        if (original := trace._facts.original(value)) not in self.made:
            _require_decidable(trace, user, value)
            at = len(self.made)
            number = self._known[at] if at < len(self._known) else self._evaluated(trace, value)
            self.made[original] = Decision(value, number)
            trace._check(apply_ufunc(np.not_equal, [scalar, number]), ShapeError, f"{user}: {_UNSTEADY}")
        return self.made[original].number

    def _evaluated(self, trace: "Trace", value: Value) -> Any:
        """With the checks so far, so that a bad index gives its own error and not a length that is nonsense."""
        numbers = list(filter(is_number, self.leaves))
        exported = (trace.prelude.function() or (lambda *given: given))(*numbers)
        assert exported is not None
        inputs = [*_on_host(list(filter(is_array, self.leaves))), *map(_as_word, exported)]
        given = {Value(node): np.asarray(x, node.types[0].dtype) for node, x in zip(trace.inputs, inputs, strict=True)}
        given.update({Value(node): capture.contents() for node, capture in trace.captures.items()})
        checks = [] if _runs_users_code(trace.effects) else trace.effects
        return interpret([value, *checks], given)[0].item()


def _require_decidable(trace: "Trace", user: str, value: Value) -> None:
    if trace._is_in_body:
        cause = "inside a loop or a branch each run of the body could have another"
    elif _runs_users_code([value]):
        cause = "this one follows from a host_call or a callback, which must not run to find it out"
    else:
        return
    raise TraceError(
        f"{user} gives a shape that depends on the data, but {cause}. Keep the full shape and choose with np.where, or "
        "use x[mask] only in elementwise functions, reductions and masked assignments."
    )


def _runs_users_code(values: Sequence[Value]) -> bool:
    nodes = nodes_of(values)
    primitives = (node.operation for node in (*nodes, *enclosed(nodes)))
    return any(isinstance(each, Hosted) and not isinstance(each, Check | Routine) for each in primitives)


def _as_word(number: float) -> float:
    """As the native entry takes an int that needs more than 63 bits."""
    return (number + 2**63) % 2**64 - 2**63 if type(number) is int else number


def _on_host(arrays: Sequence[Any]) -> list[Any]:
    """And in its byte order. Copies keep their strides and distances, on which the graph of a write builds."""
    copies = list(arrays)
    for group in sharing_groups(arrays):
        if isinstance(first := arrays[next(iter(group))], DeviceArray) or not first.dtype.isnative:
            low = min(layout.span().low for layout in group.values())
            memory = np.zeros(max(layout.span().high for layout in group.values()) - low, np.uint8)
            for at, layout in group.items():
                copies[at] = layout._native()._replace(offset=layout.offset - low).view(memory)
                copies[at][...] = on_host(arrays[at])
    return copies
