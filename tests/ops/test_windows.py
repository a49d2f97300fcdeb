"""Convolution and pooling, against loops that follow their definitions in higher precision."""

import functools

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cpu import kernels
from nbgraph.backends.cpu.strategy import ProductKernel, launch_of
from nbgraph.backends.cpu.target import Target, host_target
from nbgraph.backends.cpu.toolchain import object_code
from nbgraph.ops import avg_pool2d, conv2d, max_pool2d
from property_tests import bounded
from tests.backends.cpu.test_kernels import assert_linear, fenced
from tests.compare import assert_same, noise


def windows(x, kernel, stride, padding, dilation=1):
    """For each pixel of the result: where it is, which taps of the kernel meet the image, and the pixels they meet."""
    axes = []
    sizes = (np.broadcast_to(size, 2) for size in (kernel, stride, padding, dilation))
    for extent, size, step, margin, gap in zip(x.shape[2:], *sizes, strict=True):
        reached = (start + gap * np.arange(size) for start in range(-margin, extent + margin - gap * (size - 1), step))
        axes.append([(np.flatnonzero(inside := (at >= 0) & (at < extent)), at[inside]) for at in reached])
    places = [
        ((..., i, j), (..., tap_rows[:, None], tap_columns), x[..., rows[:, None], columns])
        for i, (tap_rows, rows) in enumerate(axes[0])
        for j, (tap_columns, columns) in enumerate(axes[1])
    ]
    return tuple(map(len, axes)), places


def looped_conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    shape, places = windows(x, weight.shape[2:], stride, padding, dilation)
    result = np.zeros((len(x), len(weight), *shape), np.result_type(x, weight))
    for place, taps, pixels in places:
        pairs = zip(np.split(pixels, groups, 1), np.split(weight[taps], groups), strict=True)
        result[place] = np.concatenate([np.einsum("nchw,ochw->no", *pair) for pair in pairs], 1)
    return result if bias is None else result + bias[:, None, None]


def looped_pool(combine, x, kernel_size, stride=None, padding=0):
    shape, places = windows(x, kernel_size, kernel_size if stride is None else stride, padding)
    result = np.zeros((*x.shape[:2], *shape), x.dtype)
    for place, _, pixels in places:
        result[place] = combine(pixels, axis=(2, 3))
    return result


def assert_convolves(*arrays, **options):
    plain = functools.partial(conv2d, **options)
    want = bounded.linear(functools.partial(looped_conv2d, **options), *map(bounded.exact, arrays))
    bounded.assert_within(plain(*arrays), want)
    bounded.assert_within(ng.jit(plain)(*arrays), want)


def kernel_of(step, target=None):
    return launch_of(step.nests[0], [(0, 0)] * 16, target or host_target()).kernel


@pytest.mark.parametrize(
    ("images", "weight", "options"),
    [
        pytest.param((2, 5, 7, 7), (13, 5, 3, 3), {"padding": 1}, id="several lines in a panel"),
        pytest.param((1, 3, 6, 45), (8, 3, 2, 3), {}, id="several panels in a line"),
        pytest.param((2, 3, 20, 1), (7, 3, 3, 1), {}, id="one column"),
        pytest.param((1, 150, 5, 6), (9, 150, 3, 3), {}, id="blocks of channels"),
        pytest.param((1, 2, 32, 33), (6, 2, 29, 30), {}, id="blocks of kernel rows"),
        pytest.param((1, 2, 3, 1010), (6, 2, 2, 1000), {}, id="blocks of kernel columns"),
        pytest.param((1, 2, 9, 9), (200, 2, 3, 3), {}, id="tiles of filters"),
        pytest.param((20, 9, 5, 5), (7, 9, 1, 1), {}, id="pointwise"),
        pytest.param((9, 4, 4, 4), (18, 4, 3, 3), {}, id="more images than pixels"),
        pytest.param((2, 3, 11, 43), (8, 3, 3, 3), {"stride": 2}, id="stride 2"),
        pytest.param((1, 3, 13, 23), (8, 3, 3, 2), {"stride": (2, 3), "dilation": (3, 2)}, id="pairs"),
        pytest.param((2, 6, 8, 9), (14, 3, 3, 3), {"groups": 2, "padding": (0, 4)}, id="groups"),
        pytest.param((2, 5, 9, 37), (5, 1, 3, 3), {"groups": 5, "stride": 2}, id="depthwise"),
        pytest.param((1, 40, 6, 12), (2, 40, 3, 3), {}, id="thin"),
        pytest.param((2, 1, 5, 5), (2, 1, 2, 2), {}, id="written out"),
    ],
)
def test_conv2d_follows_its_definition_and_reads_only_its_operands(images, weight, options):
    assert_convolves(*(fenced(shape, "float32") for shape in (images, weight, weight[:1])), **options)


