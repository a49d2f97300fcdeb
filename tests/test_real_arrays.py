"""Arrays as people have them give NumPy's answer at every door, and those that mean something else are refused."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nbgraph as ng
from tests.compare import assert_same, noise
from tests.onnx.models import loaded

X = noise(5, 19)


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def field(array):
    records = np.ones(array.shape, [("flag", "u1"), ("value", array.dtype), ("rest", "u2")])
    records["value"] = array
    return records["value"]


def mapped(array, path, mode="r+"):
    """After a header of three bytes."""
    path.write_bytes(b"abc" + array.tobytes())
    return np.memmap(path, array.dtype, mode, 3, array.shape)


FORMS = {
    "unaligned": lambda array, path: unaligned(array),
    "byte-swapped": lambda array, path: swapped(array),
    "field": lambda array, path: field(array),
    "memory map": mapped,
    "byte-swapped field": lambda array, path: field(swapped(array)),
}


@pytest.fixture(params=FORMS)
def make(request, tmp_path):
    numbers = itertools.count()
    return lambda array=X: FORMS[request.param](array, tmp_path / str(next(numbers)))


def assert_numbers(got, want):
    """Only a view has the byte order of what it views."""
    assert_same(*(np.array(x, x.dtype.newbyteorder("=")) for x in (got, want)))


def memory_of(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.tobytes()


def reading(x):
    return 3 * x + 1


def writing(x):
    x[1] *= 2
    x[2:, 3] = 7
    return x[1:, ::-2]


def graph_of(function, dtype="float64", **options):
    graph = ng.Graph()
    return graph.compile(function(graph.input("x", X.shape, dtype)), **options)


def reloaded(function):
    return pickle.loads(pickle.dumps(function))


def through_shared(array):
    graph = ng.Graph()
    return graph.compile(reading(graph.shared(array)))()


def through_constant(array):
    graph = ng.Graph()
    return graph.compile(reading(graph.constant(array)))()


def through_input_callback(array):
    graph = ng.Graph()
    value, _ = ng.ops.input_callback(graph, lambda: array, X.shape, "float64")
    return graph.compile(reading(value))()


def through_eager_graph(array):
    return reading(ng.Graph(eager=True).input("x", X.shape, "float64", value=array)).value


DOORS = {
    "argument": lambda array: ng.jit(reading)(array),
    "closure": lambda array: ng.jit(lambda zero: reading(zero + array))(np.zeros(X.shape)),
    "constant": lambda array: reading(ng.constant(array)),
    "host_call": lambda array: ng.jit(lambda x: reading(ng.host_call(lambda: array, x)))(X),
    "operator on plain arrays": lambda array: ng.ops.fuse_mul_add3(array, 3, 1),
    "input": lambda array: graph_of(reading)(array),
    "eager input": through_eager_graph,
    "graph's constant": through_constant,
    "shared": through_shared,
    "rebound": lambda array: setattr(state := ng.Shared(X), "value", array) or through_shared(state),
    "input_callback": through_input_callback,
    "ONNX model": lambda array: reading(
        loaded("(double[5, 19] x) => (double[5, 19] y) { y = Identity(x) }")(x=array)["y"]
    ),
    "loaded graph": lambda array: reloaded(graph_of(reading))(array),
    "loaded trace": lambda array: reloaded(ng.jit(reading).compile(X))(array),
}


@pytest.mark.parametrize("door", DOORS)
def test_an_array_is_read_at_every_door(door, make):
    assert_same(DOORS[door](make()), reading(X))


@pytest.mark.parametrize("door", DOORS)
def test_a_read_only_memory_map_is_read_at_every_door(door, tmp_path):
    assert_same(DOORS[door](mapped(swapped(X), tmp_path / "x", "r")), reading(X))


@pytest.mark.parametrize("door", [door for door in DOORS if door not in ("shared", "loaded trace", "ONNX model")])
def test_a_list_is_converted_where_numpy_would(door):
    if door == "argument":
        assert_same(ng.jit(lambda x: reading(np.asarray(x)))(X[:2, :3].tolist()), reading(X[:2, :3]))
    else:
        assert_same(DOORS[door](X.tolist()), reading(X))


@pytest.mark.parametrize(
    "compiled",
    [
        lambda like: ng.jit(writing),
        lambda like: reloaded(ng.jit(writing).compile(X.copy())),
        lambda like: reloaded(ng.jit(writing).compile(like)),
    ],
    ids=["jit", "saved for a plain array", "saved for its like"],
)
def test_an_argument_is_written_where_it_lies(compiled, make):
    function, ours, theirs = compiled(make()), make(), make()
    for _ in range(2):
        view, want = function(ours), writing(theirs)
        assert memory_of(ours) == memory_of(theirs)
        assert_same(np.asarray(view), np.asarray(want))
        assert np.shares_memory(view, ours)


def test_out_is_written_where_it_lies(make):
    function, out = graph_of(reading), make()
    for x in (X, -X):
        assert function(x, out=out) is out
        assert memory_of(out) == memory_of(make(reading(x)))


@pytest.mark.parametrize("eager", [False, True])
def test_a_shared_array_is_updated_where_it_lies(make, eager):
    graph, state = ng.Graph(eager=eager), make()
    new = ng.ops.add_update(graph.shared(state), X, alpha=2)
    function = graph.compile(new + 1)
    assert_same(new.value + 1 if eager else function(), 2 * X + X + 1)
    assert memory_of(state) == memory_of(make(2 * X + X))
    assert_same(reloaded(function)(), 2 * (2 * X + X) + X + 1)


def test_a_change_to_a_captured_array_is_seen(make):
    table = make()
    add = ng.jit(lambda x: x + table)
    for _ in range(2):
        assert_numbers(add(X), X + table)
        assert_numbers(reloaded(add.compile(X))(X), X + table)
        table += 1


@pytest.mark.parametrize(
    "write",
    [
        ng.jit(writing),
        lambda array: graph_of(reading)(X, out=array),
        lambda array: (graph := ng.Graph()).compile([], effects=[ng.ops.add_update(graph.shared(array), 1)])(),
    ],
    ids=["argument", "out", "shared"],
)
def test_a_read_only_memory_map_is_never_written(write, tmp_path):
    with pytest.raises(ng.ReadOnlyError, match="read-only"):
        write(mapped(X, tmp_path / "x", "r"))
    assert (tmp_path / "x").read_bytes() == b"abc" + X.tobytes()


class Quantity(np.ndarray):
    pass


OTHERS = {
    "MaskedArray.*filled": np.ma.masked_less(X, 0),
    "matrix.*asarray.*@": X.view(np.matrix),
    "DataFrame.*to_numpy": pd.DataFrame(X),
    "Series.*to_numpy": pd.Series(X[0]),
    "Quantity.*asarray": X.view(Quantity),
    "csr_array.*toarray": sparse.csr_array(X),
}


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("message", OTHERS)
def test_what_changes_the_meaning_is_refused_by_name_with_the_way_out(door, message):
    with pytest.raises(ng.UnsupportedError, match=message):
        DOORS[door](OTHERS[message])


@pytest.mark.parametrize(
    "use", [lambda other, x: other * x, lambda other, x: np.add(other, x), lambda other, x: x[other]]
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("message", [message for message in OTHERS if "csr" not in message])
def test_it_is_refused_as_a_left_operand_and_as_an_index(use, message):
    other = OTHERS[message].astype(int)
    with pytest.raises(ng.UnsupportedError, match=type(other).__name__):
        ng.jit(lambda x: use(other, x))(X)


def test_a_captured_array_may_be_indexed_by_a_traced_value(make):
    table, rows = make(), np.array([3, 0])
    for function in (lambda rows: table[rows] * 2, lambda rows: np.asarray(table)[rows] * 2):
        assert_same(ng.jit(function)(rows), X[rows] * 2)


def test_a_structured_array_is_told_to_come_by_its_fields():
    with pytest.raises(ng.DTypeError, match=r"records\['flag'\]"):
        ng.jit(lambda records: records["value"] + 1)(field(X).base)
