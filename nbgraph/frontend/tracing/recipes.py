"""What NumPy's rules make of a ufunc on tracers and Python numbers, which follows from layouts and types alone.

A long trace applies the same few again and again, so each is worked out once.
"""

import functools
from typing import NamedTuple

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.frontend.numpy_rules.ufuncs import row_for
from nbgraph.graph import Type
from nbgraph.memory.layout import Layout
from nbgraph.memory.order import allocated, common_order
from nbgraph.primitives import Broadcast, Elementwise
from nbgraph.primitives.base import broadcast_shape

Form = tuple[tuple[int, ...], tuple[int, ...], np.dtype] | type
"""The shape, strides and dtype of an array, or the type of a Python number."""


class Recipe(NamedTuple):
    primitive: Elementwise
    type: Type  # that each operand is brought to
    stretches: tuple[Broadcast | None, ...]  # for each operand
    results: tuple[Type]
    layout: Layout  # of the result


@functools.lru_cache(maxsize=128)
def recipe_for(ufunc: np.ufunc, *forms: Form) -> Recipe | None:
    """`None` if the call takes more than broadcasts and one row of the scalar table, or if it is an error."""
    if (row := row_for(ufunc, *[form if isinstance(form, type) else form[2] for form in forms])) is None:
        return None
    layouts = [Layout._make((*form, 0)) for form in forms if not isinstance(form, type)]
    try:
        operand = Type(broadcast_shape(ufunc.__name__, [layout.shape for layout in layouts]), row.takes)
    except ShapeError:
        return None
    shape = operand.extents
    stretches = [None if isinstance(x, type) or x[0] == shape else Broadcast(shape, ufunc.__name__) for x in forms]
    order = common_order([layout.broadcast(shape) for layout in layouts])
    result = Type(shape, row.gives)
    return Recipe(row.primitive, operand, tuple(stretches), (result,), allocated(shape, row.gives, order))
