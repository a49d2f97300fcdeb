"""Differences, integrals and convolutions of samples, and polynomials."""

import math
from typing import Any

import numpy as np

from nbgraph.errors import DomainError, DTypeError, ShapeError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.composing import in_order, inexact, measured, slab
from nbgraph.frontend.numpy_rules.diagonals import sliding_window_view
from nbgraph.frontend.numpy_rules.operands import axes_of, axis_of, cast, common_dtype, handles, integer, pinned
from nbgraph.frontend.numpy_rules.positions import filled, iota, on_axis
from nbgraph.frontend.numpy_rules.registry import Data, Sized, described, implements
from nbgraph.frontend.numpy_rules.shapes import along, at_least, concatenate, copy


def _neighbours(x: Data, axis: int, count: int = 2) -> list[Data]:
    """Each run of so many elements along the axis: all first ones, all second ones and so on."""
    return [along(x, axis, slice(at, at + 1 - count or None)) for at in range(count)]


@implements(np.diff)
def diff(a: Data, n: Any = 1, axis: Any = -1, prepend: Data = None, append: Data = None) -> Data:
    if (times := integer("diff", "n", n)) <= 0:
        if times:
            raise DomainError(f"diff: n must not be negative, but is {times}")
        return a
    axis = axis_of("diff", axis, a)
    if prepend is not None or append is not None:
        parts = [x for x in (prepend, a, append) if x is not None]
        a = concatenate([x if x.ndim else slab("diff", cast(a, x.dtype), (axis,), x) for x in parts], axis)
    for _ in range(times):
        earlier, later = _neighbours(a, axis)
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Data, to_end: Data = None, to_begin: Data = None) -> Data:
    earlier, later = _neighbours(ary.ravel(), 0)
    parts = [x for x in (to_begin, later - earlier, to_end) if x is not None]
    return concatenate(parts, None, dtype=ary.dtype) if len(parts) > 1 else parts[0]


def _even_slopes(f: Data, axis: int, dx: Any, edge_order: int) -> list[Data]:
    (before, _, after), (a, b, c), (x, y, z) = _neighbours(f, axis, 3), *_ends(f, axis)
    if edge_order == 1:
        return [(b - a) / dx, (after - before) / (2.0 * dx), (z - y) / dx]
    first = -1.5 / dx * a + 2.0 / dx * b + -0.5 / dx * c
    return [first, (after - before) / (2.0 * dx), 0.5 / dx * x + -2.0 / dx * y + 1.5 / dx * z]


def _uneven_slopes(f: Data, axis: int, gaps: Data, edge_order: int) -> list[Data]:
    """Those of the parabola through three neighbours, which have the gaps `p` and `q` between them."""
    (before, here, after), (a, b, c), (x, y, z) = _neighbours(f, axis, 3), *_ends(f, axis)
    p, q = (on_axis(each, axis, f.ndim) for each in _neighbours(gaps, 0))
    inside = -q / (p * (p + q)) * before + (q - p) / (p * q) * here + p / (q * (p + q)) * after
    inside = np.where((gaps == gaps[0]).all(), (after - before) / (2.0 * gaps[0]), inside)
    if edge_order == 1:
        return [(b - a) / gaps[0], inside, (z - y) / gaps[-1]]
    p, q = gaps[0], gaps[1]
    first = -(2.0 * p + q) / (p * (p + q)) * a + (p + q) / (p * q) * b + -p / (q * (p + q)) * c
    p, q = gaps[-2], gaps[-1]
    return [first, inside, q / (p * (p + q)) * x + -(p + q) / (p * q) * y + (2.0 * q + p) / (q * (p + q)) * z]


def _ends(f: Data, axis: int) -> tuple[list[Data], list[Data]]:
    """The first three and the last three slices."""
    slices = [along(f, axis, slice(at, at + 1 or None)) for at in (0, 1, 2, -3, -2, -1)]
    return slices[:3], slices[3:]


def _derivative(f: Data, axis: int, spacing: Any, edge_order: int) -> Data:
    f, extent = measured("gradient", f, axis)
    if extent <= edge_order:
        raise ShapeError(f"gradient: axis {axis} of shape {f.shape} needs at least {edge_order + 1} elements")
    if isinstance(spacing, int | float | np.generic) or not (points := handles("gradient", [f, spacing])[1]).ndim:
        parts = _even_slopes(f, axis, spacing, edge_order)
    elif points.shape != (extent,):
        raise ShapeError(f"gradient: a spacing is a number or {extent} coordinates, not shape {points.shape}")
    else:
        parts = _uneven_slopes(f, axis, diff(inexact(points)), edge_order)
    return concatenate([cast(part, f.dtype) for part in parts], axis)._laid_out_as(f)


