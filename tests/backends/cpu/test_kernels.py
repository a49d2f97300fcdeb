"""Kernels at the sizes where vectors, tiles, blocks and tasks end. An access outside an argument kills the process."""

import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

import nbgraph as ng
from bench.workloads import WORKLOADS
from nbgraph.backends.cpu import kernels
from nbgraph.backends.cpu.strategy import launch_of
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import object_code
from property_tests import bounded

LENGTHS = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 1025, 70_001]


def fenced(shape, dtype, *, at_end=True, seed=0):
    """Random numbers that touch a page which may not be accessed."""
    values = (np.random.default_rng(seed).standard_normal(shape) * (1 if np.dtype(dtype).kind == "f" else 9)).astype(
        dtype
    )
    inside = values.nbytes + -values.nbytes % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * mmap.PAGESIZE), np.uint8)
    for page in (0, mmap.PAGESIZE + inside):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page), mmap.PAGESIZE, 0) == 0
    array = np.ndarray(shape, dtype, memory, mmap.PAGESIZE + (inside - values.nbytes) * at_end)
    array[...] = values
    return array


def assert_linear(got, function, *arrays):
    bounded.assert_within(got, bounded.linear(function, *map(bounded.exact, arrays)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
@pytest.mark.parametrize("step", [1, -1, 3])
def test_elementwise_kernels_finish_their_tails(dtype, step):
    compiled = ng.jit(lambda x: x * x + x)
    for length in LENGTHS:
        x = fenced((length - 1) * abs(step) + 1, dtype, at_end=step > 0)[::step]
        np.testing.assert_array_equal(compiled(x), x * x + x)


def test_short_rows_finish_their_tails():
    """Their extents are built into the kernel, and may take up to eight of the narrowest vectors."""
    compiled = ng.jit(lambda x: x * x + x)
    for length in (5, 9, 12, 15):
        x = fenced((3, 20), "float64")[:, -length:]
        np.testing.assert_array_equal(compiled(x), x * x + x)


def test_strided_stores_leave_their_neighbours_alone():
    compiled = ng.jit(lambda x: np.stack([x + 1, x * 2, -x], axis=-1))
    for length in LENGTHS:
        x = fenced(length, "float32")
        np.testing.assert_array_equal(compiled(x), np.stack([x + 1, x * 2, -x], axis=-1))


@pytest.mark.parametrize("shape", [(67, 130), (300, 301)])
def test_transposed_operands_are_read_in_tiles(shape):
    a, b = fenced(shape, "float32"), fenced(shape[::-1], "float32", seed=1)
    np.testing.assert_array_equal(ng.jit(lambda a, b: a - b.T)(a, b), a - b.T)


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("shape", [(19, 21), (3, 20_001), (20_001, 5), (700, 300), (37, 1100)])
def test_reductions_take_in_every_element_once(shape, axis):
    x = fenced(shape, "float32")
    total, whole, top, where = ng.jit(lambda x: (x.sum(axis), (x > 0).sum(axis), x.max(axis), x.argmin(axis)))(x)
    assert_linear(total, lambda x: x.sum(axis), x)
    np.testing.assert_array_equal(whole, (x > 0).sum(axis))
    np.testing.assert_array_equal(top, x.max(axis))
    np.testing.assert_array_equal(where, x.argmin(axis))


@pytest.mark.parametrize("length", [40, 30_000])
def test_a_search_finds_the_first_of_equals_and_the_first_nan(length):
    compiled = ng.jit(lambda x: (x.argmax(), x.argmin()))
    places = np.random.default_rng(0).integers(length, size=(20, 3))
    for fill, rare in [(0.0, 1.0), (1.0, np.nan), (-np.inf, -np.inf), (np.inf, 0.0)]:
        for place in places:
            x = np.full(length, fill)
            x[place] = rare
            assert compiled(x) == (x.argmax(), x.argmin())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), [((3_000_000,), 0), ((300_000, 8), 0), ((20, 200_000), 1)])
def test_long_sums_do_not_drift(dtype, shape, axis):
    x = np.full(shape, 0.7, dtype)
    true = np.longdouble(x.flat[0]) * shape[axis]
    error = np.abs(ng.jit(lambda x: x.sum(axis))(x) - true) / true
    assert error.max() <= 4 * np.finfo(dtype).eps


def test_long_sums_keep_infinities():
    x = np.ones((4, 5000))
    x[1, 77], x[2, 4000], x[3, [5, 4500]] = np.inf, -np.inf, [np.inf, -np.inf]
    np.testing.assert_array_equal(ng.jit(lambda x: x.sum(1))(x), [5000, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(9, 10), (33, 100), (16, 9000)])
