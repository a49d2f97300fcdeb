"""Networks with constant filters keep their channels last. Small whole numbers make every sum exact."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph import ops


def whole(*shape):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(np.float32)


def network(x, first, second, bias, **options):
    inner = ops.max_pool2d(np.maximum(ops.conv2d(x, first, padding=1), 0), 2, 1)
    return inner, ops.avg_pool2d(ops.conv2d(inner, second, bias, **options), 2, 1, 1)[:, ::-1] + 1


@pytest.mark.parametrize(
    ("filters", "options"),
    [
        ((20, 24, 3, 3), {"padding": 1}),
        ((40, 24, 1, 1), {"stride": 2}),
        ((7, 24, 3, 2), {"stride": (1, 2), "dilation": 2, "padding": (2, 0)}),
        ((36, 8, 3, 3), {"groups": 3}),
        ((24, 1, 3, 3), {"groups": 24, "padding": 1}),
        ((3, 24, 10, 11), {}),
    ],
)
def test_the_answers_and_their_layouts_are_those_of_channels_first(filters, options):
    weights = [ng.constant(whole(*shape)) for shape in ((24, 3, 3, 3), filters, filters[:1])]
    for x in (whole(1, 3, 13, 15), whole(2, 3, 12, 12)):
        got = ng.jit(lambda x: network(x, *weights, **options)[1], threads=3)(x)
        np.testing.assert_array_equal(got, network(x, *weights, **options)[1], strict=True)
        assert got.flags.c_contiguous


@pytest.mark.parametrize("are_constant", [True, False])
def test_only_constant_filters_turn_the_images_round(are_constant):
    graph = ng.Graph()
    lift = graph.constant if are_constant else graph.shared
    x = graph.input("x", (1, 3, 13, 15), "float32")
    inner, result = network(x, lift(whole(24, 3, 3, 3)), lift(whole(20, 24, 3, 3)), None)
    strides = []
    graph.compile([result, (inner, lambda seen: strides.append(seen.strides))])(whole(1, 3, 13, 15))
    assert (strides[0][1] == 4) == are_constant
