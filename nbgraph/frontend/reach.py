"""What a function can reach by name: its globals and closure cells, its helpers, and theirs in turn.

The walk reads bytecode and dictionaries, and runs none of the user's code. It cannot tell on which object an
attribute will be read, so it follows every attribute that any reached code names, on every reached object.
"""

import collections
import contextlib
import dis
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

MOST_ITEMS = 256
"""A longer container is taken to hold data, not helpers."""

_PLAIN_DATA = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS: tuple[Any, ...] = (tuple, list, set, frozenset, collections.deque)
_STANDARD_LIBRARY = os.path.dirname(collections.__path__[0]) + os.sep

# Class bodies read their globals with the last two.
_GLOBAL_READS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_ATTRIBUTE_READS = frozenset({"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"})
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")


@dataclass(frozen=True)
class Reach:
    """What a walk found, each thing once."""

    variables: tuple[tuple[dict[str, Any], str], ...]  # of the user's modules, as (namespace, name)
    cells: tuple[CellType, ...]
    objects: tuple[object, ...]  # all but plain data
    attribute_names: frozenset[str]
    home_packages: frozenset[str]  # those of the roots
    arrays: tuple[np.ndarray, ...]


def reach(roots: Iterable[object]) -> Reach:
    """Walks the user's code from these objects. An installed package is the user's if a root lives in it."""
    roots = tuple(roots)
    return _Walk(frozenset(filter(None, map(_home_package, roots)))).run(roots)


def is_users(namespace: Mapping[str, Any], home_packages: frozenset[str]) -> bool:
    """Whether these are the globals of the user's code, and not those of a library."""
    name = namespace.get("__package__") or namespace.get("__name__")
    return _is_users(str(name), str(namespace.get("__file__") or ""), home_packages)


@functools.lru_cache(maxsize=1024)
def _is_users(module: str, file: str, home_packages: frozenset[str]) -> bool:
    if (package := module.partition(".")[0]) in ("numpy", "nbgraph"):
        return False
    if "site-packages" in file or "dist-packages" in file:
        return package in home_packages
    return not (file.startswith(_STANDARD_LIBRARY) if file else package in sys.stdlib_module_names)


def _package(namespace: Mapping[str, Any]) -> str:
    return str(namespace.get("__package__") or namespace.get("__name__")).partition(".")[0]


def _home_package(root: Any) -> str | None:
    """The package of a module, or of the innermost function behind a callable."""
    seen = set()
    while id(root) not in seen:
        seen.add(id(root))
        if issubclass(type(root), functools.partial):
            root = root.func
        elif type(root) is MethodType:
            root = root.__func__
        else:
            root = own_attributes(root).get("__wrapped__", root)
    if issubclass(type(root), ModuleType):
        return _package(own_attributes(root))
    if type(root) is FunctionType:
        return _package(root.__globals__)
    return _package(_globals_of(root if issubclass(type(root), type) else type(root))) if callable(root) else None


def _globals_of(cls: type) -> Mapping[str, Any]:
    name = str(cls.__module__)
    return own_attributes(sys.modules.get(name)) or {"__name__": name}


def own_attributes(value: object) -> dict[str, Any]:
    """An object's `__dict__`, read past any `__getattr__` or `__getattribute__` of its class."""
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return attributes if isinstance(attributes, dict) else {}


def _slots(value: object) -> Iterator[tuple[str, object]]:
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            for name, member in list(vars(cls).items()):
                if type(member) is MemberDescriptorType:
                    with contextlib.suppress(AttributeError):
                        yield name, member.__get__(value)


def _contents(value: Any) -> Iterable[object]:
    """What a container or a wrapper of functions holds under no name that its user would write."""
    cls = type(value)
    if issubclass(cls, dict):
        return [*dict.keys(value), *dict.values(value)] if dict.__len__(value) <= MOST_ITEMS else ()
    for base in _CONTAINERS:
        if issubclass(cls, base):
            return list(base.__iter__(value)) if base.__len__(value) <= MOST_ITEMS else ()
    if issubclass(cls, functools.partial):
        return value.func, *value.args, *value.keywords.values()
    if issubclass(cls, property):
        return value.fget, value.fset
    if issubclass(cls, staticmethod | classmethod):
        return (value.__func__,)
    if cls is MethodType:
        return value.__func__, value.__self__
    if issubclass(cls, BuiltinMethodType):
        return (value.__self__,)
    if cls is CellType:
        with contextlib.suppress(ValueError):
            return (value.cell_contents,)
    return ()


def _is_operator(name: str, member: object) -> bool:
    """Whether Python calls this method unnamed. What `dataclass` writes would add many bindings and no helper."""
    if type(member) is not FunctionType or member.__code__.co_qualname.startswith("__create_fn__"):
        return False
    return name.startswith("__") and name.endswith("__") and name not in (*_CONSTRUCTORS, "__repr__")


class _Names(NamedTuple):
    variables: tuple[str, ...]
    attributes: tuple[str, ...]
    imports: tuple[str, ...]  # relative ones keep their leading dots


