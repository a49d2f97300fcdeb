"""Drawn keys of every kind, read and written in the reference interpreter and by NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests.compare import assert_same_trees, axis_order, interpreted, noise, sharing, traced

DRAWS = settings(max_examples=250, deadline=None)
INTEGERS = st.sampled_from("int8 int32 int64 uint8 uint64".split())  # noqa: SIM905


@st.composite
def laid_out(draw, array):
    order = draw(st.permutations(range(array.ndim)))
    return array.transpose(order).copy().transpose(np.argsort(order).astype(int))


@st.composite
def cases(draw):
    """An array, and the items of a key, each with how it reaches the function."""
    shape = draw(arrays.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=4))
    common = draw(arrays.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=3))
    items, axis = [], 0
    while axis < len(shape) and (not items or draw(st.integers(0, 9))):
        kind = draw(st.sampled_from("int scalar slice slice array array mask new bool ellipsis".split()))  # noqa: SIM905
        extent, width = shape[axis], 1
        if kind in ("int", "scalar", "array"):
            dtype = np.dtype(draw(INTEGERS))
            elements = st.integers(-extent * (dtype.kind == "i"), extent - 1)
            own = draw(st.sampled_from([common, common, common[1:], (1,)])) if kind == "array" else ()
            item = draw(laid_out(draw(arrays.arrays(dtype, own, elements=elements))))
            item = {"int": np.ndarray.item, "scalar": lambda a: a[()], "array": lambda a: a}[kind](item)
        elif kind == "mask":
            width = draw(st.integers(1, len(shape) - axis))
            item = draw(laid_out(draw(arrays.arrays(bool, shape[axis : axis + width], fill=st.nothing()))))
        elif kind == "ellipsis" and not any(item is ... for item, _ in items):
            item, width = ..., draw(st.integers(0, len(shape) - axis))
        elif kind in ("new", "bool"):
            item, width = None if kind == "new" else np.bool_(draw(st.booleans())), 0
        else:
            item = draw(st.slices(extent))
        ways = ["plain", "argument"] + ["list"] * (type(item) is np.ndarray)
        items.append((item, draw(st.sampled_from(ways))))
        axis += width
    return draw(laid_out(noise(*shape))), items


def split(items):
    """The arguments, and how to make the key of them."""
    is_given = [way == "argument" and isinstance(item, int | np.ndarray | np.generic) for item, way in items]

    def key(arguments):
        rest = iter(arguments)
        plain = [item.tolist() if way == "list" else item for item, way in items]
        return tuple(next(rest) if flag else item for item, flag in zip(plain, is_given, strict=True))

    return [item for (item, _), flag in zip(items, is_given, strict=True) if flag], key


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except IndexError:
        return IndexError


@DRAWS
@given(cases())
def test_reading_gives_numpys_values_order_and_sharing(case):
    x, (arguments, key) = case[0], split(case[1])

    def read(x, *arguments):
        return x[key(arguments)]

    want, got = outcome(read, x, *arguments), outcome(interpreted, read, x, *arguments)
    if want is IndexError or got is IndexError:
        assert want is got
        return
    assert_same_trees(got, want)
    if isinstance(want, np.ndarray) and want.size:
        _, (order, is_view) = traced(
            lambda x, *rest: (axis_order(y := read(x, *rest)), y._settled()._cell is x._cell), x, *arguments
        )
        assert (order, [is_view]) == (axis_order(want), sharing([want, x]))


@DRAWS
@given(cases(), st.sampled_from(["number", "full", "last", "augmented", "at"]))
def test_writing_changes_the_elements_that_numpy_does(case, how):
    x, (arguments, key) = case[0], split(case[1])
    if (place := outcome(lambda: x[key(arguments)])) is IndexError:
        return
    arguments, key = split([(item.copy() if type(item) is np.ndarray else item, way) for item, way in case[1]])
    value = noise(*place.shape[-1:] if how == "last" else place.shape, seed=1)

    def write(x, value, *arguments):
        y = x.copy("K")
        if how == "augmented":
            y[key(arguments)] += value
        elif how == "at":
            np.add.at(y, key(arguments), value)
        else:
            y[key(arguments)] = 7 if how == "number" else value
        return y

    assert_same_trees(interpreted(write, x, value, *arguments), write(x, value, *arguments))
