"""Small functions that between them use every primitive that has a gradient, and the check that they all get."""

import numpy as np

import nbgraph as ng
from tests.compare import interpreted, leaves, noise

CASES = {}
"""By name: a function of float64 arrays, and their shapes."""

FOR_GRAPHS = {}
"""Those that vars can run with every extent unknown."""


def case(*shapes, for_graphs=False):
    def register(function, name=None):
        CASES[name or function.__name__] = function, shapes
        FOR_GRAPHS.update({name or function.__name__: (function, shapes)} if for_graphs else {})
        return function

    return register


def cases(*shapes, for_graphs=False, **functions):
    for name, function in functions.items():
        case(*shapes, for_graphs=for_graphs)(function, name)


def arguments_of(shapes, seed=0):
    return [noise(*shape, seed=seed + position) for position, shape in enumerate(shapes)]


def as_loss(function):
    """A scalar in which each element of each result counts differently, and not linearly."""

    def loss(*arguments):
        results = leaves(function(*arguments))
        return sum(np.sin(0.3 * y + noise(*y.shape, seed=9 + at)).sum() for at, y in enumerate(results))

    return loss


def slope(function, arguments, directions, step=1e-6):
    """By central differences."""
    ahead, behind = (
        function(*(x + by * d for x, d in zip(arguments, directions, strict=True))) for by in (step, -step)
    )
    return (ahead - behind) / (2 * step)


def dot(xs, ys):
    return sum((x * y).sum() for x, y in zip(xs, ys, strict=True))


def assert_matches_differences(loss, arguments):
    """First and second derivatives, along a random direction for each argument alone."""
    everything = tuple(range(len(arguments)))
    first, probes = ng.grad(loss, everything), arguments_of([x.shape for x in arguments], seed=50)

    def along_probes(*given):
        return dot(first(*given), probes)

    pairs = [(loss, first), (lambda *given: interpreted(along_probes, *given), ng.grad(along_probes, everything))]
    for order, (function, gradient) in enumerate(pairs, 1):
        found = interpreted(gradient, *arguments)
        assert [(g.shape, g.dtype) for g in found] == [(x.shape, x.dtype) for x in arguments]
        for position in everything:
            directions = [noise(*x.shape, seed=70) * (at == position) for at, x in enumerate(arguments)]
            with np.errstate(all="ignore"):
                wanted = slope(function, arguments, directions)
            label = f"derivative {order} by argument {position}"
            np.testing.assert_allclose(dot(found, directions), wanted, 1e-6, 1e-7, equal_nan=False, err_msg=label)


