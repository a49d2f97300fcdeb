"""NEP 50: arrays and NumPy's scalars promote by dtype, and Python's numbers by kind alone."""

import itertools
import operator

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.frontend.numpy_rules.ufunc_protocol import UFUNCS
from nbgraph.primitives.base import DTYPES
from tests.compare import assert_behaves_like, assert_compiles, assert_same, assert_traces, interpreted

NUMBERS = [True, 3, -1, 300, 2**63, 0.1, 1e300]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


def assert_same_outcome(function, *arguments):
    """Where NumPy would compute in float16, which is unsupported, a refusal is right too."""
    try:
        with np.errstate(all="ignore"):
            want = function(*arguments)
    except (TypeError, ValueError, OverflowError) as error:
        builtin = next(kind for kind in (TypeError, ValueError, OverflowError) if isinstance(error, kind))
        with pytest.raises(builtin) as caught:
            interpreted(function, *arguments)
        assert isinstance(caught.value, ng.Error)
        return
    try:
        assert_same(interpreted(function, *arguments), want, exact=False, label=repr(arguments))
    except ng.DTypeError as error:
        assert "dtype float16" in str(error)
        assert want.dtype == np.float16 or function is np.signbit


@pytest.mark.parametrize("ufunc", sorted(UFUNCS, key=str), ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_promotes_arrays_as_in_numpy(ufunc):
    for dtypes in itertools.product(DTYPES, repeat=ufunc.nin):
        assert_same_outcome(ufunc, *(np.array([1, 2, 5]).astype(dtype) for dtype in dtypes))


@pytest.mark.parametrize("apply", [operator.add, operator.truediv, operator.mod, operator.and_, np.maximum])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_python_numbers_are_weak_as_arguments_and_as_literals(apply, dtype):
    x = np.array([1, 2, 5]).astype(dtype)
    for number in NUMBERS:
        assert_same_outcome(apply, x, number)
        assert_same_outcome(lambda x, number=number: apply(number, x), x)


@pytest.mark.parametrize("scalar", [np.float64(0.1), np.int16(300), np.True_, np.array(0.1)], ids=repr)
def test_numpy_scalars_are_strong(scalar):
    for dtype in DTYPES:
        x = np.array([1, 2, 5]).astype(dtype)
        assert_traces(lambda x, given: (x * given, scalar * x), x, scalar)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_a_comparison_takes_an_integer_beyond_the_dtypes_range(dtype):
    x = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    for compare, number in itertools.product(COMPARISONS, [-1, 300, 2**63, -(2**70), 2**70]):
        assert_traces(lambda x, n, compare=compare: (compare(x, n), compare(n, x)), x, number)


def test_signed_and_unsigned_integers_compare_exactly():
    signed = np.array([-(2**63), -1, 0, 2**53, 2**53 + 1, 2**63 - 1])[:, None]
    unsigned = np.array([0, 2**53, 2**53 + 1, 2**63, 2**64 - 1], np.uint64)
    assert_traces(lambda a, b: [(compare(a, b), compare(b, a)) for compare in COMPARISONS], signed, unsigned)
    assert_compiles(operator.lt, signed, unsigned)


def test_each_calls_number_is_checked_against_the_dtype():
    add, x = ng.jit(lambda x, n: x + n), np.arange(3, dtype=np.uint8)
    assert_same(add(x, 255), x + 255)
    for number in (256, -1, 2**64):
        with pytest.raises(ng.RangeError, match=f"{number} is out of bounds for uint8"):
            add(x, number)
    assert_same(add(x, 7), x + 7)


def test_a_trace_for_a_number_in_range_does_not_serve_one_beyond_it():
    compiled, x = ng.jit(operator.lt), np.array([0, 44, 255], np.uint8)
    for number in (44, 300, -1, 45):
        assert_behaves_like(compiled, operator.lt, x, number)


@pytest.mark.parametrize(("dtype", "number"), [("uint64", 2**64 - 1), ("float64", 2**70 + 1), ("float32", -(10**30))])
def test_an_integer_beyond_int64_reaches_the_kernel(dtype, number):
    compiled = ng.jit(operator.add)
    for each in (1, number):
        assert_behaves_like(compiled, operator.add, np.arange(3).astype(dtype), each)
