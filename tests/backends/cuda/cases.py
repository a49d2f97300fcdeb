"""Small programs that reach every kind of kernel, since the simulator's target makes small arrays count as large."""

import numpy as np

from bench import workloads
from bench.workloads import F32, F64, normal, uniform
from nbgraph import ops
from tests.compare import noise

_SMALL_ARGUMENTS = {
    "fma_relu_tiny": normal(F32, 64, 64, 64),
    "fma_relu_big": normal(F32, 2100, 2100, 2100),
    "gelu": normal(F32, 512),
    "black_scholes": uniform(F64, 300, 300, 300),
    "softmax": normal(F32, (3, 1024)),
    "layer_norm": normal(F32, (4, 768), 768, 768),
    "heat_stencil": normal(F64, (20, 24)),
    "nbody": uniform(F64, (24, 3), 24),
    "nearest_centre": normal(F32, (40, 16), (32, 16)),
    "lorenz_rk4": normal(F64, 40),
    "logistic_grad": uniform(F64, (100, 8), 100, 8, low=0.0, high=0.3),
    "mlp_batch1": normal(F32, (1, 32), (32, 24), 24, (24, 16), 16, (16, 10), 10, scale=0.1),
    "mlp_train_step": normal(F32, (8, 12), (8, 10), (12, 16), 16, (16, 10), 10, scale=0.1),
    "transformer_block": normal(F32, (6, 16), (16, 48), (16, 16), (16, 16), (16, 16), 16, 16, scale=0.1),
}

SMALL_WORKLOADS = {name: (function, _SMALL_ARGUMENTS[name]) for name, (function, _) in workloads.WORKLOADS.items()}


def single(*shape, seed=0):
    return noise(*shape, dtype=F32, seed=seed)


def with_nans(array):
    array.flat[[5, array.size // 2, array.size // 2 + 1]] = np.nan
    return array


def centred(x, axis):
    return x - x.max(axis=axis, keepdims=True)


EXACT = {
    "a product and a sum round twice": (lambda a, b, c: a * b + c - a / 2, *(single(600, seed=n) for n in range(3))),
    "an odd length": (lambda x: np.sqrt(abs(x)) / x, single(2051)),
    "a broadcast row and column": (lambda x, r, c: x * r - c, single(20, 24), single(24), single(20, 1)),
    "an offset that no vector fits": (lambda x: x[1:] - x[:-1], single(513)),
    "reversed and stepped": (lambda x: -x, single(30, 40)[::-1, ::2]),
    "vectors of mixed widths": (lambda x, n: np.where(x > 0, n, -n), single(512), noise(512, dtype=np.int8)),
    "a vector of bools": (lambda x, b: (x > 0) ^ b, single(512), noise(512, dtype=bool)),
    "no axes": (lambda x, y: x * y, np.array(1.5, F32), F32(3)),
    "no elements": (lambda x: (x + 1, x.sum(axis=0)), single(0, 3)),
    "a ragged transpose": (lambda x, y: x + y.T, single(35, 40), single(40, 35)),
    "a batch of transposes": (lambda x: x.transpose(0, 2, 1).copy(), noise(2, 17, 19, dtype=np.int16)),
    "rows in registers": (lambda x: centred(x, 1), with_nans(single(5, 300))),
    "a row too long for registers": (lambda x: centred(x, 1), noise(1, 17_001, dtype=np.int64)),
    "columns, then a sweep": (lambda x: centred(x, 0), single(20, 64)),
    "the first of equals, along rows": (lambda x: x.argmax(axis=1), noise(3, 700, dtype=np.int8) // 8),
    "the first NaN, down columns": (lambda x: x.argmin(axis=0), with_nans(single(90, 6))),
    "a search in chunks": (lambda x: x.argmax(), noise(33_001, dtype=np.int16)),
    "columns in chunks": (lambda x: x.sum(axis=0), noise(4100, 16, dtype=np.int32)),
    "two inner axes": (lambda x: x.min(axis=(0, 2)), noise(6, 5, 8, dtype=np.uint64)),
    "bools and narrow integers": (lambda x: ((x > 20).any(axis=1), x.max(axis=1)), noise(4, 70, dtype=np.uint8)),
    "an integer product wraps": (lambda a, b: a @ b + 1, noise(17, 21, dtype=np.int8), noise(21, 18, dtype=np.int8)),
    "a product of bools": (lambda a, b: a @ b, single(6, 9) > 1, single(9, 7) > 1),
    "a product in wide squares": (lambda a, b: a.T @ b.T, noise(5, 40, dtype=np.int32), noise(66, 5, dtype=np.int32)),
    "a padded max pool": (lambda x: ops.max_pool2d(x, 3, 2, 1), with_nans(single(2, 2, 7, 6))),
    "one element of each row set": (
        lambda x, index, value: ops.set_one_hot(x, index, value, 1),
        *(single(4, 9), np.array([8, 0, -1, -9], np.int8), single(4, 1)),
    ),
}

ROUNDED = {
    "a batch of products": (lambda a, b, c: np.tanh(a @ b) + c, single(2, 7, 20), single(2, 20, 9), single(9)),
    "a product with another dtype's epilogue": (lambda a, b: (a @ b).astype(F32), noise(6, 70), noise(70, 6)),
    "short rows": (lambda x: x.sum(axis=1), single(70, 6)),
    "long columns": (lambda x: (x * x).sum(axis=0), single(200, 128)),
    "a full sum": (lambda x: abs(x).sum(), single(33_000)),
    "a product of elements": (lambda x: (1 + x / 64).prod(axis=1), noise(2, 90)),
    "a convolution": (ops.conv2d, single(2, 3, 6, 7), single(4, 3, 2, 3)),
    "a convolution with every option": (
        lambda x, weight, bias: ops.relu(ops.conv2d(x, weight, bias, stride=2, padding=1, dilation=(1, 2), groups=2)),
        *(single(1, 4, 7, 8), single(6, 2, 3, 2), single(6)),
    ),
    "a pointwise convolution": (ops.conv2d, single(1, 8, 4, 5), single(6, 8, 1, 1)),
    "a padded mean pool": (lambda x: ops.avg_pool2d(x, (2, 3), 2, 1), single(2, 2, 7, 6)),
}


def whole(*shape, dtype=F32):
    """Small whole numbers, whose products and sums are exact in any order."""
    return noise(*shape, dtype=np.int8, seed=sum(shape)).astype(dtype)


PRODUCTS = {
    "plain": (lambda a, b: a @ b, whole(9, 70), whole(70, 11)),
    "both transposed": (lambda a, b: a.T @ b.T, whole(70, 9, dtype=F64), whole(11, 70, dtype=F64)),
    "a transposed result": (lambda a, b: (a @ b).T.copy(), whole(9, 70), whole(70, 11)),
    "slices": (lambda a, b: a[1:, 3:] @ b[::2, 1:-2], whole(9, 70), whole(134, 11)),
    "an epilogue": (lambda a, b, c: np.maximum(a @ b + c, 0), whole(9, 70), whole(70, 11), whole(11)),
    "a batch with one factor shared": (lambda a, b: a @ b, whole(9, 70), whole(3, 70, 11)),
    "two batch axes": (lambda a, b: a @ b, whole(2, 1, 9, 70), whole(3, 70, 11)),
    "a batch inside the rows": (lambda a, b: (a @ b).transpose(1, 0, 2).copy(), whole(3, 9, 70), whole(3, 70, 11)),
}
"""All of which cuBLAS takes."""
