"""Opens each device once. Most of the back end is imported only then."""

import os
import threading

from nbgraph.backends.cuda.gpu import Gpu
from nbgraph.errors import DeviceError

_opened: dict[int, Gpu] = {}
_lock = threading.Lock()


def open_gpu(ordinal: int) -> Gpu:
    with _lock:
        if ordinal not in _opened:
            _opened[ordinal] = _open(ordinal)
        return _opened[ordinal]


def _open(ordinal: int) -> Gpu:
    """The simulator stands in for the card only where Numba's own switch, `NUMBA_ENABLE_CUDASIM=1`, asks for it."""
    from nbgraph.backends.cuda import driver, toolchain

    toolchain.numba_cuda_version()
    if os.environ.get("NUMBA_ENABLE_CUDASIM") != "1":
        return driver.Card(ordinal)

    from nbgraph.backends.cuda.simulator import Simulator

    if ordinal:
        raise DeviceError(f"There is no device 'cuda:{ordinal}'. The simulator has only 'cuda:0'.")
    return Simulator(ordinal)
