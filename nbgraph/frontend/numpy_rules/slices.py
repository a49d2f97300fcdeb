"""Slices whose bounds are traced. If the two ends move together, the shape is known. Else the bounds are decided."""

from typing import Any, NamedTuple

import numpy as np

from nbgraph.errors import DomainError, IndexingError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import cast, known
from nbgraph.frontend.numpy_rules.positions import guarded, surely_lies_in
from nbgraph.frontend.numpy_rules.shape_values import number_or_var
from nbgraph.loops.numbers import INT64


class Sliding(NamedTuple):
    """`slice(start, start + length, step)`, where all of that lies inside the axis."""

    start: Handle
    length: int
    step: int | None


def resolved_slice(item: slice, x: Handle, axis: int) -> slice | Sliding:
    start, stop = _end(item.start), _end(item.stop)
    if (step := _bound(item.step)) is not None and not isinstance(step, Handle) and step == 0:
        raise DomainError("slice step cannot be zero")
    if (
        _is_traced_integer(start)
        and _is_traced_integer(stop)
        and not (x._is_indexed_while_planning or isinstance(step, Handle))
    ):
        builder, extent = x._builder, x.shape[axis]
        length = None if builder._facts.is_constant(start._value) else builder._difference(stop._value, start._value)
        if length and extent and 0 < length <= extent and (step or 1) > 0:
            return Sliding(_first(cast(start, INT64), cast(stop, INT64), length, x, axis), length, step)
    return slice(_bound(start), _bound(stop), step)


def _end(end: Any) -> Any:
    return end._as_index(None) if isinstance(end, Deferred) else end


def _is_traced_integer(end: object) -> bool:
    return isinstance(end, Handle) and not end.ndim and end.dtype.kind in "iu"


def _bound(end: Any) -> Any:
    if end is None or type(end) is int:
        return end
    if _is_traced_integer(end) and not end._is_var:
        return end._builder._decided("A slice with a traced bound", end)
    return number_or_var("slice", end)


def _first(start: Any, stop: Any, length: int, x: Handle, axis: int) -> Any:
    extent = known("slice", x.shape[axis : axis + 1])[0]
    if surely_lies_in(start, 0, extent - length) and surely_lies_in(stop, length, extent):
        return start
    first, last = (np.minimum(np.maximum(np.where(end < 0, end + extent, end), 0), extent) for end in (start, stop))
    message = (
        f"A slice of {length} items with traced bounds does not fit into axis {axis} of shape {x.shape}, so it would "
        "have another shape. Keep it inside with np.clip or np.pad, or pass its start as a Python int."
    )
    return guarded(first, last - first != length, IndexingError, message)
