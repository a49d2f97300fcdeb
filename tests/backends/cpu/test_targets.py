"""Kernels for each older processor whose code this machine can run. All other tests run those for its own."""

import numpy as np
import pytest

import nbgraph as ng
from bench.check import wrong_answers
from bench.field_workloads import FIELD_WORKLOADS
from bench.workloads import WORKLOADS
from nbgraph.backends.cpu import kernels
from nbgraph.backends.cpu.target import Target, host_target
from tests.backends.cpu import test_kernels

FEATURES = {
    "x86-64": [],
    "x86-64-v2": ["sse4.2"],
    "sandybridge": ["sse4.2", "avx"],
    "x86-64-v3": ["sse4.2", "avx", "avx2", "fma", "bmi2"],
}
HOST = host_target()
OLDER = [
    Target(HOST.triple, cpu, ",".join(f"+{name}" for name in names))
    for cpu, names in FEATURES.items()
    if HOST.is_x86 and all(map(HOST.has, names)) and (cpu != "x86-64-v3" or HOST.has("avx512f"))
]
PROGRAMS = WORKLOADS | FIELD_WORKLOADS


@pytest.fixture(autouse=True, params=OLDER, ids=lambda target: target.cpu)
def target(request, monkeypatch):
    monkeypatch.setattr(kernels, "host_target", lambda: request.param)


@pytest.mark.parametrize(
    "name",
    [
        "softmax",
        "lorenz_rk4",
        "mlp_batch1",
        "fm_demodulate",
        "rgb_to_yuv",
        "game_of_life",
        "correlation",
        "kalman_bank",
    ],
)
def test_programs_give_the_same_answers(name):
    function, make_arguments = PROGRAMS[name]
    arguments = make_arguments()
    assert wrong_answers(function, arguments, ng.jit(function)(np, *arguments)) == []


def test_tails_stay_inside_their_arrays():
    test_kernels.test_elementwise_kernels_finish_their_tails("float32", 3)
    test_kernels.test_short_rows_finish_their_tails()
    test_kernels.test_reductions_take_in_every_element_once((19, 21), 1)
    a, b = test_kernels.fenced((35, 19), "float32").T, test_kernels.fenced((41, 35), "float32", seed=1).T
    test_kernels.assert_linear(ng.jit(np.matmul)(a, b), np.matmul, a, b)


def test_rounding_and_conversion_need_no_newer_instructions():
    def function(x):
        return np.floor(x) + np.rint(x), (x * 1e17).astype(np.int64) // 7, abs(x * 1e18).astype(np.uint64) * 0.5

    x = np.arange(-18, 19) / 4
    for got, expected in zip(ng.jit(function)(x), function(x), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