cases(
    (4, 6),
    for_graphs=True,
    transposed=lambda x: x.T,
    flattened_after_a_transpose=lambda x: x.T.reshape(-1),
    slices=lambda x: (x[1:, ::-2], x[2], x[-1, 3], x[:, None, 1:4], x[::3, 1::2], x[3:3]),
    stencil=lambda x: x[2:, 1:-1] + x[:-2, 1:-1] * x[1:-1, 2:] - x[1:-1, :-2] * x[1:-1, 1:-1],
    rolled=lambda x: np.roll(x, 1, 0) * np.roll(x, -2, 1) + np.roll(x, 5),
    joined=lambda x: np.concatenate([x, x[:, :2] * 3, x], axis=1),
    sums=lambda x: (x.sum(), x.sum(axis=0), x.mean(axis=1, keepdims=True), x.var(axis=0)),
    extremes=lambda x: (x.max(), x.min(axis=0), x.max(axis=1, keepdims=True)),
    products=lambda x: (x.prod(), x.prod(axis=0), x.prod(axis=1)),
    softmax=lambda x: ng.ops.softmax(x),
    copies=lambda x: x.copy("F") * x.astype(np.float64),
    cut_off=lambda x: x * np.floor(x) * (x > 0) + x.argmax(),
    summed_to_a_shape=lambda x: (ng.ops.reduce_to(x, (1, 6)), ng.ops.reduce_to(x, ng.ops.shape_of(x[0]))),
    hinted=lambda x: ng.ops.shape_hint(x, (4, None)),
    cumulative_sums=lambda x: (np.cumsum(x, axis=1), np.cumsum(x[:1], axis=0)),
    cumulative_products=lambda x: np.cumprod(x, axis=1),
    running_extremes=lambda x: (np.maximum.accumulate(x, axis=0), np.minimum.accumulate(x, axis=1)),
    running_log_sums=lambda x: np.logaddexp.accumulate(x, axis=1),
    rows_by_index=lambda x: (x[[3, 0, 3, -1]], x[[[0], [1]], [5, 5, 2]], x.T[[1, 1]]),
)
cases(
    (4, 6),
    tiles=lambda x: [*np.split(x, 3, axis=1), x[:2, :3], x[:2, 3:], x[2:, :3], x[2:, 3:]],
    interleaved=lambda x: x.ravel()[::2] * x.ravel()[1::2],
    heads=lambda x: list(x.reshape(4, 3, 2).transpose(1, 2, 0)),
    elements=lambda x: [x[i][j] * x.T[j, i - 1] for i in range(4) for j in range(6)],
    few_elements=lambda x: (x[0, 1] * x[3, 2], x[::-1, 4][1:3]),
    diagonal=lambda x: x.ravel()[::7],
    repeated=lambda x: np.broadcast_to(x[:, None, ::-1], (2, 4, 3, 6))[:, 1:],
    rows_of_a_broadcast=lambda x: np.broadcast_to(x[:, None], (4, 3, 6))[[1, 1, 2]],
    windows=lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 3)),
    rows_of_windows=lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)[[0, 3, 0]],
    sorted=lambda x: (np.sort(x, axis=1), np.partition(x, 2, axis=0)[2], np.median(x)),
    row_by_data=lambda x: x[x[:, 0].argmax()][x[0].argmin()],
    empty=lambda x: (x[:0].prod(axis=0), x[:0].T @ x[:0], x),
)
cases((), scalar=lambda x: (x[None] * x, x.max(), x.prod()))
cases((3, 1, 4), (2, 1), for_graphs=True, broadcasts=lambda a, b: np.where(a > b, a * b, b))
cases((3, 4), (4, 5), for_graphs=True, matmul=lambda a, b: (a @ b, a[0] @ b, a @ b[:, 0], a[1] @ a[2]))
cases((2, 1, 3, 4), (5, 4, 2), for_graphs=True, stacks=lambda a, b: (a @ b, a @ b[0], a[0, 0] @ b, a @ b[:1]))
cases((2, 3, 4), (4, 2), for_graphs=True, picked_products=lambda a, b: np.where(a[..., :2] > 0, a @ b, 0))
cases((3, 4), (3,), for_graphs=True, one_hot=lambda x, v: ng.ops.set_one_hot(x, np.array([1, -1, 0]), v))
cases(
    (2, 4, 6, 7),
    (6, 4, 3, 2),
    (6,),
    for_graphs=True,
    convolution=lambda x, w, b: ng.ops.conv2d(x, w, b, padding=1),
    strided_convolution=lambda x, w, b: ng.ops.conv2d(x, w, b, stride=(2, 3), padding=(0, 2), dilation=(2, 1)),
    grouped_convolution=lambda x, w, b: ng.ops.conv2d(x, w[:, :2], dilation=2, groups=2) * b.sum(),
    strided_groups=lambda x, w, b: ng.ops.conv2d(x, w[:, :2], b, stride=2, groups=2),
    widely_padded_convolution=lambda x, w, b: ng.ops.conv2d(x, w, b, padding=3),
)
cases(
    (2, 3, 6, 7),
    for_graphs=True,
    max_pooling=lambda x: (ng.ops.max_pool2d(x, 2), ng.ops.max_pool2d(x, 3, (1, 2), 1)),
    average_pooling=lambda x: (ng.ops.avg_pool2d(x, (3, 7)), ng.ops.avg_pool2d(x, 3, 2, 1), ng.ops.avg_pool2d(x, 2, 9)),
)


@case((5, 4), (4,))
def writes(x, v):
    y = x * 2
    y[1] = v
    y[2:, ::2] *= y[:3, 1::2]
    y.T[0, 1:] += v * v
    y[y[:, 0].argmax(), 1:] = v[:3] * y[0, 0]
    return y, y[3]


@case((6,), (4,))
def writes_into_an_argument(x, v):
    for i in range(1, 5):
        x[i] = np.sin(x[i - 1]) * v[i - 1] + x[i + 1]
    return x


@case((3,))
def fills_an_array(v):
    table = np.zeros((3, 3), order="F")
    for i in range(3):
        table[i, i:] = v[i] * v[: 3 - i] + table[i - 1, i:]
    return table


