"""Tier 1. Numba chooses its simulator when it is imported, so these tests get a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.cuda.devices import needs_extra


@needs_extra
@pytest.mark.parametrize("file", [f"test_{name}.py" for name in ("values", "calls", "scenarios", "runtime", "writes")])
def test_a_file_passes_in_the_simulator(file):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(Path(__file__).with_name(file))]
    run = subprocess.run(command, env={**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr
