"""Compares a compiled function with the plain one as a caller would: types, values, axis order and shared memory."""

import numpy as np

import nbgraph as ng
from nbgraph.frontend.reach import reach
from nbgraph.frontend.tracing.made.proxy import Proxy, unwrapped
from nbgraph.frontend.tracing.numbers import TracedNumber
from nbgraph.frontend.tracing.trace import Trace
from nbgraph.frontend.tracing.tracer import Tracer
from nbgraph.frontend.tracing.trees import flatten, rebuild
from nbgraph.frontend.weak import WeakScalar
from nbgraph.primitives import Value, interpret
from nbgraph.testing.doors import axis_order

LYING = [  # as in Fortran, as in C, and repeated along one axis or two
    lambda dtype: np.ones((4, 3, 2), dtype).T,
    lambda dtype: np.ones((3, 4), dtype),
    lambda dtype: np.broadcast_to(np.ones((4, 1, 2), dtype).T, (2, 3, 4)),
    lambda dtype: np.ones(4, dtype),
]


def noise(*shape, dtype=np.float64, seed=0):
    """Floats are normal. Integers are small, and negative too if they can be."""
    values, kind = np.random.default_rng(seed).standard_normal(shape), np.dtype(dtype).kind
    return np.asarray({"f": values, "b": values > 0, "i": values * 9, "u": abs(values) * 9}[kind]).astype(dtype)


def leaves(tree):
    found = []
    flatten(tree, found)
    return found


def assert_same(got, want, *, exact=True, label=""):
    """Bit for bit but for NaN payloads or, unless `exact`, within the rounding of a short sum."""
    assert type(got) is type(want), f"{label} a {type(got).__name__}, not a {type(want).__name__}"
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if exact or want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, label)
    else:
        tolerance, sizes = 64 * np.finfo(want.dtype).eps, np.abs(want[np.isfinite(want)])
        np.testing.assert_allclose(got, want, tolerance, tolerance * np.median(sizes) if sizes.size else 0, True, label)
    if want.dtype.kind == "f":
        zeros = (want == 0) & (got == 0)
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want[zeros]), f"{label} signs of zero")


def sharing(things):
    arrays = [thing for thing in things if isinstance(thing, np.ndarray)]
    return [np.shares_memory(a, b) for position, a in enumerate(arrays) for b in arrays[:position]]


def assert_same_trees(got, want, *, exact=True):
    assert flatten(got, []) == flatten(want, []), "the results nest differently"
    for position, (ours, theirs) in enumerate(zip(leaves(got), leaves(want), strict=True)):
        assert_same(ours, theirs, exact=exact, label=f"result {position}:")


def assert_behaves_like(compiled, function, *positional, exact=True, **keywords):
    arguments = leaves((positional, keywords))
    with np.errstate(all="ignore"):
        want = function(*positional, **keywords)
    got = compiled(*positional, **keywords)
    assert_same_trees(got, want, exact=exact)
    assert sharing([*leaves(got), *arguments]) == sharing([*leaves(want), *arguments]), "memory is shared differently"
    for ours, theirs in zip(leaves(got), leaves(want), strict=True):
        if isinstance(theirs, np.ndarray):
            assert (axis_order(ours), ours.flags.writeable) == (axis_order(theirs), theirs.flags.writeable)


def assert_writes_like(compiled, function, make, *, exact=True):
    """Each gets arguments of its own from `make`, and must leave the same in them and in the arrays that they view."""
    ours, theirs = make(), make()
    with np.errstate(all="ignore"):
        got, want = compiled(*ours), function(*theirs)
    assert_same_trees(got, want, exact=exact)
    assert_same_trees(*([_owner(x) for x in leaves(side)] for side in (ours, theirs)), exact=exact)
    assert sharing(leaves((got, ours))) == sharing(leaves((want, theirs))), "memory is shared differently"


def _owner(x):
    return x.base if isinstance(getattr(x, "base", None), np.ndarray) else x


def assert_compiles(function, *positional, exact=True, **keywords):
    assert_behaves_like(ng.jit(function), function, *positional, exact=exact, **keywords)


def traced(function, *arguments):
    """The trace and what the function returned in it. Nothing is compiled."""
    trace = Trace()
    with trace.running(reach((function, *arguments))):
        result = function(*trace.stand_ins(arguments))
        for leaf in leaves(result):
            if isinstance(leaf, Tracer):
                leaf._settled()
        copies = (unwrapped(leaf).copy("K") if type(leaf) is Proxy else leaf for leaf in leaves(result))
        return trace, rebuild(flatten(result, []), copies)


def interpreted(function, *arguments):
    """What the function's graph gives in the reference interpreter, which tests a rule without compiling a kernel."""
    trace, result = traced(function, *arguments)
    arrays = [np.asarray(x) for x in arguments if isinstance(x, np.ndarray | np.generic)]
    numbers = [x for x in arguments if type(x) in (int, float)]
    numbers = (trace.prelude.function() or (lambda *given: given))(*numbers)
    given = {Value(node): capture.settle().evaluate() for node, capture in trace.captures.items()}
    for node, x in zip(trace.inputs, [*arrays, *numbers], strict=True):
        wrapped = (x + 2**63) % 2**64 - 2**63 if type(x) is int else x
        given[Value(node)] = np.asarray(wrapped, node.types[0].dtype)

    def value_of(leaf):
        if type(leaf) is WeakScalar:
            return value_of(leaf._handle).item()
        if type(leaf) is not Tracer:
            return leaf._sample() if type(leaf) is TracedNumber else leaf
        (array,) = interpret([leaf._value], given)
        assert (array.shape, array.dtype) == (leaf.shape, leaf.dtype), "inference and the interpreter disagree"
        return array[()] if leaf._is_scalar else array

    return rebuild(flatten(result, []), map(value_of, leaves(result)))


def assert_traces(function, *arguments, exact=True):
    with np.errstate(all="ignore"):
        assert_same_trees(interpreted(function, *arguments), function(*arguments), exact=exact)
