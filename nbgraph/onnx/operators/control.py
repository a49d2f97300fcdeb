"""If, Loop and Scan.

A native body has one shape for each of its values. ONNX asks for no such thing, so where a body will not trace
natively, the trace is specialised on the way that the call takes, and has only that way written out.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import Error, UnsupportedError
from nbgraph.frontend.control import cond, scan, while_loop
from nbgraph.onnx.network import Body
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Integers, Tensor, integer, is_traced, known, scalar

_MOST_TURNS = 1000  # that are written out


@operator("If")
def branch(condition: Tensor, *, then_branch: Body, else_branch: Body) -> Any:
    if is_traced(condition):
        with contextlib.suppress(Error):  # one that is real comes again, if its branch is taken
            return cond(condition, then_branch, else_branch)
    return then_branch() if known(condition).item() else else_branch()


@operator("Loop")
def loop(limit: Tensor = None, condition: Tensor = None, *initial: Tensor, body: Body) -> Any:
    """The body's condition counts even where the node is given none, as it does in other runtimes."""
    turns = _Loop(limit, condition, initial, body)
    with contextlib.suppress(Error):  # likewise
        return turns.native()
    return turns.written_out()


class _Loop:
    """Its state is the number of the turn, whether to go on, and the carries."""

    def __init__(self, limit: Tensor, condition: Tensor, initial: Sequence[Tensor], body: Body) -> None:
        self._limit: Tensor = None if limit is None else scalar(limit)
        self._body = body
        self._start = [np.int64(0), np.True_ if condition is None else scalar(condition), *initial]
        self._stacks = len(body.graph.outputs) - 1 - len(initial)

    def _goes_on(self, state: Sequence[Tensor]) -> Tensor:
        return state[1] if self._limit is None else state[1] & (state[0] < self._limit)

    def _turn(self, state: Sequence[Tensor], _: None = None) -> tuple[list[Tensor], list[Tensor]]:
        """The next state, and this turn's rows of the stacked outputs."""
        flag, *results = self._body(*state)
        carries = len(state) - 2
        return [state[0] + 1, scalar(flag), *results[:carries]], results[carries:]

    def _last_state(self) -> Any:
        return while_loop(self._goes_on, lambda state: self._turn(state)[0], self._start)

    def native(self) -> list[Tensor]:
        """The length of a stacked output must be known, so a loop that may stop early is first run to count."""
        if not self._stacks:
            return list(self._last_state()[2:])
        turns = integer(self._last_state()[0] if self._may_stop_early() else np.maximum(self._limit, 0))
        state, stacked = scan(self._turn, self._start, length=turns)
        return [*state[2:], *stacked]

    def _may_stop_early(self) -> bool:
        """Exporters write a counted loop with a condition that starts true, and that the body hands on."""
        graph, first = self._body.graph, self._start[1]
        copied = {each.outputs[0]: each.inputs[0] for each in graph.operations if each.operator == "Identity"}
        flag = copied.get(graph.outputs[0], graph.outputs[0])
        always = [first] if flag == graph.inputs[1] else [first, self._body.outer.get(flag, False)]
        return self._limit is None or any(is_traced(each) or not each for each in always)

    def written_out(self) -> list[Tensor]:
        state, rows = self._start, list[list[Tensor]]()
        self._limit = None if self._limit is None else integer(self._limit)
        while known(self._goes_on(state)):
            if len(rows) == _MOST_TURNS:
                raise UnsupportedError(
                    f"Loop: its shapes change from turn to turn, so it is written out, and has over {_MOST_TURNS:,} "
                    "turns. Give its values fixed shapes."
                )
            state, row = self._turn(state)
            rows.append(row)
        if self._stacks and not rows:
            return [*state[2:], *(np.zeros((0, *row.shape), row.dtype) for row in self._turn(state)[1])]
        return [*state[2:], *map(np.stack, zip(*rows, strict=True))]


def _flipped(x: Tensor, is_backwards: int) -> Tensor:
    return x[::-1] if is_backwards else x


@operator("Scan")
def scanned(
    *operands: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Integers = None,
    scan_input_directions: Integers = None,
    scan_output_axes: Integers = None,
    scan_output_directions: Integers = None,
) -> list[Tensor]:
    carries = len(operands) - num_scan_inputs

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = body(*state, *rows)
        return results[:carries], results[carries:]

    def each(tensors: Sequence[Tensor], axes: Integers, directions: Integers) -> Any:
        return zip(tensors, axes or [0] * len(tensors), directions or [0] * len(tensors), strict=True)

    inputs = each(operands[carries:], scan_input_axes, scan_input_directions)
    state, stacked = scan(
        step, list(operands[:carries]), [_flipped(np.moveaxis(x, at, 0), back) for x, at, back in inputs]
    )
    outputs = each(stacked, scan_output_axes, scan_output_directions)
    return [*state, *(np.moveaxis(_flipped(y, back), 0, at) for y, at, back in outputs)]
