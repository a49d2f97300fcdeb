"""Copies of arrays that lie as the originals do: with the same strides, alignment and overlaps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nbgraph.memory import Layout
from nbgraph.memory.views import address_of, view_from

_MARGIN = 64
"""The bytes on each side of a copy, and the alignment that it keeps."""


class Stretch(NamedTuple):
    """The bytes that some arrays span together."""

    low: int
    memory: np.ndarray
    members: list[int]


def stretches(things: Sequence[Any]) -> list[Stretch]:
    """Arrays are in the same one if their spans overlap. Members are positions among the things."""
    spans = sorted(
        (*(address_of(x) + end for end in Layout.of(x).span()), at)
        for at, x in enumerate(things)
        if isinstance(x, np.ndarray)
    )
    runs: list[tuple[int, int, list[int]]] = []
    for low, high, at in spans:
        if runs and low < runs[-1][1]:
            runs[-1] = runs[-1][0], max(high, runs[-1][1]), [*runs[-1][2], at]
        else:
            runs.append((low, high, [at]))
    found = []
    for low, high, members in runs:
        anchor = max((things[at] for at in members), key=lambda x: x.flags.writeable)
        memory = view_from(anchor, Layout((high - low,), None, np.uint8, low - address_of(anchor)))
        found.append(Stretch(low, memory, members))
    return found


class Copies:
    """`things` has the arrays' copies and all else as it was. `blocks` has the memory in and around them."""

    def __init__(self, things: Sequence[Any], found: Sequence[Stretch]) -> None:
        self.things, self.blocks = list(things), list[np.ndarray]()
        for low, memory, members in found:
            block = np.full(memory.size + 3 * _MARGIN, 0xA5, np.uint8)
            spare = (low - address_of(block)) % _MARGIN
            self.blocks.append(block := block[spare : spare + memory.size + 2 * _MARGIN])
            block[_MARGIN:-_MARGIN] = memory
            for at in members:
                x = things[at]
                self.things[at] = np.ndarray(x.shape, x.dtype, block, _MARGIN + address_of(x) - low, x.strides)
                self.things[at].flags.writeable = x.flags.writeable
