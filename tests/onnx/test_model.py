"""Calling a model."""

import collections
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import nbgraph as ng
from tests.onnx.models import assert_close, floats, function, kinds, loaded, only, proto

LAYER = """(float[batch, 3] "gpu_0/x", float[batch] self) => (float[batch, 2] "y:0", int64[2] shape) {
    product = MatMul("gpu_0/x", w)
    column = Unsqueeze(self, one)
    "y:0" = Add(product, column)
    shape = Shape("y:0")
}"""
WEIGHTS = {"w": floats(3, 2), "one": np.array([1])}


def layer_inputs(batch):
    return {"gpu_0/x": floats(batch, 3), "self": floats(batch)}


def assert_layer(results, inputs):
    assert list(results) == ["y:0", "shape"]
    assert_close(results["y:0"], inputs["gpu_0/x"] @ WEIGHTS["w"] + inputs["self"][:, None])
    assert results["shape"].tolist() == [len(inputs["self"]), 2]


@pytest.fixture(scope="module")
def layer():
    return loaded(LAYER, **WEIGHTS)


def test_inputs_go_by_keyword_or_in_any_mapping(layer, tmp_path):
    inputs = layer_inputs(4)
    np.savez(tmp_path / "inputs.npz", **inputs)
    assert_layer(layer(**inputs), inputs)
    assert_layer(layer({"self": inputs["self"]}, **{"gpu_0/x": inputs["gpu_0/x"]}), inputs)
    with np.load(tmp_path / "inputs.npz") as archive:
        for mapping in (inputs, dict(reversed(inputs.items())), collections.UserDict(inputs), archive):
            assert_layer(layer(mapping), inputs)


@pytest.mark.parametrize("batch", [0, 1, 5])
def test_a_symbolic_dimension_takes_any_length(layer, batch):
    assert_layer(layer(inputs := layer_inputs(batch)), inputs)


def test_an_input_may_have_any_strides(layer):
    inputs = {"gpu_0/x": floats(3, 4).T, "self": floats(8)[::-2]}
    assert_layer(layer(inputs), inputs)


def test_inputs_and_outputs_are_described(layer):
    assert layer.inputs == (("gpu_0/x", np.float32, ("batch", 3)), ("self", np.float32, ("batch",)))
    assert [str(port) for port in layer.outputs] == ["'y:0': float32[batch, 2]", "'shape': int64[2]"]


def test_the_executable_is_called_as_the_model_is_and_names_the_nodes(layer):
    executable = layer.compile(inputs := layer_inputs(4))
    assert isinstance(executable, ng.Executable)
    assert_layer(executable(inputs), inputs)
    assert "MatMul 'product'" in executable.explain()


def test_a_warm_call_runs_none_of_the_importer(layer):
    layer(inputs := layer_inputs(4))
    files = set()
    sys.setprofile(lambda frame, event, _: files.add(Path(frame.f_code.co_filename)))
    try:
        layer(inputs)
    finally:
        sys.setprofile(None)
    assert Path(ng.onnx.__file__).parent not in {parent for file in files for parent in file.parents}


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"self": None}, ng.ArgumentError, r"missing: 'self'\. The model takes 'gpu_0/x': float32\[batch, 3\], 'self'"),
        ({"z": floats(1)}, ng.ArgumentError, "unknown: 'z'. The model takes"),
        ({"self": floats(4, 1)}, ng.ShapeError, r"'self': float32\[batch\] is given the shape \(4, 1\)"),
        ({"gpu_0/x": floats(4, 2)}, ng.ShapeError, "axis 1 must have the extent 3"),
        ({"self": floats(1)}, ng.ShapeError, "batch is 1. But in 'gpu_0/x' it is 4"),
        ({"self": np.ones(4)}, ng.DTypeError, r"float32\[batch\] is given float64"),
        ({"self": np.ones(4, np.float16)}, ng.DTypeError, r"float32\[batch\] is given float16"),
        ({"self": [1.0, 2.0, 3.0, 4.0]}, ng.ArgumentError, r"is given a list. Convert it with np.asarray\(x, 'float32"),
    ],
)
def test_a_bad_input_names_what_was_expected(layer, change, error, words):
    inputs = layer_inputs(4)
    with pytest.raises(error, match=words):
        layer({name: x for name, x in (inputs | change).items() if x is not None})
    assert_layer(layer(inputs), inputs)


def test_inputs_cannot_go_by_position_or_twice(layer):
    with pytest.raises(ng.ArgumentError, match="by keyword, or as one dict"):
        layer(*layer_inputs(4).values())
    with pytest.raises(ng.ArgumentError, match="given twice: 'self'"):
        layer(layer_inputs(4), self=floats(4))


def test_a_python_number_serves_for_an_input_with_no_axes():
    model = loaded("(float a, int32 n, bool flag) => (float y) { f = Cast<to = 1>(n) y = Where(flag, a, f) }")
    assert [only(model(a=a, n=3, flag=flag)) for a, flag in ((0.5, True), (2, True), (0.5, False))] == [0.5, 2, 3]
    with pytest.raises(ng.DTypeError, match=r"'n': int32\[\] is given a Python float"):
        model(a=0.5, n=0.5, flag=True)


def test_every_result_is_the_callers_own_array_in_c_order():
    text = """(float[2, 3] x) => (float[] x, float[] turned, float[] w, float[] a, float[] b, float s) {
        turned = Transpose(x)  a = Neg(x)  b = Identity(a)  s = ReduceSum<keepdims = 0>(x)
    }"""
    model, x = loaded(text, w=floats(2)), floats(2, 3)
    arrays = [x, *model(x=x).values(), *model(x=x).values()]
    assert all(type(each) is np.ndarray and each.flags.c_contiguous and each.flags.writeable for each in arrays)
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])


