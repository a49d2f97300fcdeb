"""`x[mask]` in a trace. It stays lazy through the operations that need no length, and else becomes a plain tracer."""

import functools
import inspect
import math
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nbgraph.errors import ShapeError
from nbgraph.frontend.facts import Interval
from nbgraph.frontend.handle import TRACED, Handle
from nbgraph.frontend.numpy_rules.masks import Selected
from nbgraph.frontend.numpy_rules.operands import axes_of
from nbgraph.frontend.numpy_rules.ufuncs import apply_ufunc, where
from nbgraph.frontend.tracing.tracer import Tracer, set_type
from nbgraph.frontend.weak import WeakScalar

if TYPE_CHECKING:
    from nbgraph.frontend.tracing.trace import Trace

_POINTWISE = (np.where, np.clip, np.round, np.around, np.copy, np.astype, np.nan_to_num, np.isclose)
_LIKENESSES = (np.zeros_like, np.ones_like, np.full_like)
_NEUTRAL: dict[Any, float] = {
    np.sum: 0,
    np.prod: 1,
    np.any: 0,
    np.all: 1,
    np.count_nonzero: 0,
    np.nansum: 0,
    np.nanprod: 1,
}
_LOWEST, _HIGHEST = (np.min, np.amin), (np.max, np.amax)
_AVERAGES = (np.mean, np.var, np.std, np.nanmean, np.nanvar, np.nanstd)
_REDUCTIONS = (*_NEUTRAL, *_LOWEST, *_HIGHEST, *_AVERAGES, np.ptp)

_signature = functools.cache(inspect.signature)


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *positional, **keywords: function(self, *positional, **keywords)


