"""`x[mask]` with a traced mask: lazy where no length is needed, and else specialised on that length."""

import threading

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.tracing import decisions
from nbgraph.frontend.tracing.trace import Trace
from tests.compare import assert_behaves_like, assert_compiles, assert_same, assert_traces, noise, traced
from tests.frontend.numpy_rules.test_indexing import assert_writes, counted


def written(write):
    def function(x):
        y = x.copy("K")
        write(y)
        return y

    return function


def scaled(x):
    x[x > 0] *= 3


def changed_afterwards(x):
    y, mask = x.copy(), x > 0
    chosen = y[mask]
    y[...], mask[0] = 1, False
    chosen += 2
    return chosen


LAZY = [
    lambda x: x[x > 0],
    lambda x: (x[x > 0] * 2 + (x + 1)[x > 0]) / x.max(),
    lambda x: x[x[:, 0] > 0] - x[0],
    lambda x: x[:, x[0] > 0] * x[:, :1],
    lambda x: x[x[:, 0] > 0, 1:].sum(axis=1, keepdims=True) + x[x[:, 0] > 0],
    lambda x: x[:, x[0] > 0].max(axis=0),
    lambda x: np.where(x[x < 1] > 0, 5, x[x < 1]).clip(-1, 3).astype(np.float32).round().copy(),
    lambda x: divmod(x[x > 0], 2),
    lambda x: 2 ** x.astype(int)[x >= 0],
    lambda x: [getattr(x[x < 0], name)() for name in ("sum", "prod", "mean", "min", "max", "any", "all", "var", "std")],
    lambda x: [f(x[x[:, 1] > 0], axis=0, keepdims=True) for f in (np.sum, np.mean, np.min, np.ptp, np.count_nonzero)],
    lambda x: (x[:, x[0] > 0].std(ddof=1), np.var(x[:, x[0] > 0], 1), x[x > 0].sum(dtype=np.float32)),
    lambda x: [f(np.where(x > 1, np.nan, x)[x > 0]) for f in (np.nansum, np.nanmean, np.nanstd)],
    lambda x: (x[x > 99].sum(), x[x > 99].prod(), x[x > 99].all(), x[x > 99]),
    lambda x: (x[x > 0].sum() / x[x > 0].size, x[x[:, 0] > 0].size, x * np.size(x[x > 0])),
    lambda x: (np.nonzero(x > 0), np.where(x[0]), np.flatnonzero(x), x[x.sum() > 0], x[x.sum() <= 0, 1]),
    lambda x: (x[np.where(x > 0)] + x[x > 0], x[:, np.flatnonzero(x[0] > 0)], x[np.nonzero(x[:, 0] > 0)[0], 2]),
    written(lambda x: x.__setitem__(np.where(x < 0), 0)),
    changed_afterwards,
    written(scaled),
    written(lambda x: x.__setitem__(x > 0, x[x > 0] * 2)),
    written(lambda x: x.__setitem__(x > 0, x[::-1][x[::-1] > 0])),
    written(lambda x: x.__setitem__(x > 0, x[x == x.min()])),
    written(lambda x: x.__setitem__(x[:, 0] > 0, x[0])),
    written(lambda x: x.__setitem__((slice(1, 3), x[0] > 0), x[:2, :1])),
    written(lambda x: x.__setitem__((x[:, 0] > 0, 2), x[x[:, 0] > 0].sum(axis=1))),
    written(lambda x: x.__setitem__((x == x.max()) | (x == x.min()), [7, 8])),
]

DECIDED = [
    lambda x: (len(x[x > 0]), x[x > 0].shape, x[x > 0][::2], x[x[:, 0] > 0].T),
    lambda x: x[x > 0] @ x[x > 0],
    lambda x: x[x > 0][:, None] + x[x < 0],
    lambda x: x[x > 0] + x[::-1][x[::-1] > 0],
    lambda x: x[0][:, None] * x[x > 0],
    lambda x: x[x > 0][x[x > 0] > 1].argmax(),
    lambda x: x.sum() if x[x > 0].size > 3 else x,
    lambda x: [x[k] for k in range(x[x[:, 0] > 0, 0].size - 1)],
    lambda x: x[np.nonzero(x[1:] > 0)].sum() + x[x[:, 0] > 0, [1]].sum(),
    lambda x: x[np.nonzero(x[:5] > 0)[::-1]],
    lambda x: x[np.flatnonzero(x[:, 0] > 0) - 1],
    lambda x: (x[: x[:, 0].argmax()], x[x[0].argmin() :: -1]),
    lambda x: np.argwhere(x > 0),
]


def decisions_of(function, x):
    trace = Trace()
    with trace.running():
        function(*trace.stand_ins([x]))
    return len(trace.decisions.made)


