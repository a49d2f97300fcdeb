"""Writes in bodies, and memory that crosses their edge, behave as in plain Python or are refused."""

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.graph import nodes_of
from nbgraph.primitives import Copy, Scan
from tests.compare import assert_same_trees, assert_traces, leaves, noise, sharing, traced


def fills_rows(x):
    out = np.zeros_like(x)

    def step(total, i):
        out[i] = total + out[i - 1]
        return total + x[i], None

    return ng.scan(step, x[0], range(len(x)))[0], out


def writes_to_an_argument(x):
    def body(i):
        x[i, 1:] += x[i - 1, :-1]
        return i + 1

    return ng.while_loop(lambda i: i < len(x), body, 1), x


def is_seen_through_earlier_views(x):
    out = x * 1
    column = out[:, 1]
    before = column.sum()

    def step(_, row):
        out[1:] += row
        return None, column

    return before, ng.scan(step, None, x)[1], column


def overwrites_all_through_another_layout(x):
    out = x.T * 1

    def step(_, row):
        flat = out.T.reshape(-1)
        flat[:] = flat[::-1] + row[0]
        return None, out[0]

    return ng.scan(step, None, x)[1], out


def changes_its_carry(x):
    def step(carry, i):
        array, count = carry
        array[i] *= count
        return (array, count + 1), array[0]

    (last, _), ys = ng.scan(step, (x, 2), range(3))
    last[4] = 7
    return last, x, ys


def returns_a_view_of_all_of_its_carry(x):
    def step(carry, _):
        carry[0] += carry[1]
        return carry[:], None

    return ng.scan(step, x[1:], length=3)[0], x


def changes_a_carry_that_it_has_twice(x):
    def step(pair, _):
        pair[0][0] += pair[1][1]
        pair[1][1] *= 2
        return pair, None

    return ng.scan(step, (x, x[::-1]), length=3)[0]


def leaves_its_carry_alone(x):
    (same, total), _ = ng.scan(lambda pair, row: ((pair[0], pair[1] + pair[0][0] * row), None), (x, x[0]), x)
    same[0] = 1
    return same, x, total


def swaps_buffers(x):
    def step(pair, _):
        old, new = pair
        new[1:-1] = old[:-2] + old[2:]
        return (new, old), None

    (a, b), _ = ng.scan(step, (x.copy(), x * 2), length=7)
    a[0] = 5
    return a, b


def changes_its_row(x):
    def step(total, row):
        row *= total
        return total + x.sum(), row

    return ng.scan(step, x[0, 0], x, reverse=True), x


def changes_a_later_row(x):
    def step(i, row):
        x[i + 1] += row["whole"] * row["first"]
        return i + 1, row["first"]

    return ng.scan(step, 0, {"whole": x[:-1], "first": x[:-1, 0]}), x


def writes_in_its_test(x):
    def test(i):
        x[0] += 1
        return i < 3

    return ng.while_loop(test, lambda i: i + 1, 0), x


def writes_in_branches(x):
    other = x * 2

    def clear(row):
        row[:] = 0

    def add(row):
        other[0] += row

    def step(_, row):
        return ng.cond(row[0] > 0, clear, add, row), None

    ng.scan(step, None, x)
    return x, other


def writes_from_an_inner_loop(x):
    out = np.zeros_like(x)

    def row(_, i):
        scratch = x[i] * 1

        def element(_, j):
            scratch[j] += scratch[j - 1]
            out[i, j] = scratch[j]
            return None, None

        ng.scan(element, None, range(3))
        return None, scratch

    return ng.scan(row, None, range(5))[1], out


def writes_to_a_result_whose_origin_is_dead(x):
    result = ng.while_loop(lambda v: v.sum() > 99, lambda v: v / 2, x * 3)
    result[0] = 1
    return result


def writes_to_a_result_that_is_surely_new(x):
    (previous, last), _ = ng.scan(lambda pair, row: ((pair[1], pair[1] + row), None), (x[0], x[1]), x)
    previous[0] = last[1] = x[1, 1] = 9
    return previous, last, x


def stores_a_result_into_its_origin(x):
    x[:] = ng.cond(x[0, 0] > 0, lambda: x, lambda: -x)
    return x


def makes_no_turn(x):
    def step(carry, _):
        x[0] = 0
        return carry * 2, None

    last, _ = ng.scan(step, x[1], length=0)
    last[0] = 3
    return last, x


