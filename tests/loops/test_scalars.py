"""Every row of the table of scalar functions, in a kernel, for every dtype that it takes."""

import functools
import itertools

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives.base import DTYPES
from tests.compare import assert_same

EXACT_BUT_COSTLY = {"floor_divide", "remainder", "fmod"}
COST_OF_A_POLYNOMIAL = 16
CANCELLING = {"logaddexp": np.log(2).item(), "logaddexp2": 1.0}  # terms up to this size cancel near 0, in NumPy too
TIES_OF_ZEROS = {"maximum", "minimum", "fmax", "fmin", "relu", "fuse_add_relu"}


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 1e-5, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 30.7, 1e9, info.max, np.inf]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    near = [0, 1, 2, 3, 7, -1, -2, -7, info.bits - 1, info.bits, info.bits + 1, 2**24 + 1, 2**53 + 1, 2**63 + 2**39 + 1]
    return np.array(
        [n for n in [*near, info.min, info.min + 1, info.max - 1, info.max] if info.min <= n <= info.max], dtype
    )


def operands_for(row, columns):
    return [columns[0] != 0, *columns[1:3]] if row.name == "where" else columns[: row.arity]


def all_pairs(dtype):
    a, b = np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T.copy()
    return [a, b, *(np.random.default_rng(seed).permutation(a) for seed in (0, 1))]


def in_domain(row, columns):
    """Integers have no negative powers, and NumPy leaves their reciprocal of 0 to the processor."""
    a, b, *rest = columns
    if a.dtype.kind == "i" and row.name == "power":
        return [a, np.maximum(b, 0), *rest]
    return [np.where(a == 0, 5, a), b, *rest] if a.dtype.kind != "f" and row.name == "reciprocal" else columns


def apply(row, columns):
    result = ng.ops.elemwise(row.name, *operands_for(row, in_domain(row, columns)))
    assert result.dtype == row.result_dtype(columns[0].dtype)
    return result


def picked(selector, results):
    """All results as the rows of one array, so that they take one kernel between them."""
    return functools.reduce(
        lambda chosen, each: np.where(selector == each[0], each[1], chosen), enumerate(results), False
    )


@functools.cache
def computed(dtype):
    rows = [row for row in FUNCTIONS.values() if dtype.kind in row.kinds]
    groups = [[row for row in rows if row.is_predicate == wanted] for wanted in (False, True)]

    def everything(selector, *columns):
        return [picked(selector, [apply(row, list(columns)) for row in group]) for group in groups]

    selector = np.arange(len(rows), dtype=np.uint8)[:, None]
    shape = (len(rows), len(edges(dtype)) ** 2)
    tables = ng.jit(everything)(selector, *(np.broadcast_to(x, shape).copy() for x in all_pairs(dtype)))
    return {
        row.name: x for group, table in zip(groups, tables, strict=True) for row, x in zip(group, table, strict=False)
    }


def assert_within_ulps(got, true, ulps, *, of_at_least=0.0):
    rounded = true.astype(got.dtype)
    special = ~np.isfinite(rounded) | (true == 0)
    assert_same(got[special], rounded[special])
    got, true, rounded = got[~special], true[~special], np.maximum(np.abs(rounded[~special]), of_at_least)
    assert np.all(np.abs(got - true) <= ulps * np.spacing(np.nextafter(rounded, got.dtype.type(0))))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_row_gives_numpys_answer_on_edge_values(dtype):
    faults = {}
    for name, got in computed(dtype).items():
        row = FUNCTIONS[name]
        operands = operands_for(row, in_domain(row, all_pairs(dtype)))
        try:
            if dtype.kind == "f" and row.cost >= COST_OF_A_POLYNOMIAL and name not in EXACT_BUT_COSTLY:
                if name.startswith("fuse_add_"):
                    operands = [operands[0] + operands[1], -np.zeros_like(got)]
                assert_within_ulps(
                    got,
                    row.reference(*(x.astype(np.longdouble) for x in operands)),
                    4,
                    of_at_least=CANCELLING.get(name, 0.0),
                )
            else:
                unsigned = (lambda x: x + dtype.type(0)) if name in TIES_OF_ZEROS else (lambda x: x)
                assert_same(unsigned(got), unsigned(row.reference(*operands)))
        except AssertionError as error:
            faults[name] = str(error)
    assert not faults


def as_bits(x):
    """Each dtype in a way that loses nothing, so that casts to all of them fit in two arrays."""
    return x.astype(np.float64 if x.dtype.kind == "f" else np.uint64)


@pytest.mark.parametrize("source", DTYPES, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_casts_give_numpys_bits(source):
    groups = [[dtype for dtype in DTYPES if dtype.kind in kinds] for kinds in ("biu", "f")]
    x = edges(source)

    def casts(selector, x):
        return [picked(selector, [as_bits(x.astype(dtype)) for dtype in group]) for group in groups]

    tables = ng.jit(casts)(np.arange(len(DTYPES))[:, None], np.tile(x, (len(DTYPES), 1)))
    for group, table in zip(groups, tables, strict=True):
        for dtype, got in zip(group, table, strict=False):
            is_checked = source.kind == "f" and dtype.kind in "iu"
            defined = (np.trunc(x) >= np.iinfo(dtype).min) & (x < np.iinfo(dtype).max) if is_checked else ...
            assert_same(got[defined], as_bits(x.astype(dtype))[defined], label=f"to {dtype}")


@pytest.mark.parametrize(
    "row", [row for row in FUNCTIONS.values() if isinstance(row.reference, np.ufunc)], ids=lambda row: row.name
)
def test_a_row_takes_every_dtype_that_numpy_has_a_loop_for(row):
    loops = {np.dtype(loop[0]) for loop in row.reference.types} & set(DTYPES)
    refused_by_numpy = {"subtract", "negative"}
    assert {dtype.kind for dtype in loops} <= set(row.kinds) | ({"b"} if row.name in refused_by_numpy else set())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_fastmath_does_not_regroup_the_inside_of_a_function():
    def function(x):
        return np.ldexp(x, 2000), x // 1e-311

    x = np.array([1e-310, 5e-324, 3.0])
    for got, want in zip(ng.jit(function, fastmath=True)(x), function(x), strict=True):
        assert_same(got, want)
