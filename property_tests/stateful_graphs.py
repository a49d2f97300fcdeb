"""Random graphs with state, streams, dynamic storage and callbacks.

Every var is a matrix of int32, whose arithmetic is exact. Nearly all are 3 by 3, so that few kernels serve all graphs.
"""

from collections import defaultdict

import numpy as np
from hypothesis import strategies as st

import nbgraph as ng
from nbgraph import ops
from nbgraph.frontend.sources import source_of
from nbgraph.primitives import Put, Window

N = 3
DEVICES = ["cpu", "cpu:0:1", "cpu:0:2"]


def matrix(seed):
    return np.random.default_rng(seed).integers(-50, 50, (N, N), np.int32)


def _mix(x, y, out):
    np.subtract(x, y, out=out)
    out *= 3


MIX = ng.Operator(_mix, lambda x, y: x, overwrites=0)
ADOPT = ng.Operator(lambda x, out: np.negative(x, out=out), lambda x: x, name="adopt", adopts=0)


class Built:
    """A graph made from a recipe. `seen` has what each callback got, and `fired` the callbacks in their order."""

    def __init__(self, recipe):
        steps, outputs, lent, homes = recipe
        graph = self.graph = ng.Graph()
        self.seen, self.fired, self.tokens, self.effects = defaultdict(list), [], {}, []
        self.arrays = [matrix(10), matrix(11), matrix(12).T]
        self.inputs = [graph.input(name, (N, N), "int32", copy=name == "y", device=homes[0]) for name in "xy"]
        self.shared = [graph.shared(array, device=home) for array, home in zip(self.arrays, homes[1:], strict=True)]
        self.updates = {}
        self.vars = [graph.constant(matrix(13)), *self.inputs, *self.shared]
        for kind, first, second, option, priority, device in steps:
            with graph._placed(device):
                var = KINDS[kind](self, self._pick(first), self._pick(second), option)
            if priority:
                var.priority = priority
            self.vars.append(var)
        self.outputs = [self.vars[-1], *map(self._pick, outputs)]
        for each in lent:
            self.watched(self._pick(each), borrow=True)

    def _pick(self, number):
        """Negative numbers are the shared values, and the others count back from the latest var."""
        return self.shared[number] if number < 0 else self.vars[-1 - number % len(self.vars)]

    def compile(self, **options):
        return self.graph.compile(self.outputs, inputs=self.inputs, effects=self.effects, **options)

    def source(self):
        outputs, effects = ([var._value for var in group] for group in (self.outputs, self.effects))
        inputs = list(self.graph._inputs.values())
        return source_of(self.graph, inputs, inputs, outputs, effects)

    def watched(self, x, after=(), *, borrow):
        number = len(self.tokens)

        def callback(array):
            self.fired.append(number)
            self.seen[number].append(array.copy() if borrow else array)

        self.tokens[number] = ops.output_callback(callback, x, after, borrow=borrow)
        self.effects.append(self.tokens[number])
        return self.tokens[number]

    def update(self, a, b, option):
        at = option % len(self.shared)
        if at in self.updates:
            return a - b
        alpha, beta = [(1, 1), (0, 1), (2, -1), (2, 0)][option // len(self.shared)]
        self.updates[at] = ops.add_update(self.shared[at], a, alpha, beta)
        self.effects.append(self.updates[at])
        return self.updates[at]

    def late(self, a, b, option):
        """Only the order of the graph can bring this callback before the others."""
        token = self.watched(b, borrow=True)
        token.priority = 2
        return ops.virtual_dep(a, token)

    def supplied(self, a, b, option):
        shape = (None, N) if option % 4 == 0 else (N, N)
        value, _ = ops.input_callback(self.graph, lambda: matrix(option), shape, "int32", [a] * (option % 3 == 0))
        return value


def _ragged(built, a, b, option):
    """The rows of `a` down to one that the data choose, which may be none, and then the rest of `b`."""
    cut = b[0, 0] & 3
    head = a[:cut]
    if option % 2:
        built.watched(head, borrow=option % 4 == 1)
    return np.concatenate([head, b[cut:]])


_PLACES = [
    Window((N, N), (N, 1)),
    Window((N, N), (1, N)),
    Window((N, N), (-N, 1), N * (N - 1)),
    Window((2, 2), (N, 1), N + 1),
    Window((1, N), (0, N + 1)),
    Window((1, 1), (0, 0), 4),
]


def _put(built, a, b, option):
    """Vars are pure, so `a` may be read afterwards, and put into again."""
    place = _PLACES[option % len(_PLACES)]
    values = b[: place.shape[0], : place.shape[1]]
    return a._apply(Put(0, place, "add" if option >= len(_PLACES) else None), values)


def _scatter(built, a, b, option):
    rows = (b[0] % N).astype("int64")
    return a._apply(Put(1, _PLACES[option % 3], "add" if option % 2 else None), b, rows)


def _on_one_stream(graph):
    return graph._placed(graph._device or DEVICES[0])


def _scan(built, a, b, option):
    def step(carry, row):
        first, second = carry
        changed = _put(built, first, [b, first.T, second][option % 3] + row, option)
        return (second, changed) if option % 2 else (changed, first), [first, changed][option // 6][1]

    with _on_one_stream(built.graph):
        carry, rows = ng.scan(step, (a, b), b)
    return carry[option // 2 % 2] + rows if option % 3 else carry[0]


def _cond(built, a, b, option):
    with _on_one_stream(built.graph):
        return ng.cond(b[0, 0] > 0, lambda x: _put(built, x, b, option), lambda x: [x, b, x.T][option % 3], a)


WRITING = {
    "put": _put,
    "scatter": _scatter,
    "gather": lambda built, a, b, option: a[b[0] % N],
    "cumulate": lambda built, a, b, option: np.cumsum(a, option % 2, "int32"),
    "scan": _scan,
    "cond": _cond,
}
KINDS = {
    **WRITING,
    "add": lambda built, a, b, option: a + b,
    "same": lambda built, a, b, option: a,
    "cast": lambda built, a, b, option: a.astype("uint32" if option % 2 else "int64").astype("int32"),
    "host_call": lambda built, a, b, option: ng.host_call(lambda a, b: (a - b, ~a), (a, matrix(0)), a, b)[option % 2],
    "like": lambda built, a, b, option: a.reshape(ops.shape_of(b)),
    "negative": lambda built, a, b, option: -a,
    "multiply_add": lambda built, a, b, option: a * 3 + b,
    "sum": lambda built, a, b, option: a.sum(0, "int32") + b,
    "transpose": lambda built, a, b, option: a.T,
    "reverse": lambda built, a, b, option: a[::-1],
    "reshape": lambda built, a, b, option: a.reshape(-1).reshape(N, N),
    "broadcast": lambda built, a, b, option: np.broadcast_to(a[:1], (N, N)),
    "number": lambda built, a, b, option: np.ones_like(a),
    "unread": lambda built, a, b, option: np.concatenate([a, b])[N:] if option % 2 else np.concatenate([-a[:0], b]),
    "update": Built.update,
    "old_and_new": lambda built, a, b, option: built.shared[option % 3] * 3 + built.update(a, b, option),
    "copy": lambda built, a, b, option: ops.copy(a, DEVICES[option % len(DEVICES)]),
    "mark_dynamic": lambda built, a, b, option: ops.mark_dynamic(a),
    "require_dynamic": lambda built, a, b, option: ops.require_dynamic(a),
    "forward_dynamic": lambda built, a, b, option: ops.forward_dynamic(a),
    "callback": lambda built, a, b, option: ops.virtual_dep(a, built.watched(b, borrow=option % 2 == 0)),
    "callback_after": lambda built, a, b, option: ops.virtual_dep(a, built.watched(a, [b], borrow=True)),
    "late_callback": Built.late,
    "inject_callback": lambda built, a, b, option: ops.inject_callback(a, lambda array: None),
    "input_callback": Built.supplied,
    "virtual_dep": lambda built, a, b, option: ops.virtual_dep(a, b),
    "sleep": lambda built, a, b, option: ops.sleep(a, 0),
    "set_one_hot": lambda built, a, b, option: ops.set_one_hot(a, b[:, 0] & 1, b[:, 1], axis=1),
    "overwrite": lambda built, a, b, option: MIX(-a if option % 2 else a, b),
    "adopt": lambda built, a, b, option: ADOPT(a)[option % 2],
    "ragged": _ragged,
    "roll": lambda built, a, b, option: np.roll(a, 1, 0),
}
_STATIC = [
    kind for kind in KINDS if "dynamic" not in kind and kind not in ("copy", "input_callback", "adopt", "ragged")
]
_COMMON = ["update"] * 4 + ["transpose", "reverse", "add", "multiply_add", "overwrite"]
_PICKS = [0, 0, 0, 1, 1, 2, 3, 4, 5, 7, 9, -1, -1, -2, -3]


def recipe_from(random, most_steps, favoured=()):
    """A third of them keep to one stream and to static storage, so that most of those can be frozen."""
    is_static = random.random() < 1 / 3
    kinds = [*(_STATIC if is_static else KINDS), *_COMMON, *favoured]
    devices = [None] if is_static else [None] * 9 + DEVICES
    steps = [
        (
            random.choice(kinds),
            random.choice(_PICKS),
            random.choice(_PICKS),
            random.randrange(12),
            random.choice([0, 0, 0, 0, -1, 1]),
            random.choice(devices),
        )
        for _ in range(random.randint(1, most_steps))
    ]
    outputs, lent = ([random.choice(_PICKS) for _ in range(random.randrange(3))] for _ in range(2))
    return steps, outputs, lent, [random.choice(devices) for _ in range(4)]


def recipes(most_steps=12, favoured=()):
    return st.randoms(use_true_random=bool(favoured)).map(lambda random: recipe_from(random, most_steps, favoured))
