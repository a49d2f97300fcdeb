"""A small part of a program's work gets kernels that serve any extent."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends.cpu import kernels
from nbgraph.backends.cpu.strategy.minor import Minor
from nbgraph.testing.conditions import all_loose
from tests.backends.cpu.test_products import layer, whole


def attention(x, w):
    y = x @ w
    scores = y[:, :32] @ y[:, 32:64].T
    return y, (scores - scores.max(axis=-1, keepdims=True)) @ y[:, 64:96]


def loose_extents(function, *arguments):
    nests = [nest for step in ng.jit(function).compile(*arguments).sequence for nest in step.nests]
    return [nest.extents for nest in map(Minor(nests).loosened, nests) if nest.is_loose]


def test_a_short_sequence_of_a_new_length_needs_no_new_kernel():
    compiled, w = ng.jit(attention), np.sign(whole((768, 1024)))
    for length in range(20, 50):
        x, known = np.sign(whole((length, 768), seed=length)) * (np.arange(768) < 4).astype("f"), kernels.linked_count()
        for got, want in zip(compiled(x, w), attention(x, w), strict=True):
            np.testing.assert_array_equal(got, want)
        assert length == 20 or kernels.linked_count() == known


def test_only_a_small_share_of_the_work_is_loose():
    assert (24, 24, 32) in loose_extents(attention, whole((24, 768)), whole((768, 1024)))
    assert (24, 1024, 768) not in loose_extents(attention, whole((24, 768)), whole((768, 1024)))
    assert loose_extents(attention, whole((24, 96)), whole((96, 96))) == []


@pytest.mark.parametrize(
    ("dtype", "transposed", "is_constant"), [("f4", "", True), ("f4", "b", False), ("f8", "a", False)]
)
def test_loose_products_finish_their_panels(dtype, transposed, is_constant):
    for m, k, n in [(5, 5, 5), (9, 16, 16), (13, 7, 33), (8, 300, 64), (21, 18, 131)]:
        a, b = whole((m, k), dtype, transposed="a" in transposed), whole((k, n), dtype, transposed="b" in transposed)
        c, fixed = whole((m, n), dtype, seed=2), ng.constant(b)
        with all_loose():
            got = ng.jit(lambda a, b, c, fixed=fixed: layer(a, fixed if is_constant else b, c))(a, b, c)
        np.testing.assert_array_equal(got, layer(a, b, c))
