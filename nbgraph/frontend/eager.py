"""Runs an operator of `ng.ops` on plain arrays, by the same rules and the reference interpreter."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nbgraph.frontend.graph import Graph
from nbgraph.frontend.numpy_rules.operands import array_of, builder_of
from nbgraph.frontend.var import Var
from nbgraph.primitives import Held


class _Scratchpad(Graph):
    def _capture(self, array: np.ndarray) -> Var:
        return self._apply(Held(array))


def on_plain_arrays_too(user: str, rule: Callable[..., Any], *operands: Any) -> Any:
    if builder_of(operands) is not None:
        return rule(*operands)
    graph = _Scratchpad(eager=True)
    is_weak = [type(operand) in (bool, int, float) for operand in operands]
    lifted = [
        operand if weak and not all(is_weak) else graph._capture(array_of(operand, user))
        for operand, weak in zip(operands, is_weak, strict=True)
    ]
    result = rule(*lifted)
    return tuple(var.value[()] for var in result) if isinstance(result, tuple) else result.value[()]
