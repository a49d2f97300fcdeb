"""Every kind of kernel that threads share gives the same bits on any number of them."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cpu.native import KernelCall
from tests.compare import leaves, noise

A, B, WIDE = (noise(*shape, dtype="f4", seed=seed) for seed, shape in enumerate([(601, 499), (499, 333), (6, 90_001)]))
IMAGES, FILTERS = noise(3, 8, 41, 43, dtype="f4"), noise(24, 8, 3, 3, dtype="f4")
ROWS = np.random.default_rng(0).integers(40, size=601)


def scattered(x, rows):
    total = np.zeros_like(x, shape=(40, x.shape[1]))
    np.add.at(total, rows, np.tanh(x))
    return total


def stencil(x):
    x = x.copy()
    x[1:-1] = (x[:-2] + x[2:]) / 3
    return x


def looped(x):
    return ng.scan(lambda x, _: (np.sin(x) + x.mean(), x.sum(0)), x, length=3)


def with_packed_filters(x, filters=ng.constant(FILTERS)):  # noqa: B008
    return ng.ops.conv2d(x, filters, padding=1)


KERNELS = {
    "elementwise": (lambda x: np.tanh(x) * 3, A),
    "transposed": (lambda x: x[:499] + x[:499].T, A),
    "whole sum": (np.sum, A),
    "row sums": (lambda x: x.sum(1), A),
    "column sums": (lambda x: x.sum(0), A),
    "few long rows": (lambda x: x.var(1), WIDE),
    "few long columns": (lambda x: x.sum(0), WIDE.T.copy()),
    "first of equal maxima": (lambda x: np.minimum(x, 1).argmax(), A),
    "softmax": (ng.ops.softmax, A),
    "matmul": (lambda a, b: np.tanh(a @ b), A, B),
    "gram matrix": (lambda x: x.T @ x, A),
    "long product": (lambda a, b: a @ b.T, WIDE, -WIDE),
    "matrix and vectors": (lambda a, b: (a @ b[:, 0], a[:, 0] @ a), A, B),
    "convolution": (ng.ops.conv2d, IMAGES, FILTERS),
    "channels last": (with_packed_filters, IMAGES),
    "gradient": (ng.grad(lambda w, x: (ng.ops.conv2d(x, w) ** 2).sum()), FILTERS, IMAGES),
    "gather": (lambda x, rows: x[rows] * 2, A, ROWS),
    "scatter": (scattered, A, ROWS),
    "running sums": (lambda x: (x.cumsum(0), x.cumsum(1)), A),
    "stencil": (stencil, A),
    "loop": (looped, A),
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_bits_are_the_same_on_1_2_and_5_threads(name):
    function, *arguments = KERNELS[name]
    results = set()
    for threads in (1, 2, 5):
        compiled = ng.jit(function, threads=threads)
        recording = compiled.compile(*arguments)._recording
        assert recording.threads == threads
        assert any(isinstance(row, KernelCall) and row.tasks > row.grain for row in recording.steps) or threads == 1
        results.update(tuple(x.tobytes() for x in leaves(compiled(*arguments))) for _ in range(2))
    assert len(results) == 1