@pytest.mark.parametrize("stride", [1, 2])
def test_conv2d_of_doubles(stride):
    assert_convolves(fenced((2, 3, 9, 11), "float64"), fenced((7, 3, 3, 3), "float64"), stride=stride)


def test_conv2d_takes_any_strides():
    x, weight = fenced((2, 50, 8, 9), "float32", at_end=False), fenced((7, 50, 3, 3), "float32")
    assert_convolves(x[::-1, :, ::-1, ::-1], weight[:, :, ::-1, ::-1])
    assert_convolves(fenced((2, 8, 9, 50), "float32").transpose(0, 3, 1, 2), np.asfortranarray(weight))
    assert_convolves(np.broadcast_to(x[:, :1, :, :1], x.shape), weight)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "bool"])
def test_conv2d_of_integers_wraps(dtype):
    assert_convolves(noise(2, 4, 6, 9, dtype=dtype), noise(6, 2, 3, 2, dtype=dtype), noise(6, dtype=dtype), groups=2)


@pytest.mark.parametrize("dtypes", ["uint8 float32 float32", "int32 float32 int8", "int8 uint8 float32"])
def test_conv2d_promotes_all_operands_first(dtypes):
    shapes = [(1, 2, 5, 5), (6, 2, 3, 3), (6,)]
    arrays = [noise(*shape, dtype="uint8").astype(dtype) for shape, dtype in zip(shapes, dtypes.split(), strict=True)]
    want = looped_conv2d(*(array.astype(np.result_type(*arrays)) for array in arrays))
    assert_same(conv2d(*arrays), want)
    assert_same(ng.jit(conv2d)(*arrays), want)


@pytest.mark.parametrize(
    ("images", "filters"), [((0, 3, 5, 5), 6), ((2, 0, 5, 5), 6), ((2, 3, 5, 5), 0), ((1, 3, 0, 5), 6)]
)
def test_conv2d_of_empty_operands(images, filters):
    assert_convolves(noise(*images), noise(filters, images[1], 2, 2), noise(filters), padding=1)


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x, weight = np.ones((1, 2, 9, 9), "float32"), np.ones((6, 2, 3, 3), "float32")
    x[0, 1, 4, 8], x[0, 0, 8, 0] = np.nan, np.inf
    assert_same(ng.jit(conv2d)(x, weight), looped_conv2d(x, weight))


@pytest.mark.parametrize("padding", [0, 1])
def test_bias_and_relu_are_the_epilogue_of_one_product_and_no_windows_are_stored(padding):
    arrays = [noise(*shape, dtype="int8").astype("float32") for shape in [(2, 5, 7, 7), (13, 5, 3, 3), (13,)]]
    layer = ng.jit(lambda *arrays: np.maximum(conv2d(*arrays, padding=padding), 0))
    np.testing.assert_array_equal(layer(*arrays), np.maximum(looped_conv2d(*arrays, padding=padding), 0))
    executable = layer.compile(*arrays)
    assert len(executable.sequence) == 1 + padding
    assert executable.plan.arena_bytes <= padding * (2 * 5 * 9 * 9 * 4 + 64)
    kernel = kernel_of(executable.sequence[-1])
    assert isinstance(kernel, ProductKernel)
    assert kernel.line is not None


