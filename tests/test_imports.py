"""A program imports only the parts that it uses."""

import os
import subprocess
import sys

import pytest

import nbgraph as ng


def run(script):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-W", "error", "-c", f"import sys, numpy as np, nbgraph as ng\n{script}"]
    return subprocess.check_output(command, env=environment, text=True).split()


def test_a_warm_start_imports_neither_compilers_nor_unused_parts():
    script = "ng.jit(lambda x: np.tanh(x) + 1)(np.ones(9)); print(*sys.modules)"
    run(script)
    parts = ["onnx", "ops", "plugins", "frontend.graph", "frontend.control", "runtime.cuda", "backends.cuda.strategy"]
    parts += ["backends.cpu.emit", "backends.cpu.math", "transforms.gradients", "runtime.page", "frontend.copies"]
    parts += ["cli", "saving"]
    assert not {"numba", "cuda", "importlib.metadata", *(f"nbgraph.{part}" for part in parts)} & set(run(script))


def test_a_part_may_be_first_used_inside_a_trace():
    script = """if True:
        def function(x):
            total, _ = ng.scan(lambda total, row: (total + ng.ops.relu(row), None), np.zeros(2), x)
            return ng.grad(lambda y: (y * y).sum())(total)
        print(*ng.jit(function)(np.array([[1.0, -1.0], [2.0, 5.0]])))
    """
    assert run(script) == ["6.0", "10.0"]


def test_every_public_name_is_there_and_no_other():
    assert all(hasattr(ng, name) for name in dir(ng))
    assert set(dir(ng)) == set(ng.__all__)
    with pytest.raises(AttributeError, match="no attribute 'vmap'"):
        _ = ng.vmap
