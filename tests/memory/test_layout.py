"""What a layout accepts, and what it refuses."""

import pickle

import numpy as np
import pytest

from nbgraph.errors import LayoutError
from nbgraph.memory import Layout, Overlap, overlap


def test_a_negative_stride_reaches_below_the_offset():
    assert Layout(shape=(2, 3), strides=(12, -4), dtype="float32", offset=8).span() == (0, 24)


def test_interleaved_elements_count_as_overlapping():
    assert overlap(Layout((4,), (16,)), Layout((4,), (16,), offset=8)) is Overlap.OVERLAP


def test_layouts_are_values():
    layout = Layout(np.array([2, 3]), None, np.float32)
    assert {layout, Layout.of(np.zeros((2, 3), "float32")), pickle.loads(pickle.dumps(layout))} == {layout}


def test_spans_do_not_overflow():
    assert Layout(np.array([2**62]), np.array([8])).span() == (0, 2**65)


@pytest.mark.parametrize(
    "arguments",
    [
        {"shape": 3},
        {"shape": (2.0,)},
        {"shape": (-1,)},
        {"shape": (2,), "strides": (8, 8)},
        {"shape": (2,), "strides": (0.5,)},
        {"shape": (2,), "offset": None},
        {"shape": (2,), "dtype": "no such dtype"},
        {"shape": (2,), "dtype": ("float32", -1)},
        {"shape": (2,), "dtype": ("float32", 3)},
    ],
    ids=str,
)
def test_a_malformed_layout_is_refused(arguments):
    with pytest.raises(LayoutError, match="Layout"):
        Layout(**arguments)


@pytest.mark.parametrize(
    "layout",
    [Layout((5,)), Layout((4,), offset=1), Layout((2,), (-8,), offset=7), Layout((), offset=-1), Layout((2,), (25,))],
)
def test_a_layout_may_not_reach_outside_its_buffer(layout):
    with pytest.raises(LayoutError, match="outside a buffer of 32"):
        layout.view(np.zeros(32, np.uint8))


def test_a_view_may_fill_its_buffer_and_writes_through():
    buffer = np.zeros(4)
    Layout((4,), (-8,), offset=24).view(buffer)[:] = 1, 2, 3, 4
    assert buffer.tolist() == [4, 3, 2, 1]


def test_a_view_of_a_read_only_buffer_is_read_only():
    assert not Layout((4,)).view(np.frombuffer(bytes(32))).flags.writeable


@pytest.mark.parametrize("length", [0, 8])
def test_an_empty_layout_fits_any_buffer(length):
    assert Layout((3, 0), (-800, 8), offset=1000).view(np.zeros(length, np.uint8)).shape == (3, 0)


@pytest.mark.parametrize("buffer", [np.zeros(8)[::2], [0.0] * 8], ids=["gaps", "list"])
def test_a_buffer_must_be_a_contiguous_array(buffer):
    with pytest.raises(LayoutError, match="contiguous ndarray"):
        Layout((2,)).view(buffer)


@pytest.mark.parametrize(("buffer_dtype", "dtype"), [(object, "int64"), ("int64", object)])
def test_bytes_are_never_taken_for_objects_nor_objects_for_bytes(buffer_dtype, dtype):
    with pytest.raises(LayoutError, match="Python objects"):
        Layout((2,), dtype=dtype).view(np.zeros(2, buffer_dtype))


@pytest.mark.parametrize("shape", [(5,), (2, 2), (12,), (0,), (-1, -6)])
def test_reshaping_to_another_size_is_refused(shape):
    with pytest.raises(LayoutError, match=r"\(2, 3\)"):
        Layout((2, 3)).reshaped(shape)


@pytest.mark.parametrize("shape", [(3,), (2, 4), (1, 3), (3, 2)])
def test_broadcasting_stretches_only_axes_of_one(shape):
    with pytest.raises(LayoutError, match=r"\(2, 3\)"):
        Layout((2, 3)).broadcast(shape)


@pytest.mark.parametrize("key", [(0,), (0, 0, 0), (2, 0), (0, -4), (0, slice(None, None, 0))], ids=str)
def test_an_index_must_fit_every_axis(key):
    with pytest.raises(LayoutError, match=r"\(2, 3\)"):
        Layout((2, 3)).indexed(key)


def test_a_numpy_integer_indexes_like_pythons():
    assert Layout((2, 3)).indexed((np.int64(0), np.int8(-1))) == Layout((), offset=16)


@pytest.mark.parametrize("layout", [Layout((1,), (2**70,)), Layout((0, 2**70)), Layout((1,) * 65)])
def test_a_view_past_numpys_limits_is_refused(layout):
    with pytest.raises(LayoutError, match="no ndarray"):
        layout.view(np.zeros(1))
