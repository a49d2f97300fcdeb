"""Every real-valued ufunc of NumPy with its methods, and those of SciPy."""

import contextlib
import itertools
import subprocess
import sys

import mpmath
import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.numpy_rules.composite_ufuncs import SPECIAL
from tests.compare import LYING, assert_same_trees, assert_traces, axis_order, interpreted, leaves, noise, traced
from tests.loops.test_scalars import assert_within_ulps, edges

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UFUNCS = sorted({x for x in vars(np).values() if isinstance(x, np.ufunc)} - {np.isnat}, key=lambda x: x.__name__)
BINARY = [ufunc for ufunc in UFUNCS if (ufunc.nin, ufunc.nout, ufunc.signature) == (2, 1, None)]
DTYPES = list(map(np.dtype, ["bool", "uint8", "int32", "float32", "float64"]))


def assert_agrees_or_both_refuse(function, *arguments):
    """Returns whether there was an answer. NumPy computes in float16 for some narrow integers, which is refused."""
    try:
        want = function(*arguments)
    except (TypeError, ValueError):
        want = None
    if want is None or any(x.dtype == np.float16 for x in leaves(want)):
        with pytest.raises(ng.Error):
            interpreted(function, *arguments)
        return False
    assert_same_trees(interpreted(function, *arguments), want, exact=False)
    return True


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_takes_the_dtypes_that_it_takes_in_numpy(ufunc):
    def answers(dtype):
        first = noise(3, 3, dtype=dtype) if ufunc.signature else edges(dtype)[:, None]
        second = abs(noise(3, 3, dtype=dtype, seed=1)) if ufunc.signature or dtype.kind != "f" else edges(dtype)
        return assert_agrees_or_both_refuse(ufunc, *[first, second if ufunc.signature else second.ravel()][: ufunc.nin])

    assert sum(map(answers, DTYPES[2:] if ufunc is np.signbit else DTYPES))  # its float16 shows in no result


@pytest.mark.parametrize("ufunc", sorted(set(BINARY) - {np.ldexp}, key=str), ids=lambda ufunc: ufunc.__name__)
def test_a_binary_ufunc_reduces_and_accumulates(ufunc):
    def methods(x):
        return ufunc.reduce(x), ufunc.reduce(x.T, 1, keepdims=True, initial=1), ufunc.accumulate(x)

    assert sum(assert_agrees_or_both_refuse(methods, abs(noise(3, 2, dtype=dtype))) for dtype in DTYPES)


TRUE = {
    "logit": (lambda p: mpmath.log(p / (1 - p)), np.linspace(0.001, 0.999, 200)),
    "ndtr": (mpmath.ncdf, np.linspace(-12, 6, 200)),
    "log_expit": (lambda x: -mpmath.log1p(mpmath.exp(-x)), np.linspace(-60, 60, 200)),
}


@pytest.mark.parametrize("name", SPECIAL)
@pytest.mark.parametrize("dtype", DTYPES[2:], ids=str)
def test_a_special_function_agrees_with_scipys(name, dtype):
    ufunc = getattr(pytest.importorskip("scipy.special"), name)
    x = np.array([-2, -1, 0, 1, 3, *([-0.0, 0.3, 0.5, 0.7, np.inf, -np.inf, np.nan] * (dtype.kind == "f"))], dtype)
    assert_traces(ufunc, *[x, x[:, None]][: ufunc.nin], exact=False)


@pytest.mark.parametrize("dtype", DTYPES[3:], ids=str)
def test_the_composed_special_functions_are_accurate_in_kernels(dtype):
    special = pytest.importorskip("scipy.special")
    points = {name: x.astype(dtype) for name, (_, x) in TRUE.items()}
    results = ng.jit(lambda given: {name: getattr(special, name)(x) for name, x in given.items()})(points)
    with mpmath.workdps(40):
        for name, (function, _) in TRUE.items():
            true = np.array([str(function(mpmath.mpf(x))) for x in points[name].tolist()], np.longdouble)
            assert_within_ulps(results[name], true, 4)


@pytest.mark.parametrize("name", [*(x.__name__ for x in UFUNCS if not x.signature), *SPECIAL, "clip", "isclose"])
def test_a_function_of_several_steps_has_the_axis_order_of_one_loop(name):
    function = getattr(np, name, None) or getattr(pytest.importorskip("scipy.special"), name)
    count, compared = {"clip": 3, "isclose": 2}.get(name) or function.nin, 0
    for dtypes, makers in itertools.product(["ddd", "lll", "lLl"], itertools.product(LYING, repeat=count)):
        operands = [make(dtype) for make, dtype in zip(makers, dtypes, strict=False)]
        with contextlib.suppress(TypeError):
            want, (_, got) = function(*operands), traced(function, *operands)
            assert list(map(axis_order, leaves(got))) == list(map(axis_order, leaves(want)))
            compared += 1
    assert compared


def test_another_ufunc_of_scipy_is_named():
    gamma = pytest.importorskip("scipy.special").gamma
    with pytest.raises(ng.UnsupportedError, match=r"ufunc gamma.*host_call"):
        interpreted(gamma, noise(3))


def test_tracing_a_composite_ufunc_does_not_import_scipy():
    script = "import sys, numpy, nbgraph; numpy.modf(nbgraph.Graph().input('x', 3, 'f8')); exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
