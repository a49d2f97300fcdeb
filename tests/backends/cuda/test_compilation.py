"""Tier 2: kernels compile for sm_90 with no driver, and their PTX keeps the promises that the simulator cannot show."""

import os
import re
import subprocess
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import nbgraph as ng
from bench.workloads import WORKLOADS
from nbgraph.backends.cache import cached
from nbgraph.backends.cuda import toolchain
from nbgraph.backends.cuda.strategy import Gemm, Launch, Target, launches_of
from nbgraph.backends.cuda.strategy.kernel import ProductKernel, SerialKernel, TransposeKernel
from nbgraph.loops.scalars import FUNCTIONS
from nbgraph.primitives.base import DTYPES
from nbgraph.runtime import cuda as runtime
from tests.backends.cuda.cases import EXACT, PRODUCTS, ROUNDED, single
from tests.backends.cuda.devices import IS_SIMULATED, jit, needs_extra
from tests.backends.cuda.writing import SCATTERS, WRITING, WRITTEN_PRODUCTS, assign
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


def assembled(launch, fastmath):
    from cuda.pathfinder import find_nvidia_binary_utility

    def compile_():
        text = toolchain.ptx(launch, H100, fastmath).encode()
        command = [find_nvidia_binary_utility("ptxas"), "-arch=sm_90", "-o", os.devnull, "-"]
        subprocess.run(command, input=text, check=True)
        return text

    return cached(repr(("ptx", launch.kernel, fastmath, toolchain.numba_cuda_version())), compile_).decode()


def ptx(function, *arguments, target=H100, fastmath=False):
    """Of all the function's kernels, each of which `ptxas` has accepted."""
    kernels = [each for each in launches(function, *arguments, target=target) if isinstance(each, Launch)]
    return "\n".join(assembled(each, fastmath) for each in kernels)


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


def test_the_trigonometric_functions_assemble_in_float32():
    ptx(lambda x: np.sin(x) + np.cos(x) + np.tan(x), single(3))


def test_only_fastmath_contracts_a_product_and_a_sum():
    exact, fast = (ptx(lambda a, b: a * b + a, single(8), single(8), fastmath=flag) for flag in (False, True))
    assert "mul.rn.f32" in exact and "add.rn.f32" in exact and "fma" not in exact and "fma.rn.f32" in fast


@pytest.mark.parametrize("name", ["gelu", "softmax"])
def test_each_element_is_read_and_written_once_by_wide_accesses(name):
    accesses = re.findall(r"(ld|st)\.global(\.v4)?\.f32", ptx(*workload(name)))
    assert accesses.count(("ld", ".v4")) == accesses.count(("st", ".v4")) == len(accesses) / 2 > 0


def test_nvjitlink_makes_a_cubin():
    assert toolchain.assemble(ptx(*workload("gelu")), H100).startswith(b"\x7fELF")


def test_a_missing_compiler_is_named():
    from nbgraph.backends.cuda.numba_cuda import ptx_of

    with mock.patch("numba.cuda.cudadrv.nvvm.is_available", return_value=False):
        with pytest.raises(ng.DeviceError, match="NVVM"):
            ptx_of("def kernel(table): pass", 32, H100.compute_capability)


def test_transposes_and_integer_products_are_tiled():
    x = np.ones((64, 64), np.int32)
    assert [type(each.kernel) for each in launches(lambda x: x + x.T, x)] == [TransposeKernel]
    assert [type(each.kernel) for each in launches(lambda x: x @ x, x)] == [ProductKernel]


@pytest.mark.parametrize("name", PRODUCTS)
def test_cublas_takes_a_product_in_any_layout(name):
    assert isinstance(launches(*PRODUCTS[name])[0], Gemm)


@pytest.mark.parametrize("name", WRITTEN_PRODUCTS)
def test_cublas_takes_a_product_that_is_written_in_place(name):
    assert Gemm in map(type, launches(*WRITTEN_PRODUCTS[name]))


@pytest.mark.parametrize(
    "name",
    ["rows past the last, in place", "picks at right angles", "bytes, which have no atomics", "chunks and a tail"],
)
def test_kernels_that_index_or_write_assemble_with_coherent_loads(name):
    assert ".nc" not in ptx(*WRITING[name], target=TINY)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("many indices, of which the last wins", "red.global.max.u32"),
        ("many floats added", "red.global.add.f32"),
        ("many integers subtracted", "red.global.add.u64"),
        ("the least of signed integers", "red.global.min.s32"),
        ("the greatest of unsigned integers", "red.global.max.u64"),
        ("the greatest of floats", "atom.global.cas.b64"),
        ("bits flipped", "red.global.xor.b64"),
    ],
)
def test_an_atomic_has_the_type_of_its_array(name, instruction):
    assert instruction in ptx(*SCATTERS[name], target=TINY)


def test_no_thread_takes_many_of_a_million_turns():
    x, at = np.zeros(1 << 20), np.zeros(1 << 20, np.int64)
    found = launches(np.cumsum, x) + launches(assign, x.copy(), at, x) + launches(assign, x > 0, at, x > 0)
    found += launches(lambda x, at: np.add.at(x, at, 1), x, at)
    serial = [each for each in found if isinstance(each.kernel, SerialKernel)]
    assert max(each.arguments[each.kernel.turns.count.position] for each in serial) <= 32