@pytest.mark.parametrize(
    "block",
    [
        lambda conv, pool, x, w: conv(x, w) + x[:, :, 1:-1, 1:-1],
        lambda conv, pool, x, w: conv(x, w) * x[0, 0, 0, 2:],
        lambda conv, pool, x, w: conv(x, w).transpose(0, 2, 3, 1).copy(),
        lambda conv, pool, x, w: pool(np.maximum(conv(x, w), 0), 2).reshape(2, -1),
        lambda conv, pool, x, w: conv(np.sign(conv(x - 1, w)), w, padding=1).sum((2, 3)),
    ],
    ids=["cropped residual", "row of factors", "channels last", "pooled", "two layers"],
)
def test_conv2d_among_other_operators(block):
    x, w = (noise(*shape, dtype="int8").astype("float32") for shape in [(2, 6, 8, 12), (6, 6, 3, 3)])
    want = block(looped_conv2d, functools.partial(looped_pool, np.max), x, w)
    np.testing.assert_array_equal(ng.jit(functools.partial(block, conv2d, max_pool2d))(x, w), want)


def test_conv2d_does_not_depend_on_the_number_of_threads():
    x, weight = noise(3, 16, 30, 30, dtype="float32"), noise(20, 16, 3, 3, dtype="float32")
    assert_same(ng.jit(conv2d, threads=5)(x, weight), ng.jit(conv2d, threads=1)(x, weight))


@pytest.mark.parametrize(
    "target",
    [
        Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl"),
        Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    ],
    ids=["avx512", "neon"],
)
def test_conv2d_compiles_for_other_processors(target):
    x, weight = noise(1, 3, 15, 15, dtype="float32"), noise(8, 3, 3, 3, dtype="float32")
    (step,) = ng.jit(conv2d).compile(x, weight, stride=2).sequence
    kernel = kernel_of(step, target)
    assert kernel.strips.rows * kernel.strips.columns * x.itemsize >= 16 * target.vector_bytes
    assert object_code(kernels.source_of(kernel, target, False), target).startswith(b"\x7fELF")


POOLINGS = [(2, None, 0), (3, 2, 1), ((2, 5), (1, 3), (0, 2)), ((9, 37), None, 0), (1, 2, 0)]


@pytest.mark.parametrize("sizes", POOLINGS, ids=str)
def test_max_pool2d_keeps_nans_and_ignores_the_padding(sizes):
    x = fenced((2, 3, 9, 37), "float32")
    x -= 5
    x[0, 0, 2, 2], x[1, 2, 8, 36], x[1, 1] = np.nan, np.nan, -np.inf
    want = looped_pool(np.max, x, *sizes)
    assert_same(max_pool2d(x, *sizes), want)
    assert_same(ng.jit(max_pool2d)(x, *sizes), want)


@pytest.mark.parametrize("dtype", ["int8", "bool"])
def test_max_pool2d_of_integers_at_any_strides(dtype):
    x = noise(2, 7, 9, 3, dtype=dtype).transpose(0, 3, 1, 2)[:, :, ::-1]
    assert_same(max_pool2d(x, 3, 1, 1), looped_pool(np.max, x, 3, 1, 1))
    assert_same(ng.jit(max_pool2d)(x, 3, 1, 1), looped_pool(np.max, x, 3, 1, 1))


@pytest.mark.parametrize("sizes", POOLINGS, ids=str)
def test_avg_pool2d_follows_its_definition(sizes):
    x, count = fenced((2, 3, 9, 37), "float32"), int(np.broadcast_to(sizes[0], 2).prod())
    for pool in (avg_pool2d, ng.jit(avg_pool2d)):
        assert_linear(pool(x, *sizes), lambda x: looped_pool(np.sum, x, *sizes) / count, x)


def test_avg_pool2d_counts_the_padding_as_zeros_and_integers_as_doubles():
    x, want = np.full((1, 1, 3, 3), 90, "int8"), np.array([[[[40.0, 60, 40], [60, 90, 60], [40, 60, 40]]]])
    assert_same(avg_pool2d(x, 3, 1, 1), want)
    assert_same(ng.jit(avg_pool2d)(x, 3, 1, 1), want)


@pytest.mark.parametrize("pool", [max_pool2d, avg_pool2d])
def test_pools_of_an_empty_batch(pool):
    assert pool(noise(0, 3, 6, 8), 3, 2, 1).shape == ng.jit(pool)(noise(0, 3, 6, 8), 3, 2, 1).shape == (0, 3, 3, 4)


