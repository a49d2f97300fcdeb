"""What ONNX's node tests leave out: older opsets, other attributes, and operands that are constants."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from scipy import special

import nbgraph as ng
from tests.onnx.models import assert_close, floats

X = floats(2, 3, 4)
WHOLE = (X * 5).astype(np.int32)
RAMP = np.arange(6, dtype=np.float32).reshape(1, 1, 6)
FLAGS = X > 0


def model_of(name, opset, inputs, attributes, dtypes, fixed):
    """The inputs from position `fixed` on are weights."""
    names = ["" if x is None else f"in{at}" for at, x in enumerate(inputs)]
    arrays = {key: np.asarray(x) for key, x in zip(names, inputs, strict=True) if key}
    fed = {key: x for key, x in arrays.items() if key in names[:fixed]}
    code, results = helper.np_dtype_to_tensor_dtype, [f"out{at}" for at in range(len(dtypes))]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, **attributes)],
        name,
        [helper.make_tensor_value_info(key, code(x.dtype), x.shape) for key, x in fed.items()],
        [helper.make_tensor_value_info(key, code(each), None) for key, each in zip(results, dtypes, strict=True)],
        [numpy_helper.from_array(x, key) for key, x in arrays.items() if key not in fed],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), fed


def check(name, opset, inputs, attributes, *expected):
    """With the first input traced, and with none."""
    for fixed in (1, 0):
        model, fed = model_of(name, opset, inputs, attributes, [each.dtype for each in expected], fixed)
        for result, wanted in zip(ng.onnx.load(model)(fed).values(), expected, strict=True):
            assert_close(result, wanted)


def by_rows(function):
    return function(X.reshape(2, 12), axis=1).reshape(X.shape)


WORKED_OUT = [
    ("Softmax", 11, [X], {}, by_rows(special.softmax)),
    ("LogSoftmax", 9, [X], {}, by_rows(special.log_softmax)),
    ("Hardmax", 11, [X], {"axis": -2}, np.float32(X.max((1, 2), keepdims=True) == X)),
    ("Clip", 9, [X], {"max": 0.5}, np.minimum(X, 0.5)),
    ("Slice", 9, [X], {"starts": [1, -3], "ends": [99, -1], "axes": [0, 2]}, X[1:, :, -3:-1]),
    ("Slice", 13, [X, [-9], [-(2**63)], [2], [-1]], {}, X[..., :1]),
    ("Pad", 9, [X], {"pads": [0, -1, 1, 0, 0, -1], "value": 2.0}, np.insert(X[:, 1:, :-1], 0, 2, axis=2)),
    ("Squeeze", 11, [X[:1, :1]], {"axes": [-2]}, X[:1, 0]),
    ("Unsqueeze", 9, [X], {"axes": [4, 0]}, X[None, ..., None]),
    ("Split", 11, [X], {"axis": -1, "split": [3, 1]}, X[..., :3], X[..., 3:]),
    ("TopK", 9, [np.uint8([1, 7, 0, 7])], {"k": 3}, np.uint8([7, 7, 1]), np.array([1, 3, 0])),
    ("ReduceSum", 11, [WHOLE], {"axes": [0, -1], "keepdims": 0}, WHOLE.sum((0, 2), np.int32)),
    ("ReduceMean", 13, [np.int32([-3, -4])], {}, np.int32([-3])),
    ("Div", 9, [np.array([7, -7, 7, -6]), [2, 2, -2, 3]], {}, np.array([3, -3, -3, -2])),
    ("Pow", 15, [np.array([2, 1, -1, -1]), [-1, -2, -3, 2]], {}, np.array([0, 1, -1, 1])),
    ("Xor", 9, [FLAGS, FLAGS[0]], {}, FLAGS ^ FLAGS[0]),
    ("Or", 9, [FLAGS, np.False_], {}, FLAGS),
    ("GlobalLpPool", 9, [X], {"p": 3}, np.cbrt((abs(X) ** 3).sum(2, keepdims=True))),
    ("Resize", 10, [RAMP, np.float32([1, 1, 0.7])], {}, RAMP[..., [0, 2, 3, 5]]),
    ("Upsample", 9, [RAMP, np.float32([1, 1, 2])], {"mode": "linear"}, np.float32([[np.arange(12).clip(0, 10) / 2]])),
    (
        "AveragePool",
        19,
        [RAMP],
        {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1, "count_include_pad": 1},
        np.float32([[[1 / 3, 2, 4, 5 / 2]]]),
    ),
    (
        "MaxPool",
        12,
        [np.int8([[[-128, -128, 5], [3, 3, -1]]])],
        {"kernel_shape": [2], "pads": [1, 0]},
        np.int8([[[-128, -128, 5], [3, 3, 3]]]),
        np.array([[[0, 0, 2], [3, 3, 4]]]),
    ),
]


@pytest.mark.parametrize("case", WORKED_OUT, ids=lambda case: f"{case[0]}-{case[1]}")
def test_an_operator_gives_what_its_specification_says(case):
    check(*case)


REFERRED = [
    ("Conv", [floats(2, 4, 9), floats(6, 2, 3), floats(6)], {"group": 2, "pads": [0, 2], "dilations": [2]}),
    ("Conv", [floats(1, 2, 6, 7), floats(3, 2, 2, 3)], {"auto_pad": "SAME_LOWER", "strides": [1, 2]}),
    ("Conv", [floats(2, 4, 5, 4, 4), floats(2, 2, 2, 3, 1)], {"group": 2, "strides": [2, 1, 1], "pads": [1] * 6}),
    ("ConvTranspose", [floats(1, 2, 4, 3), floats(2, 3, 3, 2), floats(3)], {"strides": [2, 3], "pads": [1, 0, 2, 1]}),
    ("MaxPool", [floats(1, 2, 7, 7)], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 1, 1]}),
    ("AveragePool", [floats(1, 2, 7, 7)], {"kernel_shape": [3, 3], "pads": [2, 0, 2, 1]}),
    ("ScatterElements", [X, np.full((2, 3, 2), -1), floats(2, 3, 2)], {"axis": 2, "reduction": "mul"}),
    ("GatherElements", [X, np.ones((2, 5, 4), np.int32)], {"axis": -2}),
    ("CumSum", [X, np.int32(-2)], {"exclusive": 1, "reverse": 1}),
    ("Einsum", [X, floats(4, 5)], {"equation": "...j, jk -> ...k"}),
]


@pytest.mark.parametrize(("name", "inputs", "attributes"), REFERRED, ids=[case[0] for case in REFERRED])
def test_an_operator_agrees_with_onnxs_reference(name, inputs, attributes):
    model, fed = model_of(name, 21, inputs, attributes, [inputs[0].dtype], len(inputs))
    check(name, 21, inputs, attributes, *ReferenceEvaluator(model).run(None, fed))


def test_each_row_of_a_recurrent_network_runs_both_ways_over_its_own_length():
    x, weights, lengths = floats(4, 3, 2), [floats(2, 20, 2), floats(2, 20, 5), floats(2, 40)], np.int32([4, 0, 2])
    every, last = np.zeros((4, 2, 3, 5), np.float32), np.zeros((2, 3, 5), np.float32)
    for row, way in ((0, 0), (0, 1), (2, 0), (2, 1)):
        times = np.arange(lengths[row])[:: -1 if way else 1]
        alone = [x[times, row][:, None], *(each[way][None] for each in weights)]
        model, fed = model_of("LSTM", 21, alone, {"hidden_size": 5}, [x.dtype], 4)
        every[times, way, row] = ReferenceEvaluator(model).run(None, fed)[0][:, 0, 0]
        last[way, row] = every[times[-1], way, row]
    check("LSTM", 21, [x, *weights, lengths], {"hidden_size": 5, "direction": "bidirectional"}, every, last)
