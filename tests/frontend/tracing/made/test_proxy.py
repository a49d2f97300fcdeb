"""An array that the function makes is NumPy's own until a traced value is written to it, and a tracer after that."""

import copy
import io
import math
import pickle
import struct

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.graph import nodes_of
from nbgraph.primitives import Constant, Full
from tests.compare import assert_behaves_like, assert_compiles, assert_same, assert_traces, noise, traced

X, TABLE = noise(3, 4), noise(4, seed=1)


def statements(source):
    """A function of `x`, with a new array `a`, whose result is its last statement."""
    *body, result = source.split("; ")
    lines = ["a = np.arange(12.0).reshape(3, 4)", *body, f"return {result}"]
    namespace = {"np": np, "copy": copy, "math": math, "pickle": pickle, "io": io, "TABLE": TABLE}
    exec("def function(x, dt=0.5, n=2):\n    " + "\n    ".join(lines), namespace)
    return namespace["function"]


PLAIN = """
    a[1, 2] = 7; a[0] += 1; a[:, ::2] *= 2; a[a > 20] = 0; a[[0, 2], [1, 1]] = -1; a
    [math.exp(v) for row in a for v in row if v > 3], float(a[1, 1]), list(range(a.astype(int)[0, 3])), 5.0 in a
    repr(a), str(a), f"{a[0, 1, ...]:.2f}", a.tolist(), a.item(3), a.tobytes(), len(a), bool(a[:1, 1])
    a.shape, a.strides, a.ndim, a.size, a.nbytes, a.flags.c_contiguous, isinstance(a, np.ndarray), np.isscalar(a)
    np.linalg.svd(a)[1], np.unique(a // 5), np.fft.fft(a).real, np.polyfit(a[0], a[1], 1), np.histogram(a)[0]
    a @ a.T, a**2, -a, abs(a), 2 / (a + 1), divmod(a, 5), a == 3, a == None, TABLE * a, [1, 2, 3, 4] - a
    a[::-1].sort(0); a.fill(2) if a[0, 0] < 0 else None; np.fill_diagonal(a, 9); np.add.at(a, (0, [1, 1]), 1); a
    np.add(a, 1, out=a) is a, np.asarray(a) is a, a.astype(float, copy=False) is a, a.T.base is None
    a.flat[::5] = -1; a.shape = 4, 3; b = np.arange(4); b.resize(6); a, b
    a.flat[4], list(a.flat), np.sum(a.flat), a.flat == 2, a.T.flat[1:5]
    copy.copy(a), copy.deepcopy([a]), pickle.loads(pickle.dumps(a)), a.view(np.int64), np.ma.array(a).sum()
    TABLE[np.array([3, 0])], TABLE[a[0] > 1], np.array([a, a]), np.block([[a], [a]]), list(reversed(a))
    np.zeros(2, complex), np.array(["a", "b"]), np.ones(2, "float16"), np.zeros(2, ">f8"), np.array([None]).shape
    a[n], a[:n], a.reshape(n, -1), np.roll(a, n), np.zeros((n, n + 1)), np.arange(0, 2, dt), np.eye(n)
    np.concatenate(__import__("collections").deque([a, a])), np.vectorize(math.sqrt)(a), np.nonzero(a)
""".strip().split("\n    ")

