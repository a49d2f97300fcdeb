"""Describes data once, for both ways: to JSON, and back from JSON that nobody vouches for."""

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbgraph.errors import FormatError
from nbgraph.primitives import Node

DEEPEST = 24
"""How far containers may lie in each other, and so may loops."""

_REQUIRED: Any = object()


class UnsaveableError(Exception):
    """Its text names the thing. Whoever knows where that was met tells the user."""


class MalformedError(FormatError):
    path = ""  # to the place in the document


@dataclass
class Tables:
    """What a document refers to by number."""

    blocks: list[np.ndarray] = field(default_factory=list)  # the memory of its arrays
    nodes: list[Node] = field(default_factory=list)
    numbers: dict[object, int] = field(default_factory=dict)  # of both, while writing
    depth: int = 0


@dataclass(frozen=True)
class Codec:
    """The last two attributes matter where it is a field of a `record`."""

    write: Callable[[Any, Tables], Any]
    read: Callable[[Any, Tables], Any]
    attribute: str | None = None
    default: Any = _REQUIRED

    def of(self, attribute: str) -> "Codec":
        """For a field that the object has under another name, or in one of its parts."""
        return dataclasses.replace(self, attribute=attribute)

    def unless(self, default: Any) -> "Codec":
        """For a field that is left out if it has this value."""
        return dataclasses.replace(self, default=default)

    def converted(self, there: Callable[[Any], Any], back: Callable[[Any], Any]) -> "Codec":
        return Codec(lambda x, tables: self.write(there(x), tables), lambda data, tables: back(self.read(data, tables)))


def require(is_right: object, wanted: str) -> None:
    if not is_right:
        raise MalformedError(f"expected {wanted}")


def _shown(data: Any) -> str:
    return f"a {type(data).__name__}" if isinstance(data, list | dict) else f"{data!r:.40}"


def _of_type(data: Any, kind: type, wanted: str) -> Any:
    if type(data) is not kind:
        raise MalformedError(f"expected {wanted}, but found {_shown(data)}")
    return data


def read_part(codec: Codec, data: Any, tables: Tables, place: int | str) -> Any:
    try:
        return codec.read(data, tables)
    except MalformedError as error:
        error.path = f"/{place}{error.path}"
        raise


FLAG = Codec(lambda flag, _: bool(flag), lambda data, _: _of_type(data, bool, "true or false"))
TEXT = Codec(lambda text, _: str(text), lambda data, _: _of_type(data, str, "a string"))
INTEGER = Codec(lambda number, _: operator.index(number), lambda data, _: _of_type(data, int, "an integer"))


def integer(low: int, high: int) -> Codec:
    def read(data: Any, tables: Tables) -> int:
        if type(data) is not int or not low <= data <= high:
            raise MalformedError(f"expected an integer from {low} to {high}, but found {_shown(data)}")
        return data

    return Codec(INTEGER.write, read)


def _unknown(what: str, name: Any) -> MalformedError:
    return MalformedError(f"{_shown(name)} is no {what} that this release of nbgraph knows")


def choice(what: str, table: Mapping[str, Any]) -> Codec:
    """One of a fixed table, by name. This is the only way by which a file reaches a class or a function."""
    names = {thing: name for name, thing in table.items()}

    def write(thing: Any, tables: Tables) -> str:
        if thing not in names:
            raise UnsaveableError(f"the {what} {thing.__name__ if isinstance(thing, type) else thing}")
        return names[thing]

    def read(data: Any, tables: Tables) -> Any:
        if type(data) is not str or data not in table:
            raise _unknown(what, data)
        return table[data]

    return Codec(write, read)


def word(what: str, words: str) -> Codec:
    return choice(what, {each: each for each in words.split()})


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda thing, tables: None if thing is None else codec.write(thing, tables),
        lambda data, tables: None if data is None else codec.read(data, tables),
    )


