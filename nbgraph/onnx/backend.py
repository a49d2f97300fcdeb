"""ONNX's standard interface for back ends. This module can be given wherever an `onnx.backend.base.Backend` can."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, shape_inference
from onnx.backend import base

from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import ArgumentError, DeviceError, Error
from nbgraph.onnx.model import Model, load
from nbgraph.onnx.reading import NEWEST_OPSETS, domain_of
from nbgraph.runtime.arrays import on_host
from nbgraph.runtime.device_calls import to_device

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_OF_THE_TEST_RUNNER = ("rtol", "atol")  # which it passes on to `prepare`


class _Prepared(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._results = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the order of the inputs, or the only one."""
        if not isinstance(inputs, Mapping):
            arrays, ports = inputs if isinstance(inputs, list | tuple) else [inputs], self.model.inputs
            if len(arrays) != len(ports):
                raise ArgumentError(f"{len(arrays)} inputs are given. The model takes {', '.join(map(str, ports))}.")
            inputs = {port.name: array for port, array in zip(ports, arrays, strict=True)}
        results: Mapping[str, np.ndarray | DeviceArray] = self.model(dict(inputs))
        return self._results(*(on_host(results[port.name]) for port in self.model.outputs))


def prepare(model: ModelProto, device: str = "CPU", **options: Any) -> _Prepared:
    """The device is `"CPU"`, `"CUDA"` or `"CUDA:1"`, and the options are those of `jit`."""
    options = {name: value for name, value in options.items() if name not in _OF_THE_TEST_RUNNER}
    return _Prepared(load(model, device=device.lower(), **options))


def run_model(model: ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node on a list of its inputs. Without `outputs_info`, ONNX infers the dtypes of its outputs."""
    names, results = list(filter(None, node.input)), list(filter(None, node.output))
    if len(inputs) != len(names):
        raise ArgumentError(f"{len(inputs)} inputs are given, and the node takes {names}")
    arrays, code = dict(zip(names, map(np.asarray, inputs), strict=True)), helper.np_dtype_to_tensor_dtype
    codes = [code(np.dtype(dtype)) for dtype, _ in outputs_info or ()] or [TensorProto.UNDEFINED] * len(results)
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_tensor_value_info(name, code(array.dtype), array.shape) for name, array in arrays.items()],
        [helper.make_tensor_value_info(name, each, None) for name, each in zip(results, codes, strict=True)],
    )
    version = opset_version or NEWEST_OPSETS.get(domain_of(node.domain), 1)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
    return run_model(model if outputs_info else shape_inference.infer_shapes(model), arrays, device, **options)


def is_compatible(model: ModelProto, device: str = "CPU", **options: Any) -> bool:
    try:
        prepare(model, device, **options)
    except Error:
        return False
    return supports_device(device)


def supports_device(device: str) -> bool:
    if device.lower() == "cpu":
        return True
    try:
        to_device(np.zeros(1), device.lower())
    except DeviceError:
        return False
    return True