@functools.lru_cache(maxsize=4096)
def names_in(outermost: CodeType) -> _Names:
    """What this code and the code nested in it read. Remembered, because `dis` costs more than all the rest."""
    variables: list[str] = []
    attributes: list[str] = []
    imports: list[str] = []
    codes = [outermost]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for position, instruction in enumerate(instructions):
            operation, name = instruction.opname, instruction.argval
            if operation in _GLOBAL_READS and name != "__name__":
                variables.append(name)
            elif operation in _ATTRIBUTE_READS:
                attributes.append(name)
            elif operation == "IMPORT_NAME":
                level = instructions[position - 2].argval
                imports += "." * level + name, "." * level + name.partition(".")[0]
        if "getattr" in code.co_names:
            attributes += [constant for constant in code.co_consts if isinstance(constant, str)]
    return _Names(*(tuple(dict.fromkeys(names)) for names in (variables, attributes, imports)))


class _Walk:
    def __init__(self, home_packages: frozenset[str]) -> None:
        self._home_packages = home_packages
        self._queue: list[object] = []
        self._objects: dict[int, object] = {}
        self._arrays: dict[int, np.ndarray] = {}
        self._classes: set[int] = set()
        self._variables: dict[tuple[int, str], tuple[dict[str, Any], str]] = {}
        self._cells: dict[int, CellType] = {}
        self._attribute_names = {"__wrapped__"}
        self._waiting: dict[str, list[Callable[[], None]]] = collections.defaultdict(list)

    def run(self, roots: Iterable[object]) -> Reach:
        self._queue += roots
        while self._queue:
            value = self._queue.pop()
            if type(value) is np.ndarray or type(value) is np.memmap:
                self._arrays[id(value)] = value
            elif type(value) not in _PLAIN_DATA and id(value) not in self._objects:
                self._objects[id(value)] = value
                self._visit(value)
        return Reach(
            tuple(self._variables.values()),
            tuple(self._cells.values()),
            tuple(self._objects.values()),
            frozenset(self._attribute_names),
            self._home_packages,
            tuple(self._arrays.values()),
        )

    def _visit(self, value: Any) -> None:
        # `isinstance` would ask a proxy for its `__class__`, and so run its code.
        cls = type(value)
        if issubclass(cls, ModuleType):
            self._visit_module(own_attributes(value))
        elif issubclass(cls, type):
            self._visit_methods(value)
            self._queue += [vars(base).get(name) for base in self._users_bases(value) for name in _CONSTRUCTORS]
        else:
            if cls is FunctionType:
                self._visit_function(value)
            if cls is not FunctionType or vars(value):
                self._visit_instance(value)

    def _visit_module(self, namespace: dict[str, Any]) -> None:
        if is_users(namespace, self._home_packages):
            for name in list(namespace):
                if name != "__name__":
                    self._once_named(name, functools.partial(self._read_variable, namespace, name))

    def _visit_function(self, function: FunctionType) -> None:
        # A library's decorator keeps the user's function in a cell, so cells are looked into even there.
        self._queue += function.__closure__ or ()
        if not is_users(function.__globals__, self._home_packages):
            return
        self._cells.update((id(cell), cell) for cell in function.__closure__ or ())
        self._queue += function.__defaults__, function.__kwdefaults__
        names = names_in(function.__code__)
        for name in names.variables:
            self._read_variable(function.__globals__, name)
        for name in names.imports:
            with contextlib.suppress(ImportError):
                absolute = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
                self._queue.append(sys.modules.get(absolute))
        self._attribute_names.update(names.attributes)
        for name in names.attributes:
            for follow in self._waiting.pop(name, ()):
                follow()

    def _visit_instance(self, value: object) -> None:
        self._queue += _contents(value)
        self._visit_methods(type(value))
        attributes = [*own_attributes(value).items(), *_slots(value)]
        # A library's wrapper, such as `np.vectorize`, calls its function from code that the walk does not read.
        if attributes and not self._users_bases(type(value)):
            self._queue += [attribute for _, attribute in attributes if type(attribute) is FunctionType]
        for name, attribute in attributes:
            self._once_named(name, functools.partial(self._queue.append, attribute))

    def _visit_methods(self, cls: type) -> None:
        if id(cls) in self._classes:
            return
        self._classes.add(id(cls))
        for base in self._users_bases(cls):
            for name, member in list(vars(base).items()):
                if _is_operator(name, member):
                    self._queue.append(member)
                else:
                    self._once_named(name, functools.partial(self._queue.append, member))

    def _users_bases(self, cls: type) -> list[type]:
        return [base for base in cls.__mro__ if is_users(_globals_of(base), self._home_packages)]

    def _read_variable(self, namespace: dict[str, Any], name: str) -> None:
        self._variables[id(namespace), name] = namespace, name
        self._queue.append(namespace.get(name))

    def _once_named(self, name: str, follow: Callable[[], None]) -> None:
        if name in self._attribute_names:
            follow()
        else:
            self._waiting[name].append(follow)