def sequence(codec: Codec) -> Codec:
    def read(data: Any, tables: Tables) -> tuple[Any, ...]:
        return tuple([read_part(codec, x, tables, at) for at, x in enumerate(_of_type(data, list, "a list"))])

    return Codec(lambda things, tables: [codec.write(thing, tables) for thing in things], read)


def row(*codecs: Codec) -> Codec:
    """A list with one item for each codec."""

    def read(data: Any, tables: Tables) -> tuple[Any, ...]:
        require(type(data) is list and len(data) == len(codecs), f"a list of {len(codecs)}")
        return tuple([read_part(codec, data[at], tables, at) for at, codec in enumerate(codecs)])

    return Codec(lambda things, tables: [c.write(x, tables) for c, x in zip(codecs, things, strict=True)], read)


def mapping(what: str, /, **fields: Codec) -> Codec:
    """A dict with any of these keys."""

    def write(things: Mapping[str, Any], tables: Tables) -> dict[str, Any]:
        if unknown := things.keys() - fields.keys():
            raise UnsaveableError(f"the {what} {min(unknown)}")
        return {name: fields[name].write(thing, tables) for name, thing in things.items()}

    def read(data: Any, tables: Tables) -> dict[str, Any]:
        if unknown := _of_type(data, dict, "an object").keys() - fields.keys():
            raise _unknown(what, min(unknown))
        return {name: read_part(fields[name], part, tables, name) for name, part in data.items()}

    return Codec(write, read)


@dataclass(frozen=True)
class Record(Codec):
    attributes: tuple[str, ...] = ()


def record(make: Callable[..., Any], /, **fields: Codec) -> Record:
    """An object with exactly these fields. `make` takes each by the last name of its attribute."""
    attributes, parts = {name: codec.attribute or name for name, codec in fields.items()}, mapping("field", **fields)
    getters = [(name, operator.attrgetter(attributes[name]), codec.default) for name, codec in fields.items()]
    keywords = [(name, attributes[name].rpartition(".")[2], codec.default) for name, codec in fields.items()]

    def write(thing: Any, tables: Tables) -> Any:
        things = ((name, get(thing), default) for name, get, default in getters)
        return parts.write({name: x for name, x, default in things if default is _REQUIRED or x != default}, tables)

    def read(data: Any, tables: Tables) -> Any:
        found = parts.read(data, tables)
        for name, _, default in keywords:
            require(name in found or default is not _REQUIRED, f"the field {name!r}")
        return make(**{keyword: found.get(name, default) for name, keyword, default in keywords})

    return Record(write, read, attributes=tuple(attributes.values()))


def union(what: str, table: Mapping[str, tuple[type, Codec]], kind_of: Callable[[Any], type] = type) -> Codec:
    """An object whose `"kind"` says which row of the table reads its other fields."""
    names = choice(what, {name: kind for name, (kind, _) in table.items()})

    def write(thing: Any, tables: Tables) -> dict[str, Any]:
        name = names.write(kind_of(thing), tables)
        return {"kind": name, **table[name][1].write(thing, tables)}

    def read(data: Any, tables: Tables) -> Any:
        fields = dict(_of_type(data, dict, "an object"))
        names.read(name := fields.pop("kind", None), tables)
        return table[name][1].read(fields, tables)

    return Codec(write, read)


def nested(codec: Callable[[], Codec]) -> Codec:
    """For a codec that is a part of itself."""

    @contextlib.contextmanager
    def deeper(tables: Tables, error: type[Exception]) -> Iterator[None]:
        tables.depth += 1
        if tables.depth > DEEPEST:
            raise error(f"data that is nested more than {DEEPEST} deep")
        yield
        tables.depth -= 1

    def write(thing: Any, tables: Tables) -> Any:
        with deeper(tables, UnsaveableError):
            return codec().write(thing, tables)

    def read(data: Any, tables: Tables) -> Any:
        with deeper(tables, MalformedError):
            return codec().read(data, tables)

    return Codec(write, read)
