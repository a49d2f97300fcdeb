"""What NumPy's functions do when the user's code calls them in a trace."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.errors import TraceError
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules import creation
from nbgraph.frontend.numpy_rules.operands import lifted, pinned, sample
from nbgraph.frontend.numpy_rules.registry import call_rule
from nbgraph.frontend.tracing.made.proxy import Call, Proxy
from nbgraph.frontend.tracing.numbers import TracedNumber

CREATORS: dict[str, Callable[..., Any] | None] = {
    "array": creation.array,
    "asarray": creation.asarray,
    "asanyarray": creation.asarray,
    "ascontiguousarray": creation.ascontiguousarray,
    "asfortranarray": creation.asfortranarray,
    "full": creation.full,
    "full_like": creation.full_like,
    "linspace": creation.linspace,
    "logspace": creation.logspace,
    **dict.fromkeys(("zeros", "ones", "empty", "zeros_like", "ones_like", "empty_like", "copy")),
    **dict.fromkeys(("arange", "geomspace", "eye", "identity", "tri", "diag", "diagflat", "vander", "tile", "repeat")),
    **dict.fromkeys(("meshgrid", "indices", "fromfunction", "fromiter", "mgrid", "ogrid", "r_", "c_", "take")),
    **dict.fromkeys(("diag_indices", "mask_indices", "tril_indices", "triu_indices")),
    **dict.fromkeys(("bartlett", "blackman", "hamming", "hanning", "kaiser")),
}
"""The names in `numpy` that are intercepted however they were imported, with any rule for traced arguments."""


def create(name: str, function: Callable[..., Any], call: Call) -> Any:
    """A rule takes traced floats as they are. Traced integers alone are more likely to be a shape, and are pinned."""
    if name == "fromiter":
        return _from_iterator(*call.positional, **call.keywords)
    rule = CREATORS[name]
    has_floats = any(isinstance(x, Deferred) and isinstance(sample(x), float | np.floating) for x in call.parts)
    if rule is None and not hasattr(function, "_implementation"):  # it has no operands, only a shape or bounds
        call = call.changed(functools.partial(_size, name)) if call.has_handles else call
    elif call.builder(with_numbers=rule is not None and has_floats) is not None:
        return forward(function, call) if rule is None else call_rule(name, rule, call.positional, call.keywords)
    return _defined(name, call.plainly(function, reads_only=name != "take", pins=True))


def _from_iterator(iter: Any, dtype: Any, count: Any = -1, **keywords: Any) -> Any:
    """Only drawing the items shows whether any is traced."""
    count = _size("fromiter", count)
    items = list(iter if count < 0 else itertools.islice(iter, count))
    call = Call((items, dtype, count), keywords)
    if call.has_handles and len(items) >= count and not any(map(np.ndim, items)):
        return creation.array(items, dtype)
    return call.plainly(np.fromiter, reads_only=True, pins=True)


def _size(name: str, part: Any) -> Any:
    """An integer that follows from data, such as a count, is decided: each of its values takes a trace."""
    if not isinstance(part, Handle):
        return pinned(part)
    if part.ndim or part.dtype.kind not in "iu":
        raise TraceError(
            f"{name} needs the contents of {part!r}, which are not known while compiling. Pass a size in as a Python "
            "int, and scale or shift the result by what is traced."
        )
    return part.dtype.type(part._builder._decided(name, part))


def _defined(name: str, result: Any) -> Any:
    """Memory that nothing has been written to is all zeros, which takes no stored constant."""
    if name in ("empty", "empty_like", "ndarray") and type(result) is Proxy and result._array.base is None:
        result._array.fill(0)
    return result


def allocate(kind: type, call: Call) -> Any:
    """`np.ndarray(shape)`."""
    return _defined("ndarray", call.changed(functools.partial(_size, "ndarray")).plainly(kind))


def forward(function: Callable[..., Any], call: Call) -> Any:
    """NumPy looks for tracers in only some arguments, and in few lists. It does find one that is the first argument."""
    try:
        return call.wrapped(call.to(function))
    except TraceError:
        first, *others = call.positional or (None,)
        if not (call.has_handles and isinstance(first, np.ndarray | list | tuple)) or isinstance(first, Handle):
            raise
    builder = call.builder(with_numbers=False)
    assert builder is not None
    return function(lifted(builder, first, getattr(function, "__name__", "reduce")), *others, **call.keywords)


def select(name: str, maker: Any, key: Any) -> Any:
    """`np.mgrid[key]`, `np.r_[key]` and their kin."""
    call = Call((key,), {})
    if not call.has_handles or name not in ("r_", "c_"):
        return call.plainly(maker.__getitem__, reads_only=True, pins=True)
    items = key if type(key) is tuple else (key,)
    return creation.joined(name, [np.r_[item] if type(item) is slice else item for item in items])


def convert(kind: type, call: Call) -> Any:
    """`np.float32(x)` and its kin."""
    if len(call.positional) != 1 or call.keywords:
        return call.to(kind)
    (value,) = call.positional
    if type(value) is TracedNumber:
        return value._converted(kind)
    if not call.has_handles:
        return call.plainly(kind, reads_only=True, pins=True)
    return creation.asarray(value, kind)._as_scalar()
