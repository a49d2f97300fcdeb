"""Nested tuples, lists, named tuples and dicts, apart from their leaves."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nbgraph.frontend.numpy_rules.operands import pinned
from nbgraph.graph import limits


class Branch(NamedTuple):
    type: type
    keys: tuple[Any, ...] | None  # of a dict
    children: tuple["Branch | None", ...]  # `None` is a leaf

    @property
    def make(self) -> Callable[[Any], Any]:
        """The container, from an iterable of its items."""
        if (keys := self.keys) is not None:
            return lambda items: dict(zip(keys, items, strict=True))
        return getattr(self.type, "_make", self.type)


def flatten(tree: Any, leaves: list[Any], depth: int = 0) -> Branch | None:
    """Appends the leaves, depth first."""
    kind = type(tree)
    if not (kind in (dict, tuple, list) or (issubclass(kind, tuple) and hasattr(kind, "_make"))):
        leaves.append(tree)
        return None
    if depth > limits.DEEPEST_CONTAINERS:
        raise limits.containers_too_deep()
    keys, items = (tuple(map(pinned, tree)), tree.values()) if kind is dict else (None, tree)
    return Branch(kind, keys, tuple([flatten(item, leaves, depth + 1) for item in items]))


def rebuild(branch: Branch | None, leaves: Iterator[Any]) -> Any:
    return next(leaves) if branch is None else branch.make([rebuild(child, leaves) for child in branch.children])
