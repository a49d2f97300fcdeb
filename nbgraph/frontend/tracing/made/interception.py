"""Stands in front of NumPy's functions while any thread traces, for the user's code in that thread alone.

`np.zeros` has no protocol by which a tracer could take over. So NumPy's module gets a subclass, whose attributes ask
who reads them, and names that were bound by `from numpy import zeros` are rebound to stand-ins that pass calls on.
"""

import contextlib
import functools
import itertools
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nbgraph.frontend.numpy_rules import FUNCTIONS
from nbgraph.frontend.reach import MOST_ITEMS, Reach, is_users, own_attributes
from nbgraph.frontend.tracing.made import creators
from nbgraph.frontend.tracing.made.blocks import Blocks, thread
from nbgraph.frontend.tracing.made.call_sites import is_calling, is_reading
from nbgraph.frontend.tracing.made.proxy import Call
from nbgraph.frontend.tracing.tracer import by_recipe
from nbgraph.locks import new_lock


class StandIn:
    """For one of the `CREATORS`. It equals the real one, and outside a trace it is just that."""

    def __init__(self, name: str) -> None:
        self._name, self.__wrapped__ = name, getattr(np, name)
        self.__doc__ = self.__wrapped__.__doc__

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        if thread.blocks is None or _is_importing(sys._getframe(1)):
            return self.__wrapped__(*positional, **keywords)
        return creators.create(self._name, self.__wrapped__, Call(positional, keywords))

    def __getitem__(self, key: Any) -> Any:
        if thread.blocks is None or _is_importing(sys._getframe(1)):
            return self.__wrapped__[key]
        return creators.select(self._name, self.__wrapped__, key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is original(other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"numpy:{self._name}",)


_STAND_INS = {id(each.__wrapped__): each for each in map(StandIn, creators.CREATORS)}
_KINDS_OF_FUNCTIONS = frozenset(map(type, FUNCTIONS))  # the user's own objects need not be hashable


def stand_in_for(thing: Any) -> Any:
    return _STAND_INS.get(id(thing), thing)


def original(thing: Any) -> Any:
    return thing.__wrapped__ if type(thing) is StandIn else thing


def _is_importing(frame: FrameType) -> bool:
    """What a module makes at its top level is the module's own, even if a traced function is first to import it."""
    caller = frame.f_back
    return caller is not None and caller.f_code.co_filename == "<frozen importlib._bootstrap>"


def _call_ufunc(ufunc: np.ufunc, /, *operands: Any, **keywords: Any) -> Any:
    result = None if keywords else by_recipe(ufunc, operands)
    return creators.forward(ufunc, Call(operands, keywords)) if result is None else result


def caller_for(real: Any) -> Callable[..., Any]:
    """What the user calls in place of anything but a creator. Nobody can compare it, so it need not resemble that."""
    if type(real) is np.ufunc:
        return functools.partial(_call_ufunc, real)
    handler: Any = creators.convert if isinstance(real, type) else creators.forward
    handler = creators.allocate if real is np.ndarray else handler
    return lambda *positional, **keywords: handler(real, Call(positional, keywords))


class _Attribute:
    """A name in one of NumPy's modules."""

    def __init__(self, module: ModuleType, name: str) -> None:
        self._namespace, self._name, self._real = vars(module), name, vars(module)[name]
        self._stand_in, self._caller = _STAND_INS.get(id(self._real)), caller_for(self._real)

    def __get__(self, module: object, kind: object = None) -> Any:
        try:
            value, blocks = self._namespace[self._name], thread.blocks
        except KeyError:
            raise AttributeError(self._name) from None
        if blocks is None or value is not self._real:
            return value
        frame = sys._getframe(1)
        if not (is_users(frame.f_globals, blocks.home_packages) and is_reading(frame, self._name)):
            return value
        if _is_importing(frame):
            _INTERCEPTION.restore_later(frame.f_globals)
            return self._stand_in or value
        return self._stand_in or (self._caller if is_calling(frame) else value)

    def __set__(self, module: object, value: object) -> None:
        self._namespace[self._name] = original(value)

    def __delete__(self, module: object) -> None:
        del self._namespace[self._name]


def is_intercepted(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, type):
        return value is np.ndarray or issubclass(value, np.integer | np.floating | np.bool_)
    return id(value) in _STAND_INS or kind is np.ufunc or (kind in _KINDS_OF_FUNCTIONS and value in FUNCTIONS)


@functools.cache
def _intercepting_type(module: ModuleType) -> type:
    attributes = {name: _Attribute(module, name) for name, value in list(vars(module).items()) if is_intercepted(value)}
    # Newer Pythons read a module's dictionary directly unless its class has a `__getattr__`.
    return type(
        "module", (type(module),), {**attributes, "__getattr__": type(module).__getattribute__, "__slots__": ()}
    )


def _rebind(found: Reach, change: Callable[[Any], Any]) -> None:
    """Changes the value of every variable, default, attribute and dict entry that was reached."""
    entries = list(found.variables)
    for thing in found.objects:
        kind: type = type(thing)
        if kind in (dict, list) and len(thing) > MOST_ITEMS:  # type: ignore[arg-type]
            continue
        if kind is dict:
            entries += zip(itertools.repeat(thing), list(thing))  # type: ignore[arg-type, call-overload]
        elif kind is list:
            _rebind_items(thing, change)
        elif kind is FunctionType or kind is functools.partial:
            _rebind_function(thing, change)
        elif not issubclass(kind, ModuleType | type | StandIn):
            attributes = own_attributes(thing)
            entries += ((attributes, name) for name in list(attributes) if name in found.attribute_names)
    for namespace, name in entries:
        if (new := change(old := namespace.get(name))) is not old:
            namespace[name] = new
    for cell in found.cells:
        with contextlib.suppress(ValueError):
            if (new := change(cell.cell_contents)) is not cell.cell_contents:
                cell.cell_contents = new


def _rebind_items(items: Any, change: Callable[[Any], Any]) -> None:
    for position, item in enumerate(items):
        if (new := change(item)) is not item:
            items[position] = new


def _rebind_function(function: Any, change: Callable[[Any], Any]) -> None:
    if type(function) is functools.partial:
        if (new := change(function.func)) is not function.func:
            function.__setstate__((new, function.args, function.keywords, vars(function)))  # type: ignore[attr-defined]
    elif any(change(default) is not default for default in function.__defaults__ or ()):
        function.__defaults__ = tuple(map(change, function.__defaults__))


class _Interception:
    """The first trace to begin sets it up, and the last one to end takes it down."""

    _MODULES = (np, np.linalg)

    def __init__(self) -> None:
        self._lock = new_lock()
        self._threads: list[int] = []  # one for each trace
        self._types: list[type] = []
        self._reached: list[Reach] = []
        self._imported: dict[int, dict[str, Any]] = {}

    def enter(self, found: Reach) -> None:
        with self._lock:
            self._threads.append(threading.get_ident())
            if len(self._threads) == 1:
                self._types = [type(module) for module in self._MODULES]
                for module in self._MODULES:
                    module.__class__ = _intercepting_type(module)
            self._reached.append(found)
            if any(id(thing) in _STAND_INS for thing in found.objects):
                _rebind(found, stand_in_for)

    def restore_later(self, namespace: dict[str, Any]) -> None:
        """For a module that is first imported in a trace, and may keep a stand-in under any name."""
        with self._lock:
            self._imported[id(namespace)] = namespace

    def after_fork(self) -> None:
        for other in [each for each in self._threads if each != threading.get_ident()]:
            self.leave(other)

    def leave(self, thread: int) -> None:
        with self._lock:
            self._threads.remove(thread)
            if self._threads:
                return
            for module, kind in zip(self._MODULES, self._types, strict=True):
                module.__class__ = kind
            while self._reached:
                _rebind(self._reached.pop(), original)
            while self._imported:
                _, namespace = self._imported.popitem()
                namespace.update({name: original(x) for name, x in list(namespace.items()) if type(x) is StandIn})


_INTERCEPTION = _Interception()
os.register_at_fork(after_in_child=_INTERCEPTION.after_fork)


@contextlib.contextmanager
def intercepting(blocks: Blocks, found: Reach) -> Iterator[None]:
    """Surrounds the trace of the code that reaches these things."""
    outer = thread.blocks
    blocks.home_packages = found.home_packages | (outer.home_packages if outer else frozenset())
    try:
        thread.blocks = blocks
        _INTERCEPTION.enter(found)
        yield
    finally:
        thread.blocks = outer
        _INTERCEPTION.leave(threading.get_ident())
