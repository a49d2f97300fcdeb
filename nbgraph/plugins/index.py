"""A dump's index: its vars in the order of the run, and so the only files in the folder that are the dump's own."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nbgraph.plugins.formats import FILE_NAME, DumpError, naming_os_errors

INDEX = "index.json"
_FORMAT, _VERSION = "nbgraph dump", 1


class Entry(NamedTuple):
    id: int
    name: str
    shape: tuple[int, ...]
    dtype: str
    file: str | None  # none if it is empty


class Index(NamedTuple):
    entries: Sequence[Entry]
    is_complete: bool = True  # or else files are being replaced, and it lists both the old and the new


def write_index(folder: Path, index: Index) -> None:
    entries = [entry._asdict() for entry in index.entries]
    document = {"format": _FORMAT, "version": _VERSION, "complete": index.is_complete, "vars": entries}
    draft = folder / f".{INDEX}.{os.getpid()}"
    try:
        draft.write_text(json.dumps(document, indent=1), encoding="ascii")
        draft.replace(folder / INDEX)
    finally:
        draft.unlink(missing_ok=True)


def read_index(folder: Path) -> Index | None:
    path = folder / INDEX
    with naming_os_errors(path):
        if not path.exists():
            return None
        text = path.read_bytes()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DumpError(f"{path} is truncated, or not the index of a dump: {error}") from error
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise DumpError(f"{path} is not the index of a dump. Give each dump a folder of its own.")
    if (version := document.get("version")) != _VERSION:
        raise DumpError(f"{path} has the format version {version!r}, and this release of nbgraph reads {_VERSION}")
    try:
        return Index([_entry(**each) for each in document["vars"]], bool(document["complete"]))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise DumpError(f"{path} is damaged: {error!r}") from error


def _entry(id: int, name: str, shape: list[int], dtype: str, file: str | None, **unknown: Any) -> Entry:
    if file is not None and not FILE_NAME.fullmatch(file):
        raise ValueError(f"{file!r} is not the name of a var's file")
    like = np.broadcast_to(np.zeros((), dtype), shape)
    if like.dtype.kind not in "biuf" or (file is None and like.size):
        raise ValueError(f"{name!r} cannot be {dtype} {shape} in the file {file}")
    return Entry(int(id), str(name), like.shape, like.dtype.name, file)
