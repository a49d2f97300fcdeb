"""Whole programs, written with no thought for a compiler, in which writing, indexing and made arrays meet."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_writes_like, interpreted, noise


def cholesky(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return a


def durbin(r):
    y = np.empty_like(r)
    y[0] = alpha = -r[0]
    beta = 1.0
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def correlation(data, floor):
    deviations = data.std(axis=0)
    deviations[deviations <= floor] = 1.0
    data -= data.mean(axis=0)
    data /= np.sqrt(len(data)) * deviations
    result = np.eye(data.shape[1])
    for i in range(data.shape[1] - 1):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result


def pivoted_elimination(a, b):
    rows = np.hstack([a, b.reshape(-1, 1)])
    for k in range(len(b) - 1):
        pivot = k + np.argmax(np.abs(rows[k:, k]))
        rows[[k, pivot]] = rows[[pivot, k]]
        rows[k + 1 :, k + 1 :] -= np.outer(rows[k + 1 :, k] / rows[k, k], rows[k, k + 1 :])
    return np.triu(rows)


def pair_forces(points, cutoff):
    i, j = np.triu_indices(len(points), 1)
    gaps = points[i] - points[j]
    squares = np.einsum("ij,ij->i", gaps, gaps)
    near = squares < cutoff**2
    forces, pulls = np.zeros_like(points), gaps[near] / squares[near, None]
    np.add.at(forces, i[near], pulls)
    np.subtract.at(forces, j[near], pulls)
    return forces


def mandelbrot(right, width, turns):
    a, b = np.meshgrid(np.linspace(-2, right, width), np.linspace(-1, 1, 3))
    x, y, counts = np.zeros(a.shape), np.zeros_like(b), np.zeros(a.shape, dtype=int)
    for turn in range(turns):
        inside = x * x + y * y < 4
        counts[inside] = turn
        x[inside], y[inside] = x[inside] ** 2 - y[inside] ** 2 + a[inside], 2 * x[inside] * y[inside] + b[inside]
    return counts


def sparse_product(starts, columns, values, x):
    y = np.empty(starts.size - 1, values.dtype)
    for i in range(len(y)):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


def deposition(positions, cells, length):
    positions %= length
    scaled = positions / (length / cells)
    left = np.floor(scaled).astype(int)
    density = np.bincount(left, weights=left + 1 - scaled, minlength=cells)
    np.add.at(density, (left + 1) % cells, scaled - left)
    return density


def streaming(populations, velocities):
    for i, velocity in enumerate(velocities):
        populations[:, :, i] = np.roll(populations[:, :, i], velocity, axis=(0, 1))
    return populations


def viterbi(seen, moves, emissions):
    best, came_from = np.empty((len(seen), len(moves))), np.zeros((len(seen), len(moves)), np.uint8)
    best[0] = emissions[:, seen[0]]
    for t in range(1, len(seen)):
        scores = best[t - 1] + moves.T
        best[t], came_from[t] = scores.max(1) + emissions[:, seen[t]], scores.argmax(1)
    path = np.empty(len(seen), np.uint8)
    path[-1] = best[-1].argmax()
    for t in reversed(range(1, len(seen))):
        path[t - 1] = came_from[t, path[t]]
    return path


def kalman(readings, dt):
    motion, estimates = np.array([[1, dt], [0, 1]]), np.zeros(readings.shape)

    def step(carry, reading):
        i, x, spread = carry
        x, spread = motion @ x, motion @ spread @ motion.T + dt * np.eye(2)
        gain = np.linalg.solve(spread + np.eye(2), spread).T
        x += gain @ (reading - x)
        spread -= gain @ spread
        estimates[i] = x
        return (i + 1, x, spread), None

    ng.scan(step, (0, np.zeros(2), np.eye(2)), readings)
    return estimates


def insertion_sort(a):
    def shift(j):
        a[j + 1] = a[j]
        return j - 1

    def insert(_, i):
        key = a[i]
        j = ng.while_loop(lambda j: (j >= 0) & (a[j] > key), shift, i - 1)
        a[j + 1] = key
        return None, j

    return ng.scan(insert, None, range(1, len(a)))[1]


def whole(limit, *shape, seed):
    return np.random.default_rng(seed).integers(limit, size=shape)


ARGUMENTS = {
    cholesky: lambda seed: (noise(3, 3, seed=seed) + 9 * np.eye(3),),
    durbin: lambda seed: (noise(4, seed=seed) / 8,),
    correlation: lambda seed: (noise(6, 3, seed=seed), 0.7 + seed / 8),
    pivoted_elimination: lambda seed: (noise(3, 3, seed=seed), noise(3, seed=seed + 2)),
    pair_forces: lambda seed: (noise(4, 2, seed=seed), 1.5),
    mandelbrot: lambda seed: (0.5 + seed, 5, 3),
    sparse_product: lambda seed: (np.uint32([0, 1 + seed, 5]), whole(3, 5, seed=seed), noise(5), noise(3)),
    deposition: lambda seed: (noise(9, seed=seed), 4, 2.0 + seed),
    streaming: lambda seed: (noise(3, 4, 2), whole(5, 2, 2, seed=seed) - 2),
    viterbi: lambda seed: (whole(4, 3, seed=seed), noise(3, 3, seed=seed), noise(3, 4)),
    kalman: lambda seed: (noise(3, 2, seed=seed), 0.5 + seed),
    insertion_sort: lambda seed: (noise(6, seed=seed),),
}


@pytest.mark.parametrize("program", ARGUMENTS)
def test_a_program_does_what_it_does_in_numpy_on_later_data_too(program):
    compiled = ng.jit(program)
    for seed in range(2):
        assert_writes_like(compiled, program, lambda seed=seed: ARGUMENTS[program](seed), exact=False)


@pytest.mark.parametrize("program", [cholesky, durbin, correlation, pivoted_elimination, streaming, kalman])
def test_a_programs_gradient_agrees_with_differences(program):
    def loss(x, *others):
        return np.sin(program(x, *others)).sum()

    x, *others = ARGUMENTS[program](0)
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(loss(x + step, *others) - loss(x - step, *others)) / 2e-6 for step in steps]
    np.testing.assert_allclose(interpreted(ng.grad(loss), x, *others).ravel(), slopes, 1e-6, 1e-7)
