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
from nbgraph.frontend.numpy_rules.masks import Selected, mask_behind
from nbgraph.frontend.numpy_rules.places import Cut, Place, entry, is_array
from nbgraph.frontend.numpy_rules.positions import position
from nbgraph.frontend.numpy_rules.writing import assign, stored
from nbgraph.primitives import Index

_USER, _INT = "assignment", frozenset({int})


def entries_of(key: Any) -> tuple[Any, ...]:
    return tuple(map(entry, key)) if isinstance(key, tuple) else (entry(key),)


def _plain_element(x: Handle, key: Any) -> tuple[int, ...] | None:
    """The key, if it is a plain int for each axis. An unrolled loop has a great many, so they take a short way."""
    items = key if type(key) is tuple else (key,)
    return items if _INT.issuperset(map(type, items)) and len(items) == x.ndim else None


def _cut(x: Handle, entries: tuple[Any, ...]) -> Cut:
    """`x[np.nonzero(mask)]` is `x[mask]`, which needs no length."""
    axis = next(at for at, item in enumerate(entries) if type(item) is not slice)
    mask = mask_behind(entries[axis:])
    if mask is not None and mask.shape == x.shape[axis : axis + mask.ndim]:
        entries = (*entries[:axis], mask, *entries[axis + mask.ndim :])
    return Cut.of(x, entries)


def select(x: Handle, key: Any) -> Handle:
    if (element := _plain_element(x, key)) is not None:
        return x._apply(Index(element))._as_scalar()
    entries = entries_of(key)
    if not any(map(is_array, entries)):
        return index(x, entries)
    if isinstance((cut := _cut(x, entries)).mask, Handle):
        return x._builder._selection(Selected.of(cut))
    result = Place.of(x, cut).read()
    return result if any(item is ... for item in entries) else result._as_scalar()


def assign_at(x: Handle, key: Any, value: Any) -> None:
    if x._is_var:
        x._write(_USER, x)  # which refuses
    if (element := _plain_element(x, key)) is not None:
        for axis, item in enumerate(element):
            position(item, x, axis)
        x._part(element)._write(_USER, _one_number(x, value))
    elif any(map(is_array, entries := entries_of(key))):
        _assign_advanced(x, _cut(x, entries), value)
    else:
        _assign_basic(x, entries, value)


def _one_number(x: Handle, value: Any) -> Handle:
    if (number := stored(_USER, x, value, is_element=True)).ndim:
        raise ShapeError(f"{_USER}: one element cannot take a sequence of shape {number.shape}. Give it one number.")
    return number


def _assign_basic(x: Handle, entries: tuple[Any, ...], value: Any) -> None:
    items = resolved(x, expanded(x, entries))
    if is_element := are_integers(items) and not any(item is ... for item in entries):
        value = _one_number(x, value)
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
