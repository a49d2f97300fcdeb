"""The figures of a contest as a chart: each engine's speed on each workload, with the best peer's as 1."""

import itertools
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bench.engines import BY_HAND, OURS, PEERS
from bench.scores import best_peer, geometric_mean, seconds, speed_up, suites

# The colours stay apart for the colour-blind, and the shapes do in grey.
_PEER_STYLES = zip("s^vDP", ["#777777", "#009e73", "#d55e00", "#cc79a7", "#e69f00"], strict=True)
STYLES = {
    OURS: {"marker": "o", "color": "#0072b2", "s": 70, "zorder": 4},
    **{
        name: {"marker": mark, "color": colour, "s": 30}
        for name, (mark, colour) in zip(PEERS, _PEER_STYLES, strict=True)
    },
    BY_HAND: {"marker": "x", "color": "black", "s": 30, "linewidths": 1},
}


def _panel(axes: Any, suite: str, workloads: dict[str, Any]) -> None:
    for row, workload in enumerate(workloads.values()):
        times, best = seconds(workload), best_peer(workload)
        for engine, time in times.items() if best else ():
            axes.scatter(times[best] / time, row, label=engine, **{"zorder": 3, **STYLES[engine]})
        if ratio := speed_up(workload):
            colour = STYLES[OURS]["color"]
            axes.plot([1, ratio], [row, row], color=colour, alpha=0.35, linewidth=4)
            axes.text(1.01, row, f"{ratio:.2f}", color=colour, va="center", transform=axes.get_yaxis_transform())
    mean = geometric_mean(map(speed_up, workloads.values()))
    axes.set_title(f"{len(workloads)} {suite} workloads" + (f": geometric mean {mean:.2f}" if mean else ""), loc="left")
    axes.set_yticks(range(len(workloads)), list(workloads))
    axes.set_ylim(len(workloads) - 0.5, -0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.tick_params(labelbottom=True, length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(color="#e8e8e8")
    axes.spines[:].set_visible(False)


def draw(results: dict[str, Any], path: Path) -> None:
    grouped = suites(results)
    heights = [len(workloads) + 1 for workloads in grouped.values()]
    figure = Figure(figsize=(9, 1.6 + 0.27 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(grouped), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (suite, workloads) in zip(panels, grouped.items(), strict=True):
        _panel(axes, suite, workloads)
    panels[-1].set_xlabel(f"speed, with the best peer's as 1 (right is faster)\n{results['machine']}")
    marks = {mark.get_label(): mark for mark in itertools.chain(*(axes.collections for axes in panels))}
    handles = [marks[name] for name in STYLES if name in marks]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(STYLES), frameon=False, columnspacing=0.8)
    figure.savefig(path, dpi=120)
