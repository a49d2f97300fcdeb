"""Programs that index, write or loop, each with its arguments. Whole numbers keep their sums exact in any order."""

import numpy as np

import nbgraph as ng
from tests.backends.cuda.cases import single, whole, with_nans
from tests.compare import assert_same_trees, noise, sharing


def assert_writes_like(compiled, function, *arguments, exact=True):
    """Each of the two gets copies of the arguments, which must come out alike as well."""
    ours, theirs = ([array.copy() for array in arguments] for _ in range(2))
    with np.errstate(all="ignore"):
        got, want = [compiled(*ours), *ours], [function(*theirs), *theirs]
    assert_same_trees(got, want, exact=exact)
    assert sharing(got) == sharing(want)


def indices(extent, *shape):
    return np.random.default_rng(extent).integers(-extent, extent, shape)


def assign(x, at, values):
    x[at] = values


def fill(x, at):
    x[at] = 3


def less_its_transpose(x):
    x -= x.T
    return x


def plus_a_transpose(x, y):
    x[1:, ::2] += y.T


def normalise(x):
    x /= (x * x).sum(axis=1, keepdims=True)


def scatter_then_mirror(x, at, values):
    x[at] = values
    x *= x[::-1]


def augment_repeated(table, rows):
    table[rows] *= table[rows] + 1


def read_then_overwrite(x):
    before = x * x
    np.multiply(x, x, out=x)
    return before


def double_a_row(x, row):
    x[row] *= 2


def fill_by_rows(x):
    table = np.zeros((3, len(x)), x.dtype)
    for row in range(1, 3):
        table[row, row:] = table[row - 1, :-row] + x[row:]
    return table


def clear_by_mask(x):
    x[x < 0] = 0
    return x[x > 1].max()


def add_product(c, a, b):
    c -= 2 * (a @ b)


def assign_product(c, at, a, b):
    c[at] = a @ b


def assign_product_beside(c, a):
    c[:, 70:] = c[:, :70] @ a + 1


def at(ufunc, dtype, count=70):
    return lambda x, where, values: ufunc.at(x, where, values), *scattered(dtype, count)


def scattered(dtype, count):
    return whole(20, 2, dtype=dtype), indices(20, count), whole(count, 2, dtype=dtype)


def halve_until_small(x):
    def step(total, row):
        row = ng.cond(row[0] > 0, lambda: row, lambda: -row)
        return total + ng.while_loop(lambda v: v[0] > 0.5, lambda v: v / 2, row), total

    return ng.scan(step, x[0], x)


def count_in_a_loop(counts, places):
    def step(carry, place):
        carry[place] += 1
        return carry, None

    return ng.scan(step, counts.copy(), places)[0]


IN_PLACE = {
    "an array less its own transpose": (less_its_transpose, single(5, 5)),
    "a transpose into a strided part": (plus_a_transpose, single(18, 34), single(17, 17)),
    "rows past the last, in place": (normalise, whole(5, 30)),
    "a scatter, then a mirrored update": (scatter_then_mirror, single(41), np.array([3, 0, 17, 40]), single(4)),
    "an update by repeated indices": (augment_repeated, single(6, 9), np.array([4, 1, 4, 4, -2])),
    "a read before an overwrite": (read_then_overwrite, single(33)),
    "a row that no vector is aligned with": (double_a_row, single(3, 258)[:, :257], np.int64(1)),
    "an array made inside": (fill_by_rows, single(9)),
    "a mask": (clear_by_mask, single(30)),
}

GATHERS = {
    "rows whose vectors a shift would misalign": (lambda x, at: x[:, :32][at] + 1, single(9, 33), indices(9, 8)),
    "a sum of picks": (lambda x, at: x[at].sum(), whole(9), indices(9, 40)),
    "picks at right angles": (lambda x, y, at: x.T[at] + y, single(16, 5), single(16, 16), indices(5, 16)),
    "two arrays of indices": (lambda x, i, j: x[i[:, None], j], single(5, 7), indices(5, 3), indices(7, 4)),
}

SCATTERS = {
    "few indices, of which the last wins": (assign, single(5, 3), indices(5, 3, 3), single(3, 3, 3, seed=1)),
    "one value for all": (fill, single(90), indices(90, 70)),
    "many indices, of which the last wins": (assign, single(40, 2), indices(40, 7, 10), single(7, 10, 2, seed=1)),
    "a contest of single bits": (assign, whole(40, dtype=np.int8), indices(40, 65), np.arange(65, dtype=np.int8)),
    "a few floats in NumPy's order": (at(np.add, "f")[0], single(2), indices(2, 31), single(31)),
    "an index that repeats itself": (
        lambda x, where, values: np.add.at(x, np.broadcast_to(where, 9), values),
        *(whole(4), np.array([2]), whole(9)),
    ),
    "many floats added": at(np.add, "f"),
    "many integers subtracted": at(np.subtract, "Q"),
    "the least of signed integers": at(np.minimum, "i"),
    "the greatest of unsigned integers": at(np.maximum, "Q"),
    "the greatest of floats": (at(np.maximum, "d")[0], noise(20), indices(20, 70), with_nans(noise(70))),
    "bits flipped": at(np.bitwise_xor, "q"),
    "bytes, which have no atomics": at(np.add, "b"),
    "weighted counts": (lambda x, w: np.bincount(x, w, minlength=9), abs(indices(8, 70)), whole(70, dtype="d")),
}

ACCUMULATIONS = {
    "short ones keep NumPy's bits": (lambda x: np.cumsum(x * x, axis=1), single(3, 7, 2)),
    "chunks and a tail": (lambda x: np.cumsum(x + 1), whole(300)),
    "chunks between other axes": (lambda x: np.maximum.accumulate(x, axis=1), with_nans(single(2, 289, 2))[..., ::-1]),
    "chunks of negative zeros": (np.cumsum, -np.zeros(260)),
    "a product that wraps": (np.cumprod, noise(260, dtype=np.int64) | 1),
    "no chunks unless associative": (lambda x: np.subtract.accumulate(x), single(260)),
}

LOOPS = {
    "a branch and a loop in a scan": (halve_until_small, single(3, 2)),
    "checked indices in a scan": (count_in_a_loop, np.zeros(4), np.array([1, -1, 1])),
    "a loop that never turns": (lambda x: ng.while_loop(lambda v: v[0] > 99, lambda v: v + 1, x * 1), single(2)),
}

WRITING = {**IN_PLACE, **GATHERS, **SCATTERS, **ACCUMULATIONS, **LOOPS}

WRITTEN_PRODUCTS = {
    "an epilogue that reads the destination": (add_product, whole(9, 11), whole(9, 70), whole(70, 11)),
    "a shifted destination": (assign_product, whole(3, 9, 11), np.int64(-2), whole(9, 70), whole(70, 11)),
    "a destination beside a factor": (assign_product_beside, whole(9, 81), whole(70, 11)),
}
"""All of which cuBLAS takes."""
