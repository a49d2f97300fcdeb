"""All that an unpickled object holds, in a form that can be compared with another's.

What the process has under a name, such as a module's function, counts by its identity, and so does whatever cannot be
looked into. So two likenesses may differ needlessly, which only costs a trace.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from nbgraph.frontend.copies.naming import is_named
from nbgraph.frontend.reach import names_in, own_attributes
from nbgraph.frontend.tracing.captures import owner_of, place_in
from nbgraph.frontend.tracing.made.interception import original

_MOST_OBJECTS, _MOST_BYTES = 20_000, 2**30
"""Beyond these, comparing takes longer than tracing."""

_EQUATABLE = frozenset({type(None), bool, int, str, bytes, CodeType})
_UNCHANGING = (tuple, frozenset, type, FunctionType, CellType, np.dtype, np.generic, np.ndarray)


class Likeness:
    """`key` is `None` if there was too much. Equal keys go with `arrays` that correspond one to one."""

    def __init__(self, *roots: object) -> None:
        self.arrays: list[np.ndarray] = []  # whole blocks, of which the others are views
        self.nbytes = 0
        self._mutable: set[int] = set()
        self._seen: dict[int, tuple[int, object]] = {}  # which keeps them alive, so no id comes twice
        self._words: list[object] = []
        self.key: tuple[object, ...] | None = None
        pending = list(roots)
        while pending:
            pending += (parts := self._visit(original(pending.pop())))
            self._words.append(len(parts))
            if len(self._words) > 2 * _MOST_OBJECTS or self.nbytes > _MOST_BYTES:
                return
        self.key = (*self._words, *map(_digest, self.arrays))

    def touches(self, other: "Likeness") -> bool:
        """Whether a change that is made through one could show through the other."""
        meet = any(np.may_share_memory(own, array) for own in self.arrays for array in other.arrays)
        return self.key is None or meet or not self._mutable.isdisjoint(other._mutable)

    def _visit(self, value: Any) -> list[Any]:
        """Writes down one word for the object itself, and gives its parts."""
        kind, parts = type(value), None
        if kind in _EQUATABLE or kind is float or kind is complex:
            self._words.append((kind, value if kind in _EQUATABLE else np.array(value).tobytes()))
        elif id(value) in self._seen:
            self._words.append(("again", self._seen[id(value)][0]))
        else:
            self._seen[id(value)] = len(self._seen), value
            if issubclass(kind, np.ndarray):
                return self._array(value)
            if not (issubclass(kind, ModuleType) or is_named(value)):
                with contextlib.suppress(Exception):  # a lock, say
                    parts = list(_parts(value))
            self._words.append(("itself", id(value)) if parts is None or issubclass(kind, type) else kind)
            if parts is not None and not issubclass(kind, _UNCHANGING):
                self._mutable.add(id(value))
        return parts or []

    def _array(self, array: np.ndarray) -> list[Any]:
        owner = owner_of(array)
        self._words.append((type(array), place_in(owner, array), array.flags.writeable, type(array.base)))
        if owner is not array:
            return [owner, own_attributes(array) or None]
        if array.dtype.hasobject:
            return list(array.flat)
        self.arrays.append(array)
        self.nbytes += array.nbytes
        return []


def _digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(np.asarray(array).ravel("K").view(np.uint8).data).digest()


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind in (tuple, list, set, frozenset):
        return list(value)
    if kind in (dict, MappingProxyType):
        return [each for pair in value.items() for each in pair]
    if kind is FunctionType:
        return _parts_of_function(value)
    if kind is CellType:
        return [value.cell_contents]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return value.fget, value.fset
    if issubclass(kind, type):  # cloudpickle keeps a class's identity, and gives it new members each time
        return [*value.__bases__, {name: x for name, x in vars(value).items() if name != "__slotnames__"}]
    return _parts_of_instance(value)


def _parts_of_function(function: FunctionType) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, function.__closure__)
    yield vars(function) or None
    for name in names_in(function.__code__).variables:
        yield from (name, function.__globals__[name]) if name in function.__globals__ else ()


def _parts_of_instance(value: Any) -> Iterator[Any]:
    """What `pickle` would take of it, and any attribute that a user's `__getstate__` leaves out."""
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        raise TypeError("it is known by name")
    yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)
    if not type(value).__module__.startswith("nbgraph."):
        yield own_attributes(value) or None
