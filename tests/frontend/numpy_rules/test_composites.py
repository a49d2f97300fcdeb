"""The composite rules against NumPy: in the reference interpreter, on vars, and a part of them as machine code."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.numpy_rules.registry import HOST_STEPS
from nbgraph.frontend.var import Var
from nbgraph.graph import nodes_of
from nbgraph.primitives import Routine, interpret
from tests.compare import (
    assert_compiles,
    assert_same,
    assert_same_trees,
    assert_traces,
    interpreted,
    leaves,
    noise,
    traced,
)
from tests.frontend.numpy_rules.cases import ALL, EXACT, assert_like_numpy, cases, function_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Polyfit")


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


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_the_rules_follow_numpy_when_all_operands_have_one_dtype(dtype):
    answered = 0
    for expression in sorted(set(ALL) - {'x.view("f8")'}):
        function, given = function_of(expression)
        arguments = [np.nan_to_num(3 * x, False, 0, 9, -9).astype(dtype) if np.ndim(x) else x for x in given]
        try:
            function(*arguments)
        except (ArithmeticError, TypeError, ValueError):
            continue
        assert_traces(function, *arguments, exact=expression in EXACT)
        answered += 1
    assert answered > 0.85 * len(ALL)


WRITES_OR_LAYOUT = ("copy()", "out=", "changed", "memory", "flags", '"K"', "item", "piecewise")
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


COMPILED = cases("""
    np.frexp(h); np.subtract.reduce(x, 1, initial=3); np.nanvar(h, 1); np.cumsum(t, 1); np.gradient(x, dt, axis=0)
    np.pad(r, (7, 99), "reflect"); np.pad(r, 2, "wrap"); np.triu(t, 1); np.diagonal(p.mT, 1, 1, 2); np.convolve(r, v)
    sliding_window_view(x[::-1, ::2], 2, 0); np.einsum("bij,bkj->ibk", t, p); np.interp(h, KNOTS, r[:5]); np.imag(x)
    np.searchsorted(np.sort(h, None), h); np.percentile(t, [10, 75], 1); np.linalg.slogdet(p); np.linalg.lstsq(x.T, w)
    np.unique(i, return_counts=True); np.allclose(x, y); v.item(1); np.histogram2d(v, w, (3, r), density=True)
""")


@pytest.mark.parametrize("expression", COMPILED)
def test_a_rule_compiles(expression):
    function, arguments = function_of(expression)
    assert_compiles(function, *arguments, exact=False)


DIFFERENTIATED = cases("""
    np.sort(x, 0); np.partition(w, 2); np.median(x, 1); np.quantile(x, 0.3); np.interp(x, r, r * r); np.diagonal(m, 1)
    np.convolve(r, w); np.pad(x, 2, "reflect"); np.einsum("ii,ij,kj", m, m, x); np.cov(x); np.nanstd(x)
    np.ldexp(*np.frexp(w)); np.linalg.norm(m, "nuc"); np.cross(x, y, axis=0); np.max(x, initial=0, where=y > 0)
    np.cumprod(x, 1)
""")


@pytest.mark.parametrize("expression", DIFFERENTIATED)
def test_a_rule_has_the_gradient_that_finite_differences_give(expression):
    function, (x, *others) = function_of(expression)

    def loss(x):
        result = function(x, *others)
        return (result * np.cos(np.arange(result.size).reshape(result.shape))).sum()

    steps = 1e-6 * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = np.reshape([(loss(x + step) - loss(x - step)) / 2e-6 for step in steps], x.shape)
    np.testing.assert_allclose(interpreted(ng.grad(loss), x), slopes, 1e-6, 1e-7)


def test_a_host_step_goes_by_its_own_name_and_the_rest_are_kernels():
    function, arguments = function_of("np.linalg.solve(m, np.sort(w)) + np.searchsorted(r, w)")
    steps = ng.jit(function).compile(*arguments).sequence
    assert [step.name for step in steps if step.kind == "host"] == ["sort", "linalg.solve"]


def test_the_check_of_an_index_is_no_host_step():
    steps = ng.jit(lambda x, index: x[index]).compile(np.ones(5), np.arange(3)).sequence
    assert {step.kind for step in steps} == {"kernel", "check"}


def test_a_view_of_diagonals_sees_later_writes_and_one_from_einsum_takes_them():
    def shifted(a):
        diagonal, windows = a.T.diagonal(), np.lib.stride_tricks.sliding_window_view(a[0], 2)
        np.einsum("ii->i", a)[:] += 1
        a[1].sort()
        return diagonal * 2, windows.sum(1)

    ours, theirs = noise(3, 3), noise(3, 3)
    assert_same_trees((ng.jit(shifted)(ours), ours), (shifted(theirs), theirs))


def test_plain_positions_that_their_owner_changes_are_seen():
    counts = np.array([1, 2])
    repeated = ng.jit(lambda x: np.repeat(x, counts))
    repeated(np.arange(2))
    counts[:] = 3, 0
    assert_same(repeated(np.arange(2)), np.array([0, 0, 0]))


@pytest.mark.parametrize(
    ("name", "rule", "shape"),
    [
        ("tile", lambda x: np.tile(x, 2), (3,)),
        ("vander", np.vander, (3,)),
        ("histogram", lambda x: np.histogram(x * x, np.sort(x))[0], (3,)),
        ("cov", np.cov, (1, 3)),
        ("resize", lambda x: np.resize(x, 2), (0,)),
        ("polyval", lambda x: np.polyval(x, 2.0), (0,)),
        ("searchsorted", lambda x: np.searchsorted(x, 2.0), (0,)),
    ],
)
def test_a_rule_that_builds_on_an_extent_refuses_a_shared_value_of_another(name, rule, shape):
    graph, state = ng.Graph(), ng.Shared(noise(*shape))
    function = graph.compile(rule(graph.shared(state)))
    assert_same(np.asarray(function()), np.asarray(rule(state.value)), exact=False)
    state.value = noise(4, *shape[1:])
    with pytest.raises(ng.ShapeError, match=f"{name} was built for shape"):
        function()
