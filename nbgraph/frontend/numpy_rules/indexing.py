"""`x[key]` and `x[key] = value`."""

from typing import Any

from nbgraph.errors import ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import (
    are_integers,
    as_indices,
    expanded,
    index,
    is_traced,
    resolved,
    view_at,
)
from nbgraph.frontend.numpy_rules.masks import Selected
from nbgraph.frontend.numpy_rules.places import Cut, Place, entry, is_array
from nbgraph.frontend.numpy_rules.writing import assign, stored

_USER = "assignment"


def entries_of(key: Any) -> tuple[Any, ...]:
    return tuple(map(entry, key)) if isinstance(key, tuple) else (entry(key),)


def select(x: Handle, key: Any) -> Handle:
    entries = entries_of(key)
    if not any(map(is_array, entries)):
        return index(x, entries)
    if isinstance((cut := Cut.of(x, entries)).mask, Handle):
        return x._builder._selection(Selected.of(cut))
    result = Place.of(x, cut).read()
    return result if any(item is ... for item in entries) else result._as_scalar()


def assign_at(x: Handle, key: Any, value: Any) -> None:
    entries = entries_of(key)
    if x._can_be_a_shape:
        x._write(_USER, x)
    if any(map(is_array, entries)):
        _assign_advanced(x, Cut.of(x, entries), value)
        return
    items = resolved(x, expanded(x, entries))
    is_element = are_integers(items) and not any(item is ... for item in entries)
    if is_element and (value := stored(_USER, x, value, is_element=True)).ndim:
        raise ShapeError(f"{_USER}: one element cannot take a sequence of shape {value.shape}. Give it one number.")
    if not any(map(is_traced, items)):
        assign(_USER, x._part(tuple(items)), value)
    elif is_element:
        x._write(_USER, value, *as_indices(x, items))
    else:
        assign(_USER, view_at(x, items), value)


def _assign_advanced(x: Handle, cut: Cut, value: Any) -> None:
    """One number needs no positions, so a plain mask can then be read on each call like any array."""
    if isinstance(cut.mask, Handle) or (cut.mask is not None and not (value := stored(_USER, x, value)).ndim):
        Selected.of(cut).assign(_USER, value)
    else:
        Place.of(x, cut).write(_USER, value)
