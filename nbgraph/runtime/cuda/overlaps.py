"""Arguments that share elements, one of which is written to. The program reaches them all from the first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.backends.cuda.arrays import DeviceArray, assign
from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import view_from
from nbgraph.runtime.cuda.history import Call
from nbgraph.runtime.cuda.replay import Replay
from nbgraph.runtime.cuda.stepped import Stepped
from nbgraph.runtime.recording import SharedSpan


class Overlapping:
    """A runner for which the host arrays of each span go to the GPU in one piece, and so overlap there too."""

    def __init__(self, gpu: Gpu, runner: "Replay | Stepped | Overlapping", spans: Sequence[SharedSpan]) -> None:
        self._gpu, self._runner, self._spans = gpu, runner, spans

    @property
    def latest(self) -> Call:
        return self._runner.latest

    def run(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Sequence[Any]:
        placed, copied_back = list(inputs), list[int]()
        for span, members, written in self._spans:
            if isinstance(first := inputs[next(iter(members))], np.ndarray):
                whole = DeviceArray.copy_of(view_from(first, span), self._gpu)
                for at, own in members.items():
                    placed[at] = whole.view(Layout(own.shape, own.strides, own.dtype, own.offset - span.offset))
                copied_back += written
        try:
            return self._runner.run(placed, outs)
        finally:
            for at in copied_back:
                assign(inputs[at], placed[at])
