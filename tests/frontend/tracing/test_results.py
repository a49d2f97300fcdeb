"""A result belongs to the caller, and shares memory where NumPy's does."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_compiles, assert_same, noise

M = noise(4, 6)
TABLE = np.arange(6.0)

SHARING = {
    "an argument": lambda m: m,
    "views of an argument": lambda m: (m.T, m[::-1, 1], m.reshape(-1), m[0, 0, ...], np.broadcast_to(m[0], (2, 6))),
    "copies of an argument": lambda m: (m.T.reshape(-1), m[0, 0], m.flatten()),
    "one value twice": lambda m: (y := m * 2, y),
    "equal values": lambda m: (m * 2, m * 2),
    "views of one value": lambda m: (y := m * 2, y.T, y[1:], y[0, 0], y[::-1].reshape(2, 2, 6)),
    "disjoint parts of one value": lambda m: np.split(m * 2, 2),
    "views of a Fortran-ordered value": lambda m: ((y := m.T * 2)[0], y.T.ravel()),
    "views of a converted value": lambda m: (y := m.mean(0, dtype="int8"), y[::-1]),
    "a broadcast of a value": lambda m: np.broadcast_to(m[0] * 2, (3, 6)),
    "views of a scalar": lambda m: (top := m.max(), top[None], np.broadcast_to(top, 3)),
    "nothing": lambda m: None,
}


@pytest.mark.parametrize("name", SHARING)
def test_results_share_memory_as_numpys_do(name):
    compiled = ng.jit(SHARING[name])
    for m in (M, M + 1):
        assert_behaves_like(compiled, SHARING[name], m)


def test_an_argument_comes_back_as_the_same_object():
    assert ng.jit(lambda m: m.astype(m.dtype, copy=False))(M) is M


def test_a_view_of_a_read_only_argument_is_read_only():
    transpose, frozen = ng.jit(lambda m: m.T), np.broadcast_to(M, M.shape)
    assert [transpose(m).flags.writeable for m in (M, frozen, M)] == [True, False, True]


def test_a_full_reduction_is_a_scalar_and_where_is_an_array():
    assert_compiles(lambda m: (top := m.max(), np.where(top > 0, top, 0), top[...], top.copy()), M)


@pytest.mark.parametrize("size", [8, 1 << 18])
def test_no_later_call_changes_a_result(size):
    double, x = ng.jit(lambda x: x * 2.0), noise(size)
    whole, part = double(x), double(x)[1:]
    for _ in range(3):
        double(x + 1)
    assert_same(whole, x * 2)
    assert_same(part, x[1:] * 2)


def test_an_array_made_inside_is_fresh_on_each_call():
    def function(m):
        made = np.arange(6.0)
        return made, made[::2], np.zeros_like(m), m + made

    compiled = ng.jit(function)
    for result in compiled(M):
        result[...] = -1
    assert_behaves_like(compiled, function, M)


def test_a_captured_array_comes_back_itself():
    whole, part = ng.jit(lambda m: (TABLE, TABLE[1:]))(M)
    assert whole is TABLE
    assert np.shares_memory(part, TABLE)


def test_an_object_that_cannot_be_rebuilt_is_refused():
    with pytest.raises(ng.UnsupportedError, match=r"returns a generator.*tuples"):
        ng.jit(lambda m: (row for row in m))(M)


@pytest.mark.parametrize("show", [lambda m: f"mean {m.mean():.2f}", lambda m: str(m[m > 0]), lambda m: str(m.item(0))])
def test_text_that_shows_a_traced_value_is_refused(show):
    with pytest.raises(ng.TraceError, match="format them outside"):
        ng.jit(lambda m: (m, show(m)))(M)


def test_text_that_needs_no_contents_is_returned():
    assert ng.jit(lambda m, n: f"a traced call: {m.shape} {n}")(M, 3) == f"a traced call: {M.shape} 3"