WRITES = """
    a[1] = x[0]; a
    row, column = a[1], a.T[2]; a[1:, 1:] = x[:2, :3]; row, column, a
    b = a; a += x; a[0] = 5; b
    b = a[::-1, ::2]; b *= x[:, :2]; a
    b = np.exp(x, out=a); b is a, a
    np.multiply(a, x[0], out=a, where=a > 3); a
    np.add(a, 1, out=a, where=x > 0); a
    x.sum(0, out=a[2]); a
    np.add.at(a, ([0, 0, 2], 1), x[:, 0]); a
    a[x.argmax() % 3] = 0; a
    a[x.argmax(1) % 3, 0] += 1; a
    a[x > 0] = 0; a[a > 8] += x[0, 0]; a
    a.flat[::5] += x[:, 0]; a.flat[n] = dt; a, list(a.flat)
    np.copyto(a, x, where=x > 0); np.put(b := np.zeros(3), [1], x[0, 0]); np.fill_diagonal(c := np.eye(3), dt); a, b, c
    a[0].fill(x[0, 0]); a[1].fill(dt); np.putmask(a, x > 0, 0); a
    mask = np.zeros(4, bool); mask[::3] = True; first = x[:, mask]; mask[1] = True; first, x[:, mask]
    at = np.array([2, 0]); first = x[at]; at[0] = 1; second = x[at]; at[1] = x.argmax() % 3; first, second, x[at]
    a[0, 0] = dt; a[1] *= dt; a[n, n] = n; a
    a[0] = [x[0, 0], dt, 1, 2]; a
    row = a[x.argmax() % 3]; row += 1; a
    row = a[x.argmax() % 3]; before = row * 1; a += 1; before, row * 1
    row = a[x.argmax() % 3]; real = a.__array__(); before = row * 1; real[:] = 3; before, row * 1
    before = x + a; a[0] = 7; between = x + a; a[1] = x[0]; before, between, x + a
    [row.__iadd__(other) for row, other in zip(a, x)]; a
    b = np.zeros((4, 3), "float32", order="F"); b[...] = x.T; b[1] = 2; b, b.ravel("F")
    b = np.zeros(()); b += x.sum(); b[()] *= 2; b
    b = np.zeros((0, 4)); b[:] = x[0]; b
    b = np.lib.stride_tricks.sliding_window_view(a[0], 2); a[0] = x[0]; b
    b = np.concatenate([TABLE, TABLE]); c = np.sqrt(abs(TABLE)); b[:4] = x[0]; c[0] = x[0, 0]; b, c
    b = np.cumsum(a, 0) + 1; b[0] = x[0]; a, b
    b = np.copy(TABLE); b += x[0]; b, TABLE
    np.matrix(a).sum(); a[0] = x[0]; a
    before = x + a; np.take(TABLE, [3, 2, 1, 0], out=a[0]); before, x + a
    a[x.argmax(1) % 3], a[1, x.argmax(1)], int(a[2, 2])
""".strip().split("\n    ")


@pytest.mark.parametrize("source", PLAIN)
def test_plain_work_is_done_by_numpy_and_costs_no_nodes(source):
    function = statements(source)
    trace, got = traced(function, X, 0.5, 2)
    np.testing.assert_equal(got, function(X))
    assert len(trace._notes) == 3


@pytest.mark.parametrize("source", WRITES)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_traced_write_shows_in_every_view(source):
    assert_traces(statements(source), X, 0.5, 2)


@pytest.mark.parametrize(
    "source",
    [
        "row = a[1]; a[1:] = x[:2]; a, row, a.T",
        "a, a[1], a.T, np.zeros((3, 4), order='F'), np.ones((2, 3, 4)).transpose(1, 2, 0).copy('K'), x + a",
        "a[x.argmax() % 3], a",
        "b = np.broadcast_to(a[0], (2, 4)); a[0] = x[0]; b",
    ],
)
def test_results_are_fresh_and_share_memory_as_numpys_do(source):
    function = statements(source)
    compiled = ng.jit(function)
    for x in (X, -X):
        assert_behaves_like(compiled, function, x)
        for result in compiled(x):
            if result.flags.writeable:
                result[...] = np.nan


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("b = a.__array__()[1:]; a[0] = x[0]; b", "plain view of its memory is still alive"),
        ("b = np.lib.stride_tricks.as_strided(a, (2,), (8,)); a += x; b", "plain view of its memory is still alive"),
        ("b = a.view(np.int64); a += x; b", "also viewed as int64"),
        ("a.flags.writeable = False; a += x; a", "read-only"),
        ("b = np.asarray(TABLE); b[0] = x[0, 0]; b", "into a plain array"),
        ("b = np.reshape(TABLE, (2, 2)); b += x[:2, :2]; b", "into a plain array"),
        ("b = np.zeros(4, complex); b[:] = x[0]; b", "plain ndarray"),
        ("a += x; float(a[0, 0])", "needs the contents"),
    ],
)
def test_a_write_that_something_would_miss_is_refused(source, message):
    with pytest.raises(ng.Error, match=message):
        ng.jit(statements(source))(X)
    assert_same(TABLE, noise(4, seed=1))


def test_an_array_that_an_object_lends_is_not_taken_for_a_new_one():
    class Column:
        values = np.zeros(4)

        def __array__(self, dtype=None, copy=None):
            return self.values

    with pytest.raises(ng.UnsupportedError, match="still alive"):
        ng.jit(lambda x: np.asarray(Column()).__iadd__(x))(X[0])


def test_an_array_goes_on_working_after_a_refused_write():
    def function(x):
        a = np.arange(4.0)
        view, real = a[1:], a.__array__()
        with pytest.raises(ng.UnsupportedError):
            a[0] = x[0]
        real[1] = 7
        return x[1:] + view

    assert_same(ng.jit(function)(X[0]), X[0, 1:] + [7, 2, 3])


