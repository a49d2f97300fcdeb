"""Operators that say where a value lies: in a shared value's memory, in dynamic storage, or on another stream."""

import math
from typing import Any

import numpy as np

from nbgraph.errors import ArgumentError, DomainError, DTypeError, GraphError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.operands import cast, common_dtype, converted, gather, pinned
from nbgraph.ops.placement import placeable
from nbgraph.primitives import AddUpdate, Forward, Sleep, Stateful
from nbgraph.primitives.forwarding import COPY, FORWARD_DYNAMIC, MARK_DYNAMIC, REQUIRE_DYNAMIC


def traced(user: str, x: object) -> Handle:
    if not isinstance(x, Handle):
        raise ArgumentError(f"{user} is a step of a graph, so it takes a Var, not a {type(x).__name__}")
    return x


@placeable
def add_update(dest: Any, delta: Any, alpha: float = 1, beta: float = 1, bias: float = 0) -> Any:
    """Writes `alpha*dest + beta*delta + bias` into a shared value, after all that read the old one. Gives the new one.

    A term whose factor is 0 is left out, so `alpha=0` assigns.
    """
    target = traced("add_update", dest)
    if not isinstance(target._value.node.operation, Stateful):
        raise GraphError(
            f"add_update: {target!r} is made by {target._note.name}, but only a var of Graph.shared can be updated, "
            "once in a function. To keep a value between calls, put it in a Shared."
        )
    builder, (_, change) = gather("add_update", [target, delta])
    if not all(isinstance(number, int | float | np.number) for number in (alpha, beta, bias)):
        raise ArgumentError("add_update: alpha, beta and bias must be numbers. Multiply a var into delta.")
    numbers = [np.asarray(number).item() for number in (alpha, beta, bias)]
    numbers = [int(x) if target.dtype.kind != "f" and math.isfinite(x) and x == int(x) else x for x in numbers]
    wanted = common_dtype([target, change, *(() if target.dtype.kind == "b" else numbers)])
    if not np.can_cast(wanted, target.dtype, "same_kind"):
        raise DTypeError(f"add_update: a {wanted} result cannot be written into {target!r}. Convert with astype.")
    factors = [
        converted(builder, number, target.dtype, "add_update")._value.node.operation.evaluate()[()]
        for number in numbers
    ]
    change = (
        cast(change, target.dtype)
        if isinstance(change, Handle)
        else converted(builder, change, target.dtype, "add_update")
    )
    return target._apply(AddUpdate(*factors), change)


def _forwarded(primitive: Forward, x: Any, device: str | None) -> Any:
    var = traced(primitive.name, x)
    with var._builder._placed(device):
        return var._apply(primitive)


def copy(x: Any, device: str | None = None) -> Any:
    """`x` on this device. Between the streams of one device it is a view, unless `add_update` changes `x`."""
    return _forwarded(COPY, x, device)


def mark_dynamic(x: Any, device: str | None = None) -> Any:
    """A copy of `x` in dynamic storage."""
    return _forwarded(MARK_DYNAMIC, x, device)


def require_dynamic(x: Any, device: str | None = None) -> Any:
    """A view of `x`, which makes `x` dynamic unless it is persistent."""
    return _forwarded(REQUIRE_DYNAMIC, x, device)


def forward_dynamic(x: Any, device: str | None = None) -> Any:
    """As `require_dynamic`, but a copy in dynamic storage unless `x` is contiguous and no update changes it."""
    return _forwarded(FORWARD_DYNAMIC, x, device)


@placeable
def sleep(x: Any, seconds: float) -> Any:
    """Holds up its stream for this long, and then copies `x`."""
    seconds = pinned(seconds)
    if not (isinstance(seconds, int | float | np.integer | np.floating) and 0 <= seconds < math.inf):
        raise DomainError(f"sleep: seconds must be a finite number of 0 or more, not {seconds!r}")
    return traced("sleep", x)._apply(Sleep(float(seconds), reads=1))
