"""Programs from users' fields, with the awkward shapes, layouts and types that such programs have.

They follow the rules of `workloads.py`, and were chosen without a look at how fast any engine runs them.
"""

import numpy as np

from bench.workloads import F32, F64, normal, uniform

TAPS = 15


def fir_decimate(xp, signal, taps):
    """A low-pass filter that keeps every second sample."""
    length = signal.shape[0] - TAPS + 1
    filtered = taps[0] * signal[:length:2]
    for k in range(1, TAPS):
        filtered = filtered + taps[k] * signal[k : k + length : 2]
    return filtered


def fm_demodulate(xp, samples):
    """The turn between neighbouring samples of a radio, whose I and Q are interleaved, and their mean power."""
    i, q = samples[0::2], samples[1::2]
    turn = xp.arctan2(q[1:] * i[:-1] - i[1:] * q[:-1], i[1:] * i[:-1] + q[1:] * q[:-1])
    return turn, xp.mean(i * i + q * q)


def rgb_to_yuv(xp, image):
    """In fixed point, from interleaved bytes to interleaved bytes."""
    wide = xp.astype(image, xp.int32)
    r, g, b = wide[:, :, 0], wide[:, :, 1], wide[:, :, 2]
    y = (77 * r + 150 * g + 29 * b + 128) >> 8
    u = ((128 * b - 43 * r - 85 * g + 128) >> 8) + 128
    v = ((128 * r - 107 * g - 21 * b + 128) >> 8) + 128
    return xp.astype(xp.clip(xp.stack([y, u, v], axis=-1), 0, 255), xp.uint8)


def colour_edges(xp, image):
    """Sobel's gradient, in whichever of the interleaved channels has the steepest."""
    down = image[:-2] + 2.0 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2.0 * image[:, 1:-1] + image[:, 2:]
    dx, dy = down[:, 2:] - down[:, :-2], across[2:] - across[:-2]
    return xp.max(xp.sqrt(dx * dx + dy * dy), axis=-1)


def game_of_life(xp, alive):
    """One generation on a torus, and its population."""
    cells = xp.astype(alive, xp.uint8)
    rows = cells + xp.roll(cells, 1, axis=0) + xp.roll(cells, -1, axis=0)
    neighbours = rows + xp.roll(rows, 1, axis=1) + xp.roll(rows, -1, axis=1) - cells
    alive = xp.equal(neighbours, 3) | (alive & xp.equal(neighbours, 2))
    return alive, xp.sum(alive)


def column_summary(xp, table):
    """Each column's mean, deviation, skew and range."""
    mean = xp.mean(table, axis=0)
    centred = table - mean
    deviation = xp.sqrt(xp.mean(centred**2, axis=0))
    z = centred / deviation
    return mean, deviation, xp.mean(z * z * z, axis=0), xp.max(table, axis=0) - xp.min(table, axis=0)


def correlation(xp, prices):
    """Of the log returns of a table in Fortran order, which is how a data frame holds it."""
    returns = xp.log(prices[1:] / prices[:-1])
    centred = returns - xp.mean(returns, axis=0)
    unit = centred / xp.sqrt(xp.sum(centred * centred, axis=0))
    return unit.T @ unit


def mixture_posterior(xp, points, means, scales, weights):
    """The expectation step of a mixture of Gaussians: shares, labels and the log likelihood."""
    z = (points[:, None, :] - means) / scales
    logs = xp.log(weights) - xp.sum(xp.log(scales), axis=1) - 0.5 * xp.sum(z * z, axis=2)
    top = xp.max(logs, axis=1, keepdims=True)
    total = top + xp.log(xp.sum(xp.exp(logs - top), axis=1, keepdims=True))
    return xp.exp(logs - total), xp.argmax(logs, axis=1), xp.sum(total)


def kalman_bank(xp, state, covariance, motion, noise, sensor, reading):
    """Predicts and updates many filters, each with four states and one reading."""
    state = state @ motion.T
    covariance = motion @ covariance @ motion.T + noise
    cross = covariance @ sensor
    gain = cross / (cross @ sensor + 0.25)[:, None]
    return state + gain * (reading - state @ sensor)[:, None], covariance - gain[:, :, None] * cross[:, None, :]


def adam_step(xp, weights, gradient, first, second):
    """With the gradient clipped by its norm. It arrives transposed."""
    gradient = gradient.T * xp.minimum(100.0 / xp.sqrt(xp.sum(gradient * gradient)), 1.0)
    first = 0.9 * first + 0.1 * gradient
    second = 0.999 * second + 0.001 * gradient**2
    return weights - 0.001 * (first / 0.65) / (xp.sqrt(second / 0.01) + 1e-8), first, second


