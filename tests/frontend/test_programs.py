"""Small programs of kinds that array compilers have got wrong, compiled whole."""

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_behaves_like, assert_compiles, assert_same, assert_writes_like, noise

nan, inf, f32 = np.nan, np.inf, np.float32


def assert_writes(function, *makers, exact=True):
    """At every level, one compiled function serves each maker's arguments in turn."""
    for opt_level in (0, 1, 2):
        compiled = ng.jit(function, opt_level=opt_level)
        for make in makers:
            assert_writes_like(compiled, function, make, exact=exact)


def carved(*parts):
    def make():
        buffer = noise(40)
        return [buffer[part] for part in parts]

    return make


@pytest.mark.parametrize(
    "other",
    [
        lambda m: m.T,
        lambda m: m[::-1],
        lambda m: m[:, ::-1],
        lambda m: m[0],
        lambda m: m[:, :1],
        lambda m: m[3, 5, ...],
        lambda m: m.max(0),
        lambda m: np.roll(m, 1, 1),
        lambda m: m[m[0].argmax()],
    ],
)
def test_an_operator_in_place_reads_another_view_of_its_target_as_it_was(other):
    def function(m):
        m -= other(m)
        return m

    assert_writes(function, lambda: [noise(37, 37)])


def test_a_scatter_into_an_argument_is_finished_before_a_mirrored_update():
    def function(v, at, new):
        v[at] = new
        v *= v[::-1]
        return v

    assert_writes(function, lambda: [noise(41), np.array([3, 0, 17, 40]), noise(4, seed=1)])


@pytest.mark.parametrize(
    "read", [np.square, np.copy, np.max, lambda v: v[4], lambda v: v[[4, 4]], lambda v: v[::-1].astype(f32)]
)
def test_what_is_computed_before_a_write_sees_the_old_contents(read):
    def function(v):
        before = read(v)
        np.square(v, out=v)
        return before, before - v[0]

    assert_writes(function, lambda: [noise(33)])


def test_an_augmented_assignment_applies_once_where_an_index_repeats():
    def function(table, rows):
        table[rows] *= table[rows] + 1.0
        table[:, rows] += 1
        table[rows, rows] -= rows % 6
        return table

    assert_writes(function, lambda: [noise(6, 6), np.array([4, 1, 4, 4, -2])])


def test_arguments_may_come_to_overlap_on_a_later_call():
    def function(p, q):
        p -= 1.5
        return p * q

    others = [np.s_[20:], np.s_[7:27], np.s_[19::-1], np.s_[:20], np.s_[8:28], np.s_[19:39], np.s_[20:]]
    assert_writes(function, *(carved(np.s_[:20], other) for other in others), lambda: [noise(20)] * 2)


def test_an_argument_that_overlapped_a_neighbour_of_the_written_one_may_move():
    def function(written, neighbour, far):
        written += 1
        return neighbour * far

    assert_writes(function, *(carved(np.s_[:4], np.s_[3:7], np.s_[start : start + 4]) for start in (6, 20, 5)))


def test_neutral_operations_return_fresh_arrays():
    assert_compiles(lambda v: (v * 1.0, v - 0.0, v * 1.0, +v, v.astype(v.dtype)), noise(12))


def test_a_buffer_is_not_reused_under_a_live_view():
    def function(m):
        t = m * 2.0
        return t.reshape(24) + 5.0, (t.T - 7.0).T

    assert_compiles(function, noise(6, 4))


def test_the_consumer_of_a_reduction_sees_all_of_it():
    assert_compiles(lambda v: (v - v.min()) * v.sum(), np.linspace(9.0, -4.0, 50), exact=False)


