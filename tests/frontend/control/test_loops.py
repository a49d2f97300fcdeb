"""`scan` and `while_loop` in a trace do what they do on plain arrays."""

import collections

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_traces, noise

State = collections.namedtuple("State", "position speed")
TABLE = noise(3, seed=7)


def running_sum(xs):
    return ng.scan(lambda total, x: (total + x, total), xs[0] * 0, xs)


def backwards(xs):
    return ng.scan(lambda total, x: (total * 0.5 + x, total), xs[0], xs, reverse=True)


def trees(xs):
    def step(carry, x):
        state = State(carry["state"].position + carry["state"].speed, carry["state"].speed * x["factor"])
        return {"mode": carry["mode"], "none": None, "state": state}, [state.speed, None, {"sum": x["row"].sum()}]

    carry = {"state": State(xs[0], xs[1]), "none": None, "mode": "fast"}
    last, ys = ng.scan(step, carry, {"row": xs, "factor": xs[:, 0], "nothing": None})
    assert (last["mode"], last["none"], ys[1]) == ("fast", None, None)
    return last["state"], ys[0], ys[2]


def without_xs(xs):
    return ng.scan(lambda x, _: (x * TABLE + xs[1], None), xs[0], length=4)[0]


def only_the_closure_is_traced(xs):
    return ng.scan(lambda total, x: (total + xs[0, 0] * x, total), 0.0, TABLE)


def with_no_carry(xs):
    return ng.scan(lambda _, x: (None, (x.max(), 1, 2.5, True, TABLE)), None, xs)[1]


def shifting(xs):
    return ng.scan(lambda pair, x: ((pair[1], pair[0] + x), pair[0]), (xs[0], xs[1]), xs)


def remembering_the_row(xs):
    return ng.scan(lambda previous, x: (x, x - previous), xs[0], xs)


def over_a_range(xs):
    return ng.scan(lambda total, i: (total + xs[i] * i, i), xs[0], range(4, 0, -2))


def array_becomes_scalar(xs):
    return ng.scan(lambda pair, x: ((pair[1], pair[1] + x[0]), None), (xs[0, 0, ...], xs[0, 1, ...]), xs)[0]


def nested(xs):
    def outer(total, row):
        inner, ys = ng.scan(lambda t, x: (t * x + total[0] + xs[1, 1], t), row[0], row)
        return total + inner, ys

    return ng.scan(outer, xs[0], xs)


def halving(xs):
    return ng.while_loop(lambda c: abs(c[0]).max() > 0.01, lambda c: (c[0] / 2, c[1] + 1), (xs, 0))


def never(xs):
    return ng.while_loop(lambda x: x[0] > 99, lambda x: x + 1, xs[0] * 1)


def counting(xs):
    return ng.while_loop(lambda c: c[0] < len(xs), lambda c: (c[0] + 1, c[1] + xs[c[0]]), (0, xs[0]))


def with_a_test_that_is_no_bool(xs):
    return ng.while_loop(lambda c: c[0], lambda c: (c[0] - 0.5, c[1] * 2), (xs[0, :1] * 0 + 2, xs[1]))


def all_three(xs):
    def shrink(x):
        return ng.cond(x.sum() > 0, lambda: x * 0.5, lambda: x * -0.25)

    return ng.scan(lambda c, x: (ng.while_loop(lambda v: abs(v).sum() > 1, shrink, c + x), c), xs[0], xs)


PROGRAMS = [
    *(running_sum, backwards, trees, without_xs, only_the_closure_is_traced, with_no_carry, shifting),
    *(remembering_the_row, over_a_range, array_becomes_scalar, nested),
    *(halving, never, counting, with_a_test_that_is_no_bool, all_three),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_loop_gives_what_plain_python_does(program, dtype):
    if program is without_xs:
        dtype = TABLE.dtype
    assert_traces(program, noise(5, 3, dtype=dtype))
