"""Compiles a small network, and prints its sequence, its arena and its time beside NumPy's."""

import timeit

import numpy as np

import nbgraph as ng


def classify(x, gain, w1, b1, w2, b2):
    centred = x - x.mean(axis=-1, keepdims=True)
    normal = gain * centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)
    logits = np.tanh(normal @ w1 + b1) @ w2 + b2
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def microseconds(function, arguments):
    return 1e6 * min(timeit.repeat(lambda: function(*arguments), number=100, repeat=7)) / 100


def main():
    random = np.random.default_rng(0)
    shapes = [(1024, 32), (32,), (32, 64), (64,), (64, 10), (10,)]
    arguments = [0.3 * random.standard_normal(shape, np.float32) for shape in shapes]

    compiled = ng.jit(classify)
    np.testing.assert_allclose(compiled(*arguments), classify(*arguments), rtol=1e-4)
    print(compiled.compile(*arguments).explain())

    ours, theirs = microseconds(compiled, arguments), microseconds(classify, arguments)
    print(f"\nnbgraph {ours:.0f} us, NumPy {theirs:.0f} us: {theirs / ours:.1f} times as fast, with the same answers")


if __name__ == "__main__":
    main()