def test_softmax_is_right_whether_or_not_a_row_fits_on_the_stack(shape, axis):
    x = fenced(shape, "float32")
    wide = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    got = ng.jit(lambda x: ng.ops.softmax(x, axis))(x)
    np.testing.assert_allclose(got, wide / wide.sum(axis, keepdims=True), rtol=16 * np.finfo(np.float32).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("transposed", ["", "a", "b"])
def test_matmul_finishes_its_strips_panels_and_blocks(dtype, transposed):
    compiled = ng.jit(lambda a, b: a @ b)
    for m, k, n in [(19, 33, 35), (200, 900, 41), (36, 40, 64), (401, 35, 130)]:
        a = fenced((k, m), dtype).T if transposed == "a" else fenced((m, k), dtype)
        b = fenced((n, k), dtype, seed=1).T if transposed == "b" else fenced((k, n), dtype, seed=1)
        assert_linear(compiled(a, b), np.matmul, a, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [((3, 1, 9, 7), (2, 7, 6)), ((500, 3, 3), (500, 3, 3)), ((300,), (300, 70)), ((2, 700), (700, 130))],
)
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_batched_tiny_and_skinny_products(left, right, dtype):
    a, b = fenced(left, dtype), fenced(right, dtype, seed=1)
    assert_linear(ng.jit(lambda a, b: a @ b)(a, b), np.matmul, a, b)


def test_results_do_not_depend_on_the_number_of_threads():
    def function(x):
        return x.sum(), np.tanh(x).sum(0), x @ x.T

    x = fenced((600, 500), "float32")
    for one, many in zip(ng.jit(function, threads=1)(x), ng.jit(function, threads=5)(x), strict=True):
        assert one.tobytes() == many.tobytes()


def test_only_fastmath_contracts_a_product_and_a_sum():
    a = np.full(100, 1 + 2.0**-27)
    np.testing.assert_array_equal(ng.jit(lambda a, c: a * a + c)(a, -(a * a)), 0)
    contracted = ng.jit(lambda a, c: a * a + c, fastmath=True)(a, -(a * a))
    np.testing.assert_array_equal(contracted, 2.0**-54 if host_target().has_fma else 0)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("shape", [(3, 515), (4, 514), (5, 1027), (70, 517), (20, 7, 600), (5, 70_001)])
def test_a_stencil_on_long_lines_takes_rows_in_pairs(shape, at_end):
    def stencil(u, scale):
        return (u[..., 2:, 1:-1] + u[..., :-2, 1:-1]) * scale[:, None] - u[..., 1:-1, 2:] + u[..., 1:-1, 1:-1]

    arguments = fenced(shape, "f8", at_end=at_end), fenced(shape[-2] - 2, "f8", at_end=at_end)
    compiled = ng.jit(stencil)
    np.testing.assert_array_equal(compiled(*arguments), stencil(*arguments), strict=True)
    (nest,) = compiled.compile(*arguments).sequence[0].nests
    assert launch_of(nest, [(base, 0) for base in range(16)], host_target()).kernel.is_paired == (shape[-2] > 3)


def test_a_new_length_needs_no_new_kernel():
    compiled = ng.jit(lambda x, y: np.exp(x) * y)
    compiled(np.ones((100, 50)), np.ones(50))
    before = kernels.linked_count()
    compiled(np.ones((777, 123)), np.ones(123))
    assert kernels.linked_count() == before


@pytest.mark.parametrize(
    "target",
    [
        Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl"),
        Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    ],
    ids=["avx512", "neon"],
)
@pytest.mark.parametrize("name", ["softmax", "nbody", "mlp_train_step"])
def test_kernels_compile_for_other_processors(name, target):
    function, make_arguments = WORKLOADS[name]
    nest = ng.jit(function).compile(np, *make_arguments()).sequence[0].nests[0]
    kernel = launch_of(nest, [(0, 0)] * 16, target).kernel
    assert object_code(kernels.source_of(kernel, target, False), target).startswith(b"\x7fELF")


@pytest.mark.skipif(not host_target().is_x86, reason="narrows an x86 processor")
def test_baseline_x86_gives_the_same_answers():
    script = """if True:
        import numpy as np, nbgraph as ng
        from bench.check import wrong_answers
        from bench.workloads import WORKLOADS
        for name in ["softmax", "nbody", "mlp_batch1"]:
            function, make = WORKLOADS[name]
            assert not wrong_answers(function, make(), ng.jit(function)(np, *make())), name
        a = np.arange(37.0 * 21).reshape(37, 21)
        assert (ng.jit(lambda a: np.floor(a @ a.T / 7))(a) == np.floor(a @ a.T / 7)).all()
    """
    environment = {
        **os.environ,
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": "",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
