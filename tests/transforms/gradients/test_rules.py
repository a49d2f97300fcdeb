"""Every rule against finite differences, to second order, in the reference interpreter."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import primitives
from nbgraph.frontend.sources import enclosed
from nbgraph.graph import nodes_of
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives import Primitive, Routine, Value, interpret
from nbgraph.primitives.routines import ROUTINES
from nbgraph.transforms.gradients import RULES
from nbgraph.transforms.gradients.derivatives import DERIVATIVES
from nbgraph.transforms.gradients.linalg import GRADIENTS
from tests.compare import interpreted, leaves, noise, traced
from tests.transforms.gradients.cases import CASES, FOR_GRAPHS, arguments_of, as_loss, assert_matches_differences

NO_RULE = {
    "has no operands": ("Input", "Held", "Full", "Empty", "Iota", "InputCallback"),
    "gives no float": ("ShapeOf", "Count", "Callback", "Check"),
    "only writes results back, after all gradients are taken": ("Assign",),
    "is expanded before a sweep meets it": ("VirtualGrad",),
}
ONLY_IN_GRAPHS = ("AddUpdate", "Forward", "Sleep", "Postponed", "ToShape", "IndexByValues")
REFUSED = ("HostCall", "While")
REFUSED_ROUTINES = {"linalg.qr", "linalg.pinv", "linalg.lstsq"}
OF_FLOATS = sorted(name for name, row in FUNCTIONS.items() if "f" in row.kinds and not row.is_predicate)


def leaf_kinds(kind=Primitive):
    own = [each for each in kind.__subclasses__() if each.__module__.startswith(primitives.__name__)]
    return [leaf for each in own for leaf in leaf_kinds(each)] or [kind]


def test_every_primitive_has_a_rule_or_a_reason():
    excused = {name for names in NO_RULE.values() for name in names}
    bare = [x for x in leaf_kinds() if not any(base in RULES or base.__name__ in excused for base in x.__mro__)]
    assert bare == []


def test_every_scalar_function_of_floats_has_a_derivative():
    assert sorted(DERIVATIVES) == OF_FLOATS


def test_every_routine_has_a_gradient_or_gives_indices_or_is_refused():
    assert set(ROUTINES) == {*GRADIENTS, "argsort", "argpartition", "lexsort", *REFUSED_ROUTINES}


def test_the_cases_use_every_rule():
    used = []
    for function, shapes in CASES.values():
        nodes = nodes_of(y._value for y in leaves(traced(function, *arguments_of(shapes))[1]))
        used += (node.operation for node in (*nodes, *enclosed(nodes)))
    unused = {kind.__name__ for kind in RULES if not any(isinstance(operation, kind) for operation in used)}
    assert unused <= {*ONLY_IN_GRAPHS, *REFUSED}
    assert set(GRADIENTS) <= {operation.function for operation in used if isinstance(operation, Routine)}


@pytest.mark.parametrize("name", OF_FLOATS)
def test_a_derivative_matches_differences(name):
    def function(*operands):
        return ng.ops.elemwise(name, *((operands[0] > 0, *operands[1:]) if name == "where" else operands))

    operands = [2 * noise(40, seed=seed) for seed in range(FUNCTIONS[name].arity)]
    with np.errstate(all="ignore"):
        nearby = [function(*(x + shift for x in operands)) for shift in (-0.1, 0, 0.1)]
    is_tame = np.all(np.abs(nearby) < 60, axis=0)
    assert is_tame.sum() > 5
    assert_matches_differences(as_loss(function), [x[is_tame] for x in operands])


@pytest.mark.parametrize("name", CASES)
def test_a_rule_matches_differences(name):
    function, shapes = CASES[name]
    assert_matches_differences(as_loss(lambda *given: function(*(x.copy() for x in given))), arguments_of(shapes))


@pytest.mark.parametrize("name", ["products", "cumulative_products", "multiply_at"])
def test_products_have_gradients_at_zeros(name):
    function, shapes = CASES[name]
    arguments = arguments_of(shapes)
    arguments[-1][[0, 1, 1, 3], [0, 1, 2, 2]] = 0
    assert_matches_differences(as_loss(function), arguments)


@pytest.mark.parametrize("name", FOR_GRAPHS)
def test_unknown_extents_change_no_derivative(name):
    function, shapes = FOR_GRAPHS[name]
    arguments, graph = arguments_of(shapes), ng.Graph()
    inputs = [graph.input(f"x{at}", (None,) * len(shape), "float64") for at, shape in enumerate(shapes)]

    def loss(*given):
        return sum(np.sin(y).sum() for y in leaves(function(*given)))

    def steepness(*given):
        return sum(np.square(g).sum() for g in ng.grad(loss, range(len(given)))(*given))

    for target in (loss, steepness):
        found = ng.gradients(target(*inputs), inputs)
        arrays = interpret(
            [x._value for x in found], {Value(x._value.node): a for x, a in zip(inputs, arguments, strict=True)}
        )
        for got, wanted in zip(arrays, interpreted(ng.grad(target, range(len(inputs))), *arguments), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-10, 1e-12, strict=True)