def counts_in_a_made_array(x):
    count, before = np.zeros(2, int), np.arange(3.0)
    view = count[1:]

    def bump():
        view[:] += 10

    def step(_, row):
        seen = count * 1
        count[0] += 1
        ng.cond(row[0] > 0, bump, lambda: None)
        return None, seen + before[:2]

    return ng.scan(step, None, x)[1], count, view


def changes_a_made_carry(x):
    start = np.zeros((5, 3))

    def body(carry):
        i, table = carry
        table[i] = x[i] + table[i - 1] + np.arange(5)[i]
        return i + 1, table

    return ng.while_loop(lambda carry: carry[0] < 5, body, (0, start)), start


def has_scratch_memory(x):
    def step(total, row):
        scratch = np.ones(3)
        scratch[0] += 1
        scratch[1:] += row[1:]
        return total + scratch, np.array([row[0], 2.0])

    last, ys = ng.scan(step, np.zeros(3), x)
    last[0] = 0
    return last, ys


def swaps_made_buffers(x):
    def body(carry):
        i, old, new = carry
        new[1:] = old[:-1] + x[i, 1:]
        return i + 1, new, old

    return ng.while_loop(lambda carry: carry[0] < 3, body, (0, np.zeros(3), np.ones(3)))


def writes_to_a_result_that_began_as_a_made_array(x):
    result = ng.while_loop(lambda v: v.sum() < x[0, 0] + 9, lambda v: v + 1, np.zeros(3))
    result[0] = x[1, 1]
    return result


def changes_a_made_row(x):
    table = np.ones((5, 3))
    return ng.scan(lambda _, rows: (None, rows[0].__imul__(rows[1])), None, (table, x))[1], table


def assigns_to_the_items_of_its_carry(x):
    def step(state, row):
        state["total"] = state["total"] + row
        return state, None

    first = {"total": np.zeros(3)}
    return ng.scan(step, first, x)[0], first


PROGRAMS = [
    *(counts_in_a_made_array, changes_a_made_carry, has_scratch_memory, swaps_made_buffers, changes_a_made_row),
    *(writes_to_a_result_that_began_as_a_made_array, assigns_to_the_items_of_its_carry),
    *(fills_rows, writes_to_an_argument, is_seen_through_earlier_views, overwrites_all_through_another_layout),
    *(changes_its_carry, returns_a_view_of_all_of_its_carry, changes_a_carry_that_it_has_twice, leaves_its_carry_alone),
    *(swaps_buffers, changes_its_row, changes_a_later_row, writes_in_its_test, writes_in_branches),
    *(writes_from_an_inner_loop, writes_to_a_result_whose_origin_is_dead, writes_to_a_result_that_is_surely_new),
    *(stores_a_result_into_its_origin, makes_no_turn),
]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_write_in_a_body_does_what_it_does_in_plain_python(program, order):
    assert_traces(lambda x: program(x.copy(order)), noise(5, 3), exact=False)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_compiled_write_reaches_the_argument_and_results_share_its_memory(program):
    ours, theirs = noise(10, 3), noise(10, 3)
    got, want = ng.jit(program)(ours[::-2]), program(theirs[::-2])
    assert_same_trees((got, ours), (want, theirs), exact=False)
    assert sharing([*leaves(got), ours]) == sharing([*leaves(want), theirs])


def test_no_copy_stands_between_a_carry_and_the_write_to_it():
    _, (last, *_) = traced(changes_its_carry, noise(5, 3))
    nodes = nodes_of([last._value])
    (body,) = next(node.operation.bodies for node in nodes if isinstance(node.operation, Scan))
    whole = [node for node in (*nodes, *nodes_of(body.roots)) if node.types[0].size == 15]
    assert whole and not any(isinstance(node.operation, Copy) for node in whole)


def swap(pair, _):
    pair[1][0] = pair[0][1]
    return pair[::-1], None


def double(carry, _):
    carry += 1
    return carry * 2, None


def uses_a_buffer_afterwards(x):
    first = x.copy()
    ng.scan(swap, (first, x.copy()), length=2)
    return first


def uses_a_made_buffer_afterwards(x):
    first = np.zeros(3)
    ng.scan(swap, (first, np.ones(3)), length=2)
    return first[0]


def changes_the_made_origin_of_a_result(x):
    first = np.zeros(3)
    result = ng.cond(x[0, 0] > 0, lambda: first, lambda: x[0] * 2)
    first[0] = 1
    return result


