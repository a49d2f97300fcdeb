"""The composite rules against NumPy: in the reference interpreter, on vars, and a part of them as machine code."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.numpy_rules.registry import HOST_STEPS
from nbgraph.frontend.var import Var
from nbgraph.graph import nodes_of
from nbgraph.primitives import Routine, interpret
from tests.compare import assert_same, leaves, traced
from tests.frontend.numpy_rules.cases import ALL, EXACT, assert_like_numpy, function_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def scattered(x):
    """The same elements in Fortran's order, backwards and with gaps."""
    if not np.ndim(x):
        return x
    view = np.zeros([2 * extent for extent in x.shape], x.dtype, "F")[(slice(None, None, -2),) * x.ndim]
    view[...] = x
    return view


@pytest.mark.parametrize("expression", ALL)
def test_a_rule_gives_what_numpy_gives_however_its_operands_lie(expression):
    function, arguments = function_of(expression)
    assert_like_numpy(function, arguments, exact=expression in EXACT)
    assert_like_numpy(function, list(map(scattered, arguments)), exact=expression in EXACT)
    if any(np.ndim(x) > 1 for x in arguments):
        in_fortran = [np.asfortranarray(x) if np.ndim(x) else x for x in arguments]
        assert_like_numpy(function, in_fortran, exact=expression in EXACT)


WRITES_OR_LAYOUT = ("copy()", "out=", "changed", "memory", "flags", '"K"', "item")
PURE = [expression for expression in ALL if not any(word in expression for word in WRITES_OR_LAYOUT)]


def on_vars(function, arguments, declared):
    graph, given, operands = ng.Graph(), {}, []
    for position, x in enumerate(arguments):
        operands.append(graph.input(f"x{position}", declared(x.shape), x.dtype) if hasattr(x, "dtype") else x)
        given.update({operands[-1]._value: np.asarray(x)} if hasattr(x, "dtype") else {})
    return [interpret([x._value], given)[0] if isinstance(x, Var) else x for x in leaves(function(*operands))]


@pytest.mark.parametrize("expression", PURE)
def test_a_rule_serves_vars_and_names_an_unknown_extent_that_it_needs(expression):
    function, arguments = function_of(expression)
    results = [on_vars(function, arguments, lambda shape: shape)]
    try:
        results.append(on_vars(function, arguments, lambda shape: (None, *shape[1:])[: len(shape)]))
    except ng.ShapeError as error:
        assert "None" in str(error)
    for got in results:
        for ours, theirs in zip(got, leaves(function(*arguments)), strict=True):
            assert_same(np.asarray(ours), np.asarray(theirs), exact=expression in EXACT)


def test_only_the_functions_that_say_so_take_a_host_step():
    names, seen = {f"{function.__name__}" for function in HOST_STEPS}, set()
    for expression in ALL:
        function, arguments = function_of(expression)
        if any(isinstance(node.operation, Routine) for node in nodes_of(traced(function, *arguments)[0].effects)):
            named = {name for name in names if f".{name}(" in expression or f'"{name}"' in expression}
            assert named, expression
            seen |= named
    assert seen == names