@pytest.mark.parametrize("function", LAZY + DECIDED)
def test_a_selection_acts_as_numpys_and_takes_its_length_only_if_it_must(function):
    for x in (noise(7, 5), np.asfortranarray(noise(7, 5, dtype=np.float32)), np.arange(35).reshape(7, 5) * 12 % 35 - 9):
        x[0, 1] = 40
        assert_traces(function, x, exact=False)
        assert bool(decisions_of(function, x)) == (function in DECIDED)


def test_selections_are_returned_at_any_length_by_one_trace():
    def choose(x):
        return np.sqrt(x[x > 0]), x[x[:, 0] > 0], x[:, x[0] > 0], np.nonzero(x > 0), x[x > 0].sum() > 9

    compiled, traces = counted(choose)
    for shift in (0, 1, -1, 9, -9):
        assert_behaves_like(compiled, choose, noise(7, 5) + shift)
    assert len(traces) == 1


def test_masked_assignments_change_the_argument():
    def write(x, y):
        x[x > 1] = np.sqrt(y[x > 1] ** 2)
        x[x < 0] += 1
        y[x[:, 0] > 0] = 0

    assert_writes(write, noise(7, 5), noise(7, 5, seed=1))


def test_selections_work_in_the_body_of_a_loop():
    def relax(x):
        def step(x, limit):
            x = x.copy()
            x[x > limit] -= x[x > limit].mean()
            return x, x[x > 0].size

        return ng.scan(step, x, x[:3] - 1)

    assert_compiles(relax, noise(20), exact=False)


def test_gradients_pass_through_selections_and_not_through_what_they_leave_out():
    def loss(x, w):
        y = x.copy()
        y[x < 0] = w * x[x < 0] ** 2
        return (w * np.log(x[x > 0])).mean() + y.sum() + x[x > 0][::-1][0]

    by_x, by_w = ng.grad(loss, (0, 1))(np.array([-2.0, 1.0, 0.0, 4.0]), np.float64(3))
    assert_same(by_x, np.array([-12, 2.5, 1, 2.375]), exact=False)
    assert_same(by_w, np.log(2) + 4, exact=False)


def test_what_takes_a_certain_length_checks_it_on_each_call():
    def write(x, y):
        x[x > 0] = y

    x = np.array([1.0, -1.0, 2.0, 3.0])
    with pytest.raises(ng.ShapeError, match=r"another number of elements than a value of shape \(2,\)"):
        ng.jit(write)(x, np.zeros(2))
    assert_same(x, np.array([1.0, -1.0, 2.0, 3.0]))
    with pytest.raises(ng.ShapeError, match="min: the mask selects nothing"):
        ng.jit(lambda x: x[x > 9].min())(x)


def test_a_trace_serves_every_call_with_its_lengths():
    def nested(x):
        x -= 1
        positive = x[x > 0][::-1]
        return positive[positive > 2][1:]

    compiled, traces = counted(nested)
    for row in ([2, 4, 5, 0], [0, 2, 2, 7], [9, 0, 8, 2], [0, 0, 0, 0], [2, 6, 2, 0], [2, 4, 5, 0]):
        ours, theirs = np.array(row), np.array(row)
        assert_same(compiled(ours), nested(theirs))
        assert_same(ours, theirs)
    assert len(traces) == 3


def test_a_length_that_the_kernels_find_overrules_the_interpreters(monkeypatch):
    monkeypatch.setattr(decisions.Decisions, "_evaluated", lambda *_: 1)
    assert_compiles(lambda x: x[x > 0][::-1], noise(9))


def test_threads_pick_their_own_lengths():
    compiled, results = ng.jit(lambda x: len(x[x > 0])), {}

    def work(count):
        results[count] = {compiled(count - np.arange(5.0)) for _ in range(50)}

    threads = [threading.Thread(target=work, args=(count,)) for count in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {0: {0}, 1: {1}, 2: {2}}


def test_many_lengths_give_a_warning():
    compiled = ng.jit(lambda x, n: x[:n])
    with pytest.warns(RuntimeWarning, match="16 different lengths that follow from its data"):
        assert [len(compiled(noise(20), np.int64(n))) for n in range(17)] == list(range(17))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: ng.scan(lambda y, _: (y + x[y > 0][0], None), x, length=2), "inside a loop or a branch"),
        (lambda x: len(x[ng.host_call(np.sin, x, x) > 0]), "follows from a host_call"),
    ],
)
def test_a_length_that_cannot_be_decided_is_refused(function, message):
    with pytest.raises(ng.TraceError, match=f"Selecting by a mask .* {message}.*np.where"):
        traced(function, noise(4))


def test_a_frozen_function_decides_no_length():
    with pytest.raises(ng.UnsupportedError, match="record_level=2"):
        ng.jit(lambda x: len(x[x > 0]), record_level=2)(noise(4))


def test_a_bad_index_before_a_length_gives_its_own_error():
    with pytest.raises(ng.IndexingError):
        traced(lambda x, i: x[x > x[i]].reshape(7, 7), noise(4), np.int64(4))