def reads_a_buffer_meanwhile(x):
    first = x.copy()
    return ng.scan(lambda carry, _: (double(carry, _)[0] + first, None), first, length=2)


def starts_again_from_a_buffer(x):
    first = x.copy()
    return ng.scan(lambda *_: ng.scan(double, first, length=2)[::-1], None, length=2)


def changes_the_last_row(x):
    return ng.scan(lambda previous, row: (row, previous.__iadd__(1)), x[0].copy(), x * 1)


def carries_what_it_writes(x):
    def step(row, i):
        x[i] = 1
        return x[i], row

    return ng.scan(step, x[0].copy(), range(3))


def writes_to_what_may_be_an_argument(x):
    ng.while_loop(lambda v: v.sum() > 99, lambda v: v / 2, x)[0] = 1


def writes_to_the_origin_of_a_result(x):
    result = ng.cond(x[0, 0] > 0, lambda: x, lambda: -x)
    x[0] = 0
    return result


def writes_to_one_of_two_equal_results(x):
    a, b = ng.cond(x[0, 0] > 0, lambda: (x * 2,) * 2, lambda: (x * 3, x * 4))
    a[0] = 0
    return b


def writes_to_the_last_row(x):
    ng.scan(lambda _, row: (row, None), x[0] * 1, x)[0][0] = 1


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda x: ng.scan(swap, (x, x.copy()), length=2), r"gets as carry\[1\].*must not be an argument"),
        (lambda x: ng.scan(double, x, length=2), "must not be an argument"),
        (lambda x: ng.scan(swap, (x * 1,) * 2, length=2), r"carry\[1\] is changed in place.*with carry\[0\]"),
        (uses_a_buffer_afterwards, "changes in place without returning it"),
        (uses_a_made_buffer_afterwards, "changes in place without returning it"),
        (changes_the_made_origin_of_a_result, "result of the cond"),
        (reads_a_buffer_meanwhile, "changes in place without returning it"),
        (starts_again_from_a_buffer, "changes in place without returning it"),
        (changes_the_last_row, "changes in place without returning it"),
        (carries_what_it_writes, "an array that the body writes to"),
        (writes_to_what_may_be_an_argument, "result of the while_loop"),
        (writes_to_the_origin_of_a_result, "result of the cond"),
        (writes_to_one_of_two_equal_results, "result of the cond"),
        (writes_to_the_last_row, "result of the scan"),
    ],
)
def test_sharing_that_would_show_is_refused_with_the_advice_to_copy(program, words):
    with pytest.raises(ng.UnsupportedError, match=words) as caught:
        ng.jit(program)(noise(5, 3))
    assert ".copy()" in str(caught.value)


def test_a_write_to_a_read_only_argument_is_refused():
    x = noise(5, 3)
    x.flags.writeable = False
    with pytest.raises(ng.ReadOnlyError):
        ng.jit(changes_its_row)(x)


def test_a_body_sees_its_writes_through_an_overlapping_argument():
    def program(source, target):
        def step(_, i):
            target[i] = source[i] + 1
            return None, source[i + 1]

        return ng.scan(step, None, range(4))[1]

    compiled = ng.jit(program)
    for shift in (5, 1):
        ours, theirs = noise(10), noise(10)
        got = compiled(ours[:5], ours[shift : shift + 5])
        assert_same_trees((got, ours), (program(theirs[:5], theirs[shift : shift + 5]), theirs))


def add_through_a_reshape(x, flat):
    flat(x)[1] += 10
    return x


def either_order(x):
    return ng.cond(x[0, 0] > 0, lambda: x + 1, lambda: x.T + 1)


@pytest.mark.parametrize(
    "flat",
    [
        np.ravel,
        lambda x: x.reshape(-1),
        lambda x: x.reshape(4, 1).ravel(),
        np.ascontiguousarray,
        np.asfortranarray,
        lambda x: x.astype(x.dtype, "C", copy=False),
    ],
)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, flat: ng.scan(lambda c, _: (add_through_a_reshape(c, flat).T + 1, None), x + 1, length=3)[0],
        lambda x, flat: add_through_a_reshape(ng.cond(x[0, 0] > 0, lambda: x + 1, lambda: x.T + 1), flat),
        lambda x, flat: add_through_a_reshape(ng.cond(x[0, 0] > 0, lambda: x.T + 1, lambda: x + 1), flat),
    ],
)
def test_a_write_through_a_reshape_that_is_only_sometimes_a_view_is_refused(function, flat):
    with pytest.raises(ng.UnsupportedError, match=r"now a view and now a copy"):
        ng.jit(function)(np.arange(4).reshape(2, 2), flat)


