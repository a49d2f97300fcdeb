"""The bases of one stepped run. Each has a home in one domain, and a mirror in any other that reads it."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbgraph.backends.cuda.arrays import DeviceArray, assign
from nbgraph.memory.layout import Layout
from nbgraph.memory.views import view_from
from nbgraph.runtime.domains import Lane
from nbgraph.schedule import Place

ABSENT = np.empty(0, np.uint8)
"""Stands for a block that is not allocated, or a base that is not mirrored."""


class Bases:
    """Domains go by the number of their GPU, which is `None` for the host. Each table starts with its own arena."""

    def __init__(self, tables: Mapping[int | None, list[Any]], homes: Sequence[int | None]) -> None:
        self.tables, self._homes = tables, homes
        self._lock = threading.Lock()

    def at_home(self, base: int) -> Any:
        return self.tables[self._homes[base]][base]

    def mirrored(self, bases: Sequence[int], lane: Lane) -> list[Any]:
        """The lane's table, with these bases in it. The lane must have waited for the steps that wrote them."""
        table = self.tables[lane.gpu]
        for base in bases:
            if self._homes[base] != lane.gpu and table[base] is ABSENT:
                with self._lock:
                    if table[base] is ABSENT:
                        table[base] = lane.take(self.at_home(base))
        return table

    def updated(self, base: int, lane: Lane) -> None:
        """The new contents go home, and the other mirrors are forgotten."""
        home = self._homes[base]
        if home != lane.gpu:
            lane.finish()
            assign(original := self.at_home(base), self.tables[lane.gpu][base])
            if isinstance(original, DeviceArray):
                with original.gpu:
                    original.gpu.synchronise()
        for gpu, table in self.tables.items():
            if gpu not in (home, lane.gpu):
                table[base] = ABSENT

    def forget(self, base: int) -> None:
        for table in self.tables.values():
            table[base] = ABSENT

    def read(self, place: Place) -> np.ndarray | None:
        """A read-only array on the host, if the place is in memory."""
        buffer, layout = place
        memory = self.tables[buffer.gpu][0] if buffer.home == "arena" else self.at_home(buffer.base)
        if memory is ABSENT:
            return None
        shifted = Layout(layout.shape, layout.strides, layout.dtype, buffer.offset + layout.offset)
        if not isinstance(memory, DeviceArray):
            return view_from(np.asarray(memory), shifted, writeable=False)
        copy = memory.view(shifted).to_numpy()
        copy.flags.writeable = False
        return copy