def test_a_weight_that_is_listed_as_an_input_is_none():
    model = loaded("(float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", 9, w=floats(2))
    assert [port.name for port in model.inputs] == ["x"]
    assert_close(only(model(x=floats(2))), floats(2) ** 2)


def test_arithmetic_on_shapes_leaves_no_step():
    text = """(float[n, m, 4] x) => (float[?, 4] y) {
        shape = Shape(x)  n = Gather(shape, zero)  m = Gather(shape, one)  rows = Mul(n, m)
        first = Unsqueeze(rows, axes)  target = Concat<axis = 0>(first, rest)  flat = Reshape(x, target)  y = Relu(flat)
    }"""
    model = loaded(text, zero=0, one=1, axes=[0], rest=[-1])
    assert_close(only(model(x=floats(2, 3, 4))), np.maximum(floats(2, 3, 4), 0).reshape(6, 4))
    assert kinds(model.compile(x=floats(2, 3, 4))) == ["kernel"]


def test_a_shape_that_is_an_input_is_never_stale():
    model = loaded("(float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    shape, x = np.zeros(2, np.int64), floats(6)
    for shape[:] in ((2, 3), (3, 2), (2, 3), (-1, 1)):
        assert_close(only(model(x=x, shape=shape)), x.reshape(shape))


def test_an_error_names_its_node_whether_it_comes_while_tracing_or_running():
    model = loaded(
        "(float[n] x, int64[1] i) => (float[1] y) { [sum] a = Add(x, w) [pick] y = Gather(a, i) }", w=floats(3)
    )
    with pytest.raises(ng.ShapeError, match="at main:0: Add 'sum'"):
        model(x=floats(2), i=np.array([0]))
    with pytest.raises(IndexError, match="at main:1: Gather 'pick'"):
        model(x=floats(3), i=np.array([3]))
    with pytest.raises(ng.ShapeError, match=r"Reshape does not fit its inputs \(float32\[3\], int64\[1\]\)"):
        loaded("() => (float[2] y) { y = Reshape(w, shape) }", w=floats(3), shape=[2])()


def test_functions_take_attributes_defaults_and_each_other():
    text = "(float[3] x) => (float[3] y) { a = local.Twice<slope = 0.5>(x) y = local.Leak(a) }"
    text += function(
        "Twice<slope>(x) => (y) { a = local.Leak<k: float = @slope>(x) y = local.Leak<k: float = @slope>(a) }"
    )
    text += function("Leak<k: float = 0.25>(x) => (y) { y = LeakyRelu<alpha: float = @k>(x) }")
    assert only(loaded(text)(x=np.float32([-16, 0, 3]))).tolist() == [-1, 0, 3]


def test_nodes_may_stand_in_any_order():
    assert only(loaded("(float x) => (float y) { y = Neg(b) b = Add(a, x) a = Abs(x) }")(x=2.0)) == -4


def test_a_model_can_be_part_of_a_function_and_be_differentiated(layer):
    inputs = layer_inputs(4)
    gradient = ng.grad(lambda x, bias: layer({"gpu_0/x": x, "self": bias})["y:0"].sum())(*inputs.values())
    assert_close(gradient, np.tile(WEIGHTS["w"].sum(1), (4, 1)))


def test_a_model_pickles_with_its_options():
    text = """(float[1, 4, 3] x) => (float[1, 4, 2] y) {
        a = MeanVarianceNormalization<axes = [1]>(x)  b = Softmax(a)  c = ReduceL1<axes = [0]>(b)  y = MatMul(c, w)
    }"""
    model, x = ng.onnx.load(proto(text, 11, w=floats(3, 2)), opt_level=0), floats(1, 4, 3)
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(only(copy(x=x)), only(model(x=x)))
    assert copy.compile(x=x).explain() == model.compile(x=x).explain()


def test_a_saved_executable_keeps_the_names(layer, tmp_path):
    layer.compile(inputs := layer_inputs(4)).save(tmp_path / "layer")
    assert_layer(ng.load(tmp_path / "layer")(inputs), inputs)


def test_the_standard_interface_runs_models_and_nodes():
    backend, inputs = ng.onnx.backend, layer_inputs(4)
    results = backend.run_model(proto(LAYER, **WEIGHTS), list(inputs.values()))
    assert_layer({"y:0": results["y:0"], "shape": results[1]}, inputs)
    (less,) = backend.run_node(onnx.helper.make_node("Less", ["a", "b"], ["c"]), [np.arange(3), np.int64(1)])
    assert less.tolist() == [True, False, False]
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")
    assert backend.is_compatible(proto(LAYER, **WEIGHTS))
    assert not backend.is_compatible(proto("(float[1] x) => (float[1] y) { y = Bernoulli(x) }"))
    with pytest.raises(ng.ArgumentError, match=r"1 inputs are given\. The model takes 'gpu_0/x'"):
        backend.run_model(proto(LAYER, **WEIGHTS), floats(4, 3))


def test_without_the_extra_all_else_imports_and_the_error_names_it():
    script = (
        "import sys; sys.modules['onnx'] = None; from nbgraph import *; print('whole'); import nbgraph; nbgraph.onnx"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert run.stdout == "whole\n"
    assert "pip install 'nbgraph[onnx]'" in run.stderr
