"""An array as one row in C order, whatever its strides: `x.flat`, and the functions that write to it."""

import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from nbgraph.errors import DomainError, DTypeError, IndexingError, ShapeError, TraceError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.gathers import confined, integers_for
from nbgraph.frontend.numpy_rules.indexing import assign_at, entries_of, select
from nbgraph.frontend.numpy_rules.masks import flattened, ranks
from nbgraph.frontend.numpy_rules.operands import cast, handles, known
from nbgraph.frontend.numpy_rules.places import Place, is_array, is_mask, place_along, take
from nbgraph.frontend.numpy_rules.positions import iota, unravelled
from nbgraph.frontend.numpy_rules.registry import implements
from nbgraph.frontend.numpy_rules.writing import assign, stored, target_of
from nbgraph.loops.numbers import BOOL
from nbgraph.primitives import Copy, Reshape


def _size(user: str, x: Handle) -> int:
    return math.prod(known(user, x.shape))


def _is_a_row(x: Handle) -> bool:
    return x.ndim < 2 or x._lies_in("C")


def _place(x: Handle, key: Any) -> Place:
    """For one integer or an array of them."""
    place = place_along(flattened(x), key, 0)
    if _is_a_row(x):
        return place
    numbers: Any = place.indices[0]
    return Place(x, unravelled(numbers % max(_size("flat", x), 1), known("flat", x.shape)))


def _repeated(user: str, target: Handle, values: Any, turns: Any) -> Handle | None:
    """The value for each of these turns, starting over when they run out. `None` if there are no values."""
    row = flattened(stored(user, target, values))
    if (length := _size(user, row)) < 2:
        return row._apply(Reshape(())) if length else None
    return take(row, turns % length, 0, check=False)


def _write(user: str, place: Place, values: Any) -> None:
    shape = known(user, place.shape)
    turns = iota(place.view, math.prod(shape))._apply(Reshape(shape))
    if (new := _repeated(user, place.view, values, turns)) is not None:
        place.write(user, new)


class Flat:
    """What `x.flat` gives. Reading it makes a copy."""

    def __init__(self, base: Handle) -> None:
        self.base = base

    def _entry(self, key: Any) -> Any:
        entries = entries_of(key)
        if len(entries) > 1 or any(item is None for item in entries):
            raise IndexingError(f"flat has one axis, so it cannot take the index {key!r}")
        return slice(None) if not entries or entries[0] is ... else entries[0]

    def __getitem__(self, key: Any) -> Handle:
        item = self._entry(key)
        if type(item) is slice:
            return select(flattened(self.base), item)._apply(Copy(self.base.dtype))
        return select(flattened(self.base), item) if is_mask(item) else _place(self.base, item).read()._as_scalar()

    def __setitem__(self, key: Any, values: Any) -> None:
        x, item = self.base, self._entry(key)
        if is_mask(item):
            place(x, item, values)
        elif type(item) is not slice and not is_array(item):
            view, indices, _ = _place(x, item)
            assign_at(view, tuple(each._as_scalar() for each in indices), values)
        else:
            _write("flat", _place(x, select(iota(x, len(self)), item) if type(item) is slice else item), values)

    def __len__(self) -> int:
        return _size("flat", self.base)

    def __iter__(self) -> Iterator[Handle]:
        return (select(self.base, at) for at in np.ndindex(known("flat", self.base.shape)))

    def copy(self) -> Handle:
        return self[:]

    def __array__(self, *positional: object, **keywords: object) -> NoReturn:
        raise TraceError(f"The .flat of {self.base!r} can only be indexed and iterated over. Use .ravel().")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __array__


def fill(x: Handle, values: Any) -> None:
    """`x.flat = values`."""
    Flat(x)[:] = values


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    x = target_of("put", a)
    indices = confined("put", integers_for("put", x, ind), flattened(x), 0, mode)
    _write("put", _place(x, indices), v)


def _mask_for(user: str, x: Handle, mask: Any) -> Handle:
    chosen = cast(handles(user, [x, mask])[1], BOOL)
    if _size(user, chosen) != _size(user, x):
        raise ShapeError(f"{user}: the mask, {chosen!r}, must have as many elements as {x!r}")
    return chosen if chosen.shape == x.shape else chosen._apply(Reshape(known(user, x.shape)))


def _write_in_turns(user: str, x: Handle, mask: Handle, values: Any, turns: Handle) -> bool:
    if isinstance(values, Handle | np.ndarray) and values.ndim and not np.can_cast(values.dtype, x.dtype):
        raise DTypeError(f"{user}: {values.dtype} values cannot safely become {x.dtype}. Convert them with astype.")
    if (new := _repeated(user, x, values, turns._apply(Reshape(known(user, x.shape))))) is not None:
        assign(user, x, new, mask)
    return new is not None


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    x = target_of("putmask", a)
    _write_in_turns("putmask", x, _mask_for("putmask", x, mask), values, iota(x, _size("putmask", x)))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    x = target_of("place", arr)
    chosen = _mask_for("place", x, mask)
    if not _write_in_turns("place", x, chosen, vals, ranks(chosen)):
        x._builder._check(chosen, DomainError, "place: the mask chooses elements, but there are no values for them")


@implements(np.fill_diagonal)
def fill_diagonal(a: Handle, val: Any, wrap: bool = False) -> None:
    shape = known("fill_diagonal", a.shape)
    if a.ndim < 2 or (a.ndim > 2 and len(set(shape)) > 1):
        raise ShapeError(f"fill_diagonal: {a!r} must be a matrix, or have more axes that are all equally long")
    if wrap and shape[0] > shape[1]:
        Flat(a)[:: shape[1] + 1] = val
    else:
        _write("fill_diagonal", Place(a, [iota(a, min(shape))] * a.ndim), val)
