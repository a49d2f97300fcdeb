"""Several modules are compiled at once."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import nbgraph as ng
from bench.workloads import WORKLOADS
from nbgraph.backends.cpu.kernels import source_of
from nbgraph.backends.cpu.strategy import launch_of
from nbgraph.backends.cpu.target import host_target
from nbgraph.backends.cpu.toolchain import object_code, object_codes


@pytest.fixture(scope="module")
def sources():
    function, make_arguments = WORKLOADS["logistic_grad"]
    steps = ng.jit(function).compile(np, *make_arguments()).sequence
    launches = [launch_of(nest, [(0, 0)] * 16, host_target()) for step in steps for nest in step.nests]
    return [source_of(launch.kernel, host_target(), False) for launch in launches]


@pytest.fixture(scope="module")
def codes(sources):
    return [object_code(source, host_target()) for source in sources]


def test_threads_give_the_same_code_in_the_same_order(sources, codes):
    assert len(set(codes)) > 2
    assert list(object_codes(sources * 3, host_target(), threads=8)) == codes * 3


def test_the_caller_compiles_if_no_thread_can_start(sources, codes, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(object_codes(sources[:2], host_target(), threads=2)) == codes[:2]


def test_a_failure_reaches_the_caller_and_leaves_no_thread(sources):
    before = threading.enumerate()
    with pytest.raises(RuntimeError, match="parsing error"):
        list(object_codes([sources[0], "no module", *sources], host_target(), threads=2))
    assert threading.enumerate() == before


@pytest.mark.parametrize("imported", ["os", "concurrent.futures.thread"])
def test_kernels_compile_while_python_exits(tmp_path, imported):
    script = f"""if True:
        import atexit, {imported}, numpy as np, nbgraph as ng
        ng.jit(lambda x: x + 1)(np.ones(3))
        atexit.register(lambda: print(ng.jit(lambda x: (x @ x).sum(), threads=2)(np.ones((40, 40)))))
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "NBGRAPH_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "64000.0\n"
