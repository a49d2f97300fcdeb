"""Small functions that use every word of the format among them, each with what NumPy gives.

The files in `version1/` were saved from these, and stand for users' files: never save one again, and never change
what a sample computes. `python -m tests.saving.samples` writes the files that are missing.
"""

import collections
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nbgraph as ng
from nbgraph.loops import scalars
from nbgraph.saving import arithmetic, vocabulary

FOLDER = Path(__file__).parent / "version1"
Pair = collections.namedtuple("Pair", "first second")


class Sample(NamedTuple):
    compile: Callable
    plain: Callable
    arguments: Callable  # makes new ones


SAMPLES = {}


def ramp(*shape, dtype=np.float64):
    """Eighths in no order, so that sums of products are exact."""
    return ((np.arange(np.prod(shape, dtype=int)) * 7 % 11 - 4) / 8).reshape(shape).astype(dtype)


def trace(arguments, plain=None):
    def add(function):
        SAMPLES[function.__name__] = Sample(
            lambda: ng.jit(function).compile(*arguments()), plain or function, arguments
        )

    return add


def graph(arguments, plain):
    def add(build):
        SAMPLES[build.__name__] = Sample(lambda: build(ng.Graph()), plain, arguments)

    return add


TABLE, FILTERS = ramp(6, 8)[::-1, ::2], ng.constant(ramp(2, 1, 2, 2))


@trace(lambda: (ramp(3, 6), np.array([2, 0]), ramp(1, 2, 4, 4)))
def arrays(x, rows, images):
    y = np.concatenate([x @ TABLE, x.T[:3] + np.arange(3)[:, None]], axis=1).astype(np.float32)
    reduced = [function(y, axis=1) for function in (np.sum, np.prod, np.max, np.min, np.argmax, np.argmin)]
    features = ng.ops.conv2d(images, FILTERS, padding=(1, 0), groups=2)
    pooled = ng.ops.max_pool2d(features, 2), ng.ops.avg_pool2d(features, 2, 1)
    others = y[rows].cumsum(1), np.diagonal(x).copy(), x.reshape(2, 9) * 2, np.tril(x), x + rows.sum()
    return reduced, pooled, others, ng.ops.set_one_hot(x[:2], rows, 5.0), ng.ops.reduce_to(x, (1, 6))


def _overlapping():
    memory = ramp(12)
    return memory[:8], memory[4:], ramp(4, 6)[:, ::2], np.array([1, 1, 3]), 2


@trace(_overlapping)
def writes(a, b, strided, at, row):
    a[:6] += 1
    np.add.at(b, at, 0.5)
    strided[1:, 0] = b[:3]
    made = np.zeros((2, 3))
    made[0] = strided[0]
    return (
        a,
        strided[row],
        made,
        made.T,
        b[b > 0],
        np.nonzero(at > 1)[0] * 2,
        np.eye(2),
        TABLE[1],
        float(row),
        at[0].item(),
    )


@trace(lambda: (ramp(4, 3), np.float64(0.5)))
def control(xs, limit):
    total, partial = ng.scan(lambda total, x: (total + x, total * 2), np.zeros(3), xs, reverse=True)
    halved = ng.while_loop(lambda x: np.abs(x).max() > limit, lambda x: x / 2, total * 16)
    return partial, ng.cond(halved.sum() > 0, lambda x: x + 1, lambda x: -x, halved)


def _gradient_by_hand(x, at):
    cotangent = np.where(x > 0, 2 * x, 0)
    cotangent[at] = 0
    return cotangent + 1 / (x + 2)


@trace(lambda: (ramp(5), np.array([1, 1])), _gradient_by_hand)
def gradient(x, at):
    def loss(x):
        y = x.copy()
        y[at] = ng.ops.stop_gradient(x[:2]) + 0 * x[:2]
        return np.where(y > 0, y * y, 0).sum() + np.log(x + 2).sum()

    return ng.grad(loss)(x)


@trace(lambda: (ramp(3, 3) @ ramp(3, 3).T + np.eye(3), ramp(5)))
def routines(a, v):
    la = np.linalg
    ordered = np.sort(v), np.argsort(v, stable=True), np.partition(v, 2), np.argpartition(v, 2), np.lexsort([v, -v])
    solved = la.solve(a, v[:3]), la.inv(a), la.pinv(a, rcond=1e-9), la.lstsq(a, v[:3])[0], la.det(a), *la.slogdet(a)
    return ordered, solved, [la.cholesky(a), *la.eigh(a), la.eigvalsh(a), *la.qr(a), *la.svd(a), la.svdvals(a)]


