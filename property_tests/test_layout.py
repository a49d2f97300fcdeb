"""Layouts against brute force, which lists every byte, and against NumPy's own views."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from nbgraph import testing
from nbgraph.memory import Layout, Overlap, overlap

BUFFER = np.zeros(1 << 14, np.uint8)
DTYPES = st.sampled_from(["bool", "int16", "float32", "float64"]).map(np.dtype)
EXTENTS = st.sampled_from([2, 3, 4, 1, 2, 3, 4, 1, 0])


@st.composite
def scattered_layouts(draw):
    """Any strides at all: negative, zero, unaligned, and so short that elements overlap."""
    shape = draw(st.lists(EXTENTS, max_size=4))
    strides = [draw(st.integers(-20, 20)) for _ in shape]
    return Layout(shape, strides, draw(DTYPES), BUFFER.size // 2 + draw(st.integers(-40, 40)))


@st.composite
def sliced_layouts(draw):
    """Views of a dense array, whose axes often merge."""
    dense = Layout(draw(st.lists(EXTENTS, max_size=4)), None, draw(DTYPES)).view(BUFFER)
    view = dense[..., *(slice(None, None, draw(st.sampled_from([1, 1, 1, -1, 2]))) for _ in dense.shape)]
    return layout_of(view.transpose(draw(st.permutations(range(view.ndim)))) if draw(st.booleans()) else view)


layouts = scattered_layouts() | sliced_layouts() | testing.layouts(st.lists(EXTENTS, max_size=2), DTYPES)


def layout_of(view):
    return Layout(view.shape, view.strides, view.dtype, view.ctypes.data - BUFFER.ctypes.data)


def addresses(layout):
    """Where each element starts, in C order."""
    return [
        layout.offset + sum(position * stride for position, stride in zip(index, layout.strides, strict=True))
        for index in itertools.product(*map(range, layout.shape))
    ]


def touched(layout):
    return {address + byte for address in addresses(layout) for byte in range(layout.dtype.itemsize)}


def hull(layout):
    return set(range(min(found), max(found) + 1)) if (found := touched(layout)) else set()


def assert_describes(layout, view):
    assert (layout.shape, layout.dtype) == (view.shape, view.dtype)
    assert addresses(layout) == addresses(layout_of(view))


@given(layouts)
def test_a_span_is_the_hull_of_the_bytes_touched(layout):
    span = layout.span()
    assert set(range(span.low, span.high)) == hull(layout)
    assert span.is_empty == (0 in layout.shape)


@given(layouts, layouts)
def test_overlap_is_symmetric_and_agrees_with_brute_force(a, b):
    first, second = hull(a), hull(b)
    expected = Overlap.DISJOINT if not first & second else Overlap.IDENTICAL if first == second else Overlap.OVERLAP
    assert overlap(a, b) is overlap(b, a) is expected


@given(layouts, st.sampled_from([-1, 0, 1]))
def test_spans_overlap_only_once_they_share_a_byte(layout, gap):
    byte_after = Layout((), (), "uint8", layout.span().high + gap)
    assert (overlap(layout, byte_after) is Overlap.DISJOINT) == (gap >= 0 or layout.size == 0)


@given(layouts)
def test_the_order_of_elements_does_not_matter_to_overlap(layout):
    mirrored = layout.indexed((slice(None, None, -1),) * len(layout.shape))
    assert overlap(layout, mirrored) is (Overlap.IDENTICAL if layout.size else Overlap.DISJOINT)


@given(layouts)
def test_a_view_has_the_layouts_elements_size_and_contiguity(layout):
    view = layout.view(BUFFER)
    assert_describes(layout, view)
    assert (layout.size, layout.nbytes, layout.is_contiguous) == (view.size, view.nbytes, view.flags.c_contiguous)


@given(layouts, st.data())
def test_indexing_agrees_with_numpy(layout, data):
    bounds = st.none() | st.integers(-6, 6)
    slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, 5, -1, -2]))
    key = [data.draw(slices | st.integers(-extent, extent - 1) if extent else slices) for extent in layout.shape]
    for _ in range(data.draw(st.integers(0, 2))):
        key.insert(data.draw(st.integers(0, len(key))), None)
    assert_describes(layout.indexed(tuple(key)), layout.view(BUFFER)[*key, ...])


@given(layouts, st.data())
def test_transposing_agrees_with_numpy(layout, data):
    axes = data.draw(st.permutations(range(len(layout.shape))))
    assert_describes(layout.select_axes(axes), layout.view(BUFFER).transpose(axes))


@st.composite
def shapes_of_size(draw, size):
    if size == 0:
        return draw(st.permutations([0, *draw(st.lists(EXTENTS, max_size=3))]))
    shape = []
    for _ in range(draw(st.integers(0, 4))):
        left = size // math.prod(shape)
        shape.append(draw(st.sampled_from([divisor for divisor in range(1, left + 1) if left % divisor == 0])))
    return shape if math.prod(shape) == size else [*shape, size // math.prod(shape)]


@given(layouts, st.data())
def test_reshaping_gives_a_view_exactly_when_numpy_does(layout, data):
    shape = data.draw(shapes_of_size(layout.size))
    try:
        expected = layout.view(BUFFER).reshape(shape, copy=False)
    except ValueError:
        assert layout.reshaped(shape) is None
    else:
        assert_describes(layout.reshaped(shape), expected)


@given(layouts, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3), st.data())
def test_broadcasting_agrees_with_numpy(layout, leading, data):
    shape = (*leading, *(data.draw(EXTENTS) if extent == 1 else extent for extent in layout.shape))
    assert_describes(layout.broadcast(shape), np.broadcast_to(layout.view(BUFFER), shape))


@given(layouts)
def test_coalescing_keeps_the_elements_and_leaves_no_axes_that_numpy_could_merge(layout):
    flat = layout.coalesced()
    assert addresses(flat) == addresses(layout)
    assert 1 not in flat.shape
    for axis in range(len(flat.shape) - 1 if flat.size else 0):
        with pytest.raises(ValueError, match="copy"):
            flat.view(BUFFER).reshape(*flat.shape[:axis], -1, *flat.shape[axis + 2 :], copy=False)