@pytest.mark.parametrize(
    "derived",
    [
        *(np.copy, np.zeros_like, np.signbit, lambda y: y * 2, lambda y: y + y[0], lambda y: np.roll(y, 1, 0)),
        *(lambda y: y.copy("A"), lambda y: np.pad(y, 1), lambda y: np.round(y, -1), lambda y: np.add(y, 1, order="A")),
        lambda y: np.einsum("ij,ij->ij", y, y, order="A"),
        lambda y: np.ones_like(y, shape=(3, 3)),
        lambda y: ng.grad(lambda z: (z * z).sum())(y * 1.0),
    ],
)
def test_an_array_that_inherits_an_unsure_order_is_refused_likewise(derived):
    def function(x):
        y = derived(either_order(x))
        y.reshape(-1)[1] = 1
        return y

    with pytest.raises(ng.UnsupportedError, match=r"now a view and now a copy"):
        ng.jit(function)(np.arange(4).reshape(2, 2))


@pytest.mark.parametrize("derived", [lambda y: y.copy() * 2, lambda y: np.outer(y[0], y.sum(1)), lambda y: y @ y])
@pytest.mark.parametrize("first", [0, 1])
def test_an_array_with_an_order_of_its_own_is_written_through_a_reshape(derived, first):
    x = first + np.arange(4).reshape(2, 2)
    assert_traces(lambda x: add_through_a_reshape(derived(either_order(x)), np.ravel), x)


@pytest.mark.parametrize("derived", [lambda y: np.pad(y, 1), lambda y: np.delete(y, 1, 0), lambda y: np.round(y, -1)])
@pytest.mark.parametrize(
    "xs", [np.arange(48).reshape(4, 3, 4)[:, :, ::2], np.arange(48).reshape(2, 2, 3, 4).swapaxes(1, 2)]
)
def test_a_copy_in_any_order_of_a_strided_row_is_in_c_order(derived, xs):
    def step(_, row):
        return None, add_through_a_reshape(derived(row), np.ravel).ravel("K")

    assert_traces(lambda xs: ng.scan(step, None, xs)[1], xs)


def test_a_dense_row_of_a_strided_array_is_read_as_it_lies():
    xs = np.arange(24).reshape(4, 2, 3).swapaxes(1, 2)[::2]
    assert_traces(lambda xs: ng.scan(lambda _, row: (None, row.ravel("K")), None, xs)[1], xs)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: np.where(np.allclose(x, x), 1, 0),
        lambda x: np.dot(x, 2.0).sum(),
        lambda x: ng.ops.fuse_mul_add3(x, 2, 1).sum(),
    ],
)
def test_choosing_an_axis_order_forces_no_length_on_a_selection(use):
    assert_traces(
        lambda xs: ng.scan(lambda _, x: (None, use(x[x[:, 0] > 0])), None, xs)[1], np.arange(12.0).reshape(2, 3, 2)
    )


def test_what_is_computed_from_a_strided_row_is_written_through_a_reshape():
    def function(xs):
        return ng.scan(lambda c, row: (add_through_a_reshape(c + row, np.ravel), None), xs[0] * 0, xs)[0]

    assert_traces(function, np.arange(8).reshape(2, 2, 2).transpose(1, 0, 2))


@pytest.mark.parametrize(
    "read", [lambda y: y.ravel("K"), lambda y: (y * 2).flatten("A"), lambda y: np.reshape(y, 4, order="A", copy=True)]
)
def test_reading_as_it_lies_is_refused_where_that_varies(read):
    with pytest.raises(ng.UnsupportedError, match=r"which is not settled. Say 'C' or 'F'"):
        ng.jit(lambda x: read(either_order(x)))(np.arange(4).reshape(2, 2))


def test_a_write_through_a_reshaped_row_reaches_xs_if_that_is_dense():
    def function(xs):
        return ng.scan(lambda c, row: (c + add_through_a_reshape(row, np.ravel).sum(), None), 0, xs)[0]

    xs = np.arange(8).reshape(2, 2, 2)
    assert ng.jit(function)(xs) == 48 and xs[:, 0, 1].tolist() == [11, 15]
    with pytest.raises(ng.UnsupportedError, match="now a view and now a copy"):
        ng.jit(function)(xs.transpose(1, 0, 2))
