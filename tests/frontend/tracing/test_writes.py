"""What a caller can rely on when a compiled function writes: to its memory, its cost, and its refusals."""

import copy
import itertools
import sys

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.plugins import BinaryIODump, Profiler, RangeChecker, TextIODump, read_dump
from tests.compare import assert_same, assert_writes_like, noise

LARGE = 300, 400
ROWS = np.array([7, 3, 7, -1])


def by_elements(x, rows):
    for at in range(1, 20):
        x[at, at] = x[at - 1, at - 1] * 0.5 + x[at, 0]


def by_rows(x, rows):
    for at in range(1, 20):
        x[at] += x[at - 1]
        x.T[at, ::-1] *= 2


def by_indices(x, rows):
    for at in range(5):
        x[rows] += 1
        x[rows[at % 4]] -= x[at]
        np.add.at(x, (rows, at), 1)


def by_a_scan(x, rows):
    def step(total, row):
        x[row] += x[row - 1]
        return total + x[row, 0], None

    x[0, 0] = ng.scan(step, 0.0, rows)[0]


def by_a_carry(x, rows):
    def turn(carry):
        carry[0][carry[1], :5] *= 2
        return carry[0], carry[1] + 1

    ng.while_loop(lambda carry: carry[1] < rows[0], turn, (x, rows[1]))


def by_a_branch(x, rows):
    def change(row):
        row += 1

    ng.cond(rows[0] > 0, change, lambda row: None, x[5])


updates = pytest.mark.parametrize("update", [by_elements, by_rows, by_indices, by_a_scan, by_a_carry, by_a_branch])


def nests_over(steps, size):
    """How many loops of these steps are at least so long."""
    own = sum(np.prod(nest.extents) >= size for step in steps for nest in step.nests)
    return own + sum(nests_over(body, size) for step in steps for body in step.bodies)


