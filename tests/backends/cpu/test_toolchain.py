"""Several modules are compiled at once."""

import ctypes
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import nbgraph as ng
from bench.workloads import WORKLOADS
from nbgraph.backends.cpu import toolchain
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


def allocated_bytes():
    class Statistics(ctypes.Structure):
        _fields_ = (("others", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("more", ctypes.c_size_t * 2))

    return ctypes.CFUNCTYPE(Statistics)(("mallinfo2", ctypes.CDLL(None)))().in_use


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="asks glibc's allocator")
def test_a_kernel_that_is_dropped_leaves_only_what_llvmlite_cannot_free(monkeypatch):
    """That is 3 KB. Its pass managers would be 30 more, and its place in the linker 9."""
    monkeypatch.setattr(toolchain, "_LIBRARIES_OF_A_LINKER", 2)
    marks = []
    for _ in range(2):
        for _ in range(20):
            toolchain.Library(object_code("define i32 @kernel() { ret i32 0 }", host_target()), ("kernel",))
        marks.append(allocated_bytes())
    assert marks[1] - marks[0] < 20 * 6000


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
