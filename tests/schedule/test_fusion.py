"""What becomes one kernel, and what is stored."""

import numpy as np
import pytest

import nbgraph as ng
from bench import workloads


def compiled(function, *shapes, **options):
    return ng.jit(function, **options).compile(*(np.ones(shape, np.float32) for shape in shapes))


def kernels(executable):
    return [[opr.name for opr in step.oprs] for step in executable.sequence if step.kind == "kernel"]


def test_each_level_does_what_it_says():
    def function(a, b, c):
        return np.maximum(a * b + c, 0)

    levels = [kernels(compiled(function, 64, 64, 64, opt_level=level)) for level in range(3)]
    assert levels == [
        [["MULTIPLY"], ["ADD"], ["MAXIMUM"]],
        [["FUSE_MUL_ADD3"], ["MAXIMUM"]],
        [["FUSE_MUL_ADD3", "MAXIMUM"]],
    ]


def test_views_are_steps_until_fusion_absorbs_them():
    def function(x):
        return x.T[1:].reshape(3, 2, 3) + 1

    assert [(step.kind, step.name) for step in compiled(function, (6, 4), opt_level=0).sequence] == [
        ("source", "input"),
        ("view", "transpose"),
        ("view", "index"),
        ("view", "reshape"),
        ("kernel", "ADD"),
    ]
    assert [step.kind for step in compiled(function, (6, 4)).sequence] == ["kernel"]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (workloads.softmax, [(64, 100)]),
        (workloads.softmax, [(2, 3, 10)]),
        (workloads.layer_norm, [(50, 768), 768, 768]),
        (workloads.nbody, [(16, 3), 16]),
        (workloads.nbody, [(500, 3), 500]),
        (workloads.nearest_centre, [(1000, 16), (32, 16)]),
        (workloads.heat_stencil, [(50, 60)]),
    ],
)
def test_a_whole_program_is_one_kernel_with_no_arena(function, shapes):
    executable = compiled(lambda *arrays: function(np, *arrays), *shapes)
    assert (len(executable.sequence), executable.plan.arena_bytes) == (1, 0)


@pytest.mark.parametrize("rows", [1, 3, 100])
def test_a_matmul_carries_its_bias_and_activation(rows):
    layer = compiled(lambda x, w, b: np.tanh(x @ w + b), (rows, 40), (40, 30), 30)
    assert kernels(layer) == [["matmul", "ADD", "TANH"]]


def test_costly_work_is_stored_before_it_is_broadcast():
    assert kernels(compiled(lambda a, b: a[:, None] * np.exp(b), 300, 200)) == [["EXP"], ["MULTIPLY"]]


def test_a_stencil_of_stencils_does_not_grow_exponentially():
    def smooth(x):
        for _ in range(12):
            x = x[:-2] + x[1:-1] + x[2:]
        return x

    assert sum(len(nest.body) for step in compiled(smooth, 5000).sequence for nest in step.nests) < 12 * 12


def test_a_long_chain_is_cut_into_kernels_of_bounded_size():
    def chain(x):
        for _ in range(3000):
            x = x + x
        return x

    executable = compiled(chain, 100)
    assert 1 < len(executable.sequence) < 20
    assert executable.plan.arena_bytes == 448  # one buffer, overwritten by each kernel in turn


def test_a_concatenation_of_many_parts_stores_none_of_them():
    executable = compiled(lambda x: np.concatenate([x[i] * 2 for i in range(100)]), (100, 30))
    assert (len(executable.sequence), executable.plan.arena_bytes) == (1, 0)


@pytest.mark.parametrize("length", [3, 5, 9, 16])
def test_a_sum_that_is_needed_in_two_places_equals_itself(length):
    """The gradient of a maximum looks for the elements that equal it."""
    generator = np.random.default_rng(0)
    compiled = ng.value_and_grad(lambda w, x, i: (np.ptp(x @ w[i], 0) ** 2).sum() + (w * w).sum(), (0, 1))
    for _ in range(20):
        w, x = generator.standard_normal((5, length)), generator.standard_normal((3, 3, length))
        y, rows = x @ w[0], np.arange(3)[:, None]
        slopes = 2 * np.ptp(y, 0) * (1.0 * (rows == y.argmax(0)) - (rows == y.argmin(0)))
        np.testing.assert_allclose(compiled(w, x, 0)[1][1], slopes[..., None] * w[0], 1e-9)


def test_the_short_last_chunk_of_a_reduction_is_not_taken_for_a_row():
    x = np.random.default_rng(0).integers(0, 9, (2, 130, 130, 2)).astype(np.float32)
    np.testing.assert_array_equal(ng.jit(lambda x: x.sum((1, 2)))(x), x.sum((1, 2)))


def test_no_term_of_a_short_last_chunk_is_lost():
    x = np.arange(520)[::2].reshape(2, 130)
    total = ng.jit(lambda x: np.broadcast_to(x, (257, 2, 130)).sum((0, 2)))
    np.testing.assert_array_equal(total(x), 257 * x.sum(1))
