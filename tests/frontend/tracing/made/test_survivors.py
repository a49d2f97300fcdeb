"""An array that is made in a trace and outlives it is an array of the user's like any other."""

import functools
import types

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same, noise

X = noise(4)


def test_it_is_a_real_array_wherever_it_can_be_replaced():
    class Owner:
        pass

    attributes, items, entries, cell = Owner(), [], {}, None
    cached = functools.cache(lambda: np.arange(4.0))

    def function(x):
        nonlocal cell
        attributes.table = Owner.table = entries["table"] = cell = cached()
        items.append(Owner.table)
        return x + cell

    ng.jit(function)(X)
    for each in (attributes.table, Owner.table, entries["table"], cell, items[0]):
        assert type(each) is np.ndarray
        assert each is cached()


@pytest.fixture
def table():
    """A bounded cache cannot be changed from outside, so it keeps the proxy."""
    cached = functools.lru_cache(1)(lambda: np.arange(4.0))
    ng.jit(lambda x: x + cached())(X)
    assert type(cached()) is not np.ndarray
    return cached()


def test_one_that_cannot_be_replaced_works_in_plain_code(table):
    table += 1
    table[0] = 7
    for result in (table + 0, table[:], np.abs(table), np.asarray(table), np.sort(table)[[3, 0, 1, 2]]):
        assert_same(result, np.array([7.0, 2, 3, 4]))


def test_it_is_an_argument_of_compiled_functions(table):
    graph = ng.Graph()
    double, increment = graph.compile(graph.input("x", (4,), "float64") * 2), ng.jit(lambda a: a.__iadd__(1))
    for _ in range(2):
        increment(table)
        double(table, out=table)
    assert_same(np.asarray(table), np.arange(4.0) * 4 + 6)


def test_a_later_trace_holds_it_by_reference_and_cannot_write_to_it(table):
    pick = ng.jit(lambda x: table[x.argmax()] + table)
    for _ in range(2):
        assert_same(pick(X), table[X.argmax()] + table)
        table *= 2
    with pytest.raises(ng.UnsupportedError, match="into a plain array"):
        ng.jit(lambda x: table.__iadd__(x))(X)


def test_the_trace_that_made_it_sees_later_changes_too():
    cached = functools.lru_cache(1)(lambda: np.zeros(4))
    add = ng.jit(lambda x: (x + cached(), cached()))
    add(X)
    cached()[:] = 2
    assert_same(add(X)[0], X + 2)
    assert np.shares_memory(add(X)[1], cached())


def test_one_that_a_traced_value_was_written_to_is_refused_and_put_back():
    state = types.SimpleNamespace()

    def function(x):
        state.scratch = np.asfortranarray(np.arange(8.0).reshape(2, 4))
        state.row = state.scratch[1]
        state.scratch[0] = x
        return x

    with pytest.raises(ng.UnsupportedError, match=r"outlives the call(.|\n)*scratch\[0\] = x"):
        ng.jit(function)(X)
    state.row[0] = -1
    assert_same(state.scratch, np.array([[0.0, 1, 2, 3], [-1, 5, 6, 7]]))


def test_a_cache_may_have_a_python_number_of_the_call_as_its_key():
    cached = functools.lru_cache(8)(lambda length, width: np.exp(-np.arange(length) / (2 * width)))

    def function(x, length, width):
        return x[:length] * cached(length, width)

    compiled = ng.jit(function)
    for arguments in [(X, 3, 0.5), (X, 2, 0.5), (X[1:], 3, 0.5), (X, 3, 0.25)]:
        assert_same(compiled(*arguments), function(*arguments))
    assert cached.cache_info().misses == 3


def test_a_python_number_cannot_be_added_to_it(table):
    with pytest.raises(ng.UnsupportedError, match="outlives the call"):
        ng.jit(lambda dt: table.__iadd__(dt))(0.5)
