import numpy as np
import pytest

import nbgraph as ng
from nbgraph.plugins import RangeChecker
from tests.graphs import S1, noise
from tests.plugins.functions import X


def complaint(function, *arguments):
    with pytest.raises(ng.CheckError) as caught:
        function(*arguments)
    return caught.value


def entropy(x):
    logarithm = np.log(x)
    return logarithm * x


@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_the_first_step_to_produce_a_nan_is_named_and_the_next_call_works(record_level):
    function = ng.jit(entropy, opt_level=0, record_level=record_level, plugins=[RangeChecker()])
    error = complaint(function, X)
    assert "LOG, produced nan at index (0, 1) of 'log3'" in str(error)
    assert str(error.line).endswith("logarithm = np.log(x)")
    np.testing.assert_allclose(function(np.abs(X)), entropy(np.abs(X)), rtol=1e-6)


def test_a_fused_step_lists_its_operators_and_their_lines():
    text = str(complaint(ng.jit(entropy, plugins=[RangeChecker()]), X))
    for piece in ["opt_level=0", "LOG at", "logarithm = np.log(x)", "MULTIPLY at", "return logarithm * x"]:
        assert piece in text


def test_a_result_that_is_computed_through_a_view_is_checked():
    graph = ng.Graph()
    function = graph.compile(np.sqrt(graph.input("x", (2, 3), "float32")).T, plugins=[RangeChecker()])
    assert "produced nan at index (0, 1)" in str(complaint(function, X))


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_bad_input_is_not_blamed_on_its_reader(opt_level, copy):
    graph = ng.Graph()
    y = graph.input("a", (2,), "float64") + graph.input("b", (2,), "float64", copy=copy)
    function = graph.compile(y, opt_level=opt_level, plugins=[RangeChecker()])
    text = str(complaint(function, np.ones(2), np.array([1, np.inf])))
    assert "the input 'b' has inf at index (1,)" in text
    assert "array 1," in text


@pytest.mark.parametrize("opt_level", [0, 2])
def test_an_infinite_constant_is_no_fault_until_a_step_gives_it(opt_level):
    floor = np.array([0, -np.inf, 0], np.float32)
    options = {"opt_level": opt_level, "plugins": [RangeChecker()]}
    ng.jit(lambda x: np.maximum(np.maximum(x, -np.inf), floor), **options)(X)
    masked = ng.jit(lambda x: np.where(x > 0, x, -np.inf), **options)
    masked(np.abs(X))
    assert "It reads the constant" in str(complaint(masked, X))


@pytest.mark.parametrize("opt_level", [0, 2])
def test_padding_is_no_fault_and_hides_none(opt_level):
    function = ng.jit(
        lambda x: ng.ops.max_pool2d(np.log(x), 3, padding=1), opt_level=opt_level, plugins=[RangeChecker()]
    )
    function(np.abs(noise(1, 1, 6, 6)))
    assert "LOG" in str(complaint(function, noise(1, 1, 6, 6)))


def test_infinities_may_be_allowed():
    function = ng.jit(np.log, plugins=[RangeChecker(allow_infinity=True)])
    assert function(np.zeros(1)) == -np.inf
    assert "nan" in str(complaint(function, -np.ones(1)))


def test_a_fault_on_another_stream_reaches_the_caller():
    graph = ng.Graph()
    x = graph.input("x", (2, 3), "float32")
    function = graph.compile([x + 1, np.sqrt(ng.ops.copy(x, S1))], plugins=[RangeChecker()])
    assert "SQRT" in str(complaint(function, X))
