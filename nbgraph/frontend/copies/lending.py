"""The traces that copies have made, for later copies to run on their own arrays.

Nothing but machine code and tables is shared, so each copy sees the changes that are made to it and no others.
"""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from nbgraph.backends.cpu.native import Binding, Recording
from nbgraph.frontend.bindings import holds
from nbgraph.frontend.copies.likeness import Likeness
from nbgraph.frontend.tracing.captures import place_in
from nbgraph.frontend.tracing.variants import Traced
from nbgraph.memory.views import view_from
from nbgraph.primitives import Held, Node
from nbgraph.runtime.options import Options
from nbgraph.runtime.recording import ProgramRecording
from nbgraph.schedule import Step

_MOST_KEPT, _MOST_BYTES = 64, 2**28


class Loan(NamedTuple):
    likeness: Likeness  # of the lender, when it was traced
    traced: Traced
    bindings: tuple[Binding, ...]  # the lender's, which the trace's callbacks may still read

    @property
    def nbytes(self) -> int:
        return self.likeness.nbytes


_loans = collections.deque[Loan]()


def keep(kept: collections.deque[Any], latest: Any) -> None:
    """Each entry keeps `nbytes` of arrays alive, so the oldest make room. A lock could be left held by a fork."""
    kept.appendleft(latest)
    while len(now := kept.copy()) > 1 and (len(now) > _MOST_KEPT or sum(each.nbytes for each in now) > _MOST_BYTES):
        with contextlib.suppress(IndexError):  # other threads have made room too
            kept.pop()


def lend(loan: Loan, options: Options) -> None:
    """Unless the trace is tied to its copy: by Python code that uses that copy's objects, or by mirrors on a GPU."""
    variant, programs = loan.traced.variant, [_own(x).program for x in _recordings(loan.traced)]
    steps = [step for program in programs for step in _all(program.steps)]
    actions = (step.action for step in steps if step.action)
    code = Likeness(variant.prelude, variant.recording.returns, options.allocator, *options.plugins, *actions)
    if not code.touches(loan.likeness) and options.gpu is None and all(step.stream.gpu is None for step in steps):
        keep(_loans, loan)


def loans_for(likeness: Likeness) -> Iterator[Loan]:
    return (loan for loan in _loans.copy() if loan.likeness.key == likeness.key and holds(loan.bindings))


def borrowed(loan: Loan, likeness: Likeness) -> Traced:
    """The trace, on the arrays that the borrower has in place of the lender's."""

    def moved(array: np.ndarray) -> np.ndarray:
        for theirs, own in zip(loan.likeness.arrays, likeness.arrays, strict=True):
            if np.may_share_memory(theirs, array):
                return view_from(own, place_in(theirs, array), array.flags.writeable)
        return array

    def holding_own(recording: Recording) -> Recording:
        constants = _own(recording).program.constants  # kernels may know where these lie, and nothing changes them
        held = (array if at in constants else moved(array) for at, array in enumerate(recording.held))
        return dataclasses.replace(recording, held=tuple(held))

    def reading_own(node: Node) -> Node:
        is_held = type(node.operation) is Held
        return Node(Held(moved(cast(Held, node.operation).array)), (), node.source) if is_held else node

    traced = loan.traced
    bound = {old: reading_own(new) for old, new in traced.blueprint.bound.items()}
    return traced._replace(
        blueprint=dataclasses.replace(traced.blueprint, bound=bound),
        variant=dataclasses.replace(traced.variant, recording=holding_own(traced.variant.recording)),
        aliasing=dataclasses.replace(traced.aliasing, held=tuple((base, moved(x)) for base, x in traced.aliasing.held)),
        deciders=tuple(decider._replace(recording=holding_own(decider.recording)) for decider in traced.deciders),
    )


def _recordings(traced: Traced) -> list[Recording]:
    return [traced.variant.recording, *(decider.recording for decider in traced.deciders)]


def _own(recording: Recording) -> ProgramRecording:
    assert isinstance(recording, ProgramRecording)
    return recording


def _all(steps: tuple[Step, ...]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in step.bodies:
            yield from _all(body)
