"""Tier 2: kernels compile for sm_90 with no driver, and their PTX keeps the promises that the simulator cannot show."""

import functools
import re
import shutil
import subprocess
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import nbgraph as ng
from bench.workloads import WORKLOADS
from nbgraph.backends.cuda import toolchain
from nbgraph.backends.cuda.strategy import Gemm, Launch, Target, launches_of
from nbgraph.backends.cuda.strategy.kernel import ProductKernel, TransposeKernel
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives.base import DTYPES
from nbgraph.runtime import cuda as runtime
from tests.backends.cuda.cases import EXACT, PRODUCTS, ROUNDED, single
from tests.backends.cuda.devices import IS_SIMULATED, jit, needs_extra
from tests.loops import test_scalars as scalars

pytestmark = [needs_extra, pytest.mark.skipif(IS_SIMULATED, reason="The simulator compiles nothing")]

H100, TINY = Target((9, 0), 132 * 1024), Target((9, 0), 128)
REDUCED_IN_FLOAT64 = {"sin", "cos", "tan"}  # libdevice scales a huge angle by one float64 product


def planned(function, *arguments, target=H100):
    gpu = SimpleNamespace(target=target)
    with mock.patch.object(runtime, "open_gpu", return_value=gpu), mock.patch.object(runtime, "Replay"):
        return jit(function).compile(*arguments)._latest()[0].program


def launches(function, *arguments, target=H100):
    program = planned(function, *arguments, target=target)
    homes = [(buffer.base, buffer.offset) for buffer in program.buffers]
    nests = [nest for step in program.steps for nest in step.nests]
    return [each for nest in nests for each in launches_of(nest, homes, target, has_blas=True, is_aligned=True)]


@functools.cache
def _ptx(kernel, arguments, fastmath):
    from cuda.pathfinder import find_nvidia_binary_utility

    text = toolchain.ptx(Launch(kernel, (0,) * arguments, 1), H100, fastmath)
    command = [find_nvidia_binary_utility("ptxas") or shutil.which("ptxas"), "-arch=sm_90", "-o", "/dev/null", "-"]
    subprocess.run(command, input=text, text=True, check=True)
    return text


def ptx(function, *arguments, target=H100, fastmath=False):
    """Of all the function's kernels, each of which `ptxas` has accepted."""
    kernels = [each for each in launches(function, *arguments, target=target) if isinstance(each, Launch)]
    return "\n".join(_ptx(each.kernel, len(each.arguments), fastmath) for each in kernels)


def workload(name):
    function, make_arguments = WORKLOADS[name]
    return function, np, *make_arguments()


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workloads_kernels_assemble_and_stay_in_their_precision(name):
    function, *arguments = workload(name)
    text = ptx(function, *arguments)
    assert ".local" not in text
    assert (".f64" in text) == (arguments[1].dtype == np.float64)


@pytest.mark.parametrize("name", [*EXACT, *ROUNDED])
def test_the_simulators_kernels_assemble(name):
    ptx(*{**EXACT, **ROUNDED}[name], target=TINY)


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "?bQfd"], ids=str)
def test_every_scalar_function_and_cast_assembles(dtype):
    rows = [row for row in FUNCTIONS.values() if dtype.kind in row.kinds]
    rows = [row for row in rows if dtype != np.float32 or row.name not in REDUCED_IN_FLOAT64]

    def everything(*columns):
        results = [scalars.apply(row, list(columns)) for row in rows]
        results += [columns[0].astype(other) for other in DTYPES if other != np.float64]
        return sum(result.astype(dtype) for result in results)

    assert (".f64" in ptx(everything, *(np.ones(3, dtype) for _ in range(4)))) == (dtype == np.float64)


def test_only_fastmath_contracts_a_product_and_a_sum():
    exact, fast = (ptx(lambda a, b: a * b + a, single(8), single(8), fastmath=flag) for flag in (False, True))
    assert "mul.rn.f32" in exact and "add.rn.f32" in exact and "fma" not in exact and "fma.rn.f32" in fast


@pytest.mark.parametrize("name", ["gelu", "softmax"])
def test_each_element_is_read_and_written_once_by_wide_accesses(name):
    accesses = re.findall(r"(ld|st)\.global(\.v4)?\.f32", ptx(*workload(name)))
    assert accesses.count(("ld", ".v4")) == accesses.count(("st", ".v4")) == len(accesses) / 2 > 0


def test_nvjitlink_makes_a_cubin():
    assert toolchain.assemble(ptx(*workload("gelu")), H100).startswith(b"\x7fELF")


def test_transposes_and_integer_products_are_tiled():
    x = np.ones((64, 64), np.int32)
    assert [type(each.kernel) for each in launches(lambda x: x + x.T, x)] == [TransposeKernel]
    assert [type(each.kernel) for each in launches(lambda x: x @ x, x)] == [ProductKernel]


def column_major(memory, matrix, rows, columns, gemm):
    """What cuBLAS reads or writes, by its manual."""
    steps = (matrix.leading, 1) if matrix.is_transposed else (1, matrix.leading)
    assert matrix.leading >= (columns if matrix.is_transposed else rows)
    strides = [step * gemm.dtype.itemsize for step in (matrix.spacing, *steps)]
    return ng.Layout((gemm.batch, rows, columns), strides, gemm.dtype, matrix.offset).view(memory[matrix.base])


@pytest.mark.parametrize("name", [name for name in PRODUCTS if name != "an epilogue"])
def test_cublas_is_told_where_the_matrices_lie(name):
    function, *arguments = PRODUCTS[name]
    want = function(*arguments)
    memory = [None, *arguments, np.full_like(want, np.nan)]
    for gemm in launches(function, *arguments):
        assert isinstance(gemm, Gemm)
        a, b = column_major(memory, gemm.a, gemm.m, gemm.k, gemm), column_major(memory, gemm.b, gemm.k, gemm.n, gemm)
        column_major(memory, gemm.c, gemm.m, gemm.n, gemm)[...] = a @ b
    np.testing.assert_array_equal(memory[-1], want)
