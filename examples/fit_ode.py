"""Fits the four rates of a predator-prey model to noisy counts, by a gradient through `ng.scan`. Draws `fit_ode.png`.

The counts are simulated from known rates. SciPy's L-BFGS-B runs twice from one guess: on plain NumPy with finite
differences, and on the compiled gradient.
"""

import time

import numpy as np
from scipy.optimize import minimize

import nbgraph as ng

TRUE_RATES, GUESS = np.array([1.1, 0.4, 0.4, 0.1]), np.array([1.0, 0.5, 0.5, 0.15])
START, DT, STEPS = np.array([10.0, 5.0]), 0.05, 300


def growth(state, rates):
    prey, predators = state
    return np.array([prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])])


def trajectory(rates):
    def runge_kutta(state, _):
        k1 = growth(state, rates)
        k2 = growth(state + DT / 2 * k1, rates)
        k3 = growth(state + DT / 2 * k2, rates)
        k4 = growth(state + DT * k3, rates)
        return state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4), state

    return ng.scan(runge_kutta, START, length=STEPS)[1]


def misfit(rates, counts):
    return np.mean(np.log(trajectory(rates) / counts) ** 2)


def fit(function, counts, has_gradient):
    function(GUESS, counts)  # the compiled one's first call is not timed
    start = time.perf_counter()
    found = minimize(function, GUESS, (counts,), "L-BFGS-B", jac=has_gradient, bounds=[(0.05, 2)] * 4)
    return found.x, time.perf_counter() - start


def draw(counts, rates):
    from matplotlib.figure import Figure

    figure, times, fitted = Figure(figsize=(7, 4), layout="constrained"), DT * np.arange(STEPS), trajectory(rates)
    axes = figure.subplots(
        subplot_kw={"xlabel": "time", "ylabel": "population", "title": "Counts and the fitted model"}
    )
    for column, name in enumerate(("prey", "predators")):
        axes.plot(times, counts[:, column], ".", color=f"C{column}", alpha=0.4, markersize=4)
        axes.plot(times, fitted[:, column], color=f"C{column}", label=name)
    axes.legend()
    figure.savefig("fit_ode.png", dpi=120)


def main():
    counts = trajectory(TRUE_RATES) * np.exp(0.1 * np.random.default_rng(0).standard_normal((STEPS, 2)))
    plain, plain_seconds = fit(misfit, counts, has_gradient=False)
    rates, seconds = fit(ng.value_and_grad(misfit), counts, has_gradient=True)
    np.testing.assert_allclose(rates, plain, rtol=1e-3)
    print(f"true rates {TRUE_RATES}, and both fits give {rates.round(3)}")
    print(f"NumPy {plain_seconds:.2f} s, nbgraph {seconds:.4f} s: {plain_seconds / seconds:.0f} times as fast")
    draw(counts, rates)


if __name__ == "__main__":
    main()
