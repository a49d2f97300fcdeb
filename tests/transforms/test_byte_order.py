"""Arrays of the other byte order are read and written where they lie."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same, noise
from tests.test_real_arrays import assert_numbers, field, memory_of, swapped


def test_every_bit_of_every_dtype_survives():
    bytes_ = np.random.default_rng(0).bytes(8 * 67)
    arrays = [np.frombuffer(bytes_, name) for name in ("i2", "u2", "i4", "u4", "f4", "i8", "u8", "f8")]
    others = [x.byteswap().view(x.dtype.newbyteorder()) for x in arrays]
    results = ng.jit(lambda xs: [x.copy() for x in xs])(others)
    assert [(x.dtype, x.tobytes()) for x in results] == [(x.dtype, bytes_) for x in arrays]


def test_one_function_serves_both_orders_in_turn():
    double, x = ng.jit(lambda x: x * 2), noise(9)
    for given in (x, swapped(x), x, swapped(x)):
        assert_same(double(given), x * 2)


def test_a_large_array_is_never_copied():
    def function(x, rows):
        x[rows] = x[3] + 1
        return x[:, ::2].max() + x[rows, 1]

    ours, theirs, rows = swapped(noise(500, 40)), noise(500, 40), swapped(np.array([7, 400]))
    compiled = ng.jit(function)
    assert compiled.compile(ours, rows).plan.arena_bytes < ours.nbytes / 50
    assert_same(compiled(ours, rows), function(theirs, rows))
    assert_numbers(ours, theirs)


def scattering(x, y):
    np.add.at(x, np.array([1, 1, 4]), 2)


def looping(x, y):
    def step(_, at):
        x[at + 1] += x[at]
        return None, None

    ng.scan(step, None, range(5))


def overlapping(x, y):
    x[...] = y * 2
    return y + 1


def deciding(x, y):
    x[0] = 5
    return np.concatenate([x[x > 0], y[:1]])


def converting(x, y):
    """Each conversion is a copy in NumPy, so the argument stays as it is."""
    for copy in (np.asarray(x, float), x.astype(float, copy=False), np.ascontiguousarray(y, float)):
        copy += 1
    return copy


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize("function", [scattering, looping, overlapping, deciding, converting])
def test_writes_leave_every_byte_as_numpy_does(function, opt_level):
    ours, theirs = (field(swapped(noise(12))) for _ in range(2))
    got, want = ng.jit(function, opt_level=opt_level)(ours[:9], ours[3:]), function(theirs[:9], theirs[3:])
    assert memory_of(ours) == memory_of(theirs)
    assert want is None or np.array_equal(got, want)


def test_data_from_bytes_and_arrays_made_inside_are_constants():
    x = noise(9)
    packet = np.frombuffer(swapped(x).tobytes(), x.dtype.newbyteorder())
    assert_same(ng.jit(lambda y: y + packet + swapped(x) + packet[:1].reshape(()))(x), x + x + x + x[0])


def test_shapes_may_follow_from_such_integers():
    graph, x = ng.Graph(), noise(9)
    values, count = graph.input("x", (None,), ">f8"), graph.input("n", (), "int32")
    function = graph.compile(values[: (values[:count] > 0).sum()] * 2)
    assert_same(function(swapped(x), swapped(np.array(6, "i4"))), x[: (x[:6] > 0).sum()] * 2)


def test_a_gradient_is_by_the_numbers():
    assert_same(ng.grad(lambda x: (x * x).sum())(swapped(noise(9))), 2 * noise(9))


def test_the_range_checker_sees_the_numbers():
    x = np.frombuffer(b"\xff" * 6 + b"\xef\x3f", "<f8").copy()  # whose bytes, backwards, are a NaN
    assert_same(ng.jit(np.negative, opt_level=0, plugins=[ng.plugins.RangeChecker()])(swapped(x)), -x)


@pytest.mark.parametrize("function", [lambda x: x.view(float), lambda x: x.astype(np.dtype(float).newbyteorder())])
def test_what_would_show_the_bytes_is_refused(function):
    with pytest.raises(ng.Error, match=r"view|byte order"):
        ng.jit(function)(swapped(noise(9)))


def test_a_swapped_input_can_decide_a_shape():
    graph, counts = ng.Graph(), np.array([1, 2, 0, 0, 0], ">i4")
    x = graph.input("x", 5, "int32")
    assert graph.compile(x[: x.sum(dtype="int32")])(counts).tolist() == [1, 2, 0]
