"""Whether a decorated function travels by its name or by value, which is for the pickler to say.

`pickle` sends a function of `__main__` by name and cloudpickle by value, and `__reduce__` is not told who asks.
So it hands over two plain functions, *markers*, whose names lead through the decorated one. The first carries nothing
and tells the receiver which way they came. The second is the state, so what it carries may refer back to its owner.
"""

import functools
import sys
from types import FunctionType
from typing import Any

from nbgraph.frontend.reach import own_attributes


def named(module: str, name: str) -> Any:
    """What this process has under that name already, if anything."""
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))


def is_named(value: Any) -> bool:
    if isinstance(value, type | FunctionType):
        return named(value.__module__, value.__qualname__) is value
    names = own_attributes(value)
    return "__qualname__" in names and named(names.get("__module__", ""), names["__qualname__"]) is value


def marker(owner: Any, attribute: str, cargo: Any = None) -> Any:
    """The owner must give this very object as that attribute, in every process."""

    def function() -> Any:
        return cargo

    function.__module__, function.__qualname__ = owner.__module__, f"{owner.__qualname__}.{attribute}"
    return function


def arrived(kind: Any, probe: Any = None) -> Any:
    """This process's own function if the probe came by name, and else a blank one, which its state then fills."""
    if probe is not None and is_named(probe):
        return named(probe.__module__, probe.__qualname__.rpartition(".")[0])
    return kind.__new__(kind)
