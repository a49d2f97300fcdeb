"""`cond` runs one branch, and gives what that branch does."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.graph import nodes_of
from tests.compare import assert_compiles, assert_same_trees, assert_traces, noise, traced


def with_operands(x, p):
    return ng.cond(p > 0, lambda a, b: a + b["y"], lambda a, b: a * b["y"], x, {"y": x[::-1]})


def with_trees(x, p):
    result = ng.cond(p > 0, lambda: {"a": x * 2, "b": (x[0], None)}, lambda: {"b": (x.sum(), None), "a": -x})
    return result["a"], result["b"][0]


def with_numbers(x, p):
    scale, count, same = ng.cond(p > 0, lambda: (0.1, 1, 3), lambda: (2.5, 0, 3))
    return x[:same] * scale, count + 1


def with_a_float_as_predicate(x, p):
    return ng.cond(np.maximum(p, 0) / 4, np.exp, np.negative, x)


def with_one_element_as_predicate(x, p):
    return ng.cond((x[:1] * 0 + p > 0)[None], lambda: x + 1, lambda: x - 1)


def with_a_constant(x, p):
    return ng.cond(p > 0, lambda: np.float32(2), lambda: x[1])


def nested(x, p):
    def inner(x):
        return ng.cond(x[0] > x[1], lambda: x[0], lambda: x[1] * p)

    return ng.cond(p > 0, inner, lambda x: ng.scan(lambda c, v: (c + v, None), x[0], x)[0], x)


PROGRAMS = [with_operands, with_trees, with_numbers, with_a_float_as_predicate, with_one_element_as_predicate]
PROGRAMS += [with_a_constant, nested]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_cond_gives_what_plain_python_does(program):
    x, compiled = noise(4, dtype=np.float32), ng.jit(program)
    for p in np.float32([1, -1]):
        assert_traces(program, x, p, exact=False)
        assert_same_trees(compiled(x, p), program(x, p), exact=False)


def test_a_number_takes_the_dtype_of_the_other_branch():
    compiled = ng.jit(lambda x: ng.cond(x > 0, lambda: 0.1, lambda: x))
    assert_same_trees([compiled(np.float32(1)), compiled(np.float32(-1))], [np.float32(0.1), np.float32(-1)])


@pytest.mark.parametrize("predicate", [True, np.True_, 2, 0.5])
def test_a_predicate_that_is_known_is_an_if(predicate):
    assert_compiles(lambda x: ng.cond(predicate, np.abs, len, x), noise(3))


def test_a_python_number_as_predicate_is_an_if_for_each_outcome():
    compiled = ng.jit(lambda x, n: ng.cond(n > 0, lambda: x, lambda: x[:1]))
    assert [compiled(np.ones(3), n).shape for n in (1, -1, 2)] == [(3,), (1,), (3,)]


def test_work_stays_in_its_branch_though_it_reads_only_the_closure():
    _, result = traced(lambda x: ng.cond(x[0] > 0, lambda: np.exp(x), lambda: -x), noise(3))
    assert "EXP" not in [node.operation.name for node in nodes_of([result._value])]


def test_a_check_in_a_branch_counts_only_if_that_is_taken():
    guarded = ng.jit(lambda x, i: ng.cond(i < len(x), lambda: x[i], lambda: x[0]))
    assert guarded(np.arange(3.0), np.int64(7)) == 0
    checked_later = ng.jit(lambda x, i: ng.cond(i < len(x), lambda: x[i], lambda: x[0]) + x[i])
    with pytest.raises(IndexError):
        checked_later(np.arange(3.0), np.int64(7))


def test_an_array_that_both_branches_return_is_that_array():
    def double(x):
        x *= 2
        return x

    compiled, x = ng.jit(lambda x: ng.cond(x[0] > 0, double, lambda x: x, x)), np.array([1.0, 2.0])
    assert compiled(x) is x
    assert x.tolist() == [2, 4]
