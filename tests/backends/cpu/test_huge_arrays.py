"""Positions, offsets and counts past 32 bits. The arrays are files with holes, or repeat their elements."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same

SIZE = 2**32 + 2**17
ROW = np.zeros(2**17, np.int8)
ROW[5] = 1


@pytest.fixture
def huge(tmp_path):
    array = np.memmap(tmp_path / "holes", np.int8, "w+", shape=SIZE)
    array[[3, 2**31 + 1, 2**32 + 3, -1]] = 1, 2, 3, 4
    yield array
    (tmp_path / "holes").unlink()


def test_elements_are_read_far_away(huge):
    def function(x, at, number):
        rows = x.reshape(-1, 2**17)
        return x[at], x[number], x[-1], x[1 :: 2**31] + 1, rows[at // 2**17, :40].sum(1), x[at[1] : at[1] + 2] * 1

    arguments = huge, np.array([2**31 + 1, 2**32 + 3, 3, SIZE - 1]), 2**32 + 3
    for got, want in zip(ng.jit(function)(*arguments), function(*arguments), strict=True):
        assert_same(got, want)


def test_elements_are_written_far_away(huge):
    def function(x, at):
        x[2**32 + 1 : 2**32 + 4] += 10
        np.add.at(x, at, 20)
        x[7 :: 2**31] = 9

    ng.jit(function)(huge, np.array([2**31 + 1, 2**31 + 1, -1]))
    assert huge[:8].tolist() == [0, 0, 0, 1, 0, 0, 0, 9]
    assert huge[2**31 : 2**31 + 8].tolist() == [0, 42, 0, 0, 0, 0, 0, 9]
    assert huge[2**32 : 2**32 + 8].tolist() == [0, 10, 10, 13, 0, 0, 0, 9]
    assert huge[-1] == 24


def test_a_narrow_index_is_not_wrapped_by_a_long_stride(huge):
    assert ng.jit(lambda x, at: x.reshape(-1, 2**17)[at, 3])(huge, np.array([2**15], np.int32)).tolist() == [3]


def test_counts_pass_32_bits():
    x = np.broadcast_to(1 - ROW, (2**15 + 1, len(ROW)))
    assert ng.jit(np.count_nonzero)(x) == SIZE - len(x) > 2**32


def test_a_position_passes_31_bits():
    column = np.zeros((2**14 + 2, 1), np.int8)
    column[-1] = 1
    assert ng.jit(lambda a, b: (a + b).argmax())(column, ROW) == (2**14 + 1) * 2**17 + 5 > 2**31


def test_a_captured_array_that_repeats_its_elements_is_not_copied():
    table = np.broadcast_to(ROW, (2**30, len(ROW)))
    assert ng.jit(lambda x: (x + table)[-1, 4:7] * 2)(ROW).tolist() == [0, 4, 0]
