"""How large and how deep a program may be. Each limit is met before a stack or a machine word runs out."""

import functools
import math

from nbgraph.errors import Error, UnsupportedError
from nbgraph.graph.node import Shape

MOST_AXES = 64  # as in NumPy
MOST_ELEMENTS = 1 << 56
MOST_ARGUMENTS = 20_000  # each is an input of the graph, which takes its time to compile
MOST_ARRAYS = 100_000  # the native entry keeps a few words for each on the caller's stack
DEEPEST_CONTAINERS = 100
DEEPEST_BODIES = 32


@functools.lru_cache(maxsize=256)
def fault_of(shape: Shape) -> str | None:
    """Why no array can have it."""
    if len(shape) > MOST_AXES:
        return f"an array has at most {MOST_AXES} axes, and this one would have {len(shape)}"
    if math.prod(filter(None, shape)) > MOST_ELEMENTS:
        return f"an array has at most 2**56 elements, and this one would have the shape {shape}"
    return None


def require_few_arguments(count: int) -> None:
    if count > MOST_ARGUMENTS:
        raise UnsupportedError(
            f"The arguments hold {count:,} arrays and numbers, and a call takes at most {MOST_ARGUMENTS:,}. "
            "Make one array of a long list, with np.asarray or np.stack."
        )


def require_few_arrays(count: int) -> None:
    if count > MOST_ARRAYS:
        raise UnsupportedError(
            f"The function has {count:,} inputs, constant arrays and results, and can have at most {MOST_ARRAYS:,}. "
            "Join those of one shape with np.stack."
        )


def containers_too_deep() -> Error:
    return UnsupportedError(
        f"Tuples, lists and dicts are nested more than {DEEPEST_CONTAINERS} deep here, or one contains itself. "
        "Put the arrays into one flat list."
    )


def bodies_too_deep(user: str) -> Error:
    return UnsupportedError(
        f"{user}: loops and branches are nested more than {DEEPEST_BODIES} deep. Both sides of a branch are traced, so "
        "recursion never ends: write it with ng.while_loop. For a long chain of choices, use np.select."
    )
