"""Products at the sizes where strips, panels, blocks and tasks end. Small whole numbers make every sum exact."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cpu import kernels
from nbgraph.backends.cpu.strategy import ThinKernel, launch_of, prepacking
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import object_code
from tests.backends.cpu.test_kernels import fenced

OTHER_TARGETS = [
    Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl"),
    Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
]


def whole(shape, dtype="float32", *, transposed=False, seed=0):
    array = fenced(shape[::-1] if transposed else shape, dtype, seed=seed)
    array[...] = np.random.default_rng(seed).integers(-8, 9, array.shape)
    return array.T if transposed else array


def kernel_of(function, *arguments, target=None):
    steps = ng.jit(function).compile(*arguments).sequence
    return launch_of(next(step for step in steps if step.nests).nests[0], [(0, 0)] * 16, target or host_target()).kernel


def product(a, b):
    return a @ b


def layer(a, b, c):
    return np.maximum(a @ b, c)


def gram(x, c):
    c -= x.T @ x


@pytest.mark.parametrize(
    ("dtype", "transposed", "threads"),
    [("f4", "", 1), ("f4", "ab", 3), ("f8", "a", 1), ("f8", "b", 3), ("i4", "b", 1), ("u8", "a", 3)],
)
def test_every_element_gets_each_block_once_and_then_its_epilogue(dtype, transposed, threads):
    compiled = ng.jit(layer, threads=threads)
    ends = [(m, 1 + 4 * m, 103 + m) for m in range(48, 57)]
    large = [(109, 257, 601), (1100, 515, 270), (2000, 35, 140)] if dtype.startswith("f") else [(109, 257, 301)]
    for m, k, n in [*ends, (37, 40, 320), *large]:
        a, b = (
            whole((m, k), dtype, transposed="a" in transposed),
            whole((k, n), dtype, transposed="b" in transposed, seed=1),
        )
        c = whole((m, n), dtype, seed=2)
        np.testing.assert_array_equal(compiled(a, b, c), layer(a, b, c))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("dtype", "transposed"), [("f4", False), ("f8", True)])
def test_a_matrix_times_its_transpose_is_mirrored_before_the_epilogue(dtype, transposed, threads):
    compiled = ng.jit(gram, threads=threads)
    for k, n in [(70, 131), (600, 147), (300, 700)]:
        x, c = whole((k, n), dtype, transposed=transposed), whole((n, n), dtype, seed=1)
        assert kernel_of(gram, x, c).is_symmetric
        expected = c - x.T @ x
        compiled(x, c)
        np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(("dtype", "k", "n"), [("f4", 5, 6), ("f8", 16, 7), ("f4", 7, 21), ("f8", 40, 131)])
def test_an_epilogue_in_place_changes_each_element_once(dtype, k, n):
    def function(a, b, c):
        c += a @ b

    a, b, c = whole((3, 203, k), dtype), whole((3, k, n), dtype, seed=1), whole((3, 203, n), dtype, seed=2)
    expected = c + a @ b
    ng.jit(function, threads=3)(a, b, c)
    np.testing.assert_array_equal(c, expected)


def residual(x, a, b, w):
    return np.maximum(a @ b + x @ w, 0) @ w


@pytest.mark.parametrize(("k", "n"), [(20, 64), (300, 77), (9, 131)])
def test_an_epilogue_overwrites_an_operand_that_nothing_else_needs(k, n):
    x, a, b, w = (np.sign(whole(shape, seed=len(shape) + k)) for shape in [(50, n), (50, k), (k, n), (n, n)])
    compiled = ng.jit(residual, threads=3)
    np.testing.assert_array_equal(compiled(x, a, b, w), residual(x, a, b, w))
    assert compiled.compile(x, a, b, w).plan.arena_bytes < 2 * x.nbytes


def test_an_epilogue_does_not_overwrite_its_own_factor():
    x, w = whole((200, 200)), np.sign(whole((200, 200), seed=1))

    def twice(x, w):
        y = x @ w
        return (y @ w + y) @ np.sign(w.T[::-1])

    np.testing.assert_array_equal(ng.jit(twice)(x, w), twice(x, w))


def test_a_small_result_of_a_long_depth_is_summed_in_chunks():
    x, c = whole((9001, 37)), whole((37, 37), seed=1)
    expected, compiled = c - x.T @ x, ng.jit(gram, threads=3)
    compiled(x, c)
    np.testing.assert_array_equal(c, expected)
    assert len(compiled.compile(x, c).sequence[0].nests) == 3


@pytest.mark.parametrize("vectors", [(), (2,), (9,)])
def test_one_step_more_than_whole_chunks(vectors):
    a, b = whole((*vectors, 9217)), whole((9217, 14), seed=1)
    np.testing.assert_array_equal(ng.jit(product)(a, b), a @ b)


@pytest.mark.parametrize("function", [lambda x: x[1:].T @ x[:-1], lambda x: x.T @ x[:, :-1], lambda x: x @ x])
def test_other_views_of_one_matrix_are_not_mirrored(function):
    x = whole((140, 140))
    np.testing.assert_array_equal(ng.jit(function)(x), function(x))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("dtype", "vectors"), [("f4", ()), ("f8", ()), ("f4", (3,)), ("f8", (4,))])
def test_a_matrix_times_a_few_vectors(dtype, vectors, transposed, threads):
    compiled = ng.jit(layer, threads=threads)
    for k, n in [(131, 133), (256, 4200), (511, 160), (4300, 41) if transposed else (135, 2049)]:
        a, b = whole((*vectors, k), dtype), whole((k, n), dtype, transposed=transposed, seed=1)
        c = whole((*vectors, n), dtype, seed=2)
        assert isinstance(kernel_of(layer, a, b, c), ThinKernel)
        np.testing.assert_array_equal(compiled(a, b, c), layer(a, b, c))


@pytest.mark.parametrize(
    ("left", "right"), [((2, 3, 1, 140), (3, 140, 150)), ((7, 30, 140), (7, 140, 1)), ((1100,), (1100, 300))]
)
def test_thin_products_in_batches_and_in_chunks(left, right):
    a, b = whole(left), whole(right, seed=1)
    assert isinstance(kernel_of(product, a, b), ThinKernel)
    np.testing.assert_array_equal(ng.jit(product, threads=3)(a, b), a @ b)


def test_rounding_does_not_depend_on_how_tasks_are_cut():
    def function(x, y, v):
        return x @ y, x.T @ x, v @ x, y @ v[:333]

    arguments = fenced((401, 700), "f4"), fenced((700, 333), "f4", seed=1), fenced(401, "f4", seed=2)
    for one, many in zip(ng.jit(function, threads=1)(*arguments), ng.jit(function, threads=7)(*arguments), strict=True):
        assert one.tobytes() == many.tobytes()


@pytest.mark.parametrize("target", OTHER_TARGETS, ids=["avx512", "neon"])
def test_products_compile_for_other_processors(target):
    x, v = whole((200, 200)), whole((200,))
    for a, b in (x.T, x.T), (x, v), (v, x):
        kernel = kernel_of(product, a, b, target=target)
        for part in [kernel] if isinstance(kernel, ThinKernel) else [kernel, kernel.strips]:
            assert object_code(kernels.source_of(part, target, False), target).startswith(b"\x7fELF")


def test_the_tiles_of_wider_registers_give_the_same_answers(monkeypatch):
    wide = dataclasses.replace(host_target(), features=host_target().features + ",")  # another key in the caches
    vars(wide).update(vector_bytes=64, vector_registers=32)
    monkeypatch.setattr(kernels, "host_target", lambda: wide)
    for m, n, transposed in [(61, 140, True), (43, 144, False), (20, 250, False), (1, 270, False), (4, 270, True)]:
        a, b = whole((m, 263), transposed=transposed and m > 4), whole((263, n), transposed=transposed, seed=1)
        np.testing.assert_array_equal(ng.jit(product)(a, b), a @ b)


def test_products_share_their_innermost_kernel():
    a, b, c = whole((70, 100)), whole((100, 128), transposed=True), whole((70, 128))
    assert kernel_of(layer, a, b, c).strips == kernel_of(product, c, whole((128, 256))).strips


@pytest.mark.parametrize(
    ("dtype", "transposed", "threads"), [("f4", False, 1), ("f4", True, 3), ("f8", False, 3), ("i4", True, 1)]
)
def test_a_constant_factor_comes_packed(dtype, transposed, threads):
    for batch, m, k, n in [
        ((), 5, 7, 9),
        ((), 17, 300, 103),
        ((), 211, 515, 96),
        ((3,), 50, 129, 70),
        ((), 9, 9001, 9),
    ]:
        a, c = whole((*batch, m, k), dtype), whole((m, n), dtype, seed=2)
        b = ng.constant(whole((*batch, k, n + 3), dtype, transposed=transposed, seed=1))[..., ::-1, 2:-1]
        compiled = ng.jit(lambda a, c, b=b: layer(a, b, c), threads=threads)
        np.testing.assert_array_equal(compiled(a, c), layer(a, b, c))
        assert any(np.shares_memory(panels.source, b) for panels in prepacking._in_use.values())


def test_all_shapes_share_the_panels_of_a_constant_until_the_last_is_dropped():
    b = ng.constant(fenced((300, 200), "f4"))
    compiled = ng.jit(lambda a: a @ b)
    for a in (fenced((m, 300), "f4", seed=m) for m in (8, 33, 150)):
        assert compiled(a).tobytes() == ng.jit(product)(a, b).tobytes()
    (panels,) = (weakref.ref(x) for x in prepacking._in_use.values() if np.shares_memory(x.source, b))
    del compiled
    gc.collect()
    assert panels() is None


def test_a_factor_that_may_change_is_packed_on_each_call():
    a, b = whole((20, 30)), whole((30, 40), seed=1)
    compiled = ng.jit(lambda a: a @ b)
    compiled(a)
    b += 1
    np.testing.assert_array_equal(compiled(a), a @ b)


@pytest.mark.parametrize("shape", [(7, 7), (2, 13, 5), (30, 3), (3, 30)])
def test_strips_run_on_from_one_line_of_rows_to_the_next(shape):
    a, b = whole((*shape[:-1], shape[-1] + 2, 300))[..., 1:-1, :], whole((300, 37), seed=1)
    assert kernel_of(product, a, b).row_line
    np.testing.assert_array_equal(ng.jit(product, threads=3)(a, b), a @ b)
