"""The NumPy functions that can be compiled."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.writing import write_result
from nbgraph.graph import Type

Rule = TypeVar("Rule", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

WAY_OUT = "Write it with supported operations, or run it as a step with ng.host_call."

_signature = functools.cache(inspect.signature)


def implements(*functions: Callable[..., Any]) -> Callable[[Rule], Rule]:
    """A rule names its parameters as NumPy does, and leaves out those that it does not support.

    `out` only keeps its place among them: `call_rule` writes the result there.
    """

    def register(rule: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        return rule

    return register


def described(arguments: Sequence[Any]) -> str:
    return ", ".join(
        str(Type(x.shape, x.dtype)) if isinstance(x, Handle | np.ndarray) else x.__class__.__name__ for x in arguments
    )


def call_rule(name: str, rule: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    try:
        bound = _signature(rule).bind(*positional, **keywords)
    except TypeError as error:
        accepted = ", ".join(_signature(rule).parameters)
        raise UnsupportedError(f"{name}({described(positional)}): {error}. It supports only: {accepted}.") from None
    if (out := bound.arguments.get("out")) is None:
        return rule(*positional, **keywords)
    bound.arguments["out"] = None
    return write_result(name, out, rule(*bound.args, **bound.kwargs), "same_kind", broadcasts=False)


def call_function(function: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if function not in FUNCTIONS:
        raise UnsupportedError(f"{name}({described(positional)}) cannot be compiled. {WAY_OUT}")
    return call_rule(name, FUNCTIONS[function], positional, keywords)
