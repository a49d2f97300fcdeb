"""`x[key]` and `x[key] = value`."""

from typing import Any

from nbgraph.frontend.handle import Handle
from nbgraph.frontend.numpy_rules.shapes import index
from nbgraph.frontend.numpy_rules.writing import assign


def select(x: Handle, key: Any) -> Handle:
    return index(x, key)


def assign_at(x: Handle, key: Any, value: Any) -> None:
    items = key if isinstance(key, tuple) else (key,)
    assign("assignment", index(x, items if any(item is ... for item in items) else (*items, ...)), value)
