"""NumPy's creators, on plain arguments and on traced ones."""

import math

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.tracing.made.creators import CREATORS
from tests.compare import assert_behaves_like, assert_compiles, assert_traces, axis_order, noise, traced

OPERANDS = {"x": noise(3, 4), "f": noise(4, dtype="float32"), "i": noise(4, dtype="int8"), "dt": 0.3, "n": 3}
TABLE = noise(2, 2)


def cases(text):
    return [case.strip() for case in text.replace("\n", ";").split(";") if case.strip()]


def function_of(expression):
    return eval(f"lambda {', '.join(OPERANDS)}: {expression}", {"np": np, "TABLE": TABLE})


PLAIN = cases("""
    np.zeros(n); np.ones((2, n), "f4"); np.empty(2) * 0 > 1; np.full(2, 7); np.arange(1, n); np.linspace(0, n, 4)
    np.eye(n); np.identity(2); np.array([[n, 2]]); np.asarray([1.0]); np.asanyarray((1, 2))
    np.ascontiguousarray(TABLE.T); np.asfortranarray(TABLE); np.copy(TABLE); np.zeros_like(TABLE); np.ones_like([1])
    np.empty_like(TABLE) * 0 > 1; np.full_like(TABLE, 2); np.logspace(0, 1, 3); np.geomspace(1, 8, 4); np.tri(2)
    np.diag([1, 2]); np.diagflat([1, 2]); np.vander([1, 2]); np.tile(TABLE, 2); np.repeat(TABLE, 2)
    np.meshgrid([1, 2], [3])[1]; np.indices((2, n)); np.fromfunction(lambda a, b: a + b, (2, 2))
    np.fromiter(range(n), float); np.mgrid[:n, 0:1:3j]; np.ogrid[:n]; np.r_[1, 2:5]; np.c_[[1, 2], [3, 4]]
    np.take(TABLE, [1]); np.hanning(4); np.hamming(4); np.bartlett(4); np.blackman(4); np.kaiser(4, 1)
    np.float32([1, 2]); np.diag_indices(n)[0]; np.mask_indices(n, np.triu)[0].copy(); np.tril_indices(n)[1]
    np.triu_indices(n, 1)[0]
""")

TRACED = cases("""
    np.array(x); np.array(x.T); np.array(x.T, order="C"); np.array(x, "f4", order="F", ndmin=3); np.array(x[0, 0])
    np.asarray(x[0, 0]); np.asarray(i, float); np.ascontiguousarray(x.T); np.asfortranarray(x); np.asanyarray(x[::2])
    np.ascontiguousarray(x[0, 0]); np.array(x.T, order="A"); np.array(dt); np.array([dt, 0]); np.array([n, dt], "f4")
    np.array([f[0], -dt * f[1]]); np.array([f[0], 1.0]); np.array([i[0], 1]); np.array([i[0], f[0], True])
    np.array([f]); np.array([[x[0, 0], 0], (dt, n)]); np.array([x.T, x.T]); np.array([f, [1, 2, 3, 4], np.ones(4)])
    np.array([x[:0]]); np.array([x[0, 0] * 9, 2.7], int); np.array([i[0] > 0, True]); np.array([f, f], order="F")
    np.array([i, range(4)]); np.copy([f[0], 1]); x + [f[0], 1, dt, n]; f * [dt]; np.sum([f[0], f[1]])
    np.max([f, i], axis=0); np.abs([f[0], -1]); np.concatenate([f, [f[0]]]); np.stack([[f[0], 1], [dt, 2]])
    np.ndim([f, f]); np.shape([f[0]]); np.where(f > 0, [dt], 0); np.isscalar(f[0]); np.isscalar(f); np.isscalar(dt)
    np.ndim(dt); np.maximum(TABLE, [f[0], 0]); np.full(3, f[0]); np.full((n, 4), f, order="F"); np.full(n, dt)
    np.full(2, dt, "f4"); np.full((), i[0]); np.full(2, n); np.full((2, 2), [f[0], dt]); np.full(2, x[0, 0] * 9, int)
    np.full_like(TABLE, f[0]); np.full_like(np.arange(2), dt); np.zeros_like(x.T, shape=(2, 5))
    np.ones_like(x.T, shape=n); np.full_like(x, dt, shape=(2, 3), order="F")
    np.zeros_like(x.T, order="A", shape=(2, 3, 4)); np.zeros_like([f[0], 1]); np.empty_like(i, shape=(2,)) * 0
    np.linspace(0, dt, 7); np.linspace(f[0], f[1], 9); np.linspace(f[0], 1, n, endpoint=False); np.linspace(i[0], i[1])
    np.linspace(x, f, 5, axis=-1); np.linspace(dt, f, 1); np.linspace(dt, 1, 0)
    np.linspace(f[0], x[0, 0], 4, retstep=True); np.linspace(-9, dt, 7, dtype=int); np.linspace(0, dt * 1e-322, 99)
    np.linspace(x.T, 1, 3); np.linspace([0, dt], 1, 3); np.linspace(f[0], np.inf, 3)
    np.linspace(dt, n, 1, retstep=True); np.linspace(np.float32(1), dt, 4); np.float32(x); np.float32(x[0, 0])
    np.int64(f[0] * 9); np.float64(f); np.bool_(i); np.float32(dt); np.int8(n) * i; np.float32([dt, f[0]])
    np.fromiter((v * 2 for v in f), float); np.fromiter(iter(i), "i4", 2); np.polyval([f[0], 1], dt)
    np.roll(x, i[0]); np.roll(x.T, i[:2], (1, 0)); np.roll(x, (1, i[3].item()), 1); np.roll(TABLE, i[1], 0)
    np.roll(x[:0], i[0], 0); np.roll(x, (i[0] * 0 - 3).astype("u1"), 1); np.roll(np.arange(300), i[0])
    TABLE.clip(f[0], 9); TABLE.clip(-dt, dt); np.float32(2).clip(0, f); TABLE.clip(f[0], 1, out=x[:2, :2] * 1)
    np.r_[f[0], f, 1.5]; np.r_[0:2, i]; np.c_[f, x.T]; np.c_[f[0], 2]
""")


