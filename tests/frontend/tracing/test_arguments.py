"""What a compiled function can be given."""

import collections

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_compiles, assert_same, noise

Pair = collections.namedtuple("Pair", "left right")
X, Y = noise(8), noise(8, seed=1)


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


ARRAYS = {
    "empty": np.ones((0, 3)),
    "0-d": np.array(2.5),
    "scalar": np.float32(2.5),
    "Fortran": np.asfortranarray(noise(5, 19)),
    "negative strides": noise(40, 70, 3)[::-1, ::-2, 1],
    "broadcast": np.broadcast_to(noise(19), (5, 19)),
    "sliding window": np.lib.stride_tricks.sliding_window_view(noise(23), 19),
    "read-only": read_only(noise(5, 19)),
    "unaligned": unaligned(noise(5, 19)),
    "field of records": field_of_records(noise(5, 19)),
    "long long": np.arange(19, dtype=np.longlong),
}


def mixed(x):
    return 3 * x + 1, (x > 0).sum(), x.T


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_may_lie_anyhow(name):
    assert_compiles(mixed, ARRAYS[name])


def test_a_memory_map_is_an_array(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert_same(ng.jit(lambda x: x * 2.0)(np.load(tmp_path / "x.npy", mmap_mode="r")), X * 2)


def test_arguments_may_overlap_on_a_later_call():
    compiled, buffer = ng.jit(np.add), noise(16)
    for pair in ((X, Y), (X, X), (buffer[:8], buffer[3:11])):
        assert_behaves_like(compiled, np.add, *pair)


def test_arguments_and_results_nest():
    def function(pair, table):
        return {"sum": [pair.left + pair.right[0], None], "pair": Pair(table["x"] * table[2], "text"), 3: ()}

    assert_compiles(function, Pair(X, [Y]), {"x": Y, 2: 2.0})


def test_keywords_and_defaults_reach_their_parameters():
    def function(a, b=Y, *rest, self=2.0, **others):
        return (a - b) * self

    compiled = ng.jit(function)
    for _ in range(2):
        assert_behaves_like(compiled, function, X)
        assert_behaves_like(compiled, function, a=X, b=Y + 1)
        assert_behaves_like(compiled, function, b=X, a=Y + 1)
        assert_behaves_like(compiled, function, X, Y, X, self=3.0, out=None)


def test_a_dict_in_another_order_is_not_confused():
    subtract = ng.jit(lambda table: table["a"] - table["b"])
    assert_same(subtract({"a": X, "b": Y}), X - Y)
    assert_same(subtract({"b": X, "a": Y}), Y - X)


def test_other_objects_are_specialised_on():
    def function(x, how):
        return how(x) if callable(how) else x[how] if isinstance(how, slice) else x.astype(how)

    compiled = ng.jit(function)
    for how in (np.abs, np.negative, "f4", np.dtype("f4"), None, slice(2), slice(3)):
        assert_behaves_like(compiled, function, X, how)


def test_a_bool_is_itself():
    def function(x, flag):
        return x if flag is True else x[::-1] if flag is False else x[:1]

    compiled = ng.jit(function)
    for flag in (True, False, 1, True):
        assert_behaves_like(compiled, function, X, flag)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (X.astype("float16"), "float16"),
        (X.astype(complex), "complex128"),
        (X.astype(object), "object"),
        (np.float16(1), "float16"),
        (1j, "complex"),
        (np.ma.array(X), "MaskedArray.*np.asarray"),
        (collections.OrderedDict(x=X), "OrderedDict.*plain"),
        (iter([X]), "iterator"),
    ],
)
def test_an_unusable_argument_is_refused_by_name(argument, message):
    double = ng.jit(lambda x: x * 2.0)
    with pytest.raises(ng.Error, match=message) as caught:
        double(argument)
    assert isinstance(caught.value, TypeError)
    assert_same(double(X), X * 2)


def test_a_missing_argument_is_named():
    with pytest.raises(ng.ArgumentError, match=r"missing.*'b'"):
        ng.jit(lambda a, b: a + b)(X)


def test_a_change_to_a_container_is_refused():
    given = [X]
    with pytest.raises(ng.UnsupportedError, match="changes a list"):
        ng.jit(lambda items: items.append(1))(given)
    assert len(given) == 1
