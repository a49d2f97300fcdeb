"""Functions that another process can import."""

import os

import nbgraph as ng

TRACES = []


def note_trace():
    TRACES.append(os.getpid())


def plain(x):
    note_trace()
    return (x * x + 1).sum()


@ng.jit(opt_level=1)
def decorated(x):
    note_trace()
    return x * 3


@ng.grad
def slope(x):
    return (x * x).sum()


class Model:
    def __init__(self, weights):
        self.weights = weights

    @ng.jit
    def method(self, x):
        note_trace()
        return x * self.weights

    @staticmethod
    @ng.jit
    def static(x):
        return x - 1


def onnx_model(weights):
    from onnx import numpy_helper, parser

    text = '<ir_version: 8, opset_import: ["": 17]> scale (double[N] x) => (double[N] y) { y = Mul(x, w) }'
    proto = parser.parse_model(text)
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return ng.onnx.load(proto)


def output_of(model, x):
    return model(x=x)["y"]
