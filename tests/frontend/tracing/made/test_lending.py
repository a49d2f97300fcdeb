"""A table in a global or a closure can be indexed by a traced value."""

import concurrent.futures
import functools
import types

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_same, noise

X, TABLE = noise(3, 4), noise(4, seed=1)
HOLDER = types.SimpleNamespace(table=TABLE)
count = 0


def look_up(at, table=TABLE):
    return TABLE[at] + table[at]


def recursive(at, depth):
    return recursive(at, depth - 1) if depth else TABLE[at]


def changed_copy(x):
    scratch = TABLE.copy()
    scratch[0] = x[0, 0]
    return scratch


compiled_look_up = ng.jit(look_up)
closure = (lambda table: lambda at: table[at])(TABLE)

READS = {
    "asarray": lambda x: np.asarray(HOLDER.table)[x.argmax(1)],
    "take": lambda x: np.take(HOLDER.table, x.argmax(1)),
    "global": lambda x: TABLE[x.argmax(1)],
    "helpers": lambda x: (look_up(at := x.argmax(1)), compiled_look_up(at), closure(at), recursive(at, 2)),
    "partial": functools.partial(lambda table, x: table[x[0].argmax()], TABLE),
    "method": lambda x: TABLE.dot(x.T),
    "counter": lambda x: ng.scan(lambda at, row: (at + 1, TABLE[at] * row), 0, x)[1],
}


@pytest.mark.parametrize("way", READS)
def test_the_table_is_read_where_it_lies(way):
    compiled = ng.jit(READS[way])
    for _ in range(2):
        assert_behaves_like(compiled, READS[way], X, exact=False)
        TABLE[:] = -TABLE


def test_a_copy_of_it_can_be_written_to():
    assert_behaves_like(ng.jit(changed_copy), changed_copy, X)


def test_no_write_to_a_variable_is_lost_or_read_stale():
    local = TABLE

    def advance():
        global count
        nonlocal local
        count, local = count + 1, TABLE * 2

    def function(x):
        first, before = TABLE[x.argmax(1)], count
        advance()
        return first * (count - before) + local[0]

    start = count
    assert_same(ng.jit(function)(X), TABLE[X.argmax(1)] + TABLE[0] * 2)
    assert (count, type(local), type(TABLE)) == (start + 1, np.ndarray, np.ndarray)


def test_another_thread_sees_the_real_table_meanwhile():
    def function(x):
        picked = TABLE[x.argmax(1)]
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return picked, pool.submit(lambda: type(TABLE) is np.ndarray).result()

    assert ng.jit(function)(X)[1]


def test_a_table_in_an_attribute_is_refused_with_the_way_out():
    with pytest.raises(ng.TraceError, match=r"np.asarray\(table\)\[index\] or np.take\(table, index\)"):
        ng.jit(lambda x: HOLDER.table[x.argmax(1)])(X)


def test_a_gradient_passes_through_a_look_up_and_an_array_made_inside():
    def function(x):
        terms = np.zeros(3)
        terms[1:] = np.array([TABLE[x.argmax()] * x[0], x[1] ** 2])
        return terms.sum()

    assert_same(ng.grad(function)(np.array([1.0, 3.0])), np.array([TABLE[1], 6.0]))


@pytest.mark.parametrize(
    "body",
    [
        "a = concatenate([[1.0, 2], [3, 4]]); a[0] = x[0, 0]; return a",
        "a = outer(range(3), range(4)) * 1.0; a[0] = x[0]; return a",
        "a = ndarray(4, float32); a[:] = x[0]; return a, isinstance(a, ndarray)",
        "return linalg.norm([x[0, 0], 1]), norm([x[0, 0], 1]), add([x[0, 0]], 1), add.reduce(x[:2])",
        "return float32(x[0, 0]), x.astype(float32)",
    ],
)
def test_any_function_that_is_imported_by_name_acts_as_numpys_attribute_does(body):
    exec(f"from numpy import *\nfrom numpy.linalg import norm\ndef f(x): {body}", namespace := {"__name__": "user"})
    assert_behaves_like(ng.jit(namespace["f"]), namespace["f"], X, exact=False)


def test_a_plain_scalar_at_a_traced_index_is_told_the_way_out():
    with pytest.raises(IndexError, match=r"np.asarray\(scalar\)\[index\]"):
        ng.jit(lambda x: HOLDER.table.sum()[x.max() > 0])(X)
    assert ng.jit(lambda x: np.asarray(HOLDER.table.sum())[x.max() > 0])(X).tolist() == [HOLDER.table.sum()]
