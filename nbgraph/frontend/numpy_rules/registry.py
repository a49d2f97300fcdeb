"""The NumPy functions that can be compiled."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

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

NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's default for an argument that is left out. Wrappers of its functions pass it on."""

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


class _Places(NamedTuple):
    """Among a call's positional arguments and then its keywords."""

    out: int | None
    others: list[int]
    handles: list[tuple[int, inspect.Parameter]]  # those that are to be made handles
    sized: list[int]
    defaults: dict[int, Any]


@functools.lru_cache(maxsize=1024)
def _places(rule: Callable[..., Any], count: int, *keywords: str) -> _Places:
    """Raises `TypeError` if the rule takes no such call."""
    signature = inspect.signature(rule)
    bound = signature.bind(*range(count), **{name: at for at, name in enumerate(keywords, count)}).arguments
    out = bound.pop("out", None)
    named = [(signature.parameters[name], given) for name, given in bound.items() if type(given) is not dict]
    places = [(at, parameter) for parameter, given in named for at in (given if type(given) is tuple else [given])]
    handles = [(at, parameter) for at, parameter in places if parameter.annotation in (Handle, Data, Sized)]
    sized = [at for at, parameter in places if parameter.annotation is Sized]
    defaults = {at: parameter.default for at, parameter in places if parameter.default is not parameter.empty}
    return _Places(out, [at for at, _ in places], handles, sized, defaults)


def _captured(builder: Builder, thing: Any, user: str) -> Any:
    if type(thing) in (list, tuple):
        return type(thing)(_captured(builder, each, user) for each in thing)
    return lifted(builder, thing, user) if isinstance(thing, np.ndarray) else thing


def _lift(user: str, builder: Builder, parameter: inspect.Parameter, given: Any) -> Any:
    if given is None and parameter.default is None:
        return None
    x = given if isinstance(given, Handle) else lifted(builder, given, user)
    return sized(user, x) if parameter.annotation is Sized else x


def _keep_held(operand: Any, result: Any) -> None:
    """A rule need not read an empty operand, and then nothing else would notice that it has been rebound."""
    if isinstance(operand, Handle) and not operand._has_fixed_shape and 0 in operand.shape:
        for each in contents([result]):
            if isinstance(each, Handle):
                each._builder._depend(each._value, [operand._value])


def call_rule(name: str, rule: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    count, arguments = len(positional), [*positional, *keywords.values()]
    try:
        places = _places(rule, count, *keywords)
    except TypeError as error:
        accepted = ", ".join(inspect.signature(rule).parameters)
        raise UnsupportedError(f"{name}({described(positional)}): {error}. It supports only: {accepted}.") from None
    if id(NO_VALUE) in map(id, arguments):
        arguments = [places.defaults.get(at, x) if x is NO_VALUE else x for at, x in enumerate(arguments)]
    out = None if places.out is None else arguments[places.out]
    builder = builder_of(contents([arguments[at] for at in places.others]))
    if builder is None and (builder := builder_of([out])) is not None:
        for at in places.others:
            arguments[at] = _captured(builder, arguments[at], name)
    if builder is not None:
        for at, parameter in places.handles:
            arguments[at] = _lift(name.removeprefix("numpy."), builder, parameter, arguments[at])
    result = rule(*arguments[:count], **dict(zip(keywords, arguments[count:], strict=True)))
    for at in places.sized:
        _keep_held(arguments[at], result)
    return result if out is None else write_result(name, out, result, "same_kind", broadcasts=False)


def call_function(function: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if function not in FUNCTIONS:
        raise UnsupportedError(f"{name}({described(positional)}) cannot be compiled. {WAY_OUT}")
    return call_rule(name, FUNCTIONS[function], positional, keywords)
