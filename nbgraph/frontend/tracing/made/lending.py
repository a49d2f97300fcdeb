"""Clones of the user's functions that see proxies in place of the arrays in their globals, closures and defaults.

`TABLE[i]` with a traced `i` cannot be dispatched, and rebinding `TABLE` would show in other threads. A clone reads
each global from the real namespace when it needs it. Code that assigns to one runs as it is, so that no write is lost.
A clone's call of `outer`, after `from numpy import outer`, is intercepted as that of `np.outer` always is.
"""

import contextlib
import dis
import functools
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from nbgraph.frontend.reach import Reach, is_users, own_attributes
from nbgraph.frontend.tracing.made.blocks import Blocks, thread
from nbgraph.frontend.tracing.made.call_sites import is_calling
from nbgraph.frontend.tracing.made.interception import caller_for, is_intercepted, stand_in_for
from nbgraph.frontend.tracing.made.proxy import Proxy
from nbgraph.memory.layout import native
from nbgraph.primitives.base import DTYPES

# A class body reads its globals past any `__getitem__`.
_NEED_REAL_GLOBALS = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})


def _instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    yield from ((code, instruction) for instruction in dis.get_instructions(code))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _needs_real_globals(function: FunctionType) -> bool:
    return any(
        each.opname in _NEED_REAL_GLOBALS
        or (each.opname == "LOAD_GLOBAL" and each.argval in ("globals", "exec", "eval"))
        for _, each in _instructions(function.__code__)
    )


def _nonlocals(found: Reach) -> set[str]:
    functions = [each for each in found.objects if type(each) is FunctionType and each.__closure__]
    return {
        each.argval
        for function in functions
        for code, each in _instructions(function.__code__)
        if each.opname in ("STORE_DEREF", "DELETE_DEREF") and each.argval in code.co_freevars
    }


def _is_missed(value: Any) -> bool:
    """Whether it is intercepted as an attribute of NumPy, but has no stand-in for a name of the user's."""
    return is_intercepted(value) and stand_in_for(value) is value


def has_something_to_lend(found: Reach) -> bool:
    return bool(found.arrays) or any(_is_missed(namespace.get(name)) for namespace, name in found.variables)


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any], lend: Callable[[Any], Any]) -> None:
        super().__init__({name: value for name, value in list(real.items()) if name.startswith("__")})
        self._real, self._lend = real, lend

    def __getitem__(self, name: str) -> Any:
        value = self._real[name]
        if thread.blocks is not None and _is_missed(value) and is_calling(sys._getframe(1)):
            return caller_for(value)
        return self._lend(value)


class Lender:
    """Gives what the user's code is to see in place of a value."""

    def __init__(self, blocks: Blocks, found: Reach) -> None:
        self._blocks, self._home_packages, self._nonlocals = blocks, found.home_packages, _nonlocals(found)
        self._lent: dict[int, tuple[object, object]] = {}  # by the id of the first, which that keeps in use

    def __call__(self, value: Any) -> Any:
        if thread.blocks is not self._blocks:  # a clone has been kept, or handed to another thread
            return value
        if id(value) not in self._lent:
            self._lent[id(value)] = value, self._in_place_of(value)
        return self._lent[id(value)][1]

    def _in_place_of(self, value: Any) -> Any:
        kind = type(value)
        if kind in (np.ndarray, np.memmap) and native(value.dtype) in DTYPES:
            return Proxy(value, self._blocks, None)
        if kind is FunctionType:
            return self._clone(value)
        if kind is MethodType:
            return MethodType(self(value.__func__), value.__self__)
        if kind is functools.partial:
            keywords = {name: self(each) for name, each in value.keywords.items()}
            return functools.partial(self(value.func), *map(self, value.args), **keywords)
        if kind is tuple:
            return tuple(map(self, value))
        is_compiled = kind.__module__.startswith("nbgraph.") and "_function" in own_attributes(value)
        return self(value._function) if is_compiled else value  # in a trace, calling that is all that it does

    def _clone(self, function: FunctionType) -> FunctionType:
        namespace, code = function.__globals__, function.__code__
        is_ours = str(namespace.get("__name__")).startswith("nbgraph.")  # such as the wrapper that `ng.grad` makes
        if is_users(namespace, self._home_packages):
            namespace = namespace if _needs_real_globals(function) else _Globals(namespace, self)
        elif not (is_ours and function.__closure__):
            return function
        real = function.__closure__ or ()
        cells = [
            cell if name in self._nonlocals else CellType() for name, cell in zip(code.co_freevars, real, strict=True)
        ]
        clone = FunctionType(code, namespace, function.__name__, None, tuple(cells))
        self._lent[id(function)] = function, clone  # it may refer to itself
        for new, old in zip(cells, real, strict=True):
            with contextlib.suppress(ValueError):  # it is empty
                new.cell_contents = old.cell_contents if new is old else self(old.cell_contents)
        clone.__defaults__, clone.__dict__ = self(function.__defaults__), function.__dict__
        clone.__kwdefaults__ = {name: self(each) for name, each in (function.__kwdefaults__ or {}).items()}
        return clone
