"""The public classes have the attributes that the reference names, and no others."""

import numpy as np
import pytest

import nbgraph as ng

GRAPH = ng.Graph()
VAR = GRAPH.input("x", 3, "float32") + 1
FUNCTION = "clear compile save submit"
EXECUTABLE = "address explain inputs overlap plan save sequence shared storage submit to_html to_json"


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: GRAPH, "add_dependency compile constant eager infer_shape infer_value input link shared translate"),
        (lambda: VAR.opr, "device graph id inputs kind line name outputs priority source"),
        (lambda: ng.Operator(print, print), "name"),
        (lambda: ng.Shared(np.ones(1)), "value"),
        (ng.Arena, "nbytes"),
        (lambda: ng.jit(abs), FUNCTION),
        (lambda: ng.grad(abs), FUNCTION),
        (lambda: ng.onnx.Model, FUNCTION),
        (lambda: GRAPH.compile(VAR), EXECUTABLE),
        (lambda: ng.jit(abs).compile(np.ones(1)), EXECUTABLE),
    ],
)
def test_no_attribute_is_public_by_accident(make, names):
    assert [name for name in dir(make()) if not name.startswith("_")] == names.split()


def test_a_var_adds_few_names_to_those_of_an_array():
    added = {name for name in dir(VAR) if not name.startswith("_")} - set(dir(np.ndarray))
    assert added == {"graph", "id", "name", "opr", "priority", "value"}