@pytest.mark.parametrize("expression", PLAIN)
def test_a_traced_value_can_be_written_to_what_a_creator_makes(expression):
    def function(*operands):
        array = make(*operands)
        array[(0,) * array.ndim] = operands[0][0, 0]
        return array

    make = function_of(expression)
    assert_traces(function, *OPERANDS.values())


@pytest.mark.parametrize("name", CREATORS)
def test_every_creator_has_a_case(name):
    assert any(case.startswith((f"np.{name}(", f"np.{name}[")) for case in PLAIN)


@pytest.mark.parametrize("expression", TRACED)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_traced_arguments_give_numpys_bits_and_axis_order(expression):
    function = function_of(expression)
    assert_traces(function, *OPERANDS.values())
    if isinstance(want := function(*OPERANDS.values()), np.ndarray):
        assert axis_order(traced(function, *OPERANDS.values())[1]) == axis_order(want)


@pytest.mark.parametrize(
    "expression", cases("np.logspace(f[0], dt, 5); np.logspace(0, 2, 4, base=abs(x[0, 0])); np.linalg.norm([f[0], dt])")
)
def test_traced_arguments_give_numpys_values(expression):
    assert_traces(function_of(expression), *OPERANDS.values(), exact=False)


def test_a_conversion_copies_where_numpys_does():
    def function(x):
        kept = np.asarray(x), np.array(x, copy=None, ndmin=3), np.asfortranarray(x.T), np.array(x, copy=False)
        return *kept, np.array(x), np.asarray(x, order="F"), np.ascontiguousarray(x[:, ::2]), np.array([x])

    assert_compiles(function, OPERANDS["x"])


def test_a_python_float_stays_a_run_time_value():
    traces = []

    def function(y, dt):
        traces.append(None)
        filled = np.zeros(2)
        filled[0] = dt
        return np.array([y[1], -dt * y[0]]), np.full(2, dt), np.linspace(0, dt, 5), np.float32(dt) * y, filled

    compiled = ng.jit(function)
    for dt in (0.1, 0.25, -3.0):
        assert_behaves_like(compiled, function, noise(2), dt)
    assert len(traces) == 3 + 1


def test_a_size_may_follow_from_the_data():
    def function(x):
        count = (x > 0).sum()
        return np.ones((count, 2)), np.arange(count) * x[0], np.zeros(x[x > 0].shape), np.full(count, x[0])

    compiled = ng.jit(function)
    for x in (noise(5), -noise(5)):
        assert_behaves_like(compiled, function, x)


@pytest.mark.parametrize("use", [lambda a: sum(math.sin(t) for t in a if t > 1.5), lambda a: np.exp(1j * a).real.sum()])
def test_it_is_pinned_if_the_arrays_contents_are_needed(use):
    def function(x, end):
        return x * use(np.linspace(0, end, 4) + np.ones(4) * end)

    compiled = ng.jit(function)
    for end in (1.0, 2.0):
        assert_behaves_like(compiled, function, noise(2), end)


@pytest.mark.parametrize(
    ("expression", "builtin", "message"),
    [
        ("np.array([f, f[0]])", ValueError, "same length"),
        ("np.array([i[0], 300], 'int8')", OverflowError, "out of bounds for int8"),
        ("np.array([f[0], None])", TypeError, "object"),
        ("np.array(x, complex)", TypeError, "complex128"),
        ("np.array(x, 'f4', copy=False)", ValueError, "copy=None"),
        ("np.zeros(i)", TypeError, "Pass a size in as a Python int"),
        ("np.arange(f[0])", TypeError, "scale or shift"),
        ("np.full(3, f)", ValueError, "does not broadcast"),
        ("np.linspace(f[0], 1, -1)", ValueError, "negative"),
        ("np.dtype('f4').type(x)", TypeError, r"\.astype"),
        ("np.dtype('f8').type(x[0, 0])", TypeError, r"\.astype"),
        ("np.float16(x)", TypeError, "float16"),
    ],
)
def test_what_does_not_fit_is_refused(expression, builtin, message):
    with pytest.raises(ng.Error, match=message) as caught:
        ng.jit(function_of(expression))(*OPERANDS.values())
    assert isinstance(caught.value, builtin)
