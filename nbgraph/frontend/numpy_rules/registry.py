"""The NumPy functions that can be compiled."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np

from nbgraph.errors import UnsupportedError
from nbgraph.frontend.handle import Builder, Handle
from nbgraph.frontend.numpy_rules.operands import builder_of, contents, known, lifted
from nbgraph.frontend.numpy_rules.shape_values import held_to_its_shape
from nbgraph.frontend.numpy_rules.writing import write_result
from nbgraph.graph import Type

Rule = TypeVar("Rule", bound=Callable[..., Any])

Data = Annotated[Any, "data"]
"""A handle on which a rule uses NumPy's syntax. Whatever is given for such a parameter becomes one, but for `None`."""

Sized = Annotated[Any, "sized"]
"""`Data` whose extents the rule builds on."""

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

HOST_STEPS: dict[Callable[..., Any], str] = {}
"""The functions that take a host step, and what they take it for."""

WAY_OUT = "Write it with supported operations, or run it as a step with ng.host_call."


def implements(*functions: Callable[..., Any], host_step: str | None = None) -> Callable[[Rule], Rule]:
    """A rule names its parameters as NumPy does, and leaves out those that it does not support.

    A rule may look at the dtype of `out`, but it is `call_rule` that writes the result there.
    """

    def register(rule: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        HOST_STEPS.update(dict.fromkeys(functions, host_step) if host_step else {})
        return rule

    return register


def described(arguments: Sequence[Any]) -> str:
    return ", ".join(
        str(Type(x.shape, x.dtype)) if isinstance(x, Handle | np.ndarray) else x.__class__.__name__ for x in arguments
    )


def sized(user: str, x: Handle) -> Sized:
    known(user, x.shape)
    return held_to_its_shape(user, x)


@functools.cache
def _parameters(rule: Callable[..., Any]) -> tuple[inspect.Signature, list[inspect.Parameter]]:
    """Its signature, and the parameters that are to be handles."""
    signature = inspect.signature(rule)
    return signature, [each for each in signature.parameters.values() if each.annotation in (Handle, Data, Sized)]


def _captured(builder: Builder, thing: Any, user: str) -> Any:
    if type(thing) in (list, tuple):
        return type(thing)(_captured(builder, each, user) for each in thing)
    return lifted(builder, thing, user) if isinstance(thing, np.ndarray) else thing


def _lift(user: str, builder: Builder, parameter: inspect.Parameter, given: Any) -> Any:
    def one(thing: Any) -> Any:
        x = thing if isinstance(thing, Handle) else lifted(builder, thing, user)
        return sized(user, x) if parameter.annotation is Sized else x

    if parameter.kind is parameter.VAR_POSITIONAL:
        return tuple(map(one, given))
    return None if given is None and parameter.default is None else one(given)


def call_rule(name: str, rule: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    signature, data = _parameters(rule)
    try:
        bound = signature.bind(*positional, **keywords)
    except TypeError as error:
        accepted = ", ".join(signature.parameters)
        raise UnsupportedError(f"{name}({described(positional)}): {error}. It supports only: {accepted}.") from None
    arguments, out = bound.arguments, bound.arguments.get("out")
    builder = builder_of(contents([given for key, given in arguments.items() if key != "out"]))
    if builder is None and (builder := builder_of([out])) is not None:
        arguments.update({key: _captured(builder, given, name) for key, given in arguments.items() if key != "out"})
    if builder is not None:
        user = name.removeprefix("numpy.")
        arguments.update({x.name: _lift(user, builder, x, arguments[x.name]) for x in data if x.name in arguments})
    result = rule(*bound.args, **bound.kwargs)
    return result if out is None else write_result(name, out, result, "same_kind", broadcasts=False)


def call_function(function: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if function not in FUNCTIONS:
        raise UnsupportedError(f"{name}({described(positional)}) cannot be compiled. {WAY_OUT}")
    return call_rule(name, FUNCTIONS[function], positional, keywords)