def sources_of(function):
    trace, result = traced(function, X)
    settled = {node: capture.settle() for node, capture in trace.captures.items()}
    return [settled.get(node, node.operation) for node in nodes_of([result._value]) if not node.inputs]


@pytest.mark.parametrize(
    "maker", ["np.zeros((9, 4))", "np.empty((9, 4))", "np.full((9, 4), -0.0) * 2", "np.ndarray((9, 4))"]
)
@pytest.mark.parametrize("use", ["b + x[0]", "b[1] = x[0]; b"])
def test_one_number_throughout_is_no_stored_constant(maker, use):
    kinds = set(map(type, sources_of(statements(f"b = {maker}; {use}"))))
    assert Full in kinds
    assert Constant not in kinds


def test_a_loop_stores_only_what_it_reads_and_that_once():
    def function(x):
        rows, weights, total = np.empty((50, 4)), np.arange(4.0), x[0]
        for step in range(50):
            rows[step] = weights + step
            total = total * weights + rows[step]
        return total

    assert sum(each.array.size for each in sources_of(function) if type(each) is Constant) == 4 + 50 * 4


def test_scipy_takes_it_for_an_array():
    linalg, special, sparse = (pytest.importorskip(f"scipy.{name}") for name in ("linalg", "special", "sparse"))

    def function(x):
        a = np.eye(4) + np.diag(np.ones(3), 1)
        return x @ linalg.expm(a) + special.gamma(a + 1)[0] + (a @ sparse.csr_array(a))[0] + linalg.solve(a, a[0])

    assert_traces(function, X, exact=False)


def shuffled(x):
    a = np.arange(12.0).reshape(3, 4)
    np.random.default_rng(1).shuffle(a)
    return x + a


def drawn(x):
    a = np.empty(4)
    np.random.default_rng(1).random(out=a)
    return x + a


def unpacked(x):
    a = np.arange(4.0)
    return x + np.array(struct.unpack("4d", a))


@pytest.mark.parametrize("function", [shuffled, drawn, unpacked])
def test_compiled_code_that_needs_a_real_array_gets_one(function):
    assert_compiles(function, X)


def test_a_function_that_needs_both_a_real_array_and_a_stand_in_is_told_so():
    with pytest.raises(ng.UnsupportedError, match="permutation") as caught:
        ng.jit(lambda x: shuffled(np.zeros((3, 4)).__iadd__(x)))(X)
    assert "host_call" in caught.value.__notes__[0]


def test_the_users_own_error_comes_through_from_the_one_run():
    runs = []

    def function(x):
        runs.append(np.zeros(3))
        raise ValueError("mine")

    with pytest.raises(ValueError, match=r"^mine$"):
        ng.jit(function)(X)
    assert len(runs) == 1


def test_a_host_step_gets_the_contents_of_the_moment():
    def function(x):
        a = np.ones(4)
        first = ng.host_call(np.dot, x[:, 0], x, a)
        a += x[0]
        return first, a

    assert_compiles(function, X)


def scanned(write):
    def function(x):
        a, steps = np.arange(4.0), np.array([1, 2])
        view = a[1:]

        def step(total, row):
            before = a * 2
            write(a, row)
            return total + (before * row).sum() * len(range(steps[1])), None

        return ng.scan(step, np.float64(0), x)[0], a, view

    return function


@pytest.mark.parametrize(
    "write",
    [
        lambda a, row: a.__iadd__(row),
        lambda a, row: a.__iadd__(1),
        lambda a, row: a[2:].__setitem__(0, a[2] * 2),
        lambda a, row: np.add.at(a, [0, 0], 1),
        lambda a, row: np.negative(a, out=a),
        lambda a, row: np.zeros(2).__iadd__(a[:2]),
    ],
)
def test_a_body_writes_to_an_outer_array_on_each_turn(write):
    assert_traces(scanned(write), X, exact=False)


def test_a_body_that_changes_an_outer_array_unseen_is_refused():
    with pytest.raises(ng.UnsupportedError, match="body of a loop or a branch changes"):
        traced(scanned(lambda a, row: a.byteswap(True)), X)


@pytest.mark.parametrize("x", [X, -X])
def test_a_branch_writes_only_if_it_is_taken(x):
    def function(x):
        a = np.zeros(3)
        ng.cond(x.sum() > 0, lambda: a.__setitem__(0, 1), lambda: a.__setitem__(1, a[0] + 2))
        return a

    assert_compiles(function, x)
