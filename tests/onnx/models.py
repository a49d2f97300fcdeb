"""Small models, written in ONNX's text format."""

import numpy as np
from onnx import numpy_helper, parser

import nbgraph as ng


def proto(text, opset=21, **weights):
    """The text is a graph without its name, and then any functions of the domain `local`."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> main {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def loaded(text, opset=21, **weights):
    return ng.onnx.load(proto(text, opset, **weights))


def function(text, opset=21):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {text}'


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def only(results):
    (array,) = results.values()
    return array


def kinds(executable):
    return [step.kind for step in executable.sequence]


def assert_close(actual, expected, tolerance=1e-5):
    """Relative to the largest element, since sums cancel."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))