@pytest.mark.parametrize("opt_level", [0, 2])
def test_vars_take_any_batch_height_and_width(opt_level):
    weight, bias = noise(6, 2, 3, 3, dtype="int8").astype("float32"), np.arange(6, dtype="float32")
    graph = ng.Graph()
    y = avg_pool2d(max_pool2d(conv2d(graph.input("x", (None, 2, None, None), "float32"), weight, bias), 3, 1), 2)
    assert y.shape == (None, 6, None, None)
    function = graph.compile(y, opt_level=opt_level)
    for shape in [(0, 2, 6, 6), (2, 2, 10, 14), (3, 2, 7, 11)]:
        x = noise(*shape, dtype="int8").astype("float32")
        want = looped_pool(np.mean, looped_pool(np.max, looped_conv2d(x, weight, bias), 3, 1), 2)
        np.testing.assert_array_equal(function(x), want)
    oprs = {opr for step in function.sequence if step.kind != "source" for opr in step.oprs}
    assert sorted(opr.name for opr in oprs) == ["avg_pool2d", "conv2d", "max_pool2d"]
    with pytest.raises(ng.ShapeError, match=r"conv2d of shapes \(1, 2, 2, 9\), \(6, 2, 3, 3\)"):
        function(np.ones((1, 2, 2, 9), "float32"))


@pytest.mark.parametrize(
    ("shapes", "options", "reason"),
    [
        ([(3, 8, 8), (4, 3, 3, 3)], {}, r"x\[None\]"),
        ([(1, 3, 8, 8), (4, 3, 3)], {}, "filters, channels"),
        ([(1, 3, 8, 8), (4, 2, 3, 3)], {}, "3 channels"),
        ([(1, 4, 8, 8), (5, 2, 3, 3)], {"groups": 2}, "5 filters"),
        ([(1, 3, 8, 8), (4, 3, 0, 3)], {}, "empty"),
        ([(1, 3, 8, 8), (4, 3, 3, 3)], {"dilation": (1, 4)}, "spans 9 columns"),
        ([(1, 3, 8, 8), (4, 3, 3, 3), (3,)], {}, r"bias must have shape \(4,\)"),
        ([(1, 3, 8, 8), (4, 3, 3, 3), ()], {}, "bias must have shape"),
    ],
)
def test_conv2d_names_the_shapes_that_do_not_fit(shapes, options, reason):
    for function in (conv2d, ng.jit(conv2d)):
        with pytest.raises(ng.ShapeError, match=reason) as caught:
            function(*map(np.ones, shapes), **options)
        assert all(str(shape) in str(caught.value) for shape in shapes)


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (lambda x: conv2d(x, x, stride=0), ValueError, "conv2d: stride"),
        (lambda x: conv2d(x, x, padding=(1, -1)), ValueError, "conv2d: padding"),
        (lambda x: conv2d(x, x, dilation=(1, 1, 1)), ValueError, "conv2d: dilation"),
        (lambda x: conv2d(x, x, groups=0), ValueError, "conv2d: groups"),
        (lambda x: conv2d(x, x, padding="same"), TypeError, "conv2d: padding"),
        (lambda x: conv2d(x.astype("float16"), x), TypeError, "float16"),
        (lambda x: max_pool2d(x, 1.5), TypeError, "max_pool2d: kernel_size"),
        (lambda x: max_pool2d(x, 3, padding=2), ValueError, "half of the kernel"),
        (lambda x: max_pool2d(x, 5), ValueError, r"\(1, 2, 4, 4\) with kernel \(5, 5\)"),
        (lambda x: avg_pool2d(x[0], 2), ValueError, r"avg_pool2d of shape \(2, 4, 4\)"),
        (lambda x: avg_pool2d(x[:, :, :0], 2, padding=1), ValueError, "no pixels"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, error, reason):
    for function in (call, ng.jit(call)):
        with pytest.raises(error, match=reason) as caught:
            function(np.ones((1, 2, 4, 4)))
        assert isinstance(caught.value, ng.Error)
