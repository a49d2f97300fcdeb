"""Settings that all tests share."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nbgraph.testing import conditions

# Kernels are keyed on the compiler's own source, so a cache that outlives a run is safe, and it keeps reruns quick.
os.environ["NBGRAPH_CACHE_DIR"] = str(Path(__file__).parent / ".pytest_cache" / "kernels")

# A shell starts background jobs with Ctrl-C ignored, and the tests of it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def enough_cores():
    with conditions.enough_cores():
        yield
