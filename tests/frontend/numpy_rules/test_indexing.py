"""Each kind of index, compiled: what it gives, what it writes, and how it fails."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.graph import nodes_of
from nbgraph.primitives import Check, Take
from tests.compare import assert_behaves_like, assert_compiles, assert_same, assert_traces, noise, traced

ROWS = np.array([4, 1, 4, -2])


def assert_writes(function, *arguments, exact=True):
    """On copies, which are compared afterwards."""
    ours, theirs = ([x.copy("K") if type(x) is np.ndarray else x for x in arguments] for _ in range(2))
    got, want = ng.jit(function)(*ours), function(*theirs)
    for a, b in zip([got, *ours], [want, *theirs], strict=True):
        assert_same(a, b, exact=exact) if b is not None else None


def counted(function):
    traces = []
    return ng.jit(lambda *arguments: (traces.append(None), function(*arguments))[1]), traces


def checks_in(function, *arguments):
    return sum(isinstance(token.node.operation, Check) for token in traced(function, *arguments)[0].effects)


def test_arrays_mix_with_slices_integers_and_lists():
    def read(x, i):
        return x[i], x[:, i], x[i, 1:, i], x[1, :, i[:, None]], x[..., [0, -1], None], x[True, 0], x[[i[0], 2]]

    assert_compiles(read, np.asfortranarray(noise(5, 6, 7)), ROWS.astype(np.int8))


def test_repeated_indices_are_written_as_numpy_writes_them():
    def write(x, i):
        x[i] *= x[i] + 1
        x[::-1, i] = np.arange(4.0)
        x.T[i, [0, 1, 0, 2]] = [x[0, 0], 2, x[1, 1], 3.5]

    assert_writes(write, noise(5, 6), ROWS)


def test_a_traced_scalar_gives_a_view_that_can_be_written_through():
    def write(x, i, j):
        row, column = x[i], x[::-1, j]
        row[1:] = 0
        column += 1
        x[i, j] = row.sum()
        x[j][i] -= 2
        x[:, i] = column
        return row

    assert_writes(write, noise(5, 6), np.int32(-2), np.uint64(3))
    assert_compiles(lambda x, i: (x[i], x[::-1][:, i], x[i, i], x[i, ...][i, ...]), noise(5, 6), np.int64(2))


def test_adding_to_a_traced_row_writes_it_once():
    def add(x, i):
        x[i] += 1
        return x._cell.version

    assert traced(add, noise(4, 3), np.int64(1))[1] == 1


def test_a_python_int_is_an_index_at_run_time():
    def move(x, i):
        y = x.copy()
        y[i - 1] = x[i]
        return y, x[:, i]

    (compiled, traces), x = counted(move), noise(5, 6)
    for i in (0, 4, -4, 2):
        assert_behaves_like(compiled, move, x, i)
    assert len(traces) == 1
    with pytest.raises(ng.IndexingError, match=r"index 5 .* axis 0 of shape \(5, 6\)"):
        compiled(x, 5)


def test_a_python_int_may_be_out_of_range_in_a_branch_that_is_not_taken():
    assert_compiles(lambda x, i: ng.cond(x[0] > 9, lambda: x[i], lambda: x[0]), noise(3), 7)


def test_an_int_that_the_trace_is_specialised_on_is_a_plain_index():
    _, result = traced(lambda x, n: sum(x[n - 1 - k] for k in range(n - 1)), noise(5), 4)
    assert not any(isinstance(node.operation, Take) for node in nodes_of([result._value]))


@pytest.mark.parametrize("bad", [np.array([0, 6]), np.array([-7], np.int8), np.int64(6), np.uint64(2**64 - 1)])
def test_a_bad_index_raises_even_if_unused_and_writes_nothing(bad):
    def write(x, i):
        x[:, i] = 9

    x = noise(5, 6)
    for function in (write, lambda x, i: (x[:, i], None)[1]):
        with pytest.raises(ng.IndexingError, match=r"axis 1 of shape \(5, 6\).*range\(-6, 6\)"):
            ng.jit(function)(x, bad)
    assert_same(x, noise(5, 6))


def test_plain_indices_and_masks_are_held_by_reference():
    rows, mask, x = np.array([0, 1]), np.array([True, False, False]), noise(3)

    def read(x):
        return x[rows], x[mask]

    compiled = ng.jit(read)
    assert_behaves_like(compiled, read, x)
    rows[0], mask[2] = 2, True
    assert_behaves_like(compiled, read, x)
    rows[0] = 3
    with pytest.raises(ng.IndexingError):
        compiled(x)


@pytest.mark.parametrize(
    ("function", "checks"),
    [
        (lambda x, i: x[i] + (2 * x)[i], 1),
        (lambda x, i: x[i[0] + 1] + x[i[0] + 1], 1),
        (lambda x, i: x[i] + x[1:][i], 2),
        (lambda x, i: x[x.argmax()] + x[i % 5] + x[np.clip(i, -5, 4)], 0),
        (lambda x, i: x[np.argsort(x)[::-1]], 0),
        (lambda x, i: x[1:][np.argsort(x)], 1),
        (lambda x, i: x[1:][x.argmax()], 1),
        (lambda x, i: x[i % 5 + 1], 1),
        (lambda x, i: x[(i % 5 * 100).astype(np.int8) // 100 + 3], 0),
        (lambda x, i: x[(i % 5 + 124).astype(np.int8) - 124], 1),
    ],
)
def test_only_an_index_that_can_be_bad_is_checked_and_only_once(function, checks):
    assert checks_in(function, noise(5), ROWS - 1) == checks


def test_a_check_in_a_branch_does_not_cover_what_follows():
    compiled = ng.jit(lambda x, i: ng.cond(i < 5, lambda: x[i], lambda: x[0]) + x[i])
    with pytest.raises(ng.IndexingError):
        compiled(noise(5), np.int64(5))


@pytest.mark.parametrize("make", [lambda x: x, lambda x: x.T, lambda x: x[::-1, 1:]])
def test_a_slice_whose_ends_move_together_is_a_view_at_any_start(make):
    def slide(x, i):
        y = make(x * 1)
        window = y[:, 2 * i : 2 * (i + 1)]
        before = y[i : i + 3 : 2] + 0
        window += y[i - 1 : i + 1].sum()
        return y, before, window, make(x)[i - 4 : i - 2]

    assert_compiles(slide, noise(6, 7, dtype=int), np.int64(1))
    compiled, traces = counted(lambda x, i: make(x)[i : i + 2] * 2)
    for i in (0, 3, -5):
        assert_same(compiled(noise(6, 7), np.int32(i)), make(noise(6, 7))[i : i + 2] * 2)
    assert len(traces) == 1
    with pytest.raises(ng.IndexingError, match="slice of 2 items"):
        compiled(noise(6, 7), np.int32(-2))


def test_a_loops_counter_indexes_and_slides():
    def smooth(x):
        y = x.copy()

        def step(i, _):
            y[i + 1] = x[i : i + 3].sum(axis=0) + y[i, 0]
            return i + 1, y[i, i % 2]

        return ng.scan(step, 0, length=6)[1], y

    assert_compiles(smooth, noise(8, 2, dtype=int))


@pytest.mark.parametrize("key", [0, slice(None), [0, 1], np.array([True, False, True])])
@pytest.mark.parametrize("number", [-2.7, True, 300, np.nan, np.inf, 2**70])
def test_a_python_number_is_stored_as_numpy_stores_it(key, number):
    def write(x, *given):
        y = x.copy()
        y[key] = given[0] if given else number
        return y

    x = noise(3, dtype=np.int8)
    for given in [(), (number,)][: 1 + (number is not True)]:
        try:
            write(x, *given)
        except (OverflowError, ValueError) as error:
            with pytest.raises(ng.Error) as caught:
                traced(write, x, *given)
            assert isinstance(caught.value, type(error))
        else:
            assert_traces(write, x, *given)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x[[0, 3]], IndexError, "index 3 is out of bounds for axis 0"),
        (lambda x: x[x[0]], IndexError, "must be an integer"),
        (lambda x: x[[0.5]], IndexError, "must be an integer"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, r"\(2,\) and \(3,\) do not broadcast"),
        (lambda x: x[x[0] > 0], IndexError, r"mask of shape \(4,\) does not match shape \(3, 4\)"),
        (lambda x: x[x > 0, 0], IndexError, "too many"),
        (lambda x: x.__setitem__((0, 0), [1.0]), ValueError, "one element cannot take a sequence"),
        (lambda x: x.__setitem__(0, [x[0, 0], [1, 2]]), ValueError, "different lengths"),
        (lambda x: x.__setitem__([0, 1], x), ValueError, r"\(3, 4\) does not broadcast to the shape \(2, 4\)"),
    ],
)
def test_a_bad_key_or_value_is_named(function, error, message):
    with pytest.raises(error, match=message) as caught:
        traced(function, noise(3, 4))
    assert isinstance(caught.value, ng.Error)


def test_vars_of_any_length_take_arrays_and_masks():
    def read(x, i):
        keep = x[:, 0] > 0
        return [
            *(x[i], x[i, i % 3], x[keep], x[x > 0], x[keep, [1]], np.nonzero(x > 0)[1], np.bincount(abs(i))),
            *(np.take(x, i + 9, 0, mode="wrap"), np.take_along_axis(x, x.argmax(1)[:, None], 1)),
        ]

    graph = ng.Graph()
    compiled = graph.compile(read(graph.input("x", (None, 3), "float64"), graph.input("i", (None,), "int64")))
    for x, i in ((noise(5, 3), ROWS), (noise(9, 3, seed=1), ROWS[:1])):
        for got, want in zip(compiled(x, i), read(x, i), strict=True):
            assert_same(got, want)
    with pytest.raises(ng.IndexingError, match="axis 0"):
        compiled(noise(4, 3), ROWS)


def test_a_mask_must_match_a_var_of_any_length():
    graph = ng.Graph()
    compiled = graph.compile(graph.input("x", (None, 2), "float64")[graph.input("keep", (None,), "bool")])
    with pytest.raises(ng.IndexingError, match="does not match"):
        compiled(noise(4, 2), np.ones(3, bool))


def test_a_var_indexes_in_the_body_of_a_graphs_loop():
    def follow(x):
        return ng.scan(lambda i, _: (i + 1, x[i] + x[i : i + 2].sum()), 0, length=4)[1]

    graph, x = ng.Graph(), noise(5, dtype=int)
    assert_same(graph.compile(follow(graph.input("x", (5,), "int64")))(x), follow(x))


@pytest.mark.parametrize("step", [2**63 - 1, -(2**62), 10**30])
def test_a_step_longer_than_any_memory_takes_one_element(step):
    def function(x):
        y = x * 2
        y[::step, :2] = y[1::step, 1:]
        return x[::step], y

    assert_compiles(function, noise(2, 3))
