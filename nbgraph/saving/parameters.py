"""The arguments that a saved trace takes, and how those of a call are matched with them."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nbgraph.backends.cpu.native import DictPattern, NumberPattern, Pattern, SequencePattern, Signature, StaticPattern
from nbgraph.errors import ArgumentError
from nbgraph.frontend.tracing.trees import Branch, flatten
from nbgraph.runtime.executable import distinct
from nbgraph.saving.codecs import (
    TEXT,
    Codec,
    Tables,
    UnsaveableError,
    choice,
    optional,
    record,
    require,
    sequence,
    union,
)
from nbgraph.saving.data import COUNT, LITERAL, TREE, leaf_count


@dataclass(frozen=True)
class Array:
    """The graph's next input."""


@dataclass(frozen=True)
class Number:
    type: type


@dataclass(frozen=True)
class Fixed:
    """The trace is specialised on this value."""

    value: Any


Leaf = Array | Number | Fixed


class Parameter(NamedTuple):
    name: str
    position: int | None  # none if it can only be named
    tree: Branch | None
    leaves: tuple[Leaf, ...]


class Parameters:
    """The leaves of all parameters are numbered through, depth first. Each has a name too."""

    def __init__(self, each: Sequence[Parameter]) -> None:
        positions = [x.position for x in each if x.position is not None]
        require(len({x.name for x in each}) == len(each) and len(set(positions)) == len(positions), "distinct names")
        require(all(len(x.leaves) == leaf_count(x.tree) for x in each), "a leaf for each place in a tree")
        self.each = each
        self.leaves = [leaf for parameter in each for leaf in parameter.leaves]
        is_one_dict = len(each) == 1 and each[0].tree is not None and each[0].tree.type is dict
        self.names = distinct(".".join(path[is_one_dict:]) for x in each for path in _paths(x.tree, (x.name,)))

    @classmethod
    def of(cls, function: Callable[..., Any], signature: Signature) -> "Parameters":
        own, count = _positional_names(function), len(signature.arguments) - len(signature.keywords)
        unnamed = (own[at] if at < len(own) else f"argument{at}" for at in range(count))
        names = [*distinct([*signature.keywords, *unnamed])[len(signature.keywords) :], *signature.keywords]
        positions = [*range(count), *(own.index(name) if name in own[count:] else None for name in signature.keywords)]
        each = []
        for name, position, pattern in zip(names, positions, signature.arguments, strict=True):
            leaves: list[Leaf] = []
            each.append(Parameter(name, position, _flattened(pattern, leaves), tuple(leaves)))
        return cls(each)

    @functools.cached_property
    def inputs(self) -> dict[str, int]:
        """The leaves that are not fixed, by name."""
        return {name: at for at, name in enumerate(self.names) if not isinstance(self.leaves[at], Fixed)}

    def match(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> list[int | None]:
        """For each of its leaves the call's, or `None` for a fixed one that is left out.

        In place of each leaf, the call's arguments have its number.
        """
        flat = positional[0] if len(positional) == 1 and not keywords else None if positional else keywords
        if type(flat) is dict and flat.keys() == self.inputs.keys() and all(type(x) is int for x in flat.values()):
            return list(map(flat.get, self.names))
        by_position = {x.position: x.name for x in self.each}
        given = {by_position[at]: x for at, x in enumerate(positional) if at in by_position} | keywords
        needed = {x.name for x in self.each if not all(isinstance(leaf, Fixed) for leaf in x.leaves)}
        if len(given) < len(positional) + len(keywords) or not needed <= given.keys() <= {x.name for x in self.each}:
            raise self._mismatch(len(positional), list(keywords))
        found: list[int | None] = []
        for name, _, tree, leaves in self.each:
            found += _matched(tree, given[name], name) if name in given else [None] * len(leaves)
        return found

    def _mismatch(self, positional: int, keywords: list[str]) -> ArgumentError:
        ordered = sorted(self.each, key=lambda x: (x.position is None, x.position))
        names = [x.name if x.position == at else f"{x.name}=..." for at, x in enumerate(ordered)]
        parts = f", or else {list(self.inputs)} by name" if any(x.tree for x in self.each) else ""
        return ArgumentError(
            f"The function was saved for the arguments ({', '.join(names)}){parts}. "
            f"It was given {positional} by position and {keywords} by name."
        )


def _positional_names(function: Callable[..., Any]) -> list[str]:
    """A wrapper that names none passes its arguments on."""
    for follows in (False, True):
        with contextlib.suppress(TypeError, ValueError):  # some builtins have no signature
            parameters = inspect.signature(function, follow_wrapped=follows).parameters.values()
            if names := [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]:
                return names
    return []


def _flattened(pattern: Pattern, leaves: list[Leaf]) -> Branch | None:
    match pattern:
        case SequencePattern(kind, items):
            return Branch(kind, None, tuple(_flattened(item, leaves) for item in items))
        case DictPattern(keys, items):
            return Branch(dict, tuple(key.value for key in keys), tuple(_flattened(item, leaves) for item in items))
        case StaticPattern(_, value):
            leaves.append(Fixed(value))
        case NumberPattern(kind):
            leaves.append(Number(kind))
        case _:
            leaves.append(Array())
    return None


def _keys(tree: Branch) -> Sequence[Any]:
    return tree.keys or getattr(tree.type, "_fields", None) or range(len(tree.children))


def _paths(tree: Branch | None, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if tree is None:
        return iter([path])
    parts = zip(_keys(tree), tree.children, strict=True)
    return itertools.chain.from_iterable(_paths(child, (*path, str(key))) for key, child in parts)


def _matched(tree: Branch | None, given: Any, name: str) -> list[int]:
    """A dict goes by its keys, in any order. Tuples and lists stand for each other, unless their fields differ."""
    if tree is None and type(given) is int:
        return [given]
    if tree is not None and _fits(tree, given):
        items = given if tree.keys is None else [given[key] for key in tree.keys]
        parts = zip(_keys(tree), tree.children, items, strict=True)
        return [at for key, child, item in parts for at in _matched(child, item, f"{name}.{key}")]
    found = _described(None if type(given) is int else flatten(given, []))
    raise ArgumentError(f"The function was saved with {name!r} as {_described(tree)}, but it is given as {found}.")


def _fits(tree: Branch, given: Any) -> bool:
    if tree.keys is not None:
        return type(given) is dict and given.keys() == set(tree.keys)
    fields = {kind._fields for kind in (tree.type, type(given)) if hasattr(kind, "_fields")}
    return isinstance(given, tuple | list) and len(given) == len(tree.children) and len(fields) < 2


def _described(tree: Branch | None) -> str:
    if tree is None:
        return "one array or value"
    keys = _keys(tree)
    return f"a {tree.type.__name__} of {len(keys) if isinstance(keys, range) else list(keys)}"


_LEAF = union(
    "argument",
    {
        "array": (Array, record(Array)),
        "number": (Number, record(Number, type=choice("type", {"int": int, "float": float}))),
        "fixed": (Fixed, record(Fixed, value=LITERAL)),
    },
)
_PARAMETER = record(Parameter, name=TEXT, position=optional(COUNT), tree=TREE, leaves=sequence(_LEAF))


def _write(parameter: Parameter, tables: Tables) -> Any:
    try:
        return _PARAMETER.write(parameter, tables)
    except UnsaveableError as error:
        raise UnsaveableError(
            f"{error}, in the argument {parameter.name!r}. Close over it, as in ng.jit(lambda x: f(x, thing))"
        ) from None


PARAMETER = Codec(_write, _PARAMETER.read)
