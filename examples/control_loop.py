"""A frozen controller with state, in a loop that allocates nothing. Prints its latency percentiles.

A row of masses on springs is steered to rest from noisy readings of their positions. The controller keeps an estimate
of positions and velocities in a shared value, which each call corrects and advances in place.
"""

import time

import numpy as np

import nbgraph as ng

MASSES, DT, TICKS = 12, 0.01, 100_000


def plant():
    """One tick is `state = transition @ state + steering @ force`."""
    identity = np.eye(MASSES)
    springs = -2 * identity + np.eye(MASSES, k=1) + np.eye(MASSES, k=-1)
    transition = np.block([[identity + DT**2 * springs, DT * identity], [DT * springs, identity]])
    return transition, np.vstack([DT**2 * identity, DT * identity])


def controller(transition, steering):
    graph = ng.Graph()
    reading = graph.input("reading", MASSES, "float64")
    estimate = graph.shared(np.zeros(2 * MASSES))

    surprise = reading - estimate[:MASSES]
    corrected = estimate + np.concatenate([0.1 * surprise, 0.25 * surprise])
    force = np.clip(-3 * corrected[:MASSES] - 2 * corrected[MASSES:], -1, 1)
    predict = ng.ops.add_update(estimate, transition @ corrected + steering @ force, alpha=0)
    return graph.compile(force, effects=[predict], record_level=2)


def main():
    random = np.random.default_rng(0)
    transition, steering = plant()
    control = controller(transition, steering)
    print(control.explain().splitlines()[0])

    state = np.concatenate([random.standard_normal(MASSES), np.zeros(MASSES)])
    start, noise = np.abs(state).max(), 0.01 * random.standard_normal((TICKS, MASSES))
    force, latencies = np.empty(MASSES), np.empty(TICKS)
    for tick in range(TICKS):
        reading = state[:MASSES] + noise[tick]
        before = time.perf_counter_ns()
        control(reading, out=force)
        latencies[tick] = time.perf_counter_ns() - before
        state = transition @ state + steering @ force

    print(f"largest displacement: {start:.2f} at first, {np.abs(state[:MASSES]).max():.4f} after {TICKS:,} ticks")
    for percentile in (50, 90, 99, 99.9):
        print(f"latency at percentile {percentile}: {np.percentile(latencies, percentile) / 1000:.2f} us")


if __name__ == "__main__":
    main()