@trace(lambda: (np.array([1, 2]), np.array([1.0, 2.0]), 3))
def checks(whole, x, count):
    number, _ = ng.scan(lambda number, _: (number * 2, None), count, None, length=2)
    covariance = np.cov(np.stack([x, x * x]), fweights=x)
    return (
        x[whole - 1],
        whole**whole,
        np.average(x, weights=x),
        whole.astype(np.int8) + number,
        covariance,
        x[x > 0].max(),
    )


_KEPT_FUNCTIONS = f"""{vocabulary.UFUNCS}
    erf erfc count_bits binary_exponent scale where relu sigmoid fuse_mul_add3 fuse_mul_add4 fuse_add_relu
    fuse_add_sigmoid fuse_add_tanh
"""
_ROWS = [scalars.FUNCTIONS[name] for name in _KEPT_FUNCTIONS.split()]


def _operands(row, x, whole):
    operands = [x + (row.name == "arccosh") if "f" in row.kinds else whole] * row.arity
    return [x > 0.4, x, -x] if row.name == "where" else operands


@trace(
    lambda: (np.array([0.25, 0.5]), np.array([3, 6])),
    lambda *xs: {row.name: row.reference(*_operands(row, *xs)) for row in _ROWS},
)
def functions(*xs):
    return {row.name: ng.ops.elemwise(ng.ops.Mode[row.name.upper()], *_operands(row, *xs)) for row in _ROWS}


@trace(lambda: (0.5, 3, {"pair": Pair(np.ones(2), [1.5]), 2.5: "fast", (1, b"k"): None}, np.dtype("int8"), np.float32))
def numbers(x, n, nested, dtype, kind):
    python = [x + n, x - n, x * n, x / n, x // n, x % n, x**n, n & 1, n | 4, n ^ 1, n << 2, n >> 1, -x, +x, ~n, abs(x)]
    python += [x < n, x <= n, x > n, x >= n, x == n, x != n, 1 if x < 0 else 2, int(n - 3)]
    casts = [np.bool_(n), np.int8(n), np.int16(n), np.int32(n), np.int64(n), np.float32(n), np.float64(n)]
    casts += [np.uint8(n), np.uint16(n), np.uint32(n), np.uint64(n)]
    results = {}
    for name, ufunc in arithmetic.FUNCTIONS.items():
        if isinstance(ufunc, np.ufunc):
            operands = [x + (ufunc is np.arccosh) if any(loop[0] == "d" for loop in ufunc.types) else n] * ufunc.nin
            results[name] = ufunc(x, n) if ufunc is np.ldexp else ufunc(*operands)
    ones, (scale,) = nested["pair"]
    mixed = ones * n * scale, ones.astype(np.int64) + (x < n), np.where(x, ones, 0)
    return python, casts, results, mixed, (dtype, kind, np.float32(2), "text")


def _shapes_by_hand(x, count):
    cotangent = np.zeros_like(x)
    cotangent[:count] = 2 * x[:count]
    views = x[:count].reshape(-1, count), np.broadcast_to(x[0], x.shape)
    return x.mean(0), *map(np.copy, views), x.sum(0), cotangent, x + x[:1]


@graph(lambda: (ramp(5, 3), np.int64(2)), _shapes_by_hand)
def shapes(graph):
    x, count = graph.input("x", (None, None), "float64"), graph.input("count", (), "int64")
    hinted, extents = ng.ops.shape_hint(x, (None, 3)), ng.ops.shape_of(x)
    by_values = x[:count].reshape(-1, count), np.broadcast_to(x[0], extents), ng.ops.reduce_to(x, extents[1:])
    return graph.compile([hinted.mean(0), *by_values, ng.gradients((x[:count] ** 2).sum(), x), x + x[:1]])


@graph(lambda: (ramp(3, dtype=np.float32),), lambda x: x + ramp(3, dtype=np.float32))
def state(graph):
    """A call gives the sum of its input and the state, and then leaves half the state plus that input."""
    x, total = graph.input("x", 3, "float32", copy=True), graph.shared(ramp(3, dtype=np.float32))
    total.name, total.priority = "total", -1
    late = ng.ops.sleep(ng.ops.copy(x, "cpu:0:1"), 0)
    moved = ng.ops.forward_dynamic(ng.ops.require_dynamic(ng.ops.mark_dynamic(ng.ops.virtual_dep(x, late))))
    return graph.compile(moved + total, effects=[ng.ops.add_update(total, x, alpha=0.5)])


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, sample in SAMPLES.items():
        if not (path := FOLDER / f"{name}.nbg").exists():
            sample.compile().save(path)
