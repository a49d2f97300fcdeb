"""The flow in a square box whose lid slides sideways, written as plain in-place NumPy. Draws `cavity_flow.png`.

Each step solves for the pressure that keeps the flow incompressible, by Jacobi sweeps, and then moves the velocity by
explicit finite differences. The only line that knows of nbgraph is the one that calls `ng.jit`.
"""

import time

import numpy as np

import nbgraph as ng

VISCOSITY, SWEEPS = 0.01, 20
INNER, EAST, WEST = np.s_[1:-1, 1:-1], np.s_[1:-1, 2:], np.s_[1:-1, :-2]
NORTH, SOUTH = np.s_[2:, 1:-1], np.s_[:-2, 1:-1]


def solve_pressure(p, u, v, h, dt):
    ux, uy = (u[EAST] - u[WEST]) / (2 * h), (u[NORTH] - u[SOUTH]) / (2 * h)
    vx, vy = (v[EAST] - v[WEST]) / (2 * h), (v[NORTH] - v[SOUTH]) / (2 * h)
    source = np.zeros_like(p)
    source[INNER] = (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2
    for _ in range(SWEEPS):
        old = p.copy()
        p[INNER] = (old[EAST] + old[WEST] + old[NORTH] + old[SOUTH]) / 4 - h**2 / 4 * source[INNER]
        p[:, 0], p[:, -1] = p[:, 1], p[:, -2]
        p[0], p[-1] = p[1], 0


def step(u, v, p, h, dt):
    solve_pressure(p, u, v, h, dt)
    old_u, old_v = u.copy(), v.copy()
    for new, old, push in ((u, old_u, p[EAST] - p[WEST]), (v, old_v, p[NORTH] - p[SOUTH])):
        carried = old_u[INNER] * (old[EAST] - old[WEST]) + old_v[INNER] * (old[NORTH] - old[SOUTH])
        spread = old[EAST] + old[WEST] + old[NORTH] + old[SOUTH] - 4 * old[INNER]
        new[INNER] += dt * (VISCOSITY / h**2 * spread - (carried + push) / (2 * h))
    u[-1] = 1


def at_rest(size):
    """The arguments of `step`, with a time step that is stable on this grid."""
    h = 1 / (size - 1)
    return *(np.zeros((size, size)) for _ in range(3)), h, min(0.2 * h**2 / VISCOSITY, 0.2 * h)


def simulate(advance, size, steps):
    advance(*at_rest(size))  # the compiled one's first call is not timed
    state, start = at_rest(size), time.perf_counter()
    for _ in range(steps):
        advance(*state)
    return state[:3], time.perf_counter() - start


def draw(u, v, p):
    from matplotlib.figure import Figure

    figure, grid = Figure(figsize=(6, 5), layout="constrained"), np.linspace(0, 1, len(p))
    axes = figure.subplots(
        subplot_kw={"aspect": 1, "xlabel": "x", "ylabel": "y", "ylim": (0, 1), "title": "Lid-driven cavity, Re 100"}
    )
    figure.colorbar(axes.contourf(grid, grid, np.hypot(u, v), 20, cmap="Blues"), label="speed")
    axes.streamplot(grid, grid, u, v, color="black", linewidth=0.6, density=1.3)
    figure.savefig("cavity_flow.png", dpi=120)


def main(size=65, steps=2000):
    plain, plain_seconds = simulate(step, size, steps)
    compiled, seconds = simulate(ng.jit(step), size, steps)
    np.testing.assert_array_equal(compiled, plain)
    print(f"{steps:,} steps on a grid of {size} x {size}, with the same bits")
    print(f"NumPy {plain_seconds:.2f} s, nbgraph {seconds:.2f} s: {plain_seconds / seconds:.1f} times as fast")
    draw(*compiled)


if __name__ == "__main__":
    main()
