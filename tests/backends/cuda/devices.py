"""Which tiers can run here, and what their tests share."""

import functools
import importlib.util
import os

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cuda.arrays import assign
from nbgraph.backends.cuda.devices import open_gpu
from tests import graphs

S1 = "cuda:0:1"
IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def why_no_device():
    try:
        open_gpu(0)
    except ng.DeviceError as error:
        return error.args[0]
    return None


_MISSING = why_no_device()

needs_extra = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="nbgraph[cuda] is not installed"
)
needs_device = pytest.mark.skipif(
    bool(_MISSING), reason=f"test_simulator.py runs this where there is no GPU. {_MISSING}"
)
needs_card = pytest.mark.skipif(bool(_MISSING) or IS_SIMULATED, reason=f"It takes a real GPU. {_MISSING or ''}")

jit = functools.partial(ng.jit, device="cuda")


class TrackingAllocator(graphs.TrackingAllocator):
    """Its blocks lie on the device that asks for them."""

    def allocate(self, var, nbytes, device):
        block = super().allocate(var, nbytes, device)
        if device.startswith("cuda"):
            name, _ = self.held.pop(id(block))
            block = ng.to_device(block)
            self.held[id(block)] = name, block
        return block

    def release(self, block):
        del self.held[id(block)]
        assign(block, np.full(block.shape, 0xFF, np.uint8))
