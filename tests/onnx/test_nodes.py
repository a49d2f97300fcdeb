"""ONNX's own node tests. Each passes if the manual lists all that it uses, and is else refused by name."""

import warnings

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import nbgraph as ng
from nbgraph.onnx.operators import BY_DEFINITION, RULES
from nbgraph.primitives.base import DTYPES

with warnings.catch_warnings(action="ignore"):  # the cases compute their answers now, and some overflow on purpose
    CASES = {case.name: case for case in load_model_tests(kind="node")}

LISTED = {*RULES, *BY_DEFINITION}
ELEMENTS = {TensorProto.UNDEFINED, *map(helper.np_dtype_to_tensor_dtype, DTYPES)}
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "softmax_precision")

REMARKED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "AveragePool",
    "test_dft_inverse": "DFT",
    "test_dft_inverse_opset19": "DFT",
    "test_training_dropout": "Dropout",
    "test_training_dropout_default": "Dropout",
    "test_training_dropout_default_mask": "Dropout",
    "test_training_dropout_mask": "Dropout",
}
"""Uses of listed operators that their remarks exclude."""


def graphs_in(graph):
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute if each.type == AttributeProto.GRAPH):
        yield from graphs_in(attribute.g)


def operators_of(model):
    nodes = [node for graph in graphs_in(model.graph) for node in graph.node]
    return {f"{node.domain}.{node.op_type}".removeprefix(".") for node in nodes}


def unlisted(case):
    """The names that the refusal must have."""
    model, names = case.model, set()
    if old := [each.version for each in model.opset_import if not each.domain and each.version < 9]:
        return {f"opset {old[0]}"}
    types = [each.type for each in (*model.graph.input, *model.graph.output)]
    codes = {each.tensor_type.elem_type for each in types}
    for attribute in (each for graph in graphs_in(model.graph) for node in graph.node for each in node.attribute):
        codes.add(attribute.i if attribute.name in TYPE_ATTRIBUTES else attribute.t.data_type)
    names |= {each.WhichOneof("value").removesuffix("_type") for each in types} - {"tensor"}
    names |= {TensorProto.DataType.Name(code).lower() for code in codes - ELEMENTS}
    return names | operators_of(model) - LISTED or {REMARKED.get(case.name)} - {None}


def arrays(values):
    return [numpy_helper.to_array(each) if isinstance(each, TensorProto) else each for each in values]


def check(case):
    prepared = ng.onnx.backend.prepare(case.model)
    for inputs, expected in case.data_sets:
        results = prepared.run(arrays(inputs))
        assert all(type(each) is np.ndarray for each in results)
        Runner.assert_similar_outputs(arrays(expected), results, case.rtol, case.atol)


@pytest.mark.parametrize("name", CASES)
def test_a_case_is_right_or_refused_by_name(name):
    if not (names := unlisted(CASES[name])):
        return check(CASES[name])
    with pytest.raises(ng.UnsupportedError) as refusal:
        check(CASES[name])
    assert [each for each in names if each not in refusal.value.args[0]] == []


def test_most_cases_are_among_those_that_must_be_right():
    assert sum(not unlisted(case) for case in CASES.values()) >= 1750


def test_the_listed_operators_have_such_cases():
    covered = set().union(*(operators_of(case.model) for case in CASES.values() if not unlisted(case)))
    assert LISTED - covered <= {"GlobalLpPool", "Xor"}  # see test_operators.py