@implements(np.gradient)
def gradient(f: Data, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    axes, order = axes_of("gradient", axis, f), integer("gradient", "edge_order", edge_order)
    is_shared = len(varargs) == 1 and not isinstance(varargs[0], list | tuple) and not getattr(varargs[0], "ndim", 0)
    spacings = (varargs or (1.0,)) * len(axes) if is_shared or not varargs else varargs
    if len(spacings) != len(axes) or f.dtype.kind == "b":
        raise DTypeError(f"gradient({described([f, *varargs])}) takes numbers, and one spacing or one for each axis")
    if order not in (1, 2):
        raise DomainError(f"gradient: edge_order must be 1 or 2, not {order}")
    results = tuple(_derivative(inexact(f), *pair, order) for pair in zip(axes, spacings, strict=True))
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid)
def trapezoid(y: Data, x: Data = None, dx: Any = 1.0, axis: Any = -1) -> Data:
    left, right = _neighbours(y, at := axis_of("trapezoid", axis, y))
    if x is not None:
        dx = on_axis(diff(x), at, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return (dx * (right + left) / 2.0).sum(axis)


@implements(np.unwrap)
def unwrap(p: Data, discont: Any = None, axis: Any = -1, *, period: Any = math.tau) -> Data:
    steps, period = diff(p, axis=(axis := axis_of("unwrap", axis, p))), pinned(period)
    dtype = np.result_type(steps, period)
    half = period / 2 if dtype.kind == "f" else period // 2
    wrapped = (steps + half) % period - half
    if dtype.kind == "f" or period % 2 == 0:  # a step of just half a period keeps its direction
        wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    turns = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps).cumsum(axis)
    parts = along(p, axis, slice(1)), along(p, axis, slice(1, None)) + turns
    return concatenate([cast(part, dtype) for part in parts], axis)._laid_out_as(p)


def _slid(user: str, long: Data, short: Data, mode: Any) -> Data:
    """The sums of products as `short` slides along `long`. Only where the two overlap is there a term."""
    width, dtype = len(short), common_dtype([long, short])
    margins = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1, width - 1)}
    if mode not in margins:
        raise DomainError(f"{user}: mode must be 'valid', 'same' or 'full', not {mode!r}")
    before, after = margins[mode]
    terms = sliding_window_view(np.pad(long, (before, after)) if before else long, width) * short
    if before and dtype.kind == "f":  # the padding times an infinity would be NaN
        places = iota(long, len(terms))[:, None] + iota(long, width)
        terms = np.where((places >= before) & (places < before + len(long)), terms, 0)
    return terms.sum(1, dtype)


def _signals(user: str, a: Handle, v: Handle) -> None:
    if (a.ndim, v.ndim) != (1, 1) or 0 in (*a.shape, *v.shape):
        raise ShapeError(f"{user} takes two vectors that are not empty, not ({described([a, v])})")


@implements(np.correlate)
def correlate(a: Sized, v: Sized, mode: Any = "valid") -> Data:
    _signals("correlate", a, v)
    return _slid("correlate", a, v, mode) if len(a) >= len(v) else copy(_slid("correlate", v, a, mode)[::-1])


@implements(np.convolve)
def convolve(a: Sized, v: Sized, mode: Any = "full") -> Data:
    _signals("convolve", a := at_least(1, a), v := at_least(1, v))
    long, short = (v, a) if len(v) > len(a) else (a, v)
    return _slid("convolve", long, short[::-1], mode)


@implements(np.polyval)
def polyval(p: Sized, x: Data) -> Data:
    total = np.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


@implements(np.vander)
def vander(x: Data, N: Any = None, increasing: bool = False) -> Data:
    if x.ndim != 1:
        raise ShapeError(f"vander takes a vector, not shape {x.shape}")
    x, columns = measured("vander", x, 0) if N is None else (x, integer("vander", "N", N))
    if columns < 0:
        raise DomainError(f"vander: N must not be negative, but is {columns}")
    one = filled(x, 1, np.promote_types(x.dtype, int))
    powers = np.where(iota(x, columns) == 0, one, x[:, None]).cumprod(1)
    return in_order(powers if increasing else powers[:, ::-1])
