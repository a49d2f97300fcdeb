"""The figures of a contest as Markdown tables, padded so that they read well in a terminal too."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bench.check import PEER_SLACK
from bench.engines import JAX, NUMPY, OURS, PEERS
from bench.scores import best_peer, geometric_mean, seconds, speed_up, suites

Figures = dict[str, Any]
Columns = dict[str, Callable[[Figures], Any]]


def markdown(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(titles, *rows, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in (titles, rule, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def microseconds(time: float) -> str:
    return f"{time * 1e6:,.{2 if time < 1e-4 else 0}f}"


def _cell(value: str | float | None) -> str:
    """Floats are ratios, and integers are counts."""
    return f"{value:.2f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else value or ""


def _table(results: Figures, columns: Columns, averaged: Sequence[str] = ()) -> str:
    def value(title: str, workload: Figures) -> Any:
        try:
            return columns[title](workload)
        except KeyError:  # that engine has no figures, and the table of times says why
            return None

    rows = []
    for suite, workloads in suites(results).items():
        values = {title: [value(title, workload) for workload in workloads.values()] for title in columns}
        rows += [[name, *map(_cell, row)] for name, *row in zip(workloads, *values.values(), strict=True)]
        if averaged:
            means = (geometric_mean(values[title]) if title in averaged else None for title in columns)
            rows.append([f"geometric mean, {len(workloads)} {suite}", *map(_cell, means)])
    return markdown(["workload", *columns], rows)


def _times(results: Figures) -> str:
    def time(engine: str) -> Callable[[Figures], str]:
        return lambda each: each["engines"][engine].get("status") or microseconds(seconds(each)[engine])

    def share(amount: str, bound: str) -> Callable[[Figures], str]:
        return lambda each: f"{each[amount] / seconds(each)[OURS] / results[bound]:.0%}"

    ratios: Columns = {"over best": speed_up, "over NumPy": lambda each: speed_up(each, NUMPY)}
    shares = {"bandwidth": share("bytes", "bandwidth"), "peak": share("flops", "peak_flops")}
    times = {engine: time(engine) for engine in results["versions"]}
    return _table(results, {**times, "best peer": best_peer, **ratios, **shares}, list(ratios))


def _first_calls(results: Figures) -> str:
    def time(engine: str, stage: str) -> Callable[[Figures], int]:
        return lambda each: round(1e3 * each["first_calls"][engine][stage]["seconds"])

    def over_jax(stage: str) -> Callable[[Figures], float]:
        return lambda each: each["first_calls"][OURS][stage]["seconds"] / each["first_calls"][JAX]["cold"]["seconds"]

    times = {f"{engine} {stage}": time(engine, stage) for engine in (OURS, JAX) for stage in ("cold", "warm")}
    ratios = {f"{stage} / JAX cold": over_jax(stage) for stage in ("cold", "warm")}
    compiled: Columns = {"compiled when warm": lambda each: each["first_calls"][OURS]["warm"]["compiled"]}
    return _table(results, {**times, **ratios, **compiled}, list(ratios))


def _memory(results: Figures) -> str:
    def figure(engine: str, name: str) -> Callable[[Figures], int]:
        return lambda each: each["engines"][engine][name]

    plan = {"steps": "steps", "arena": "arena_bytes", "lower bound": "lower_bound_bytes"}
    temporaries = {f"{engine}'s temporaries": figure(engine, "temporary_bytes") for engine in (NUMPY, OURS)}
    return _table(results, {**{title: figure(OURS, name) for title, name in plan.items()}, **temporaries})


def _reasons(results: Figures) -> Iterator[str]:
    for name, workload in results["workloads"].items():
        for engine, figures in workload["engines"].items():
            if "reason" in figures:
                yield f"- {engine}, {name}, {figures['status']}: {figures['reason']}"


def report(results: Figures) -> str:
    versions, peak = results["versions"], results["peak_flops"] / 1e9
    packages = dict.fromkeys(package for found in versions.values() if found for package in found.split(", "))
    parts = [
        f"{results['machine']}, {', '.join(packages)}",
        f"Memory: {results['bandwidth'] / 1e9:.1f} GB/s. Peak: {peak:.0f} GFLOP/s in float32, and half in float64.",
        "Microseconds a call, nbgraph's speed over others', and the share that it reaches of each bound.\n"
        "Data that stay in a cache can pass 100% of the bandwidth, and `exp` and its kin count as one operation.\n"
        f"The peers are {', '.join(name for name in PEERS if name in versions)}.\n"
        f"Their errors may be {PEER_SLACK} times what nbgraph is allowed.",
        _times(results),
        "\n".join(_reasons(results)),
    ]
    if any("first_calls" in workload for workload in results["workloads"].values()):
        parts += [
            "Milliseconds for a first call in a new process, with an empty cache and then with the one that it left.\n"
            "A trivial function has already paid for the imports.",
            _first_calls(results),
        ]
    parts += [
        "Bytes. The lower bound is the peak of live bytes. Temporaries are a call's allocations beyond its results.",
        _memory(results),
    ]
    return "\n\n".join(filter(None, parts))
