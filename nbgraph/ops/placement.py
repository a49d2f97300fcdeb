"""The keyword `device=`, which every operator of `ng.ops` takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from nbgraph.frontend.numpy_rules.operands import builder_of
from nbgraph.graph import Device


def placeable(function: Any) -> Callable[..., Any]:
    """With no device, an operator runs where its first input does. Plain arrays are computed where they are."""

    @functools.wraps(function)
    def placed(*positional: Any, device: str | None = None, **keywords: Any) -> Any:
        builder, where = builder_of([*positional, *keywords.values()]), None if device is None else Device.parse(device)
        if builder is None:
            return function(*positional, **keywords)
        with builder._placed(where):
            return function(*positional, **keywords)

    signature = inspect.signature(function)
    device = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None)
    vars(placed)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), device])
    return placed