@updates
@pytest.mark.parametrize("part", [np.s_[...], np.s_[::-2, 1::3]], ids=["whole", "strided"])
def test_small_updates_never_copy_an_argument(update, part):
    compiled, x = ng.jit(update), noise(*LARGE)[part]
    assert_writes_like(compiled, update, lambda: [noise(*LARGE)[part], ROWS])
    executable = compiled.compile(x, ROWS)
    assert executable.plan.arena_bytes < x.nbytes // 8
    assert not nests_over(executable.sequence, x.size // 8)


@updates
@pytest.mark.parametrize("is_returned", [False, True])
def test_small_updates_never_copy_a_temporary(update, is_returned):
    def function(x, rows):
        update(new := x * 2, rows)
        return new if is_returned else new.max()

    compiled, x = ng.jit(function), noise(*LARGE)
    assert_writes_like(compiled, function, lambda: [x.copy(), ROWS])
    executable = compiled.compile(x, ROWS)
    assert executable.plan.arena_bytes < x.nbytes * (1 / 8 if is_returned else 9 / 8)
    assert nests_over(executable.sequence, x.size // 8) == (1 if is_returned else 2)


def exchange(a, b):
    a += 1
    b[1:] = a[:-1] * 2
    return a.max() - b


def neighbours():
    buffer = noise(12)
    return buffer[:8], buffer[3:11]


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_read_only_argument_is_refused_before_anything_changes(is_warm):
    compiled, a, b = ng.jit(exchange), noise(8), noise(8, seed=1)
    if is_warm:
        compiled(a.copy(), b.copy())
    b.flags.writeable = False
    with pytest.raises(ng.errors.ReadOnlyError, match=r"argument number 2.*read-only"):
        compiled(a, b)
    assert_same(a, noise(8))
    assert_writes_like(compiled, exchange, lambda: [noise(8), noise(8, seed=1)])


def test_a_read_only_view_of_a_written_argument_sees_the_write():
    def function(seen, written):
        written *= 2
        return seen + 0

    def make():
        seen, written = neighbours()
        seen.flags.writeable = False
        return seen, written

    assert_writes_like(ng.jit(function), function, make)


def test_a_broadcast_cannot_be_written_to():
    with pytest.raises(ng.errors.ReadOnlyError, match="is read-only"):
        ng.jit(lambda x: np.broadcast_to(x, (2, 3)).__setitem__(0, 1))(noise(3))


def test_arguments_that_share_bytes_as_different_dtypes_are_refused():
    x = noise(8)
    with pytest.raises(ng.UnsupportedError, match="not whole elements of one dtype"):
        ng.jit(exchange)(x, x.view(np.int64))
    assert_same(x, noise(8))


def test_an_argument_that_comes_to_be_a_captured_array_is_refused():
    table = noise(8)
    compiled = ng.jit(lambda x: exchange(x, x * table))
    compiled(noise(8))
    with pytest.raises(ng.UnsupportedError, match="through a global or a closure"):
        compiled(table)
    assert_same(table, noise(8))


def test_the_rows_of_a_packed_record_are_written_between_its_other_fields():
    ours, theirs = (np.ones(8, [("tag", "uint8"), ("row", "float64", 3)]) for _ in range(2))
    assert_same(ng.jit(exchange)(ours["row"], noise(8, 3)), exchange(theirs["row"], noise(8, 3)))
    assert ours.tobytes() == theirs.tobytes()


@pytest.mark.parametrize(
    "write",
    [
        lambda x, at: x.__setitem__(at, 1),
        lambda x, at: x.__setitem__(at[1], 1),
        lambda x, at: x[at[1]].__imul__(0),
        lambda x, at: x.__setitem__(0, x[at[1]]),
        lambda x, at: np.add.at(x, at, 1),
        lambda x, at: ng.scan(lambda _, row: (x.__setitem__(row, 1), None), None, at[1:]),
    ],
)
def test_an_index_out_of_range_leaves_all_memory_alone(write):
    def function(x, at):
        write(x, at)
        x += 1

    compiled, buffer = ng.jit(function), noise(12, 4)
    for bad in (4, -5, 2**40, -(2**63)):
        with pytest.raises(IndexError, match="out of bounds for axis 0"):
            compiled(buffer[4:8], np.array([0, bad, 1]))
        assert_same(buffer, noise(12, 4))
    assert_writes_like(compiled, function, lambda: [noise(12, 4)[4:8], np.array([0, -4, 1])])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (exchange, (noise(8), noise(8))),
        (exchange, neighbours()),
        (by_indices, (noise(9, 9), ROWS)),
        (lambda a, b: np.add(a, b, out=b), neighbours()),
        (lambda a, b: (b, exchange(a, b), a, b), neighbours()),
    ],
)
def test_a_warm_call_that_writes_runs_no_python(function, arguments):
    compiled, calls = ng.jit(function), []
    assert_writes_like(compiled, function, lambda: copy.deepcopy(arguments))
    compiled(*arguments)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        compiled(*arguments)
    finally:
        sys.setprofile(None)
    assert not calls


@pytest.mark.parametrize("options", [{"record_level": 0}, {"record_level": 2}, {"check_first_run": True}], ids=str)
@pytest.mark.parametrize(
    ("function", "make"),
    [
        (exchange, neighbours),
        (exchange, lambda: neighbours()[::-1]),
        (by_indices, lambda: [noise(9, 18)[::-1, ::2], ROWS]),
        (by_a_scan, lambda: [noise(9, 9), ROWS]),
    ],
)
def test_every_way_of_running_writes_alike(function, make, options):
    compiled = ng.jit(function, **options)
    for _ in range(2):
        assert_writes_like(compiled, function, make)


def test_a_frozen_function_refuses_arguments_that_come_to_overlap():
    compiled, (a, b) = ng.jit(exchange, record_level=2), neighbours()
    compiled(noise(8), noise(8))
    with pytest.raises(ng.Error, match="overlap"):
        compiled(a, b)
    assert_same(a.base, noise(12))


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize(("function", "make"), [(exchange, neighbours), (by_a_scan, lambda: [noise(9, 9), ROWS])])
def test_plugins_watch_a_function_that_writes(tmp_path, function, make, opt_level):
    plugins = [TextIODump(tmp_path / "text"), BinaryIODump(tmp_path / "binary"), Profiler(), RangeChecker()]
    assert_writes_like(ng.jit(function, opt_level=opt_level, plugins=plugins), function, make)
    assert (tmp_path / "text").read_text() and list(read_dump(tmp_path / "binary"))


