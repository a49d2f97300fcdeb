"""The strategies give what they say, and reach the awkward cases."""

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import nbgraph as ng
from nbgraph import testing

FEW = settings(max_examples=30)


def reached(strategy, condition):
    return find(strategy, condition, settings=settings(max_examples=2000, database=None, phases=["generate"]))


@FEW
@given(testing.layouts(may_repeat=False))
def test_a_layout_lies_in_its_span_and_repeats_nothing_unasked(layout):
    view = layout.view(np.zeros(max(layout.span().high, layout.offset), np.uint8))
    view[...] = values = np.random.default_rng(0).integers(0, 2, layout.shape)
    np.testing.assert_array_equal(view, values)


@FEW
@given(testing.arrays((3, 2), st.sampled_from(["float32", "uint8"]), finite=True, writeable=True))
def test_arrays_keep_to_what_is_asked(x):
    assert x.shape == (3, 2) and x.dtype.name in ("float32", "uint8") and np.isfinite(x).all() and x.flags.writeable


@pytest.mark.parametrize(
    "condition",
    [
        lambda x: x.size > 1 and not x.flags.aligned,
        lambda x: x.size > 1 and min(x.strides) < 0,
        lambda x: x.size > 1 and 0 in x.strides and not x.flags.writeable,
        lambda x: x.flags.f_contiguous and not x.flags.c_contiguous,
        lambda x: np.isnan(x).any(),
        lambda x: x.size == 0,
        lambda x: x.ndim == 0,
        lambda x: x.size > 2000,
    ],
)
def test_arrays_reach_the_awkward_cases(condition):
    assert condition(reached(testing.arrays(), condition))


@FEW
@given(testing.lifetimes(max_buffers=8, max_bytes=9))
def test_lifetimes_are_problems_for_the_planner(lifetimes):
    assert len(ng.memory.plan(lifetimes).offsets) == len(lifetimes) <= 8
    assert all(size <= 9 for _, _, size in lifetimes)


@FEW
@given(testing.programs(writes=False, loops=False, calls=2))
def test_a_program_without_writes_leaves_its_arguments_alone(program):
    with np.errstate(all="ignore"):
        program.function(*(arguments := program.arguments(1)))
    assert all(map(np.array_equal, arguments, program.arguments(1)))
    assert "def " not in program.source[1:] and program.source in repr(program)


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ng.DomainError, match="at least 1"):
        testing.programs(extents=[])
    with pytest.raises(ng.DTypeError, match="complex64"):
        reached(testing.arrays(dtype="complex64"), np.any)
