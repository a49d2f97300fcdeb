"""`host_call`: any Python function as a step."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import ArgumentError, ShapeError, SourceLine, users_line
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import builder_of, handles, sample
from nbgraph.frontend.tracing.made.proxy import is_own_proxy
from nbgraph.frontend.tracing.trace import current_trace
from nbgraph.frontend.tracing.trees import Branch, flatten, rebuild
from nbgraph.frontend.validation import require_callable, type_named
from nbgraph.graph import Type
from nbgraph.primitives import HostCall


def host_call(fn: Callable[..., Any], like: Any, *arguments: Any, device: str | None = None) -> Any:
    """Runs `fn(*arguments)` as a step of every call. On plain arrays, outside `jit`, it is just that call.

    `like` is an array, or nested tuples, lists and dicts of arrays, with the results' shapes and dtypes. The function
    gets read-only copies of traced arrays.
    """
    require_callable("host_call", fn)
    leaves: list[Any] = []
    likes: list[Any] = []
    given, promised = flatten(arguments, leaves), flatten(like, likes)
    builder = builder_of([*leaves, *likes]) or current_trace()
    if builder is None:
        return fn(*arguments)

    leaves = [builder._capture(leaf) if is_own_proxy(leaf) else leaf for leaf in leaves]  # as they are at this point
    readers: list[Callable[[Sequence[np.ndarray]], Any]] = []
    operands: list[Handle] = []
    for leaf in leaves:
        readers.append(_reader(leaf, len(operands)))
        operands += handles("host_call", [leaf]) if isinstance(leaf, Handle | Deferred) else []
    line = users_line()

    def call(arrays: Sequence[np.ndarray]) -> list[Any]:
        return _leaves_like(promised, fn(*rebuild(given, (read(arrays) for read in readers))), line)

    types = tuple(None if isinstance(each, Handle) else _type_of(each) for each in likes)
    primitive = HostCall(call, types, reads=len(operands))
    with builder._placed(device):
        *results, _ = builder._apply_all(primitive, *operands, *(each for each in likes if isinstance(each, Handle)))
    is_scalar = [isinstance(each, np.generic | int | float) for each in likes]
    return rebuild(promised, (x._as_scalar() if flag else x for x, flag in zip(results, is_scalar, strict=True)))


def _reader(leaf: Any, position: int) -> Callable[[Sequence[np.ndarray]], Any]:
    """How the function's argument is made from the step's operands."""
    if isinstance(leaf, Deferred) or (isinstance(leaf, Handle) and leaf._is_scalar):
        kind: Any = leaf.__class__
        return lambda arrays: kind(arrays[position][()])
    return operator.itemgetter(position) if isinstance(leaf, Handle) else lambda arrays: leaf


def _type_of(like: Any) -> Type:
    example = np.asarray(sample(like)) if isinstance(like, Deferred | int | float) else like
    if not (hasattr(example, "shape") and hasattr(example, "dtype")):
        raise ArgumentError(f"host_call: like must be made of arrays that show the results' types, not {like!r}")
    return type_named("host_call", tuple(example.shape), example.dtype)


def _leaves_like(promised: Branch | None, returned: Any, line: SourceLine | None) -> list[Any]:
    """Any sequence stands for a tuple, as a named tuple of SciPy's may."""
    if promised is None:
        return [returned]
    if promised.keys is not None:
        fits = isinstance(returned, dict) and returned.keys() == set(promised.keys)
    else:
        fits = isinstance(returned, tuple | list) and len(returned) == len(promised.children)
    if not fits and (promised.children or returned is not None):
        raise ShapeError(
            f"host_call: like is a {promised.type.__name__} of {len(promised.children)}, but the function returned "
            f"a {type(returned).__name__} that does not match it",
            line,
        )
    items = returned or () if promised.keys is None else [returned[key] for key in promised.keys]
    return [
        leaf for child, item in zip(promised.children, items, strict=True) for leaf in _leaves_like(child, item, line)
    ]