def test_the_range_checker_names_the_write_that_made_a_nan():
    def function(x):
        x[0] += 1
        x[2::2] = np.sqrt(x[2::2])

    compiled = ng.jit(function, plugins=[RangeChecker()])
    compiled(np.array([1, np.nan, 4, np.nan, 9, np.nan, 16])[::2])
    with pytest.raises(ng.CheckError, match="nan") as caught:
        compiled(np.array([1.0, 1, -4, 1]))
    assert "np.sqrt" in str(caught.value)


def in_an_overwritten_array(x):
    new = x * 2
    new[...] = x
    new[1:] = 9
    return new.sum()


def in_a_carry(x):
    return ng.scan(lambda carry, _: (carry * 2, None), x, length=3)[0].max()


def in_a_scalar(x):
    new = x[-1].reshape(1)
    new[x[:1].argmax(keepdims=True)] = 9
    return new[0]


def in_a_body(x):
    return ng.scan(lambda total, _: (total + in_a_carry(x), x.__setitem__(0, 1)), x[0] * 0, length=2)[0]


copies = pytest.mark.parametrize("change_a_copy", [in_an_overwritten_array, in_a_carry, in_a_scalar, in_a_body])


@copies
@pytest.mark.parametrize("parts", [np.s_[:4, 2:], np.s_[2:, :4], np.s_[3:5, :]], ids=str)
def test_a_copy_of_an_argument_is_not_changed_in_the_memory_that_it_shares_with_a_written_one(change_a_copy, parts):
    def function(read, written):
        written[0] = 5
        return change_a_copy(read)

    def make():
        buffer = np.arange(8.0)
        return [buffer[part] for part in parts[::-1]]

    assert_writes_like(ng.jit(function), function, make)


@copies
def test_after_an_error_an_argument_holds_nothing_that_was_written_to_a_copy(change_a_copy):
    def function(x, at):
        x[0] = 1
        x[at + (change_a_copy(x) > 0)] = 2

    with pytest.raises(IndexError):
        ng.jit(function)(x := np.ones(8), np.int64(8))
    assert_same(x, np.ones(8))


def test_a_loop_stores_nothing_between_the_elements_of_its_arguments():
    """Another thread may be at work there."""

    def function(dense, sparse):
        ng.scan(lambda _, __: (dense.__setitem__(np.s_[1:], dense[:-1] * 2), None), None, length=2)

    buffer = noise(6000)
    (loop,) = (step for step in ng.jit(function).compile(buffer[:5000], buffer[::2]).sequence if step.bodies)
    ends = [
        place.layout.span().high for step in loop.bodies[0] for place in step.changes if place.buffer.home == "input"
    ]
    assert max(ends) == buffer[:5000].nbytes


@pytest.mark.parametrize("width", [1, 3])
def test_columns_that_do_not_meet_share_their_traces(width):
    traces = []

    def rotate(p, q):
        traces.append(type(p) is not np.ndarray)
        p[...], q[...] = p + q, q - 2 * p

    compiled = ng.jit(rotate)
    for i, j in itertools.product(range(10 - width), repeat=2):
        ours, theirs = noise(5, 9), noise(5, 9)
        for function, x in ((compiled, ours), (rotate, theirs)):
            function(x[:, i : i + width], x[:, j : j + width])
        assert_same(ours, theirs)
    assert sum(traces) == 2 + 2 * width - 1  # on either side, and at each distance at which they share a column


def test_many_ways_to_overlap_are_warned_of():
    compiled, buffer = ng.jit(exchange), np.zeros(40)
    with pytest.warns(RuntimeWarning, match="16 different ways in which an argument that it writes to overlaps"):
        for start in range(17):
            compiled(buffer[:20], buffer[start : start + 20])
