import contextlib
import itertools

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.primitives.base import broadcast_shape

SHAPES = [shape for rank in range(3) for shape in itertools.product([None, 0, 1, 2], repeat=rank)]


def instances(shape):
    return itertools.product(*[[0, 1, 2] if extent is None else [extent] for extent in shape])


@pytest.mark.parametrize("first", SHAPES, ids=str)
def test_a_broadcast_knows_just_the_extents_that_all_calls_agree_on(first):
    for others in itertools.combinations_with_replacement(SHAPES, 2):
        shapes, possible = [first, *others], set()
        for given in itertools.product(*map(instances, shapes)):
            with contextlib.suppress(ValueError):
                possible.add(np.broadcast_shapes(*given))
        if not possible:
            with pytest.raises(ng.ShapeError, match="do not broadcast"):
                broadcast_shape("add", shapes)
            continue
        expected = tuple(extents[0] if len(set(extents)) == 1 else None for extents in zip(*possible, strict=True))
        assert broadcast_shape("add", shapes) == expected, shapes
