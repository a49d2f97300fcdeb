"""Tiers 1 and 3: kernels give NumPy's answers, in the simulator and on a card alike."""

import numpy as np
import pytest
from hypothesis import assume, given, settings

import nbgraph as ng
from bench.check import wrong_answers
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives.base import DTYPES
from property_tests.programs import programs
from tests.backends.cuda.cases import EXACT, ROUNDED, SMALL_WORKLOADS
from tests.backends.cuda.devices import IS_SIMULATED, jit, needs_device
from tests.compare import assert_behaves_like
from tests.loops import test_scalars as scalars

pytestmark = needs_device

SCALAR_DTYPES = list(map(np.dtype, ["bool", "int8", "float32"])) if IS_SIMULATED else DTYPES
MOST_SIMULATED_ELEMENTS = 3000


@pytest.mark.parametrize("name", SMALL_WORKLOADS)
def test_a_small_workload_is_right(name):
    function, make_arguments = SMALL_WORKLOADS[name]
    arguments = make_arguments()
    assert wrong_answers(function, arguments, jit(function)(np, *arguments)) == []


@pytest.mark.parametrize("name", [*EXACT, *ROUNDED])
def test_a_case_gives_numpys_answer(name):
    function, *arguments = {**EXACT, **ROUNDED}[name]
    assert_behaves_like(jit(function), function, *arguments, exact=name in EXACT)


def test_a_long_sum_is_as_accurate_as_a_pairwise_one():
    x = np.full((1000, 128), 0.1, np.float32)
    np.testing.assert_allclose(jit(lambda x: x.sum(axis=0))(x), x.sum(axis=0, dtype=np.float64), rtol=2 * 2.0**-23)


def one_kernel_a_row(dtype):
    """The CPU's test takes one kernel for all rows, in which each simulated thread would compute them all."""
    rows = [row for row in FUNCTIONS.values() if dtype.kind in row.kinds]
    everything = jit(lambda *columns: {row.name: scalars.apply(row, list(columns)) for row in rows})
    return everything(*scalars.all_pairs(dtype))


@pytest.mark.parametrize("dtype", SCALAR_DTYPES, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_scalar_function_is_held_to_the_cpus_test(dtype, monkeypatch):
    monkeypatch.setattr(scalars, "computed", one_kernel_a_row)
    scalars.test_every_row_gives_numpys_answer_on_edge_values(dtype)


@pytest.mark.parametrize("dtype", SCALAR_DTYPES, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_casts_are_held_to_the_cpus_test(dtype, monkeypatch):
    monkeypatch.setattr(ng, "jit", jit)
    scalars.test_casts_give_numpys_bits(dtype)


@pytest.mark.parametrize("opt_level", [0, 2])
@settings(max_examples=settings().max_examples // (16 if IS_SIMULATED else 4))
@given(program=programs())
def test_random_programs_equal_numpy(opt_level, program):
    assume(not IS_SIMULATED or sum(each.value.size for each in program.expected) <= MOST_SIMULATED_ELEMENTS)
    program.check(jit(lambda *arrays: program(*arrays), opt_level=opt_level)(*program.arguments.values()))
