"""A user's own Python or `@njit` code as a step."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nbgraph.errors import ArgumentError, ShapeError, SourceLine, users_line
from nbgraph.frontend.eager import on_plain_arrays_too
from nbgraph.frontend.graph import type_named
from nbgraph.frontend.handle import Deferred, Handle
from nbgraph.frontend.numpy_rules.operands import builder_of, handles, sample
from nbgraph.frontend.tracing.made.proxy import is_own_proxy
from nbgraph.frontend.tracing.trace import current_trace
from nbgraph.frontend.tracing.trees import Branch, flatten, rebuild
from nbgraph.graph import Type
from nbgraph.primitives import HostCall, UserKernel
from nbgraph.primitives.forwarding import FORWARD_DYNAMIC


def require_callable(user: str, function: object) -> None:
    if not callable(function):
        raise ArgumentError(f"{user} takes a function, not {function!r}")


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


class Operator:
    """An operator of your own, for vars, traced values and plain arrays.

    `kernel(*inputs, *outputs)` is an `@njit` or a plain function, which fills its outputs and leaves its inputs alone.
    `infer(*inputs)` gets objects with `shape`, `dtype` and `size`, and returns such an object, a pair
    `(shape, dtype)`, or a list of them. With `workspace(*inputs)`, the kernel's last argument is a `uint8` array of
    that many bytes.

    `overwrites=i` says that the kernel is still right if its first output is the memory of input `i`. `adopts=i` makes
    input `i` an extra, first result, which takes over that input's storage as `forward_dynamic` does.

    `gradient(*inputs, *outputs, *output_gradients)` is written in NumPy's functions and in operators. It returns the
    gradient of each input, or `None` for 0.
    """

    def __init__(
        self,
        kernel: Callable[..., object],
        infer: Callable[..., Any],
        *,
        name: str | None = None,
        workspace: Callable[..., int] | None = None,
        overwrites: int | None = None,
        adopts: int | None = None,
        gradient: Callable[..., Any] | None = None,
    ) -> None:
        for function in (kernel, infer, *(each for each in (workspace, gradient) if each is not None)):
            require_callable("Operator", function)
        self.name = str(getattr(kernel, "__name__", "operator") if name is None else name)
        self._kernel, self._infer, self._workspace = kernel, infer, workspace
        self._overwrites, self._adopts, self._gradient = overwrites, adopts, gradient

    def __call__(self, *inputs: Any, device: str | None = None) -> Any:
        """Its result, or a tuple of several."""
        for position in (self._overwrites, self._adopts):
            if position is not None and position not in range(len(inputs)):
                raise ArgumentError(f"{self.name} names its input {position!r}, but is given {len(inputs)} inputs")

        def rule(*things: Any) -> Any:
            operands = handles(self.name, things)
            builder, size = operands[0]._builder, None if self._workspace is None else self._size
            primitive = UserKernel(
                self.name, self._kernel, self._types, size, self._overwrites, self._gradient, reads=len(operands)
            )
            with builder._placed(device):
                *results, token = builder._apply_all(primitive, *operands)
                if self._adopts is not None:
                    results.insert(0, operands[self._adopts]._apply(FORWARD_DYNAMIC, token))
            return results[0] if len(results) == 1 else tuple(results) or token

        return on_plain_arrays_too(self.name, rule, *inputs)

    def _types(self, *inputs: Type) -> tuple[Type, ...]:
        try:
            inferred = self._infer(*inputs)
        except TypeError as error:
            if all(each.is_concrete for each in inputs):
                raise
            raise ShapeError(
                f"{self.name}: infer failed on {', '.join(map(str, inputs))}: {error}. "
                "An unknown extent is None, and so must be those that follow from it."
            ) from error
        types = []
        for each in inferred if isinstance(inferred, list) else [inferred]:
            if not (isinstance(each, tuple) and len(each) == 2):
                raise ArgumentError(
                    f"{self.name}: infer must return (shape, dtype) or a list of those, not {inferred!r}"
                )
            types.append(type_named(self.name, *each))
        if all(each.is_concrete for each in inputs) and not all(each.is_concrete for each in types):
            raise ShapeError(
                f"{self.name}: infer must give every extent once its inputs have theirs, but gave {inferred}"
            )
        return tuple(types)

    def _size(self, *inputs: Type) -> int:
        assert self._workspace is not None
        (nbytes,) = type_named(f"{self.name}'s workspace", [self._workspace(*inputs)], np.uint8).extents
        return nbytes
