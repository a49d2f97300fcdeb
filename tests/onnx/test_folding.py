"""What is done once, when a model is loaded."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import nbgraph as ng
from nbgraph.frontend.tracing.captures import is_constant
from tests.onnx.models import assert_close, floats, loaded, only, proto

WEIGHTS = {
    "w": floats(4, 2, 3, 3),
    **{name: floats(4, seed=seed) for seed, name in enumerate(("bias", "scale", "shift", "mean"))},
    "variance": floats(4) ** 2,
    "channels": floats(4, 1, 1),
    "columns": floats(4),
    "number": np.float32(3),
    "infinite": np.float32(np.inf),
}
NORM = "BatchNormalization<epsilon = 0.5>(c, scale, shift, mean, variance)"


def operators(model):
    return [each.operator for each in model._function.network.graph.operations]


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        (f"c = Conv(x, w) y = {NORM}", []),
        (f"c = Conv(x, w, bias) a = {NORM} b = Mul(channels, a) d = Add(b, channels) y = Mul(d, number)", []),
        (f"c = Conv(x, w) a = {NORM} y = Add(a, c)", ["BatchNormalization", "Add"]),
        ("c = Conv(x, w) y = Mul(c, columns)", ["Mul"]),
        ("c = Conv(x, w) y = Mul(c, c)", ["Mul"]),
        ("c = Conv(x, w) a = Mul(c, infinite) y = Tanh(a)", ["Mul", "Tanh"]),
        ("c = Conv(x, w) a = Add(c, channels) d = Conv(x, w) b = Mul(d, channels) y = Sub(a, b)", ["Conv", "Sub"]),
    ],
)
def test_a_convolution_takes_over_what_only_scales_and_shifts_its_channels(nodes, left):
    given, x = proto(f"(float[2, 2, 6, 6] x) => (float[2, 4, 4, 4] y) {{ {nodes} }}", **WEIGHTS), floats(2, 2, 6, 6)
    model = ng.onnx.load(given)
    assert operators(model) == ["Conv", *left]
    assert_close(only(model(x=x)), ReferenceEvaluator(given).run(None, {"x": x})[0])


def test_every_trace_and_every_copy_of_a_model_meets_its_weights_as_constants():
    text = "(float[n, 8] x) => (float[n, 40] y) { f = Cast<to = 1>(w) t = Transpose(f) u = Neg(w) y = MatMul(x, t) }"
    model = loaded(text, w=np.arange(320).reshape(40, 8))
    assert operators(model) == ["MatMul"]
    for each in (model, pickle.loads(pickle.dumps(model))):
        (weights,) = each._function.network.constants.values()
        assert is_constant(weights)
        for rows in (3, 5):
            assert_close(only(each(x=floats(rows, 8))), floats(rows, 8) @ weights)
            assert all(np.shares_memory(held, weights) for held in each.compile(x=floats(rows, 8))._recording.held)


def test_a_logarithm_of_a_sum_of_exponentials_does_not_overflow():
    model = loaded("(float[2] x) => (float[1] y) { e = Exp(x) s = ReduceSum(e) y = Log(s) }")
    assert_close(only(model(x=np.float32([200, 200]))), np.float32([200 + np.log(2)]))


@pytest.mark.parametrize("name", ["shufflenet", "squeezenet"])
def test_a_network_that_ships_with_onnx_gives_its_answer(name):
    folder = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
    model = ng.onnx.load(folder / f"light_{name}.onnx")
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"light_{name}_output_0.pb"))
    assert "BatchNormalization" not in operators(model)
    assert_close(only(model({port.name: floats(*port.shape) for port in model.inputs})), expected)
