"""Native functions, written as Python functions that emit their bodies."""

import typing
from collections.abc import Callable
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, TypeVar

from nbgraph.backends.cpu.ir import BOOL, I32, I64, Code, Module, Pointer, Vector

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

Flag = Annotated[Vector, BOOL]
CInt = Annotated[Vector, I32]


def _kind(annotation: Any) -> Any:
    if typing.get_origin(annotation) is Annotated:
        return typing.get_args(annotation)[1]
    return I64 if annotation is Vector else annotation


def _as(kind: Any, value: Any) -> Any:
    return kind(value.code, value.ir) if isinstance(kind, type) else value


class Routine(Generic[Parameters, Returned]):
    """As a decorator, makes calling a function emit a call. Its body is emitted once, when a module first needs it.

    The annotations give the native signature: a `Vector` is a word, and a `Pointer` or a struct is an address.
    Routines are never inlined, which would add 40% to the compile time to save a few nanoseconds a call. A plain
    function that emits code is the way to inline.
    """

    def __init__(self, body: Callable[Concatenate[Code, Parameters], Returned]) -> None:
        self.name, self._body = f"nbgraph_{body.__name__}", body
        _, *self._parameters, self._result = map(_kind, body.__annotations__.values())

    def __call__(self, code: Code, /, *arguments: Parameters.args, **_: Parameters.kwargs) -> Returned:
        self.define(code.module)
        values: tuple[Any, ...] = arguments
        returned: Returned = _as(self._result, code.call(self.name, self._result, *values))
        return returned

    def address(self, code: Code) -> Pointer:
        self.define(code.module)
        return code.symbol(self.name)

    def define(self, module: Module, exported: bool = False) -> None:
        if self.name not in module:
            code, arguments = module.function(
                self.name, self._result, *self._parameters, exported=exported, inline=False
            )
            body: Callable[..., Any] = self._body
            code.finish(body(code, *map(_as, self._parameters, arguments)))
