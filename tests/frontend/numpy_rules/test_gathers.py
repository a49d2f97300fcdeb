"""The functions that read, write and count at indices."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.numpy_rules.ufunc_protocol import UFUNCS
from tests.compare import assert_compiles, assert_same, assert_traces, noise
from tests.frontend.numpy_rules.test_indexing import assert_writes, counted

INDICES = np.array([[3, 0, -1], [3, 3, 1]])

READS = [
    lambda x, i: (x.take(i), np.take(x, i, 1), x.take([0, 2], axis=0), x.take(2, 1), x.take(i[0, 0]), x.take(i > 0)),
    lambda x, i: (x.take(i * 9, mode="wrap"), x.take(i * 2, 0, mode="clip"), x.take([], 1), x[0, 0].take([0])),
    lambda x, i: (np.take_along_axis(x[:2], i, 1), np.take_along_axis(x[:1], i, -1), np.take_along_axis(x, i[0], None)),
    lambda x, i: (np.choose(i % 3, [x[0, :3], 2, x[:2, :1]]), (i * 3).choose(x[:, :3], mode="wrap")),
    lambda x, i: (np.choose(i, [1, 2], mode="clip"), np.choose(x > 0, [x, -x]), np.choose(i[0, 1], [x[0, 0]])),
    lambda x, i: (x[np.ix_(i[0], [1, 2])], x[np.ix_(x[:, 0] > 0, i[1])]),
    lambda x, i: (np.unravel_index(abs(i) * 5, (2, 3, 4)), np.unravel_index(x.argmax(), x.shape, "F")),
    lambda x, i: (np.ravel_multi_index(i, (3, 4), ("wrap", "clip"), "F"), np.ravel_multi_index((i % 2, 1), (2, 2))),
    lambda x, i: (x.flat[3], x.flat[i], x.flat[i[0, 2]], x.flat[2::3], x.flat[...], x.flat[x.ravel() > 0], [*x.flat]),
    lambda x, i: (np.compress(i[0], x, 1), x.compress([True, False, True], 0), np.compress(i.ravel() == 3, x[0])),
    lambda x, i: (np.extract(x > 0, x), np.extract(i, x), np.argwhere(i), np.argwhere(i[0, 0]), x.nonzero()),
    lambda x, i: (np.bincount(abs(i[0])), np.bincount(i[1], x[0, :3], 7), np.bincount(i[0] > 0), np.bincount(i[0, :0])),
]

HISTOGRAMS = [
    lambda x, i: (np.histogram(x), np.histogram(i, 3), np.histogram(x[0, :1], 2), np.histogram(x[:0], 2)),
    lambda x, i: (np.histogram(x, 4, (-1, 1), True), np.histogram(x, 3, (x.min(), 2), weights=x)),
    lambda x, i: (np.histogram(i, [0, 1, 3]), np.histogram(x, np.sort(x[0]), weights=x), np.histogram_bin_edges(x, 3)),
    lambda x, i: (np.repeat(x[:3], abs(i[0]), 0), np.repeat(x, i[0, 0], 1), np.repeat(x[0, :3], i[1])),
]


def flat_writes(x, i):
    x.flat[i] = [1, 2, 3, 4]
    x.flat[7] = 5
    x.flat[i[0, 2]] = x[0, 0]
    x.flat[8::5] = x[1, :2]
    x.flat[x.ravel() < -1] = [6, 7]
    x.flat[:] += 1
    x[2:].flat = x[0, :3]


WRITES = [
    flat_writes,
    lambda x, i: (x.put(i, [1, 2]), np.put(x, i * 9, x[3], "wrap"), np.put(x, 77, 3, "clip"), np.put(x, i, [])),
    lambda x, i: (np.put_along_axis(x[:2], i, x[2, :3], 1), np.put_along_axis(x[:, 1:4], i[:1], 8, 0)),
    lambda x, i: (np.put_along_axis(y := x.copy(), i[1], x[0, :3], None), np.copyto(x, y)),
    lambda x, i: (np.putmask(x, x > 0, x[0, :3]), np.putmask(x, x.ravel() < 0, 2), np.place(x, x == 2, [5, 6, 7])),
    lambda x, i: (np.copyto(x, x[::-1], where=x > 0), np.copyto(x[:2, :3], i), np.copyto(x[3], 2.5, "unsafe")),
    lambda x, i: (np.fill_diagonal(x, [1, 2, 3]), np.fill_diagonal(x.T[:, :2], x[3, 0], wrap=True)),
    lambda x, i: (np.add.at(x, i, 1), np.multiply.at(x, (..., i), x[0, :3]), np.maximum.at(x, (i, i), 0.3)),
    lambda x, i: (
        np.add.at(x, i[1], 0.1),
        np.negative.at(x, (0, i)),
        np.subtract.at(x, 1, x[0]),
        np.less.at(x, [2], 0),
    ),
]


def arrays():
    return noise(4, 5), np.asfortranarray(noise(4, 5, dtype=np.float32)), noise(4, 10, dtype=np.int16)[::-1, ::2]


@pytest.mark.parametrize("function", READS + HISTOGRAMS)
def test_a_read_gives_what_numpy_gives(function):
    for x in arrays():
        assert_traces(function, x, INDICES, exact=function in READS)


@pytest.mark.parametrize("function", [READS[0], READS[2], READS[9], READS[11], HISTOGRAMS[1], HISTOGRAMS[3]])
def test_a_compiled_read_has_numpys_axis_order(function):
    assert_compiles(function, np.asfortranarray(noise(4, 5)), INDICES, exact=function in READS)


@pytest.mark.parametrize("function", WRITES)
def test_a_write_changes_what_numpy_changes(function):
    def on_a_copy(x, i):
        function(y := x.copy("K"), i)
        return y

    for x in arrays():
        assert_traces(on_a_copy, x, INDICES)


@pytest.mark.parametrize("function", [WRITES[0], WRITES[4], WRITES[8]])
def test_a_compiled_write_changes_the_argument(function):
    assert_writes(lambda x, i: (function(x, i), None)[1], np.asfortranarray(noise(4, 5, dtype=np.float32)), INDICES)


@pytest.mark.parametrize("ufunc", sorted((u for u in UFUNCS if u.nout == 1), key=str), ids=lambda u: u.__name__)
def test_every_ufunc_applies_once_for_each_index(ufunc):
    def apply(x, i, *others):
        ufunc.at(y := x.copy(), i, *others)
        return y

    for own, other in ((np.float64, np.float64), (np.float32, np.int64), (np.int32, np.int32), (np.int16, np.int64)):
        arguments = noise(4, dtype=own), INDICES, *[abs(noise(2, 3, dtype=other)) % 4 + 1][: ufunc.nin - 1]
        try:
            with np.errstate(all="ignore"):
                apply(*arguments)
        except TypeError:
            continue
        assert_traces(apply, *arguments, exact=False)


def test_bincount_needs_no_new_trace_while_its_length_stays():
    compiled, traces = counted(lambda i: np.bincount(i, minlength=4))
    for row in ([0, 1], [3, 3], [5, 0], [2, 2]):
        assert_same(compiled(np.array(row)), np.bincount(row, minlength=4))
    assert len(traces) == 2


def test_in_a_loop_bincount_has_its_minlength():
    def count(rows):
        return ng.scan(lambda total, row: (total + np.bincount(row, minlength=4), None), rows[0] * 0, rows)[0]

    assert_compiles(count, np.array([[0, 1, 1, 3], [3, 3, 2, 0]]))
    with pytest.raises(ng.ShapeError, match="below minlength=4"):
        ng.jit(count)(np.array([[0, 1, 1, 3], [3, 4, 2, 0]]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x.take(i + 17),
        lambda x, i: x.take(x),
        lambda x, i: x[:0].take(i, mode="wrap"),
        lambda x, i: x.take(i, mode="fold"),
        lambda x, i: np.take_along_axis(x, i, 1),
        lambda x, i: np.take_along_axis(x, i[0], 1),
        lambda x, i: np.choose(i, [1, 2, 3, 4]),
        lambda x, i: np.unravel_index(i, (2, 2)),
        lambda x, i: np.ravel_multi_index(i, (4, 4)),
        lambda x, i: np.bincount(i[0]),
        lambda x, i: np.bincount(x[0]),
        lambda x, i: np.bincount(i[1], x[0]),
        lambda x, i: np.repeat(x[0, :3], i[0]),
        lambda x, i: np.compress(i.ravel(), x[0]),
        lambda x, i: np.nonzero(x[0, 0]),
        lambda x, i: np.histogram(x + np.inf),
        lambda x, i: np.histogram(x, i[0]),
        lambda x, i: np.histogram2d(x[0], x[1, :4]),
        lambda x, i: np.histogram2d(x, x),
        lambda x, i: np.histogram2d(x[0], x[1], [3]),
        lambda x, i: np.histogram2d(x[0], x[1], (2, 0)),
        lambda x, i: np.histogram2d(x[0], x[1], i[0]),
        lambda x, i: np.histogram2d(x[0], x[1], 2, [(0, 1), (1, 0)]),
        lambda x, i: np.histogram2d(x[0], x[1], 2, [(0, 1)]),
        lambda x, i: np.histogram2d(x[0], x[1] + np.nan),
        lambda x, i: np.histogram2d(x[0], x[1], weights=x[2, :1]),
        lambda x, i: np.copyto(i, x[0, 0]),
        lambda x, i: np.copyto(i, 2.5),
        lambda x, i: np.putmask(i, i > 0, x),
        lambda x, i: np.place(x, x > 0, []),
        lambda x, i: np.put(x, i + 17, 0),
        lambda x, i: np.fill_diagonal(x[0], 0),
        lambda x, i: np.add.at(x, i + 1, 1),
        lambda x, i: np.power.at(i, 0 * i, i[0]),
    ],
)
def test_bad_input_raises_the_kind_of_error_that_numpy_raises(function):
    with pytest.raises((IndexError, TypeError, ValueError)) as wanted:
        function(noise(4, 5), INDICES.copy())
    with pytest.raises(ng.Error) as caught:
        ng.jit(function)(noise(4, 5), INDICES.copy())
    assert isinstance(caught.value, wanted.type)


def test_a_graph_counts_any_number_of_points_if_each_has_both_coordinates():
    graph, (x, y) = ng.Graph(), noise(2, 50)
    counts = graph.compile(np.histogram2d(*(graph.input(name, (None,), "float64") for name in "xy"), 3)[0])
    for count in (50, 0):
        assert_same(counts(x[:count], y[:count]), np.histogram2d(x[:count], y[:count], 3)[0])
    with pytest.raises(ng.ShapeError, match="rows of one length"):
        counts(x, y[:1])
