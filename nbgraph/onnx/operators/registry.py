"""The operators that can be imported."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    since: int
    remark: str  # for the manual
    forwards: Callable[..., Any] | None  # to which it passes the attributes that it does not name

    @functools.cached_property
    def _choices(self) -> dict[str, tuple[Any, ...]]:
        """For each parameter the values that it takes, or none if it takes any."""
        takers = filter(None, (self.function, self.forwards))
        parameters = [each for taker in takers for each in inspect.signature(taker).parameters.values()]
        hints = {each.name: each.annotation for each in parameters if each.kind in _BY_NAME}
        return {
            name: typing.get_args(hint) if typing.get_origin(hint) is Literal else () for name, hint in hints.items()
        }

    def refused(self, attributes: Mapping[str, Any]) -> list[str]:
        known = self._choices
        odd = [
            f"{name}={value!r}" for name, value in attributes.items() if known.get(name) and value not in known[name]
        ]
        return [*(name for name in attributes if name not in known), *odd]

    def misfit(self, inputs: int, attributes: Mapping[str, Any]) -> str | None:
        """Why a node cannot have so many inputs and just these attributes, if it cannot."""
        return _misfit(self.function, inputs, *attributes)

    def extras(self, outputs: int) -> dict[str, Any]:
        return {"outputs": outputs} if "outputs" in self._choices else {}


@functools.lru_cache(maxsize=1024)
def _misfit(function: Callable[..., Any], inputs: int, *attributes: str) -> str | None:
    try:
        inspect.signature(function).bind(*range(inputs), **dict.fromkeys(attributes))
    except TypeError as error:
        return str(error)
    return None


RULES: dict[str, list[Rule]] = {}

BY_DEFINITION = frozenset(
    (
        *("AffineGrid", "Attention", "BlackmanWindow", "CausalConvWithState", "CenterCropPad", "DynamicQuantizeLinear"),
        *("GeGLU", "GroupNormalization", "GroupedMatMul", "HammingWindow", "HannWindow", "LinearAttention"),
        *("LogCumSumExp", "MeanVarianceNormalization", "NegativeLogLikelihoodLoss", "Pack", "RMSNormalization"),
        *("RotaryEmbedding", "SoftmaxCrossEntropyLoss", "SwiGLU", "Unpack", "ai.onnx.preview.FlexAttention"),
    )
)
"""These have no rule. They run as the function of other operators by which ONNX's schema defines them."""


def operator(
    name: str, *, since: int = 1, remark: str = "", forwards: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """A rule takes the inputs by position, with `None` for those left out, and the attributes by name.

    So an attribute that later became an input is one parameter. One that is annotated with a `Literal` takes no other
    value, and one named `outputs` is told how many the node has. Any input may be a plain array or a traced one.
    """

    def register(function: Function) -> Function:
        RULES.setdefault(name, []).append(Rule(function, since, remark, forwards))
        RULES[name].sort(key=lambda rule: -rule.since)
        return function

    return register


def qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else str(name)


def rule_for(name: str, opset: int) -> Rule | None:
    return next((rule for rule in RULES.get(name, ()) if rule.since <= opset), None)
