"""Opens each device once."""

import os
import threading

from nbgraph.backends.cuda.driver import Card
from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.backends.cuda.toolchain import numba_cuda_version
from nbgraph.errors import DeviceError

_opened: dict[int, Gpu] = {}
_lock = threading.Lock()


def open_gpu(ordinal: int) -> Gpu:
    """The simulator stands in for the card only where Numba's own switch, `NUMBA_ENABLE_CUDASIM=1`, asks for it."""
    with _lock:
        if ordinal not in _opened:
            numba_cuda_version()
            _opened[ordinal] = _simulator(ordinal) if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" else Card(ordinal)
        return _opened[ordinal]


def _simulator(ordinal: int) -> Gpu:
    from nbgraph.backends.cuda.simulator import Simulator

    if ordinal:
        raise DeviceError(f"There is no device 'cuda:{ordinal}'. The simulator has only 'cuda:0'.")
    return Simulator(ordinal)
