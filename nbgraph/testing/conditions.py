"""Conditions under which a small program meets what else only large ones do, and under which a stray store shows."""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from unittest import mock

import numpy as np

from nbgraph.backends.cpu import strategy
from nbgraph.backends.cpu.native import Frames, aligned_bytes, entry
from nbgraph.backends.cpu.strategy import rows, widths
from nbgraph.backends.cpu.strategy.minor import Minor
from nbgraph.runtime import arena, options
from nbgraph.testing.hazards import require
from nbgraph.testing.interpreter import POISON
from nbgraph.transforms import writes

_GUARD_BYTES = 256


@contextlib.contextmanager
def guarded_arenas() -> Iterator[None]:
    """Functions made inside get arenas full of poison, between bytes that must not change."""
    blocks: list[np.ndarray] = []

    def allocate(nbytes: int) -> np.ndarray:
        blocks.append(aligned_bytes(nbytes + 2 * _GUARD_BYTES))
        blocks[-1][:] = POISON
        return blocks[-1][_GUARD_BYTES:-_GUARD_BYTES]

    def frames(**settings: object) -> Frames:
        return Frames(allocate, **settings)  # type: ignore[arg-type]

    with mock.patch.object(entry, "Frames", frames), mock.patch.object(arena, "Frames", frames):
        yield
    for block in blocks:
        require((block[:_GUARD_BYTES] == POISON).all(), "a kernel writes before its arena")
        require((block[-_GUARD_BYTES:] == POISON).all(), "a kernel writes past its arena")


@contextlib.contextmanager
def as_if_large() -> Iterator[None]:
    """Small arrays get the rewrites, the kernels and the many tasks of large ones."""
    with (
        mock.patch.object(writes, "_WORTH_PIECES", 0),
        mock.patch.multiple(strategy, _WORK_WORTH_UNROLLING=0, _GAIN_WORTH_UNROLLING=4),
        mock.patch.multiple(rows, TASK_WORK=1000, _BANDED_BYTES=0, _BANDED_LINE_BYTES=0),
        mock.patch.multiple(rows, _launch=rows._launch.__wrapped__, _loose_lanes=rows._loose_lanes.__wrapped__),
        mock.patch.object(widths, "_STREAMED_BYTES", 0),
    ):
        yield


def all_loose() -> AbstractContextManager[object]:
    """Every nest gets the kernel that serves any extents."""
    return mock.patch.object(Minor, "loosened", lambda self, nest: nest.loosened())


def enough_cores() -> AbstractContextManager[object]:
    """A function gets as many threads as it asks for, on any machine."""
    return mock.patch.object(options, "allowed_cores", lambda: 256)
