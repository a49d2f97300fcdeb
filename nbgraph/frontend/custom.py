"""An operator of the user's own: a kernel, with the inference and the gradient that go with it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.errors import ArgumentError, ShapeError
from nbgraph.frontend.eager import on_plain_arrays_too
from nbgraph.frontend.numpy_rules.operands import handles
from nbgraph.frontend.validation import require_callable, type_named
from nbgraph.graph import Type
from nbgraph.primitives import UserKernel
from nbgraph.primitives.forwarding import FORWARD_DYNAMIC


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
                results = [x if x.ndim else x._as_scalar() for x in results]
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
