"""The ways to run a workload on a CPU, each at the best of its ordinary settings.

An engine turns a function and NumPy arguments into a call whose arguments are already of the engine's own type. It is
imported only in its own process.
"""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bench.check import as_tuple
from bench.namespaces import pytensor_namespace, torch_namespace

Function = Callable[..., Any]
Call = tuple[Function, Sequence[Any]]

OURS, NUMPY, JAX, PYTENSOR, BY_HAND = "nbgraph", "NumPy", "JAX", "PyTensor", "Numba loop"


def _nbgraph(function: Function, arguments: Sequence[np.ndarray]) -> Call:
    import nbgraph as ng

    return ng.jit(function), (np, *arguments)


def _numpy(function: Function, arguments: Sequence[np.ndarray]) -> Call:
    return function, (np, *arguments)


def _jax(function: Function, arguments: Sequence[np.ndarray]) -> Call:
    import jax

    compiled = jax.jit(functools.partial(function, jax.numpy))

    def call(*arrays: Any) -> Any:
        results = compiled(*arrays)
        for result in as_tuple(results):
            result.block_until_ready()
        return results

    return call, jax.block_until_ready([jax.device_put(array, may_alias=False) for array in arguments])


def _torch(function: Function, arguments: Sequence[np.ndarray]) -> Call:
    import torch

    torch.set_grad_enabled(False)
    torch.compiler.reset()  # or a function's earlier shapes would be tried first on every call
    tensors = (torch.from_numpy(array).clone() for array in arguments)
    return torch.compile(function, dynamic=False, fullgraph=True), (torch_namespace(), *tensors)


def _onnx_runtime(function: Function, arguments: Sequence[np.ndarray]) -> Call:
    import onnxruntime

    from bench.onnx_model import model

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(model(function, arguments), options, ["CPUExecutionProvider"])
    feeds = {place.name: np.ascontiguousarray(x) for place, x in zip(session.get_inputs(), arguments, strict=True)}
    return session.run, ([result.name for result in session.get_outputs()], feeds)


def _pytensor(function: Function, arguments: Sequence[np.ndarray]) -> Call:
    import pytensor

    # Python's floats take the type `floatX`.
    with pytensor.config.change_flags(floatX="float32" if arguments[0].dtype == np.float32 else "float64"):
        inputs = [pytensor.tensor.tensor(dtype=array.dtype.name, shape=array.shape) for array in arguments]
        results = function(pytensor_namespace(), *inputs)
        return pytensor.function(inputs, results, mode="NUMBA", trust_input=True), arguments


def _by_hand(function: Function, arguments: Sequence[np.ndarray]) -> Call:
    from bench import by_hand

    return getattr(by_hand, function.__name__), arguments


class Engine(NamedTuple):
    prepare: Callable[[Function, Sequence[np.ndarray]], Call]
    packages: tuple[str, ...]
    cache_variable: str | None = None
    """Names the folder of its compiled code, for the engines whose first calls are timed."""


ENGINES = {
    OURS: Engine(_nbgraph, ("nbgraph", "numba", "llvmlite"), "NBGRAPH_CACHE_DIR"),
    NUMPY: Engine(_numpy, ("numpy",)),
    JAX: Engine(_jax, ("jax",), "JAX_COMPILATION_CACHE_DIR"),
    "torch.compile": Engine(_torch, ("torch",)),
    "ONNX Runtime": Engine(_onnx_runtime, ("onnxruntime", "onnx")),
    PYTENSOR: Engine(_pytensor, ("pytensor", "numba")),
    BY_HAND: Engine(_by_hand, ("numba",)),
}
PEERS = [name for name in ENGINES if name not in (OURS, BY_HAND)]

SETTINGS = {
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "1",
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",  # each result is waited for, so another thread would only add its latency
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # a pool of compilers would start up while others are timed
}
