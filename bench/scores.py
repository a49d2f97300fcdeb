"""What the figures of a contest come to."""

import statistics
from collections.abc import Iterable
from typing import Any

from bench.engines import OURS, PEERS


def seconds(workload: dict[str, Any]) -> dict[str, float]:
    """Of the engines that gave the right answer."""
    return {name: statistics.median(each["seconds"]) for name, each in workload["engines"].items() if "seconds" in each}


def best_peer(workload: dict[str, Any]) -> str | None:
    times = seconds(workload)
    return min((name for name in PEERS if name in times), key=times.__getitem__, default=None)


def speed_up(workload: dict[str, Any], engine: str | None = None) -> float | None:
    """The engine's time over nbgraph's, by default the best peer's."""
    times, engine = seconds(workload), engine or best_peer(workload)
    return times[engine] / times[OURS] if engine in times and OURS in times else None


def geometric_mean(ratios: Iterable[float | None]) -> float | None:
    """None if one is missing, since the mean of the rest could flatter."""
    ratios = list(ratios)
    return statistics.geometric_mean(ratios) if ratios and None not in ratios else None


def suites(results: dict[str, Any]) -> dict[str, dict[str, Any]]:
    grouped: dict[str, dict[str, Any]] = {}
    for name, workload in results["workloads"].items():
        grouped.setdefault(workload["suite"], {})[name] = workload
    return grouped