def great_circle(xp, track):
    """The length in kilometres and the bearing of each leg of a track of latitudes and longitudes."""
    latitude, longitude = track[:, 0] * (np.pi / 180), track[:, 1] * (np.pi / 180)
    here, there, east = latitude[:-1], latitude[1:], longitude[1:] - longitude[:-1]
    haversine = xp.sin((there - here) / 2) ** 2 + xp.cos(here) * xp.cos(there) * xp.sin(east / 2) ** 2
    north = xp.cos(here) * xp.sin(there) - xp.sin(here) * xp.cos(there) * xp.cos(east)
    return 12742.0 * xp.arcsin(xp.sqrt(haversine)), xp.arctan2(xp.sin(east) * xp.cos(there), north)


def boris_push(xp, position, velocity, electric, magnetic):
    """Moves charged particles through their fields for one step."""

    def cross(a, b):
        return xp.stack([a[:, j] * b[:, k] - a[:, k] * b[:, j] for j, k in ((1, 2), (2, 0), (0, 1))], axis=1)

    t = 0.05 * magnetic
    s = 2.0 * t / (1.0 + xp.sum(t * t, axis=1, keepdims=True))
    before = velocity + 0.05 * electric
    velocity = before + cross(before + cross(before, t), s) + 0.05 * electric
    return position + 0.1 * velocity, velocity


def lennard_jones(xp, position, neighbours):
    """The force on each particle from its list of neighbours, and the energy."""
    delta = position[:, None, :] - position[neighbours]
    r2 = xp.sum(delta * delta, axis=-1) + 0.5
    inverse6 = 1.0 / (r2 * r2 * r2)
    push = 24.0 * inverse6 * (2.0 * inverse6 - 1.0) / r2
    return xp.sum(push[:, :, None] * delta, axis=1), 2.0 * xp.sum(inverse6 * (inverse6 - 1.0))


def asian_option(xp, shocks):
    """The price, by Monte Carlo, of a call on a path's average that a barrier knocks out, and how many it does."""
    paths = 100.0 * xp.exp(xp.cumsum(0.0001 + 0.0126 * shocks, axis=1))
    knocked_out = xp.any(paths > 130.0, axis=1)
    payoff = xp.where(knocked_out, 0.0, xp.maximum(xp.mean(paths, axis=1) - 100.0, 0.0))
    return 0.95 * xp.mean(payoff), xp.sum(knocked_out)


def photograph():
    return (np.random.default_rng(0).integers(0, 256, (719, 1279, 3), np.uint8),)


def board():
    return (np.random.default_rng(0).random((1001, 1203)) < 0.3,)


def price_table():
    return (np.asfortranarray(np.random.default_rng(0).uniform(90.0, 110.0, (2521, 47))),)


def trackers(filters=5003):
    rng = np.random.default_rng(0)
    root = rng.standard_normal((filters, 4, 4))
    motion, sensor = np.eye(4) + 0.1 * np.eye(4, k=2), np.array([1.0, 0.5, 0.0, 0.0])
    return rng.standard_normal((filters, 4)), root @ root.mT, motion, 0.01 * np.eye(4), sensor, rng.random(filters)


def fluid(particles=20011):
    rng = np.random.default_rng(0)
    neighbours = (np.arange(particles)[:, None] + rng.integers(1, 500, (particles, 13))) % particles
    return rng.uniform(0.0, 3.0, (particles, 3)), neighbours


FIELD_WORKLOADS = {
    "fir_decimate": (fir_decimate, normal(F32, 1_000_003, TAPS)),
    "fm_demodulate": (fm_demodulate, normal(F32, 2 * 250_007)),
    "rgb_to_yuv": (rgb_to_yuv, photograph),
    "colour_edges": (colour_edges, uniform(F32, (481, 641, 3), low=0.0, high=1.0)),
    "game_of_life": (game_of_life, board),
    "column_summary": (column_summary, uniform(F64, (50021, 13))),
    "correlation": (correlation, price_table),
    "mixture_posterior": (mixture_posterior, uniform(F64, (30011, 2), (5, 2), (5, 2), 5)),
    "kalman_bank": (kalman_bank, trackers),
    "adam_step": (adam_step, uniform(F32, (785, 513), (513, 785), (785, 513), (785, 513))),
    "great_circle": (great_circle, uniform(F64, (100_003, 2), low=-70.0, high=70.0)),
    "boris_push": (boris_push, normal(F32, *4 * [(100_003, 3)])),
    "lennard_jones": (lennard_jones, fluid),
    "asian_option": (asian_option, normal(F64, (2003, 253))),
}
