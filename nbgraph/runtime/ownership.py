"""`check_first_run`: the proof, on real data, that a step changes no memory but its own."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import CheckError
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import address_of, view_from
from nbgraph.schedule import Place, Step


def _bytes_of(array: np.ndarray) -> np.ndarray:
    low, high = Layout.of(array).span()
    return view_from(array, Layout((high - low,), None, np.uint8, low))


def _addresses(place: Place, bases: Sequence[Any]) -> range:
    start = address_of(np.asarray(bases[place.buffer.base])) + place.buffer.offset
    return range(*(start + end for end in place.layout.span()))


@contextlib.contextmanager
def owning_only_its_outputs(step: Step, bases: Sequence[Any]) -> Iterator[None]:
    watched = [_bytes_of(base) for base in bases if isinstance(base, np.ndarray)]
    before = [memory.copy() for memory in watched]
    yield
    writes = step.kind in ("kernel", "host")
    owned = [_addresses(place, bases) for place in (*step.outputs, step.scratch) if place and writes]
    for memory, old in zip(watched, before, strict=True):
        changed, start = memory != old, address_of(memory)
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
