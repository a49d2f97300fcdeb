"""A body's Python runs while tracing, not on each turn. So it must not change the function's own Python objects.

Those that were there before the function ran are left to the rule for all of a trace: it changes them once.
"""

import contextlib
from collections.abc import Iterator
from types import CellType
from typing import Any

import numpy as np

from nbgraph.errors import TraceError, is_library
from nbgraph.frontend.control.leaves import is_same
from nbgraph.frontend.handle import Builder
from nbgraph.frontend.reach import own_attributes, reach
from nbgraph.frontend.tracing.trace import Trace


@contextlib.contextmanager
def left_unchanged(user: str, builder: Builder, *roots: object) -> Iterator[None]:
    """Surrounds every run of the bodies, which are among these roots."""
    watched = []
    if isinstance(builder, Trace):
        found = reach(roots)
        watched = [(x, _state(x)) for x in (*found.objects, *found.arrays) if id(x) not in builder.older]
    yield
    for thing, before in watched:
        after = _state(thing)
        if not all(key in after and is_same(after[key], value) for key, value in before.items()):
            what = "a variable" if type(thing) is CellType else f"a plain {type(thing).__name__}"
            raise TraceError(
                f"{user}: the body changes {what} from outside it, which a compiled body would not repeat. "
                "Return the new value from the body, or write it into an array that np.array has made in the function."
            )


def _state(thing: Any) -> dict[Any, Any]:
    """A new key is no change, so that a cache may fill."""
    kind = type(thing)
    if kind is CellType:
        with contextlib.suppress(ValueError):  # it is unbound
            return {None: thing.cell_contents}
    if kind is np.ndarray:
        return {None: thing.tobytes()}
    if kind is list:
        return {None: len(thing), **dict(enumerate(thing))}
    return dict(thing) if kind is dict else {} if is_library(kind.__module__) else dict(own_attributes(thing))


@contextlib.contextmanager
def arrays_restored(*roots: object) -> Iterator[None]:
    """Undoes what is written meanwhile to the plain arrays that these reach."""
    saved = [(array, array.copy()) for array in reach(roots).arrays if array.flags.writeable]
    try:
        yield
    finally:
        for array, before in saved:
            if array.tobytes() != before.tobytes():
                array[...] = before
