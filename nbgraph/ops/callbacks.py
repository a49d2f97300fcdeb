"""Python functions as steps, and the tokens that order them. A callback runs on every call, on its stream's thread."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nbgraph.errors import ArgumentError
from nbgraph.frontend.graph import Graph
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.validation import require_callable, type_named
from nbgraph.ops.placement import placeable
from nbgraph.ops.storage import traced
from nbgraph.primitives import Callback, InputCallback
from nbgraph.primitives.forwarding import INJECT_CALLBACK, VIRTUAL_DEP


def _listed(user: str, after: Any) -> list[Handle]:
    given = after if isinstance(after, Iterable) and not isinstance(after, Handle) else [after] * (after is not None)
    return [traced(user, each) for each in given]


def input_callback(
    g: Graph,
    fn: Callable[[], np.ndarray],
    shape: Sequence[int | None],
    dtype: DTypeLike,
    after: Iterable[Any] = (),
    *,
    device: str | None = None,
) -> tuple[Any, Any]:
    """The array that `fn()` returns, which is adopted without a copy if it is contiguous; and a token."""
    require_callable("input_callback", fn)
    if not isinstance(g, Graph):
        raise ArgumentError(f"input_callback takes a Graph first, not a {type(g).__name__}")
    primitive = InputCallback(fn, type_named("input_callback", shape, dtype))
    with g._placed(device):
        value, token = g._apply_all(primitive, *_listed("input_callback", after))
    return value, token


@placeable
def output_callback(
    fn: Callable[[np.ndarray], object],
    x: Any,
    after: Iterable[Any] = (),
    *,
    borrow: bool = False,
    prefer_host: bool = False,
) -> Any:
    """Gives `fn` a read-only array that it may keep or, with `borrow`, one that is only lent. Returns a token.

    The array is an ndarray on every device, so `prefer_host` is always granted.
    """
    require_callable("output_callback", fn)
    primitive = Callback(fn, "output_callback", keeps=not borrow, reads=1)
    return traced("output_callback", x)._apply(primitive, *_listed("output_callback", after))


def nop_callback(fn: Callable[[], object], after: Iterable[Any], *, device: str | None = None) -> Any:
    """Calls `fn()` once all of `after` is done. Returns a token."""
    require_callable("nop_callback", fn)
    earlier = _listed("nop_callback", after)
    if not earlier:
        raise ArgumentError("nop_callback needs a var to come after, by which it knows its graph")
    with earlier[0]._builder._placed(device):
        return earlier[0]._apply(Callback(fn, "nop_callback"), *earlier[1:])


@placeable
def inject_callback(x: Any, fn: Callable[[np.ndarray], object]) -> Any:
    """A view of `x`, which comes once `fn` has borrowed `x`."""
    require_callable("inject_callback", fn)
    var = traced("inject_callback", x)
    return var._apply(INJECT_CALLBACK, var._apply(Callback(fn, reads=1)))


@placeable
def virtual_dep(x: Any, token: Any, *others: Any) -> Any:
    """`x`, ordered after these tokens or vars."""
    earlier = [each for given in (token, *others) for each in _listed("virtual_dep", given)]
    return traced("virtual_dep", x)._apply(VIRTUAL_DEP, *earlier)
