"""`check_first_run`: the proof, on real data, that a step changes no memory but its own."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import CheckError
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import view_from
from nbgraph.runtime.arrays import AnyArray, start_of
from nbgraph.schedule import Place, Step


def _snapshot(array: AnyArray) -> tuple[int, np.ndarray]:
    """Where its bytes start, and a copy of them."""
    low, high = Layout(array.shape, array.strides, array.dtype).span()
    span = Layout((high - low,), None, np.uint8, low)
    copy = view_from(array, span).copy() if isinstance(array, np.ndarray) else array.view(span).to_numpy()
    return start_of(array) + low, copy


def _addresses(place: Place, bases: Sequence[Any]) -> range:
    start = start_of(bases[place.buffer.base]) + place.buffer.offset
    return range(*(start + end for end in place.layout.span()))


@contextlib.contextmanager
def owning_only_its_outputs(step: Step, bases: Sequence[Any]) -> Iterator[None]:
    """`bases` are those of the step's own domain."""
    watched = [(base, *_snapshot(base)) for base in bases if isinstance(base, AnyArray)]
    yield
    owned = [_addresses(place, bases) for place in (*step.changes, step.scratch) if place]
    for array, start, old in watched:
        changed = _snapshot(array)[1] != old
        for span in owned:
            changed[max(span.start - start, 0) : max(span.stop - start, 0)] = False
        if changed.any():
            raise _complaint(step, bases, start + int(changed.argmax()))


def _complaint(step: Step, bases: Sequence[Any], address: int) -> CheckError:
    inputs = (dependency.var for opr in step.oprs for dependency in opr.inputs)
    hit = next((var for var in inputs if var.place and address in _addresses(var.place, bases)), None)
    what = "memory that it does not own" if hit is None else f"its input {hit.name!r}"
    return CheckError(
        f"check_first_run: the step {step.name!r} wrote to {what}. An operator may write only to its outputs and its "
        "workspace. To reuse an input's memory, declare it with overwrites=.",
        step.oprs[-1].line,
    )
