"""What happens where a part of CUDA is missing. These need neither the extra nor a GPU."""

import importlib.metadata
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cuda import devices, driver, toolchain


@pytest.fixture
def unopened(monkeypatch):
    monkeypatch.setattr(devices, "_opened", {})
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)


def test_a_missing_extra_is_named(unopened, monkeypatch):
    monkeypatch.setattr(toolchain, "numba_cuda_version", toolchain.numba_cuda_version.__wrapped__)
    with mock.patch.object(importlib.metadata, "version", side_effect=importlib.metadata.PackageNotFoundError):
        with pytest.raises(ng.DeviceError, match=r"pip install 'nbgraph\[cuda\]'"):
            ng.to_device(np.ones(3))


def test_a_missing_driver_is_named_on_every_call(unopened, monkeypatch):
    monkeypatch.setattr(toolchain, "numba_cuda_version", lambda: "")
    monkeypatch.setattr(driver, "_LIBRARY", "no-such-driver.so")
    monkeypatch.setattr(driver, "_driver", driver._driver.__wrapped__)
    compiled = ng.jit(lambda x: x + 1, device="cuda")
    for _ in range(2):
        with pytest.raises(ng.DeviceError, match="No CUDA driver"):
            compiled(np.ones(3))


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:one", 0])
def test_a_malformed_device_is_refused(device):
    with pytest.raises(ng.DeviceError, match="no device"):
        ng.jit(abs, device=device)


def test_importing_nbgraph_imports_nothing_of_cuda():
    script = "import sys, nbgraph; assert not {'cuda', 'numba'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}, check=True
    )
