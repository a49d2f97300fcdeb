"""Arrays that repeat the elements of others: tiles, grids and padding."""

import math
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, UnsupportedError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.composing import (
    asked,
    in_order,
    in_order_of,
    measured,
    plain,
    rearranged,
    slab,
    stretched,
)
from nbgraph.frontend.numpy_rules.counting import repeated
from nbgraph.frontend.numpy_rules.operands import axis_of, broadcast, cast, contents, handles, integers
from nbgraph.frontend.numpy_rules.positions import filled, iota, on_axis
from nbgraph.frontend.numpy_rules.registry import WAY_OUT, Data, Sized, implements
from nbgraph.frontend.numpy_rules.shapes import along, at_least, concatenate


def _counts(user: str, what: str, given: Any) -> tuple[int, ...]:
    counts = integers(user, what, given)
    if min(counts, default=0) < 0:
        raise DomainError(f"{user}: {what} must not be negative, but is {given}")
    return counts


@implements(np.tile)
def tile(A: Sized, reps: Any) -> Data:
    counts = _counts("tile", "reps", reps)
    x = at_least(len(counts), A)
    if set(counts) <= {1}:
        return np.copy(x)
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    blocks = np.broadcast_to(np.expand_dims(x, [*range(0, 2 * x.ndim, 2)]), [n for pair in pairs for n in pair])
    return blocks.copy().reshape(list(map(math.prod, pairs)))


@implements(np.repeat)
def repeat(a: Sized, repeats: Any, axis: Any = None) -> Data:
    x, axis = (a.ravel(), 0) if axis is None or not a.ndim else (a, axis_of("repeat", axis, a))
    if any(isinstance(each, Handle) for each in contents([repeats])):
        return repeated(x, handles("repeat", [x, repeats])[1], axis)
    counts = plain("repeat", x, repeats)
    if counts.size != 1:
        return in_order(rearranged(x, asked("repeat", np.repeat, np.arange(x.shape[axis]), counts), axis))
    blocks = stretched(np.expand_dims(x, axis + 1), axis + 1, len(asked("repeat", np.repeat, 0, counts))).copy()
    return blocks.reshape(*x.shape[:axis], math.prod(blocks.shape[axis : axis + 2]), *x.shape[axis + 1 :])


@implements(np.resize)
def resize(a: Sized, new_shape: Any) -> Data:
    shape = _counts("resize", "new_shape", new_shape)
    if not (a.size and (size := math.prod(shape))):
        return filled(a, 0, a.dtype, *shape).copy()
    return tile(a.ravel(), -(-size // a.size))[:size].reshape(shape)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Data, subok: bool = False) -> tuple[Data, ...]:
    return tuple(broadcast("broadcast_arrays", [x[...] if x._is_scalar else x for x in args]))


@implements(np.meshgrid)
def meshgrid(*xi: Data, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    container = type(asked("meshgrid", np.meshgrid, copy=copy, sparse=sparse, indexing=indexing))
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids: list[Data] = [
        on_axis(x.reshape(-1), axis, len(xi)) for x, axis in zip((x[...] for x in xi), axes, strict=True)
    ]
    grids = grids if sparse else list(broadcast_arrays(*grids))
    return container(x.copy() if copy else x for x in grids)


_COPYING_MODES = ("reflect", "symmetric", "wrap")
_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
_PAD_OPTIONS = {
    "constant": "constant_values",
    "empty": None,
    "edge": None,
    "wrap": None,
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
}


def _for_each_side(x: Handle, given: Any) -> Any:
    """One value for each axis and side."""
    values = handles("pad", [given])[0] if isinstance(given, Handle | Deferred) else plain("pad", x, given)
    return asked("pad", np.broadcast_to, values, (x.ndim, 2))


def _widths(x: Handle, given: Any) -> list[list[int]]:
    if isinstance(given, dict):
        by_axis = {axis_of("pad", axis, x): width for axis, width in given.items()}
        given = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(x.ndim)]
    widths = _for_each_side(x, plain("pad", x, given))
    if widths.dtype.kind not in "iu" or np.any(widths < 0):
        kind = DomainError if widths.dtype.kind in "iu" else DTypeError
        raise kind(f"pad: pad_width must be made of integers that are not negative, not {given!r}")
    return list(widths.tolist())


def _margin(x: Data, mode: str, axis: int, side: int, width: int, option: Any) -> Data:
    """What lies before or after `x` along this axis."""
    if mode in ("constant", "empty"):
        return stretched(slab("pad", x, (axis,), option), axis, width)
    if x.shape[axis] == 0:
        raise DomainError(f"pad: axis {axis} of shape {x.shape} is empty, so mode={mode!r} has nothing to go by")
    length = 1 if mode not in _STATISTICS else None if option is None else round(float(option))
    if length is not None and length < 0:
        raise DomainError(f"pad: stat_length must not be negative, but is {option}")
    near = along(x, axis, slice(-length, None) if side and length else slice(length))
    if mode == "linear_ramp":
        steps = on_axis(iota(x, width)[:: -1 if side else 1], axis, x.ndim)
        dtype = np.result_type(option, near, 1.0)
        ramp = cast(steps, dtype) * ((cast(near, dtype) - option) / width) + option
        return cast(np.floor(ramp) if x.dtype.kind in "iu" else ramp, x.dtype)
    if mode in _STATISTICS:
        near = _STATISTICS[mode](near, axis, keepdims=True)
        near = cast(np.rint(near) if near.dtype.kind == "f" and x.dtype.kind in "iu" else near, x.dtype)
    return stretched(near, axis, width)


@implements(np.pad, host_step="sorting, for `mode='median'`")
def pad(array: Data, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Data:
    if mode not in _PAD_OPTIONS or kwargs.get("reflect_type", "even") != "even":
        raise UnsupportedError(f"pad with mode={mode!r} and {kwargs} cannot be compiled. {WAY_OUT}")
    if unknown := kwargs.keys() - {_PAD_OPTIONS[mode]}:
        raise DomainError(f"pad: mode={mode!r} does not take {min(unknown)}=")
    given = next(iter(kwargs.values()), None if mode in _STATISTICS else 0)
    options, x = None if given is None or mode in _COPYING_MODES else _for_each_side(array, given), array
    for axis, widths in enumerate(_widths(array, pad_width)):
        if any(widths) and mode in _COPYING_MODES:
            x, extent = measured("pad", x, axis)
            x = rearranged(x, asked("pad", np.pad, np.arange(extent), widths, mode), axis)
        elif any(widths):
            before, after = (
                [_margin(x, mode, axis, side, width, None if options is None else options[axis, side])] if width else []
                for side, width in enumerate(widths)
            )
            x = concatenate([*before, x, *after], axis)
    return in_order_of(x, array)