class Selection(Tracer):
    """It has no cell and no layout until something asks for them."""

    _pending: Selected
    _is_pending = True

    def __init__(self, trace: "Trace", selected: Selected) -> None:
        vars(self).update(_builder=trace, _pending=selected)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._settled(), name) if name in ("_cell", "_layout", "_read") else super().__getattr__(name)

    def _settled(self) -> Handle:
        """It turns into the tracer itself, since others hold it and may write to it."""
        tracer = self._pending.decided()
        vars(self).clear()
        vars(self).update(vars(tracer))
        set_type(self, Tracer)
        self._builder.made.append(weakref.ref(self))
        return self

    @property
    def dtype(self) -> np.dtype:
        return self._pending.values.dtype

    @property
    def ndim(self) -> int:
        return self._pending.at + 1 + self._pending.after

    def __repr__(self) -> str:
        values, at = self._pending.values.shape, self._pending.at
        extents = *values[:at], "?", *values[self._pending.axes.stop :]
        return f"{TRACED} {self.dtype}[{', '.join(map(str, extents))}]"

    @property
    def size(self) -> Any:
        extents, axes = self._pending.values._value.type.extents, self._pending.axes
        count: Any = self._pending.length()
        return WeakScalar(count * math.prod(extents[: axes.start] + extents[axes.stop :]), is_decidable=True)

    def _with(self, values: Handle) -> "Selection":
        return Selection(self._builder, self._pending._replace(values=values))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **keywords: Any) -> Any:
        is_pointwise = method == "__call__" and ufunc.signature is None and keywords.keys() <= {"dtype", "casting"}
        is_lazy = is_pointwise and out is not ... and all(type(target) is Selection for target in out or ())
        lead, dense = _densely([*operands, *(out or ())]) if is_lazy else (None, [])
        if lead is None:
            return Tracer.__array_ufunc__(self, ufunc, method, *operands, out=out, **keywords)
        if ufunc is np.power and type(operands[1]) is Selection and dense[1].dtype.kind == "i":
            dense[1] = where(lead._pending.spread_mask, dense[1], 0)
        results = ufunc(*dense, **keywords)
        given = out or tuple(map(lead._with, results if ufunc.nout > 1 else [results]))
        return given if ufunc.nout > 1 else given[0]

    def __array_function__(self, function: Any, types: Any, positional: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if function in _REDUCTIONS:
            options = _signature(function).bind(*positional, **keywords).arguments
            if options.pop("a") is self and options.keys() <= {"axis", "keepdims", "ddof", "dtype"}:
                return self._reduced(function, **options)
        elif function in (*_POINTWISE, *_LIKENESSES) and _is_pointwise(function, positional, keywords):
            lead, dense = _densely([*positional, *keywords.values()])
            if lead is not None:
                named = dict(zip(keywords, dense[len(positional) :], strict=True))
                return lead._with(function(*dense[: len(positional)], **named))
        elif function is np.size and len(positional) + len(keywords) == 1:
            return self.size
        return Tracer.__array_function__(self, function, types, positional, keywords)

    def _reduced(self, function: Any, axis: Any = None, keepdims: bool = False, **options: Any) -> Any:
        selected, axes = self._pending, axes_of(function.__name__, axis, self)
        at, added = selected.at, selected.mask.ndim - 1
        others = tuple(each if each < at else each + added for each in axes if each != at)
        if at not in axes:
            values = function(selected.values, axis=others, keepdims=keepdims, **options)
            at -= 0 if keepdims else sum(each < at for each in axes)
            return Selection(self._builder, Selected(values, selected.mask, at))
        result = _reduced(function, selected, (*others, *selected.axes), **options)
        return np.expand_dims(result, axes) if keepdims else result

    def astype(self, dtype: Any, *positional: Any, copy: bool = True, **keywords: Any) -> Any:
        if positional or keywords or not copy:
            return Tracer.astype(self, dtype, *positional, copy=copy, **keywords)
        return self.__array_function__(np.astype, (), (self, dtype), {})

    def copy(self, order: str = "C") -> Any:
        return np.copy(self) if self.ndim == 1 or order == "K" else Tracer.copy(self, order)

    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    max, min, any, all, clip, round = map(_method, (np.max, np.min, np.any, np.all, np.clip, np.round))


def _is_pointwise(function: Any, positional: Sequence[Any], keywords: dict[str, Any]) -> bool:
    """Not if it has an option that says where the result lies, or is `np.where` of a condition alone."""
    if function is np.where:
        return len(positional) == 3
    return {"out", "order", "shape", "copy"}.isdisjoint(_signature(function).bind(*positional, **keywords).arguments)


def _densely(things: Sequence[Any]) -> tuple[Selection | None, list[Any]]:
    """A selection that the result is like, and what stands for each of these among all of its elements."""
    if any(isinstance(thing, list | tuple | range) for thing in things):
        return None, []
    selections = [thing for thing in things if type(thing) is Selection]
    lead = max(
        selections, key=lambda selection: (selection.ndim, math.prod(selection._pending.values._value.type.extents))
    )
    dense, whole = [lead._pending.aligned(thing) for thing in things], lead._pending.values.shape
    for thing, values in zip(things, dense, strict=True):
        shape = values.shape if isinstance(values, Handle | np.ndarray) else ()
        fits = len(shape) <= len(whole) and all(a in (1, b) for a, b in zip(shape[::-1], whole[::-1], strict=False))
        if not fits or (values is None and thing is not None):
            return None, []
    return lead, dense


def _reduced(function: Any, selected: Selected, axes: tuple[int, ...], **options: Any) -> Any:
    """Over axes of the values that include all of the mask's."""
    values, mask, dtype = selected.values, selected.spread_mask, selected.values.dtype
    if function in _AVERAGES:
        return function(values, axis=axes, where=mask, **options)
    if function is np.ptp:
        return _reduced(np.max, selected, axes) - _reduced(np.min, selected, axes)
    if (neutral := _NEUTRAL.get(function)) is None:
        message = f"{function.__name__}: the mask selects nothing, so there is no answer. Test mask.any() with ng.cond."
        values._builder._check(apply_ufunc(np.equal, [selected.length(), 0]), ShapeError, message)
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else Interval.of(dtype)
        neutral = high if function in _LOWEST else low
    return function(where(mask, values, dtype.type(neutral)), axis=axes, **options)
