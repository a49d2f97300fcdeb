"""Lanes on interleaved, transposed, short and narrow data. An access outside an argument kills the process."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cpu import kernels
from nbgraph.backends.cpu.native import aligned_bytes
from nbgraph.backends.cpu.strategy import launch_of
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import object_code
from tests.backends.cpu.test_kernels import assert_linear, fenced
from tests.compare import assert_behaves_like, assert_compiles, assert_writes_like, noise

LENGTHS = [3, 33, 64, 77, 50_001]
AVX512 = Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl")
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon")


def kernel_of(function, *arguments, target=None):
    nest = ng.jit(function).compile(*arguments).sequence[0].nests[0]
    return launch_of(nest, [(base, 0) for base in range(16)], target or host_target()).kernel


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("dtype", "period", "channels"),
    [
        ("uint8", 3, [0, 1, 2]),
        ("bool", 4, [1, 2]),
        ("int16", 5, [0, 3]),
        ("float32", 2, [0]),
        ("float32", 3, [0, 1]),
        ("float32", 7, range(7)),
        ("float64", 3, [0, 1, 2]),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_interleaved_loads_stop_at_the_last_element_that_is_needed(dtype, period, channels, step):
    def function(flat):
        return sum(flat[channel::period][::step] * (channel + 2) for channel in channels)

    compiled = ng.jit(function)
    for length in LENGTHS:
        for at_end in (False, True):
            flat = fenced((length - 1) * period + max(channels) + 1, dtype, at_end=at_end)
            assert_behaves_like(compiled, function, flat)


@pytest.mark.parametrize(("dtype", "columns"), [("uint8", 3), ("float32", 3), ("float32", 4), ("float64", 3)])
@pytest.mark.parametrize("gap", [0, 1])
def test_interleaved_stores_change_each_element_once_and_no_gap(dtype, columns, gap):
    def function(table, factors):
        table[:, :columns] *= factors

    compiled, factors = ng.jit(function), np.arange(2, columns + 2, dtype=dtype)
    for length in LENGTHS:
        shape = length, columns + gap
        assert_writes_like(compiled, function, lambda shape=shape: (noise(*shape, dtype=dtype), factors))


@pytest.mark.parametrize("step", [1, -1, 5])
def test_a_last_vector_that_backs_up_does_not_redo_a_write(step):
    def function(x):
        x[::step] += 1

    compiled = ng.jit(function, threads=3)
    for length in [*range(40, 57), *range(131_070, 400_000, 65_537)]:
        assert_writes_like(compiled, function, lambda length=length: (np.arange(length * abs(step), dtype="int32"),))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64"])
def test_transposed_operands_are_turned_round_on_the_stack(dtype):
    def function(a, b, c):
        return np.where(a > 0, b.T, c.T) * a

    compiled = ng.jit(function)
    for shape in [(65, 257), (70, 287), (79, 530), (129, 100)]:
        arguments = fenced(shape, "float32"), fenced(shape[::-1], dtype, seed=1), fenced(shape[::-1], "int8", seed=2)
        np.testing.assert_array_equal(compiled(*arguments), function(*arguments))


def test_a_transposed_copy_of_bytes_is_staged():
    x = fenced((300, 131), "uint8")
    assert kernel_of(lambda x: x.T.copy(), x).staged
    assert_compiles(lambda x: x.T.copy(), x)


@pytest.mark.parametrize("shape", [(1000,), (3, 500), (37, 70), (5, 11, 40)])
def test_a_running_value_is_carried_along_the_last_axis(shape):
    assert_compiles(lambda x: (np.cumsum(x * 2, axis=-1), np.maximum.accumulate(x, axis=-1)), fenced(shape, "float32"))


@pytest.mark.parametrize("columns", [3, 7, 16])
def test_running_values_are_carried_down_a_few_columns(columns):
    assert_compiles(lambda x: np.cumsum(x, axis=0), fenced((300, columns), "float32"))


@pytest.mark.parametrize(("dtype", "value"), [("bool", 1), ("int8", -128), ("uint8", 255), ("uint16", 65535)])
@pytest.mark.parametrize(("shape", "axis"), [((7, 40_003), 1), ((500, 70), 0), ((100, 300), 1)])
def test_narrow_sums_do_not_overflow(dtype, value, shape, axis):
    assert_compiles(lambda x: x.sum(axis), np.full(shape, value, dtype))


@pytest.mark.parametrize(("dtype", "columns"), [("float32", 5), ("float64", 13), ("int8", 11)])
def test_few_columns_are_moved_without_a_mask(dtype, columns):
    x = fenced((90, columns), dtype)
    assert_compiles(lambda x, y: (x * y, x.max(0), x.min(1), x.argmax(1)), x, x[3].copy())


@pytest.mark.parametrize(("length", "lanes"), [(17, 4), (20, 8), (31, 16), (48, 16)])
def test_a_row_of_gathers_repeats_few_lanes(length, lanes):
    def total(table, indices):
        return table[indices].sum(1)

    table = np.arange(256, dtype=np.float32)
    indices = np.random.default_rng(0).integers(0, 256, (9, length), np.uint8)
    assert kernel_of(total, table, indices, target=AVX512).loops[0].width.wide == lanes
    assert_compiles(total, table, indices)


def test_short_rows_are_written_out_if_there_are_many():
    x = fenced((20_003, 5), "float64")
    assert len(kernel_of(softmax, x).template.stores) == 5
    assert len(kernel_of(softmax, x[:50]).template.stores) == 1
    np.testing.assert_allclose(ng.jit(softmax)(x), softmax(x), rtol=16 * np.finfo(float).eps)


@pytest.mark.parametrize("name", ["argmax", "argmin", "max", "prod"])
def test_written_out_reductions_keep_the_rules_for_ties_and_nan(name):
    x = np.random.default_rng(0).choice(np.float32([0, 1, 1, 2, -2, -np.inf, np.nan]), (60_001, 7))
    assert not kernel_of(lambda x: getattr(x, name)(1), x, target=AVX512).loops[0].axes
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ng.jit(lambda x: getattr(x, name)(1))(x), getattr(x, name)(1))


def test_a_written_out_dot_takes_in_every_term():
    x, y = fenced((60_001, 6), "float32"), fenced(6, "float32", seed=1)
    assert_linear(ng.jit(lambda x, y: x @ y)(x, y), np.matmul, x, y)


def test_gathered_rows_are_read_in_pieces():
    table, rows = fenced((50, 3), "float64"), np.random.default_rng(0).integers(-50, 50, 77)
    assert_compiles(lambda table, rows: table[rows].max(1), table, rows)


@pytest.mark.parametrize("length", [8, 77, 1001])
def test_lanes_in_folded_order_keep_their_indices(length):
    def function(x, y):
        y += (x[:-2:2] * x[1:-1:2] - x[2::2] * x[3::2]) * np.arange(len(y), dtype=np.float32)

    x = noise(2 * length + 2, dtype="float32", seed=1)
    assert_writes_like(ng.jit(function), function, lambda: (x, noise(length, dtype="float32")))


@pytest.mark.parametrize("length", [3, 4, 5, 7, 8, 9, 33])
def test_half_a_register_of_lanes_is_not_folded(length):
    assert_compiles(lambda x: (x[::2] * x[1::2]).astype(np.int8), noise(2 * length, dtype="float32") * 4)


@pytest.mark.parametrize("start", [0, 1])
def test_a_large_result_goes_past_the_caches_at_any_alignment(start):
    def function(x, out):
        out[...] = x * 3

    x = np.arange(2_200_003.0)
    assert kernel_of(function, x, x.copy()).width.streams == host_target().is_x86
    out = aligned_bytes(x.nbytes + 8).view(float)[start:][: len(x)]
    ng.jit(function)(x, out)
    np.testing.assert_array_equal(out, x * 3)


@pytest.mark.parametrize("shape", [(70, 300), (300, 21), (40, 5)])
def test_any_and_all_notice_a_single_element(shape):
    def function(x, y):
        return x.any(0), x.any(1), (~x).all(0), (y < 1).all(1), x.max()

    compiled = ng.jit(function)
    for place in [(0, 0), (-1, -1), (33, 4)]:
        x = np.zeros(shape, bool)
        x[place] = True
        assert_behaves_like(compiled, function, x, x.astype("float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_remainders_are_exact_where_the_quotient_rounds_up(dtype):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    b = (random.standard_normal(30_000) * 2.0 ** random.choice([0, 20, info.minexp - 3], 30_000)).astype(dtype)
    multiple = b * np.rint(2.0 ** np.linspace(-2, info.nmant + 3, len(b))).astype(dtype)
    a = np.nextafter(multiple, multiple * random.choice([0, 1, 2], len(b)).astype(dtype))
    a *= random.choice([-1, 1], len(b)).astype(dtype)
    b[:6], a[4:9] = [np.inf, -np.inf, 0, np.nan, np.inf, 1], [np.inf, info.max, -0.0, np.inf, np.nan]
    assert_compiles(lambda a, b: (np.fmod(a, b), a % b), a, b)


@pytest.mark.parametrize("shape", [(499, 2111), (1400, 1027)])
def test_large_columns_are_reduced_in_bands(shape):
    x = fenced(shape, "float32")
    x[[7, 8, 300], 5], x[[-1, 20], -1] = 9, np.nan
    assert kernel_of(lambda x: x.argmax(0), x).is_banded
    assert_compiles(lambda x: (x.argmax(0), x.min(0), (x > 0).sum(0)), x)
    assert_linear(ng.jit(lambda x: x.sum(0))(x), lambda x: x.sum(0), x)


def test_the_sine_and_cosine_of_one_angle_have_the_bits_of_each_alone():
    x = np.concatenate([noise(100) * 10, [0.0, -0.0, 1e300, -1e22, np.inf, np.nan]])
    sine, cosine = ng.jit(np.sin)(x), ng.jit(np.cos)(x)
    np.testing.assert_array_equal(ng.jit(lambda x: np.sin(x) - 3 * np.cos(x))(x), sine - 3 * cosine)


@pytest.mark.parametrize("target", [AVX512, NEON], ids=["avx512", "neon"])
@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda x: x * x[:, :1], (999, 3), "uint8"),
        (lambda x: x + x.T, (300, 300), "float32"),
        (lambda x: x.sum(0), (99, 13), "int8"),
    ],
    ids=["interleaved", "transposed", "narrow"],
)
def test_they_compile_for_other_processors(function, shape, dtype, target):
    kernel = kernel_of(function, np.ones(shape, dtype), target=target)
    assert object_code(kernels.source_of(kernel, target, False), target).startswith(b"\x7fELF")
