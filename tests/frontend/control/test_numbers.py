"""A Python number that a loop carries is as weakly typed as it is in plain Python, and has Python's arithmetic."""

import itertools
import math
import operator

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_compiles, assert_same_trees, assert_traces, interpreted, noise

BINARY = [
    getattr(operator, name)
    for name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "eq", "ne", "gt", "ge"]
]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


def computed(number, x):
    """The number, as one that only a call can tell."""
    return ng.cond(x[0] == x[0], lambda: number, lambda: not number if type(number) is bool else type(number)(99))


@pytest.mark.parametrize("function", [*BINARY, *BITWISE, divmod])
def test_arithmetic_is_pythons(function):
    kinds = 2 if function in BITWISE else 3
    for a, b in itertools.product([True, -7, 2.5][:kinds], [True, 3, -2.0][:kinds]):

        def program(x, number, a=a, b=b):
            first, second = computed(a, x), computed(b, x)
            others = function(first, b if type(b) is bool else number), function(first, b), function(a, second)
            return function(first, second), others

        assert_traces(program, noise(1), b + 0, exact=function is not operator.pow)


@pytest.mark.parametrize("function", [operator.neg, operator.pos, abs, np.sin, np.sign, np.round, lambda n: n**-2])
@pytest.mark.parametrize("number", [-3, 2.5])
def test_a_function_of_one_number_has_pythons_or_numpys_type(function, number):
    assert_traces(lambda x: function(computed(number, x)), noise(1), exact=False)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint64, np.float32])
@pytest.mark.parametrize("number", [True, 3, 0.1])
def test_a_number_is_weak_beside_arrays_and_scalars(number, dtype):
    table = noise(3, dtype=dtype)

    def program(x):
        n = computed(number, x)
        beside = [(n * other, other + n, other < n) for other in (x, x[0], table, table[0])]
        return beside, np.where(table, n, table), np.maximum(n, x), np.where(n > 0, n, 2), isinstance(n, type(number))

    assert_traces(program, table.copy())


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
@pytest.mark.parametrize("number", [-1, 300])
def test_a_number_beyond_an_arrays_range_compares_with_it(number, dtype):
    assert_traces(lambda x: (x < computed(number, x), computed(number, x) == x), np.array([0, 44, 255], dtype))


def test_a_counter_is_an_exponent():
    assert_traces(
        lambda x: ng.scan(lambda i, _: (i + 1, (x**i, 0.5**i, 2**i, abs(x[0]) ** (i / 2))), 0, length=4),
        noise(3),
        exact=False,
    )


def test_zero_takes_the_dtype_that_it_meets():
    def program(xs):
        return ng.scan(lambda c, x: ((c[0] + x, c[1] + c[0], c[2] + 0.5), c[0]), (0.0, 0, 0), xs)

    (total, second, halves), ys = interpreted(program, xs := noise(5, dtype=np.float32))
    assert (type(total), type(second), type(halves), ys.dtype) == (np.float32, np.float32, float, np.float32)
    assert_compiles(program, xs)


def test_a_time_stays_weak_and_a_new_step_size_needs_no_new_trace():
    traces = []

    def program(x, dt):
        traces.append(1)
        return ng.scan(lambda c, _: ((dt + c[0], c[1] + dt * c[0] * c[1]), c[0]), (0.0, x), length=5)

    compiled, x = ng.jit(program), noise(3, dtype=np.float32)
    got = [compiled(x, dt) for dt in (0.1, 0.25)]
    assert len(traces) == 1
    assert_same_trees(got, [program(x, dt) for dt in (0.1, 0.25)])


def test_a_number_that_the_step_keeps_is_still_known():
    def program(x, n):
        (x, n), _ = ng.scan(lambda c, _: ((c[0] * c[1], c[1]), None), (x, n), length=2)
        return x[:n]

    assert_compiles(program, noise(4), 2)


@pytest.mark.parametrize(
    ("function", "number", "error"),
    [
        (lambda n: 1 / n, 0.0, ZeroDivisionError),
        (lambda n: n % 0, 5, ZeroDivisionError),
        (lambda n: n * n, 2**32, OverflowError),
        (lambda n: n + n, 2**62, OverflowError),
        (lambda n: -n, -(2**63), OverflowError),
        (abs, -(2**63), OverflowError),
        (lambda n: n // -1, -(2**63), OverflowError),
        (lambda n: 3**n, 40, OverflowError),
        (lambda n: 1 << n, 64, OverflowError),
        (lambda n: 1 << n, -1, ValueError),
        (lambda n: 2**n, -1, ValueError),
        (lambda n: n**0.5, -1.0, ValueError),
        (lambda n: np.int8(1) + n, 128, OverflowError),
    ],
)
def test_where_64_bits_would_differ_from_python_a_call_raises_an_error(function, number, error):
    with pytest.raises(error) as caught:
        ng.jit(lambda x: function(computed(number, x)))(noise(1))
    assert isinstance(caught.value, ng.Error)


def test_the_largest_ints_are_exact():
    assert_compiles(lambda x: (computed(2**62, x) + (2**62 - 1), computed(-(2**31), x) * 2**32), noise(1))


def test_an_int_and_a_float_are_compared_exactly():
    wholes, floats = [2**53 + 1, -(2**53) - 1, 2**63 - 1, 2**53, 3], [2.0**53, -(2.0**53), 2.0**63, 3.0, math.nan]

    def program(x):
        pairs = [(computed(a, x), b) for a in wholes for b in (*floats, computed(floats[0], x))]
        return [
            (a == b, a < b, b <= a) for a, b in (*pairs, (2**53 + 1, computed(2.0**53, x)), (10**30, computed(1.0, x)))
        ]

    assert_traces(program, noise(1))


def test_the_power_of_a_half_is_no_root():
    assert_compiles(lambda x: [computed(number, x) ** 0.5 for number in (-0.0, -math.inf, 4.0)], noise(1))


@pytest.mark.parametrize("use", [bool, range, float, math.sin, math.trunc, lambda n: max(n, 1), lambda n: [1, 2][n]])
def test_what_needs_its_value_is_refused(use):
    with pytest.raises(ng.TraceError, match=r"a traced Python (int|bool).*ng\.cond"):
        interpreted(lambda x: use(computed(1, x)), noise(1))
