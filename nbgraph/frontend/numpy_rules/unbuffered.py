"""`ufunc.at`, in which an index that repeats takes effect each time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.basic_indexing import expanded, resolved, to_front, view_at
from nbgraph.frontend.numpy_rules.indexing import entries_of
from nbgraph.frontend.numpy_rules.operands import cast, handles, known
from nbgraph.frontend.numpy_rules.places import Cut, Place, is_array
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc, elementwise, loop_dtypes
from nbgraph.frontend.numpy_rules.writing import assign, fitted, target_of
from nbgraph.graph import Type
from nbgraph.primitives import Body, Full, Input, Put, Reshape, Scan, Take

_WRAPPING = (np.add, np.subtract, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_ROUNDED_ONCE = (np.add, np.subtract, np.multiply, np.divide)
_PICKING = (np.maximum, np.minimum, np.fmax, np.fmin)


def at(ufunc: np.ufunc, a: Any, key: Any, *others: Any) -> None:
    """A Python number is not weak here."""
    user = f"{ufunc.__name__}.at"
    x, *operands = handles(user, [target_of(user, a), *others])
    if len(operands) != ufunc.nin - 1:
        raise UnsupportedError(f"{user} takes an array, its indices, and {ufunc.nin - 1} more operands")
    if not any(map(is_array, entries := entries_of(key))):
        view = view_at(x, resolved(x, expanded(x, entries)))
        assign(user, view, apply_ufunc(ufunc, [view, *operands]))
        return
    place = Place.of(x, Cut.of(x, entries))
    is_narrowed = bool(operands) and _can_be_narrowed(ufunc, x, operands[0])
    operands = [fitted(user, each, each, place.shape) for each in operands]
    once = apply_ufunc(ufunc, [place.read(), *operands])  # which also makes the ufunc's own checks
    if is_narrowed or (operands and {once.dtype, *loop_dtypes(ufunc, [x, *operands])} == {x.dtype}):
        place.write(user, operands[0], ufunc.__name__)
    elif 0 not in place.shape:
        place.view._write(user, _one_by_one(ufunc, place, operands))


def _can_be_narrowed(ufunc: np.ufunc, x: Handle, operand: Handle) -> bool:
    """Whether it makes no difference to convert the operand to the dtype of `x`, and not each result."""
    if x.dtype.kind != "f":
        return ufunc in _WRAPPING and x.dtype.kind != "b" and np.result_type(x.dtype, operand.dtype).kind != "f"
    source = operand._value.node.operation
    with np.errstate(all="ignore"):
        is_exact = isinstance(source, Full) and source.value.astype(x.dtype) == source.value
    return ufunc in _PICKING or (ufunc in _ROUNDED_ONCE and is_exact)


def _one_by_one(ufunc: np.ufunc, place: Place, operands: Sequence[Handle]) -> Handle:
    """A loop over the indices, for what a scatter cannot do: convert after each step, or take no second operand."""
    x, builder, count = place.view, place.view._builder, len(place.indices)
    shape = known("at", place.indices[0].shape)
    fronted = [to_front(each, range(place.at, place.at + len(shape))) for each in operands]
    rows = [
        each._apply(Reshape((math.prod(shape), *each._value.type.extents[len(shape) :])))
        for each in (*place.indices, *fronted)
    ]
    types = [x._value.type, *(Type(row.shape[1:], row.dtype) for row in rows)]
    table, *taken = inputs = [builder._handle(builder._emit(Input(each))) for each in types]
    terms = [table._apply(Take(count), *taken[:count]), *taken[count:]]
    new = elementwise(ufunc.__name__, *map(cast, terms, loop_dtypes(ufunc, terms)))
    changed = table._apply(Put(count), cast(new, x.dtype), *taken[:count])
    body = Body(tuple(each._value.node for each in inputs), (changed._value,))
    return x._apply(Scan((body,), carries=1, sliced=len(rows)), *rows)
