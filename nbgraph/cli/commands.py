"""The commands that take a model. Each gives the lines to print."""

import json
import time
import timeit
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nbgraph.backends import cache
from nbgraph.cli import arrays, display, inputs, models
from nbgraph.cli.inputs import Shapes
from nbgraph.cli.models import Arrays, Declared, Model
from nbgraph.errors import DomainError, IndexingError, LinAlgError
from nbgraph.runtime.options import Options
from nbgraph.saving.archive import replacing

_SAMPLE_SECONDS = 1e-4
"""Quicker calls are timed several at once, so that the clock's own cost does not count."""


def run(path: Path, files: Sequence[str], device: str | None, output: Path | None) -> list[str]:
    model, given = _loaded(path, files, device)
    inputs.require_all(model.inputs, given)
    results = _first_call(model, given)
    if output is not None:
        with display.waiting("writing"):
            arrays.write(output, results)
    lines = []
    for name, array in results.items():
        lines.append(f"{name}: {Declared(array.dtype, array.shape)}")
        lines += np.array2string(array, threshold=100).splitlines() if output is None else ()
    return lines


def inspect(
    path: Path, files: Sequence[str], device: str | None, shapes: Shapes, as_json: bool, html: Path | None
) -> list[str]:
    model, given = _loaded(path, files, device)
    try:
        complete = inputs.completed(model.inputs, given, shapes)
    except inputs.UnknownShapeError as error:
        if html or shapes or given:
            raise
        if as_json:
            return _json(model.inputs, model.outputs, {})
        return [*_ports(model.inputs, model.outputs), "", f"No plan yet. {error.args[0]}"]

    results = _first_call(model, complete, is_made_up=len(given) < len(complete))
    function = model.executable(complete)
    if html is not None:
        with replacing(html) as file:
            file.write(function.to_html().encode())
    taken = {name: Declared(complete[name].dtype, complete[name].shape) for name in model.inputs}
    made = {name: Declared(array.dtype, array.shape) for name, array in results.items()}
    if as_json:
        return _json(taken, made, json.loads(function.to_json()))
    return [*_ports(taken, made), "", *function.explain().split("\n")]


def bench(path: Path, files: Sequence[str], device: str | None, shapes: Shapes, seconds: float) -> list[str]:
    start, compiled_before = time.perf_counter(), cache.counts["compiled"]
    model, given = _loaded(path, files, device)
    loading = time.perf_counter() - start
    complete = inputs.completed(model.inputs, given, shapes)
    start = time.perf_counter()
    _first_call(model, complete, is_made_up=len(given) < len(complete))
    first = time.perf_counter() - start

    timer = timeit.Timer(partial(model.function, **complete))
    batch, samples = max(1, int(_SAMPLE_SECONDS / min(timer.repeat(2, 1)))), list[float]()
    with display.bar("timing", total=seconds, bar_format="{l_bar}{bar}| {remaining}") as shown:
        end = time.perf_counter() + seconds
        while not samples or time.perf_counter() < end:
            samples.append(timer.timeit(batch) / batch)
            shown.update(min(samples[-1] * batch, seconds - shown.n))
    fastest, median, slow = map(_duration, np.percentile(samples, [0, 50, 90]))
    return display.table(
        [
            ("loading", _duration(loading)),
            ("first call", f"{_duration(first)}, with {cache.counts['compiled'] - compiled_before} kernels compiled"),
            ("a call", f"{median} median, {fastest} fastest, {slow} 90th percentile"),
            ("calls", f"{len(samples) * batch:,}"),
            ("threads", str(Options().running_threads)),
            ("arena", f"{model.executable(complete).plan.arena_bytes:,} bytes"),
        ]
    )


def _loaded(path: Path, files: Sequence[str], device: str | None) -> tuple[Model, Arrays]:
    with display.waiting("loading"):
        model = models.load(path, device)
        return model, inputs.from_files(model.inputs, files)


def _first_call(model: Model, given: Arrays, *, is_made_up: bool = False) -> Arrays:
    try:
        with display.waiting("compiling and running"):
            return model.run(given)
    except (DomainError, IndexingError, LinAlgError) as error:
        error.args = (error.args[0] + " Some inputs were made up, so give files for them." * is_made_up,)
        raise


def _ports(taken: Mapping[str, Declared], made: Mapping[str, Declared]) -> list[str]:
    kinds = {"input": taken, "output": made}
    return display.table([(kind, f"{name}: {x}") for kind, ports in kinds.items() for name, x in ports.items()])


def _json(taken: Mapping[str, Declared], made: Mapping[str, Declared], plan: dict[str, Any]) -> list[str]:
    ports = {
        kind: [{"name": name, "dtype": str(x.dtype), "shape": x.shape} for name, x in ports.items()]
        for kind, ports in {"inputs": taken, "outputs": made}.items()
    }
    return json.dumps(ports | plan, indent=1).split("\n")


def _duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * factor:.4g} {unit}"
