"""Models that other people made, as ONNX files, each with the inputs that it is measured on."""

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

Inputs = dict[str, np.ndarray]

IMAGES = (1, 3, 224, 224)
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


class Network(NamedTuple):
    file: Callable[[Path], Path]  # given a folder in which to write it
    cases: dict[str, Inputs]


def tokens(sentences: int, length: int) -> Inputs:
    """Each sentence after the first is shorter than the one before, and padded."""
    mask = np.arange(length) < np.linspace(length, length // 2, sentences)[:, None]
    words = np.random.default_rng(length).integers(1000, 30000, mask.shape)
    return {"input_ids": words * mask, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(words)}


def minilm(_folder: Path) -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def resnet18(folder: Path) -> Path:
    """The layers as timm names them, with batch norm left for each engine to fold."""
    weights, nodes = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), []

    def apply(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{operator}_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def normalised(x: str, convolution: str, norm: str, stride: int = 1) -> str:
        margin = weights[f"{convolution}.weight"].shape[-1] // 2
        x = apply("Conv", x, f"{convolution}.weight", strides=[stride] * 2, pads=[margin] * 4)
        statistics = (f"{norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var"))
        return apply("BatchNormalization", x, *statistics)

    x = apply("Relu", normalised("images", "conv1", "bn1", stride=2))
    x = apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer, number in itertools.product((1, 2, 3, 4), (0, 1))):
        halves = f"{block}.downsample.0.weight" in weights
        y = apply("Relu", normalised(x, f"{block}.conv1", f"{block}.bn1", stride=1 + halves))
        y = normalised(y, f"{block}.conv2", f"{block}.bn2")
        shortcut = normalised(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2) if halves else x
        x = apply("Relu", apply("Add", y, shortcut))
    logits = apply("Gemm", apply("Flatten", apply("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", *IMAGES[1:]])],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if array.dtype.kind == "f"],
    )
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "resnet18.onnx"
    )
    return folder / "resnet18.onnx"


def light(source: Path, folder: Path) -> Path:
    """Its weights are all alike, and so are its outputs. It gets random ones, and ends before its softmax."""
    graph, random = (model := onnx.load(source)).graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: array.shape for name, array in stored.items() if array.dtype.kind == "f"}
    shapes |= {x.output[0]: tuple(stored[x.input[0]]) for x in graph.node if x.op_type == "ConstantOfShape"}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    if nodes[-1].op_type == "Softmax":
        graph.output[0].CopyFrom(helper.make_tensor_value_info(nodes.pop().input[0], TensorProto.FLOAT, None))
    readers = {name: (node, position) for node in nodes for position, name in enumerate(node.input)}

    def weight(name: str, shape: tuple[int, ...]) -> np.ndarray:
        node, position = readers[name]
        if node.op_type == "Reshape":
            return weight(node.output[0], tuple(stored[node.input[1]])).reshape(shape)
        if node.op_type == "Unsqueeze":
            return weight(node.output[0], shape)
        if len(shape) > 1:  # so scaled that a layer keeps the size of its input
            return random.standard_normal(shape, np.float32) * np.float32(math.sqrt(2 / math.prod(shape[1:])))
        is_scale = node.op_type == "Mul" or (node.op_type == "BatchNormalization" and position in (1, 4))
        return (random.uniform(0.5, 1.2, shape) if is_scale else random.normal(0, 0.1, shape)).astype(np.float32)

    arrays = stored | {name: weight(name, shape) for name, shape in shapes.items() if name in readers}
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items() if name in readers]
    graph = helper.make_graph(
        nodes, graph.name, [x for x in graph.input if x.name not in stored], graph.output, constants
    )
    onnx.save(helper.make_model(graph, ir_version=4, opset_imports=model.opset_import), folder / source.name)
    return folder / source.name


def _picture(name: str) -> dict[str, Inputs]:
    return {"": {name: np.random.default_rng(0).standard_normal(IMAGES, np.float32)}}


def _light(source: Path) -> Network:
    graph = onnx.load(source).graph
    (name,) = {x.name for x in graph.input} - {x.name for x in graph.initializer}
    return Network(functools.partial(light, source), _picture(name))


NETWORKS = {
    "minilm": Network(minilm, {f"{n}x{length}": tokens(n, length) for n, length in [(1, 16), (1, 128), (8, 128)]}),
    "resnet18": Network(resnet18, _picture("images")),
    **{source.stem.removeprefix("light_"): _light(source) for source in sorted(LIGHT.glob("light_*.onnx"))},
}
