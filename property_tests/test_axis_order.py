"""A tracer knows where NumPy would put each element: in which order of axes, and whether in an argument's memory."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import nbgraph as ng
from tests.compare import assert_compiles, axis_order, traced

OPERATIONS = {
    "add": lambda a, b: a + b,
    "add a number": lambda a, b: a + 2,
    "add a row": lambda a, b: a + b[(0,) * (b.ndim - 1)],
    "compare": lambda a, b: a < b,
    "unary": lambda a, b: np.abs(a),
    "divide": lambda a, b: a / b,
    "where": lambda a, b: np.where(a, b, 0),
    "clip": lambda a, b: np.clip(a, 0, 1),
    "clip nothing": lambda a, b: np.clip(a, None, None),
    "round": lambda a, b: np.round(a),
    "round to tens": lambda a, b: np.round(a, -1),
    "power": lambda a, b: a**3,
    "copy": lambda a, b: np.copy(a),
    "copy method": lambda a, b: a.copy(),
    "copy any": lambda a, b: a.copy("A"),
    "astype": lambda a, b: a.astype("float32"),
    "astype if needed": lambda a, b: a.astype("float64", order="F", copy=False),
    "zeros_like": lambda a, b: np.zeros_like(a),
    "sum": lambda a, b: a.sum(0),
    "max": lambda a, b: a.max(-1, keepdims=True),
    "mean": lambda a, b: a.mean(-1),
    "var": lambda a, b: a.var(0),
    "count_nonzero": lambda a, b: np.count_nonzero(a, -1),
    "nansum": lambda a, b: np.nansum(a, -1),
    "nancumsum": lambda a, b: np.nancumsum(a, -1),
    "nanmean": lambda a, b: np.nanmean(a, -1),
    "nanvar": lambda a, b: np.nanvar(a, 0),
    "norm": lambda a, b: np.linalg.norm(a, axis=-1),
    "median": lambda a, b: np.median(a, 1),
    "any": lambda a, b: a.any(0),
    "argmax": lambda a, b: a.argmax(0),
    "matmul": lambda a, b: a @ b.mT,
    "matmul by a vector": lambda a, b: a @ b[(0,) * (b.ndim - 1)],
    "dot": lambda a, b: np.dot(a, b[(0,) * (b.ndim - 2)].T),
    "dot by a vector": lambda a, b: np.dot(a, b[(0,) * (b.ndim - 1)]),
    "outer": lambda a, b: np.add.outer(a, b[0]),
    "concatenate": lambda a, b: np.concatenate([a, b], -1),
    "stack": lambda a, b: np.stack([a, b], 1),
    "roll": lambda a, b: np.roll(a, 1, 0),
    "roll flat": lambda a, b: np.roll(a, 1),
    "diff": lambda a, b: np.diff(a),
    "ravel": lambda a, b: a.ravel(),
    "ravel any": lambda a, b: a.ravel("A"),
    "reshape": lambda a, b: a.reshape(-1, a.shape[-1]),
    "reshape fortran": lambda a, b: a.reshape(a.shape[0], -1, order="F"),
    "slice": lambda a, b: a[::-1, None, 1:],
    "moveaxis": lambda a, b: np.moveaxis(a, 0, -1),
}


@st.composite
def arrays(draw, shape):
    """Its axes lie in any order, and each is dense, strided, reversed or broadcast."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1, 0])) for _ in shape]
    stored = [abs(step) * extent or 1 for step, extent in zip(steps, shape, strict=True)]
    dtype = draw(st.sampled_from(["float64", "float32", "int16"]))
    base = np.arange(1, np.prod(stored) + 1).astype(dtype).reshape([stored[axis] for axis in order])
    view = base.transpose(np.argsort(order))[tuple(slice(None, None, step or 1) for step in steps)]
    return np.broadcast_to(view, shape) if 0 in steps else view


pairs = st.lists(st.integers(1, 3), min_size=2, max_size=4).flatmap(lambda shape: st.tuples(*[arrays(shape)] * 2))


@given(pairs)
@example([np.broadcast_to(np.ones((3, 5), "float32"), (3, 3, 5))] * 2)
@example([np.broadcast_to(np.ones((3, 5), "int16"), (3, 3, 5))] * 2)
def test_a_result_lies_as_numpys_does(pair):
    _, results = traced(lambda a, b: {name: apply(a, b) for name, apply in OPERATIONS.items()}, *pair)
    faults = {}
    for name, got in results.items():
        want = OPERATIONS[name](*pair)
        ours = got.shape, axis_order(got), got._argument == 0
        theirs = want.shape, axis_order(want), bool(np.shares_memory(want, pair[0]))
        if want.size and ours != theirs:
            faults[name] = ours, theirs
    assert not faults


@pytest.mark.parametrize("name", ["add a number", "add a row", "sum", "concatenate", "reshape", "slice"])
@settings(max_examples=settings().max_examples // 25)
@given(pair=pairs)
def test_a_compiled_function_returns_it_so(name, pair):
    assert_compiles(OPERATIONS[name], *pair)


def test_a_new_empty_array_has_no_strides_and_so_keeps_a_concatenation_in_c_order():
    def joined(x):
        return np.concatenate([x, x[:, :0] * 2], 1)

    x = np.ones((4, 3), order="F")
    assert ng.jit(joined)(x).strides == joined(x).strides == (24, 8)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.reshape(x.shape), lambda x: np.expand_dims(x, 0)[0]])
@given(pair=pairs, step=st.sampled_from([1, 3, -2]))
def test_an_empty_view_has_numpys_say_in_a_concatenation(view, pair, step):
    def joined(a, b):
        return np.concatenate([a, view(b[..., 1:1:step])], -1)

    assert axis_order(traced(joined, *pair)[1]) == axis_order(joined(*pair))


def test_distinct_slices_lie_as_numpys_do():
    x = np.arange(8).reshape(4, 2).T[:, ::-1, None]
    assert_compiles(lambda x: np.unique(x, axis=-1), x)


@pytest.mark.parametrize("function", [np.dot, np.inner])
@pytest.mark.parametrize("number", [2, 0.5])
def test_a_product_with_a_number_lies_as_numpys_does(function, number):
    assert_compiles(lambda x: function(x, number), np.arange(6).reshape(2, 3).T)