def test_a_recomputed_product_is_not_contracted():
    def softmax(z, gain):
        s = z * gain
        e = np.exp(s - s.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    assert_compiles(softmax, noise(4, 21, dtype=f32), f32(7.3e11))


def test_a_reshape_after_a_transpose_permutes_the_elements():
    assert_compiles(lambda m: m.T.reshape(4, 2, 3) - 1.0, noise(3, 8))


def test_an_empty_contraction_gives_its_identity():
    a, b, v = np.ones((3, 0)), np.ones((0, 5)), np.ones(0)
    assert_compiles(lambda a, b, v: (a @ b, a @ v, a.sum(axis=1), np.prod(b, axis=0)), a, b, v)


def test_extremes_and_clipping_keep_nan_from_either_side():
    p, q = np.tile([nan, 1.0, -3.0, nan, inf], 7), np.tile([2.0, nan, 4.0, nan, -inf], 7)
    assert_compiles(lambda p, q: (np.maximum(p, q), np.minimum(p, q), np.clip(p, -1.0, 1.0), np.clip(0.5, p, q)), p, q)


def test_negative_strides_are_read_backwards():
    assert_compiles(lambda m: 3.0 * m + 1.0, noise(40, 70, 3)[::-1, ::-2, 1])


def test_no_integer_division_traps():
    n, d = np.array([7, -7, 7, 0, -(2**63), -(2**63)]), np.array([0, 2, -2, 0, -1, 1])
    assert_compiles(lambda n, d: (n // d, n % d), n, d)


def test_each_call_uses_its_own_python_number():
    def function(v, bound):
        return np.clip(v, -bound, 2 * bound) + bound

    compiled = ng.jit(function)
    for bound in (0.25, 0.5, 1.0, 0.0, 2, 0.25):
        assert_behaves_like(compiled, function, noise(17), bound)


def test_a_search_finds_the_first_nan():
    def function(m):
        r = np.sqrt(m)
        return r.argmax(axis=1), r.argmin(axis=1), r.max(axis=1)

    assert_compiles(function, np.array([[-1.0, 4.0, 9.0], [4.0, -1.0, -4.0], [1.0, 9.0, 9.0]]))


def test_no_algebra_loses_a_nan_or_a_sign():
    assert_compiles(lambda v: (v * 0, v - v, v + 0), np.array([2.0, -2.0, inf, nan, -inf, -0.0]))


def test_a_huge_mask_is_not_regrouped():
    def function(logit, keep):
        biased = logit + (keep - 1.0) * 1e28
        return biased - biased.max()

    assert_compiles(function, np.array([0.3, -1.2, 2.5, 0.9], f32), np.array([1, 1, 0, 1], f32))


def test_each_cast_of_a_chain_loses_what_it_should():
    def function(v):
        whole = v.astype(np.int64)
        return whole.astype(np.bool_), whole.astype(np.float64), v.astype(f32).astype(np.float64)

    assert_compiles(function, np.array([-0.75, 0.5, 1.1, -2.9, 16777217.0]))


def test_narrow_integers_wrap_inside_a_kernel():
    p, q = np.array([250, 3, 129, 77], np.uint8), np.array([9, 200, 129, 1], np.uint8)
    assert_compiles(lambda p, q: ((p + q) // 2, (p - q).astype(np.int32), (p * q) > 100), p, q)


def test_integers_with_float32_give_float64():
    n, v = np.array([2**24 + 1, 5, -9]), np.array([1.0, 0.3, 7.0], f32)
    assert_compiles(lambda n, v: (n / v, n * v, v * 0.1), n, v)
    assert_compiles(lambda v: v**5, v, exact=False)


def test_a_long_float32_sum_does_not_drift():
    assert_compiles(lambda v: ((v * v).sum(), v.mean()), np.full(300_000, 0.7, f32), exact=False)


def test_an_array_to_the_half_is_a_square_root_and_a_scalar_is_not():
    def function(v, half):
        return v**0.5, v**half, v[0] ** 0.5, v[1] ** half

    assert_compiles(function, np.array([-0.0, -inf, 4.0]), np.float64(0.5))


@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_a_product_and_a_sum_are_rounded_apart(opt_level):
    def function(a, b, c):
        return a * b + c

    a, b = noise(100), noise(100, seed=1)
    assert_behaves_like(ng.jit(function, opt_level=opt_level), function, a, b, -(a * b))


def test_fastmath_stays_close_and_keeps_nan():
    def function(a, b):
        return a * b + a / 3 + b

    a, b = np.append(noise(99), nan), noise(100, seed=1)
    assert_behaves_like(ng.jit(function, fastmath=True), function, a, b, exact=False)
    assert_same(ng.jit(function)(a, b), function(a, b))
