"""Plain arrays that a trace meets: the user's are read on each call, and the function's own are constants."""

import pickle

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_same, noise

X = noise(200)

TABLES = {
    "plain": lambda folder: noise(200),
    "view": lambda folder: noise(400)[::-2],
    "0-d": lambda folder: np.array(2.0),
    "unpickled": lambda folder: pickle.loads(pickle.dumps(noise(200), protocol=4)),
    "bytearray": lambda folder: np.frombuffer(bytearray(X.tobytes())),
    "memory map": lambda folder: np.memmap(folder / "table", "float64", "w+", shape=200),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_change_in_place_is_seen(kind, tmp_path):
    table = TABLES[kind](tmp_path)
    add = ng.jit(lambda x: x.astype("float32") + np.broadcast_to(table, x.shape) + np.stack([x, x])[0] * table)
    for _ in range(2):
        assert_same(add(X), np.asarray(X.astype("float32") + table + X * table))
        table += 1


def test_what_involves_no_argument_happens_once_until_clear():
    table = noise(200)
    add = ng.jit(lambda x: x + table * 2)
    before = add(X)
    table += 1
    assert_same(add(X), before)
    add.clear()
    assert_same(add(X), X + table * 2)


def test_a_constant_is_a_copy_that_nothing_changes():
    table = noise(200)
    frozen = ng.constant(table)
    table += 1
    assert_same(ng.jit(lambda x: x + frozen)(X), X + noise(200))
    with pytest.raises(ValueError, match="WRITEABLE"):
        frozen.flags.writeable = True


@pytest.mark.parametrize("array", [np.array(2.0), np.ones((0, 3)), noise(3, 4).T, noise(6)[::-2]])
def test_a_constant_keeps_its_shape_and_axis_order(array):
    assert_same(ng.constant(array), array)
    assert ng.constant(array).flags.f_contiguous == array.copy("K").flags.f_contiguous


def test_an_array_made_inside_is_read_as_it_was_at_each_use():
    def function(x):
        scratch = np.zeros(200)
        for step in range(3):
            scratch[step] = step + 1
            x = x * 2 + scratch
        return x

    compiled = ng.jit(function)
    for x in (X, -X):
        assert_behaves_like(compiled, function, x)


def test_a_change_to_a_captured_array_after_reading_it_is_refused():
    counter = np.zeros(200)

    def function(x):
        result = x + counter
        counter[:] += 1
        return result

    with pytest.raises(ng.UnsupportedError, match="outlives the call"):
        ng.jit(function)(X)


def test_a_number_may_be_added_in_place_only_to_an_array_made_inside():
    def advanced(clock, dt):
        clock += dt
        return clock

    clock = np.zeros(3)
    assert_same(ng.jit(lambda dt: advanced(np.zeros(3), dt))(0.5), np.full(3, 0.5))
    with pytest.raises(ng.UnsupportedError, match="outlives the call"):
        ng.jit(lambda dt: advanced(clock, dt))(0.5)
