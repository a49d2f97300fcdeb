"""One engine's figures on a GPU, in a process of its own: `python -m bench.gpu_measure ENGINE SIZE NAME...`.

It compiles, prints a line, and waits for one before it times anything. So engines compile side by side, but each has
the card to itself while it is timed. The figures are printed as one line of JSON.
"""

import functools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bench.check import as_tuple
from bench.gpu_workloads import SIZES
from bench.namespaces import torch_namespace

BATCHES = 7
BATCH_SECONDS = 0.02
SAMPLES = 200
LAUNCH_STEPS = 100
LAUNCH_BURST = 8


class Engine(NamedTuple):
    compile: Callable[[Callable[..., Any]], Callable[..., Any]]
    to_device: Callable[[np.ndarray], Any]
    to_host: Callable[[Any], np.ndarray]
    wait: Callable[[Any], object]


def nbgraph_engine() -> Engine:
    import nbgraph as ng
    from nbgraph.backends.cuda.devices import open_gpu

    def wait(results: Any) -> None:
        with open_gpu(0):
            open_gpu(0).synchronise()

    def compile_(function: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(ng.jit(function, device="cuda"), np)

    return Engine(compile_, ng.to_device, ng.DeviceArray.to_numpy, wait)


def cupy_engine() -> Engine:
    import cupy

    return Engine(
        lambda f: functools.partial(f, cupy), cupy.asarray, cupy.asnumpy, lambda _: cupy.cuda.Device().synchronize()
    )


def torch_engine() -> Engine:
    import torch

    xp = torch_namespace()
    return Engine(
        lambda function: functools.partial(torch.compile(function, dynamic=False, fullgraph=True), xp),
        lambda array: torch.from_numpy(array).cuda(),
        lambda tensor: tensor.cpu().numpy(),
        lambda _: torch.cuda.synchronize(),
    )


def jax_engine() -> Engine:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # no TF32, as in the others
    return Engine(lambda f: jax.jit(functools.partial(f, jax.numpy)), jax.device_put, np.asarray, jax.block_until_ready)


ENGINES = {"nbgraph": nbgraph_engine, "CuPy": cupy_engine, "torch.compile": torch_engine, "JAX": jax_engine}


def seconds_per_call(call: Callable[[], Any], wait: Callable[[Any], object]) -> float:
    """The median of several batches, each of which ends when the card has finished its last call."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            results = call()
        wait(results)
        return time.perf_counter() - start

    batch(8)
    calls = 4
    while batch(calls) < BATCH_SECONDS:
        calls *= 2
    return statistics.median(batch(calls) for _ in range(BATCHES)) / calls


def copy_bandwidth() -> float:
    """Bytes read and written in a second, by the driver's own copy of 1 GiB."""
    import cupy

    source = cupy.random.random(1 << 27)
    destination = cupy.empty_like(source)
    copy = functools.partial(destination.data.copy_from_device_async, source.data, source.nbytes)
    return 2 * source.nbytes / seconds_per_call(copy, cupy_engine().wait)


def launch_seconds(to_device: Callable[[np.ndarray], Any]) -> tuple[float, float]:
    """How long the caller is kept by a call of many small steps, and how long the card takes to run one.

    Each call has another input and another result than the one before.
    """
    import nbgraph as ng

    def chain(x: Any) -> Any:
        for _ in range(LAUNCH_STEPS):
            x = np.sin(x)
        return x

    compiled, wait = ng.jit(chain, device="cuda", opt_level=0), nbgraph_engine().wait
    inputs = [to_device(np.random.default_rng(seed).random(256, np.float32)) for seed in range(LAUNCH_BURST)]
    assert sum(step.kind == "kernel" for step in compiled.compile(inputs[0]).sequence) == LAUNCH_STEPS

    def burst() -> float:
        wait(None)
        start = time.perf_counter()
        results = list(map(compiled, inputs))
        return (time.perf_counter() - start) / len(results)

    return statistics.median(burst() for _ in range(200)), seconds_per_call(lambda: compiled(inputs[0]), wait)


def main(engine_name: str, size: str, *names: str) -> None:
    engine, calls, figures = ENGINES[engine_name](), {}, {}
    for name in names:
        function, make_arguments = SIZES[size][name]
        arguments = make_arguments()
        calls[name] = functools.partial(engine.compile(function), *map(engine.to_device, arguments))
        results = [np.ravel(engine.to_host(result)) for result in as_tuple(calls[name]())]
        figures[name] = {
            "bytes": sum(array.nbytes for array in (*arguments, *results)),
            "samples": [result[np.linspace(0, result.size - 1, SAMPLES, dtype=int)].tolist() for result in results],
        }
    print("compiled", flush=True)
    sys.stdin.readline()
    for name, call in calls.items():
        figures[name]["seconds"] = seconds_per_call(call, engine.wait)
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
