"""RNN, GRU and LSTM. The inputs' part of every step is one product, and the rest is a native loop."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.control import scan
from nbgraph.onnx.operators import arithmetic
from nbgraph.onnx.operators.registry import operator
from nbgraph.onnx.operators.values import Tensor

Activation = Callable[[Tensor], Tensor]
Step = Callable[[Tensor, Sequence[Tensor]], Sequence[Tensor]]
"""From the inputs' part of the gates and the states, the hidden one first, to the next states."""


def _affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


def _scaled_tanh(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * np.tanh(beta * x)


_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "affine": _affine,
    "elu": arithmetic.elu,
    "hardsigmoid": arithmetic.hard_sigmoid,
    "leakyrelu": arithmetic.leaky_relu,
    "relu": arithmetic.relu,
    "scaledtanh": _scaled_tanh,
    "sigmoid": arithmetic.sigmoid,
    "softplus": arithmetic.softplus,
    "softsign": arithmetic.softsign,
    "tanh": lambda x: np.tanh(x),
    "thresholdedrelu": arithmetic.thresholded_relu,
}


def _activations(names: Sequence[str], **numbers: Sequence[float]) -> list[Activation]:
    """Each takes the next alpha and the next beta, if it has a use for them."""
    supplies, found = {name: list(given) for name, given in numbers.items()}, list[Activation]()
    for name in names:
        if (function := _ACTIVATIONS.get(name.lower())) is None:
            raise UnsupportedError(f"There is no activation {name!r}. The choices are {', '.join(_ACTIVATIONS)}.")
        wanted = [each for each in inspect.signature(function).parameters if supplies.get(each)]
        found.append(functools.partial(function, **{each: supplies[each].pop(0) for each in wanted}))
    return found


def _recurrence(
    cell: Callable[..., Step],
    usual: Sequence[str],
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    lengths: Tensor,
    initial: Sequence[Tensor],
    hidden: int,
    /,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Tensor]:
    """`cell` makes the step from the number of a direction, its recurrent bias, a clipper and its activations."""
    x, *initial = (each.swapaxes(0, 1) if layout and each is not None else each for each in (x, *initial))
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    functions = _activations(activations or [*usual] * 2, alpha=activation_alpha, beta=activation_beta)
    clipped = functools.partial(arithmetic.clip, min=clip and -clip, max=clip)
    gates, passes = weights.shape[1], []
    for at, is_backwards in enumerate(backwards):
        biases = np.zeros(2 * gates, x.dtype) if bias is None else bias[at]
        step = cell(at, biases[gates:], clipped, *functions[at * len(usual) :][: len(usual)])
        states = [np.zeros((x.shape[1], hidden), x.dtype) if each is None else each[at] for each in initial]
        passes.append(_one_way(step, x @ weights[at].T + biases[:gates], states, lengths, is_backwards))
    every, *last = zip(*passes, strict=True)
    outputs = np.stack(every, 1)
    return [outputs.transpose(2, 0, 1, 3) if layout else outputs, *(np.stack(each, layout) for each in last)]


def _one_way(step: Step, inputs: Tensor, states: list[Tensor], lengths: Tensor, is_backwards: bool) -> list[Tensor]:
    """Past the end of its sequence a row keeps its states, and gives zeros."""
    is_live = None if lengths is None else (np.arange(len(inputs))[:, None] < lengths)[..., None]

    def turn(before: list[Tensor], rows: tuple[Tensor, Tensor]) -> tuple[list[Tensor], Tensor]:
        after, live = list(step(rows[0], before)), rows[1]
        if live is None:
            return after, after[0]
        return [np.where(live, *pair) for pair in zip(after, before, strict=True)], np.where(live, after[0], 0)

    last, every = scan(turn, states, (inputs, is_live), reverse=is_backwards)
    return [every, *(each if lengths is None else np.where(lengths[:, None] > 0, each, 0) for each in last)]


@operator("RNN", forwards=_recurrence)
def rnn(
    x: Tensor, w: Tensor, r: Tensor, bias: Tensor = None, lengths: Tensor = None, first: Tensor = None, **options: Any
) -> list[Tensor]:
    def cell(at: int, own_bias: Tensor, clipped: Activation, f: Activation) -> Step:
        return lambda given, states: [f(clipped(given + states[0] @ r[at].T + own_bias))]

    return _recurrence(cell, ["Tanh"], x, w, bias, lengths, [first], r.shape[2], **options)


@operator("GRU", forwards=_recurrence)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    first: Tensor = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> list[Tensor]:
    def cell(at: int, own_bias: Tensor, clipped: Activation, f: Activation, g: Activation) -> Step:
        def step(given: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
            (hidden,), cut = states, 2 * r.shape[2]
            update, reset = np.split(f(clipped(given[:, :cut] + hidden @ r[at, :cut].T + own_bias[:cut])), 2, 1)
            own = (hidden if linear_before_reset else reset * hidden) @ r[at, cut:].T + own_bias[cut:]
            candidate = g(clipped(given[:, cut:] + (reset * own if linear_before_reset else own)))
            return [(1 - update) * candidate + update * hidden]

        return step

    return _recurrence(cell, ["Sigmoid", "Tanh"], x, w, bias, lengths, [first], r.shape[2], **options)


@operator("LSTM", forwards=_recurrence)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    first: Tensor = None,
    first_memory: Tensor = None,
    peepholes: Tensor = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> list[Tensor]:
    def cell(at: int, own_bias: Tensor, clipped: Activation, f: Activation, g: Activation, h: Activation) -> Step:
        def gate(parts: Sequence[Tensor], which: int, memory: Tensor) -> Tensor:
            seen = parts[which] if peepholes is None else parts[which] + peepholes[at].reshape(3, -1)[which] * memory
            return f(clipped(seen))

        def step(given: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
            hidden, memory = states
            parts = np.split(given + hidden @ r[at].T + own_bias, 4, 1)  # input, output, forget, candidate
            admitted = gate(parts, 0, memory)
            memory = (1 - admitted if input_forget else gate(parts, 2, memory)) * memory + admitted * g(
                clipped(parts[3])
            )
            return [gate(parts, 1, memory) * h(memory), memory]

        return step

    return _recurrence(
        cell, ["Sigmoid", "Tanh", "Tanh"], x, w, bias, lengths, [first, first_memory], r.shape[2], **options
    )
