"""Puts real arrays where a finished trace has left proxies: in globals, attributes, closures, lists and caches."""

import functools
import gc
from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

from nbgraph.frontend.reach import own_attributes


def replace_everywhere(old: Sequence[object], new: Sequence[object]) -> None:
    """A tuple, a slot, a running frame or a bounded `lru_cache` keeps what it has."""
    replacements = dict(zip(map(id, old), new, strict=True))
    for holder in gc.get_referrers(*old) if old else ():
        items, store = _items_of(holder)
        for key, item in items:
            if holder is not old and id(item) in replacements:
                store(key, replacements[id(item)])


def _items_of(holder: Any) -> tuple[list[tuple[Any, object]], Callable[[Any, object], None]]:
    kind = type(holder)
    if kind is CellType:
        return [("cell_contents", holder.cell_contents)], functools.partial(setattr, holder)
    if kind is list:
        return list(enumerate(holder)), holder.__setitem__
    entries = holder if issubclass(kind, dict) else own_attributes(holder)
    # Python remembers where a class's attributes are, so its dictionary must not change behind its back.
    classes = [x for x in gc.get_referrers(entries) if issubclass(type(x), type)] if "__module__" in entries else []
    store = functools.partial(type.__setattr__, classes[0]) if classes else functools.partial(dict.__setitem__, entries)
    return list(dict.items(entries)), store
