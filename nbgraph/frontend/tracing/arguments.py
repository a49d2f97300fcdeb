"""One call's arguments: its arrays, its numbers, and the signature that later calls must fit."""

import collections.abc
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbgraph.backends.cpu.native import (
    DictPattern,
    NumberPattern,
    Pattern,
    SequencePattern,
    Signature,
    StaticPattern,
)
from nbgraph.backends.cuda.arrays import DeviceArray
from nbgraph.errors import DTypeError, UnsupportedError
from nbgraph.frontend.tracing.made.interception import original
from nbgraph.frontend.tracing.trees import Branch, flatten, rebuild
from nbgraph.graph import limits
from nbgraph.primitives.arrays import require_plain
from nbgraph.runtime.arrays import checked_anywhere, pattern_of
from nbgraph.runtime.device_calls import placed

_ARRAY_TYPES = (np.ndarray, np.number, np.bool_, DeviceArray)
_ARRAY_PROTOCOLS = (
    "__array__",
    "__array_interface__",
    "__array_ufunc__",
    "__array_priority__",
    "__dlpack__",
    "__cuda_array_interface__",
)
_MUTABLE = (collections.abc.MutableSequence, collections.abc.MutableSet, collections.abc.MutableMapping, memoryview)


def is_array(leaf: object) -> bool:
    return issubclass(type(leaf), _ARRAY_TYPES)


def is_number(leaf: object) -> bool:
    """A bool is static instead, because no stand-in passes `flag is True`."""
    return type(leaf) in (int, float)


@dataclasses.dataclass
class Arguments:
    tree: Branch | None
    leaves: list[Any]
    keywords: tuple[str, ...]

    @classmethod
    def of(cls, positional: tuple[Any, ...], keywords: dict[str, Any]) -> "Arguments":
        leaves: list[Any] = []
        return cls(flatten((*positional, *keywords.values()), leaves), leaves, tuple(keywords))

    def placed(self, gpu: int | None) -> "Arguments":
        """As a function for this GPU, or for the CPU, sees them."""
        return Arguments(self.tree, [placed(original(leaf), gpu) for leaf in self.leaves], self.keywords)

    @property
    def is_on_device(self) -> bool:
        return DeviceArray in map(type, self.leaves)

    @functools.cached_property
    def arrays(self) -> list[Any]:
        return list(filter(is_array, self.leaves))

    @functools.cached_property
    def numbers(self) -> list[float]:
        return list(filter(is_number, self.leaves))

    @functools.cached_property
    def statics(self) -> list[Any]:
        return [leaf for leaf in self.leaves if not (is_array(leaf) or is_number(leaf))]

    def rebuilt(self, leaves: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with these leaves in place of their own."""
        arguments = rebuild(self.tree, iter(leaves))
        positional = len(arguments) - len(self.keywords)
        return arguments[:positional], dict(zip(self.keywords, arguments[positional:], strict=True))

    def signature(self) -> Signature:
        """Refuses what cannot be an argument."""
        limits.require_few_arguments(len(self.arrays) + len(self.numbers))
        pattern = _pattern(self.tree, iter(self.leaves))
        assert isinstance(pattern, SequencePattern)
        return Signature(pattern.items, self.keywords)


def _pattern(branch: Branch | None, leaves: Iterator[Any]) -> Pattern:
    if branch is None:
        return _leaf_pattern(next(leaves))
    items = tuple(_pattern(child, leaves) for child in branch.children)
    if branch.keys is None:
        return SequencePattern(branch.type, items)
    return DictPattern(tuple(StaticPattern(type(key), key) for key in branch.keys), items)


def _leaf_pattern(leaf: Any) -> Pattern:
    kind = type(leaf)
    if is_array(leaf) or issubclass(kind, np.void | np.datetime64):  # which are refused for their dtypes
        checked_anywhere(leaf, "An argument")
        return pattern_of(leaf)
    if is_number(leaf):
        return NumberPattern(kind)
    if kind is complex:
        raise DTypeError("An argument is a complex number, which is not supported. Pass its two parts.")
    # A trace is specialised on any other object, and would miss a change in the contents of these.
    if not isinstance(leaf, str | bytes) and any(hasattr(kind, protocol) for protocol in _ARRAY_PROTOCOLS):
        require_plain(leaf, "An argument")
        raise UnsupportedError(f"An argument is a {kind.__name__}. Convert it with np.asarray.")
    if isinstance(leaf, (*_MUTABLE, collections.abc.Iterator)):
        raise UnsupportedError(f"An argument is a {kind.__name__}. Convert it to a plain list, tuple, dict or ndarray.")
    return StaticPattern(kind, leaf)
