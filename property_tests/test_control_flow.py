"""Random nests of loops and branches that alias and write at will. A trace refuses one, or does what Python does."""

import random

import numpy as np
import pytest

import nbgraph as ng
from tests.compare import assert_same_trees, interpreted

SIZE = 3


def run(seed, arrays, depth):
    """Changes and extends this list of vectors. All choices follow from the seed, so each turn makes the same."""
    draw = random.Random(seed)

    def pick(choices=arrays):
        return choices[draw.randrange(len(choices))]

    def body(count):
        inner, outer = draw.random(), tuple(arrays)

        def call(*given):
            choose, seen = random.Random(inner), run(inner, [*outer[-2:], *given], depth - 1)
            kept = [given[at % len(given)] if choose.random() < 0.3 else None for at in range(count)]
            return tuple(seen[-choose.randint(1, 4) % len(seen)] if x is None else x for x in kept)

        return call

    for _ in range(draw.randint(1, 4)):
        action = draw.choice(["new", "new", "made", "view", "write", "write", *["scan", "while", "cond"] * (depth > 0)])
        pair = tuple(x.copy() if draw.random() < 0.5 else x for x in (pick(), pick()))
        if action == "new":
            arrays.append(pick() * 3 + pick())
        elif action == "made":
            arrays.append(np.arange(SIZE))
        elif action == "view":
            arrays.append(pick()[::-1])
        elif action == "write":
            pick()[draw.randrange(SIZE)] += pick()[0] if draw.random() < 0.7 else 1
        elif action == "cond":
            arrays += ng.cond(pick()[0] % 2, body(2), body(2), *pair)
        elif action == "while":
            turn, turns = body(2), pick()[1] % 4
            arrays += ng.while_loop(lambda c, n=turns: c[0] < n, lambda c, f=turn: (c[0] + 1, *f(*c[1:])), (0, *pair))[
                1:
            ]
        else:
            turn, xs = body(3), np.stack([pick() for _ in range(draw.randint(1, 5))])
            last, ys = ng.scan(lambda c, x, f=turn: ((made := f(*c, x))[:2], made[2]), pair, xs, reverse=len(xs) == 2)
            arrays += [ys.sum(axis=0), xs[-1], *last]
    return arrays


def program(seed):
    def function(x):
        arrays = run(seed, [x[0] * 1, x[1] * 1], depth=2)
        return [array * 1 for array in random.Random(seed).choices(arrays, k=4)]

    return function


@pytest.mark.parametrize("first", [0, 100])
def test_sharing_never_differs_silently(first):
    x, accepted = np.array([[1, 2, 4], [6, 3, 5]]), 0
    for seed in range(first, first + 100):
        try:
            got = interpreted(program(seed), x)
        except ng.UnsupportedError as error:
            assert ".copy()" in str(error), seed
        else:
            accepted += 1
            with np.errstate(all="ignore"):
                assert_same_trees({seed: got}, {seed: program(seed)(x)})
    assert accepted > 40
