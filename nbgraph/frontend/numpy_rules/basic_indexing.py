"""Indexing by integers, slices, `None` and `...`, which gives a view. An integer or a bound may be traced."""

from collections.abc import Sequence
from typing import Any

from nbgraph.errors import IndexingError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.positions import position
from nbgraph.frontend.numpy_rules.shape_values import indexed, number_or_var
from nbgraph.frontend.numpy_rules.slices import Sliding, resolved_slice
from nbgraph.primitives import Take, Transpose

ALL = slice(None)


def index(x: Handle, key: Any) -> Handle:
    given = key if isinstance(key, tuple) else (key,)
    items = resolved(x, expanded(x, given))
    is_scalar = not any(item is ... for item in given)
    if is_scalar and x.ndim == len(items) and _are_traced_integers(x, items):
        return x._apply(Take(x.ndim), *as_indices(x, items))._as_scalar()
    result = view_at(x, items)
    return result._as_scalar() if is_scalar else result


def expanded(x: Handle, items: Sequence[Any], axes: int | None = None) -> list[Any]:
    """With slices in place of `...`, given how many axes the other items take."""
    ellipses = [at for at, item in enumerate(items) if item is ...]
    if axes is None:
        axes = sum(item is not None for item in items) - len(ellipses)
    if axes > x.ndim or len(ellipses) > 1:
        raise IndexingError(f"The index {tuple(items)!r} has too many entries for shape {x.shape}")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[ALL] * (x.ndim - axes), *items[at + 1 :]]


def resolved(x: Handle, items: Sequence[Any]) -> list[Any]:
    """Each integer is checked, and is an `int` or a handle, as each bound of a slice is."""
    axes = iter(range(x.ndim))
    return [item if item is None else _resolved(item, x, next(axes)) for item in items]


def _resolved(item: Any, x: Handle, axis: int) -> Any:
    if isinstance(item, slice):
        return item if item is ALL else resolved_slice(item, x, axis)
    if isinstance(item, Handle) and x._is_indexed_while_planning:
        return number_or_var("index", item)
    if not isinstance(item, Handle | Deferred) and not hasattr(item, "__index__"):
        raise not_an_index(item)
    return position(item, x, axis)


def not_an_index(item: object) -> IndexingError:
    return IndexingError(
        f"An index must be an integer, a slice, None, '...' or an array of integers or bools, not {item!r}. "
        "Convert it with astype or int."
    )


def _are_traced_integers(x: Handle, items: Sequence[Any]) -> bool:
    return not x._is_indexed_while_planning and are_integers(items) and any(isinstance(item, Handle) for item in items)


def are_integers(items: Sequence[Any]) -> bool:
    return all(isinstance(item, int | Handle) for item in items)


def as_indices(x: Handle, items: Sequence[int | Handle]) -> list[Handle]:
    return [item if isinstance(item, Handle) else x._builder._number(item) for item in items]


def is_traced(item: Any) -> bool:
    return isinstance(item, Handle | Sliding)


def view_at(x: Handle, items: Sequence[Any]) -> Handle:
    """For resolved items. The traced ones come last, each on the axis that the others have left it."""
    if x._is_indexed_while_planning or not any(map(is_traced, items)):
        return indexed(x, items)
    fixed = [ALL if is_traced(item) else item for item in items]
    if any(item is not ALL and not is_traced(item) for item in items):
        x = indexed(x, fixed)
    for axis, item in reversed(list(enumerate(item for item in items if not isinstance(item, int)))):
        if isinstance(item, Handle):
            x = to_front(x, [axis])._row(item)
        elif isinstance(item, Sliding):
            x = to_front(x, [axis])._rows(item.start, item.length)
            x = from_front(index(x, slice(None, None, item.step)) if item.step else x, 1, axis)
    return x


def to_front(x: Handle, axes: Sequence[int]) -> Handle:
    return permuted(x, [*axes, *(axis for axis in range(x.ndim) if axis not in axes)])


def from_front(x: Handle, count: int, at: int) -> Handle:
    """Its first axes go after so many of the others."""
    return permuted(x, [*range(count, count + at), *range(count), *range(count + at, x.ndim)])


def permuted(x: Handle, axes: Sequence[int]) -> Handle:
    return x if list(axes) == sorted(axes) else x._apply(Transpose(tuple(axes)))