@case((5, 3), (4, 3))
def writes_at_repeated_indices(x, v):
    y = x * 2
    y[[4, 1, -1, 1]] = v
    y[[[0], [0]], [2, 1, 2]] = v[:2]
    y[y > 1] = v[0, 0]
    return y


def _at(ufunc):
    def function(x, v):
        y = x * 2
        ufunc.at(y, [4, 1, -1, 1], v)
        return y

    return function


for each in (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum):
    case((5, 3), (4, 3))(_at(each), f"{each.__name__}_at")


@case((3,), (5, 2), (2, 3), (3, 3), for_graphs=True)
def recurrent_network(h, xs, u, w):
    return ng.scan(lambda h, x: (np.tanh(h @ w + x @ u), h * h), h, xs)


@case((3,), (4, 3), (), for_graphs=True)
def scan_in_reverse(a, xs, rate):
    def step(carry, x):
        a, b, count = carry
        return (np.roll(b, 1) * x, np.sin(a) + rate * b.mean(), count + 1), (b.sum() * count, x)

    (_, b, _), ys = ng.scan(step, (np.ones(3), a, 0), xs, reverse=True)
    return b, ys


@case((3,), (2, 3, 3))
def nested_scans(v, xs):
    def outer(c, rows):
        c, ys = ng.scan(lambda d, row: (np.sin(d * row + v), d @ row), c, rows)
        return c * ys, c.sum()

    return ng.scan(outer, v, xs)


@case((7,), (7,))
def scan_that_writes(x, v):
    y = x * 2

    def step(total, i):
        y[i] = np.sin(y[i - 1] * v[i]) + total
        return total * y[i], None

    return ng.scan(step, x[0], np.arange(1, 7))[0], y


@case((3,), (0, 3))
def scan_of_no_steps(v, xs):
    return ng.scan(lambda c, x: (c * x, None), v * v, xs)[0]


@case((3, 3), (3,), for_graphs=True)
def branches(w, v):
    def choose(flag):
        return ng.cond(flag, lambda a: (np.tanh(w @ a), a.sum()), lambda a: (a * a, w.max()), v)

    return choose(v[0] > v[1]), choose(v[0] <= v[1])


@case((6,), (6,))
def branches_that_write_in_a_scan(x, v):
    y = x * 2

    def step(c, i):
        def write():
            y[i] *= v[i] * c
            return ng.scan(lambda d, _: (np.sin(d) * y[0], None), c, length=2)[0]

        return ng.cond(i % 2 == 0, write, lambda: c + y[i - 1] ** 2), c

    return ng.scan(step, v[0], np.arange(6)), y


def _fill_power(x, n, y):
    y[...] = x**n


power = ng.Operator(
    _fill_power, lambda x, n: x, gradient=lambda x, n, y, g: (g * n * power(x, n - np.array([1, 1, 1])), None)
)
cases(
    (3,),
    users_operator=lambda x: power(x, np.array([3, 2, 4])),
    users_operator_in_a_scan=lambda x: ng.scan(lambda c, _: (np.sin(power(c, np.array([3, 2, 4]))), c), x, length=3),
    users_operator_in_a_branch=lambda x: ng.cond(x[0] < 9, lambda: power(x, np.array([3, 2, 4])) * x, lambda: x),
)


def _definite(x):
    """Its two triangles differ."""
    return x @ x.mT + 3 * np.eye(3) + 0.1 * x


cases(
    (2, 3, 3),
    solve=lambda x: (np.linalg.solve(x, x[0] * x[1]), np.linalg.solve(x[0], x * x), np.linalg.solve(x[0], x[1, 0])),
    inverse=lambda x: np.linalg.inv(_definite(x)),
    determinants=lambda x: (np.linalg.det(x), *np.linalg.slogdet(x)),
    cholesky=lambda x: (np.linalg.cholesky(_definite(x)), np.linalg.cholesky(_definite(x), upper=True)),
    eigenvalues=lambda x: (np.linalg.eigvalsh(x), np.linalg.eigvalsh(x, "U"), np.linalg.eigh(x)[0]),
    eigenvectors=lambda x: (np.linalg.eigh(x)[1] ** 2, np.linalg.eigh(x, "U")[1] ** 2),
)
cases(
    (2, 4, 3),
    singular_values=lambda x: (np.linalg.svdvals(x), np.linalg.svd(x.mT)[1]),
    singular_vectors=lambda x: [y**2 for a in (x, x.mT) for y in np.linalg.svd(a, full_matrices=False)],
)
