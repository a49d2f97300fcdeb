"""`read_dump`: a binary dump's file or folder as arrays."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from nbgraph.errors import ArgumentError
from nbgraph.plugins.formats import FILE_NAME, DumpedVar, DumpError, naming_os_errors, read_file
from nbgraph.plugins.index import INDEX, Entry, read_index


def read_dump(path: str | os.PathLike[str]) -> list[DumpedVar]:
    """The vars of a folder in the order of the run, or the one var of a file, in either format.

    A folder with no index, as MegEngine writes it, is read in the order of the ids.
    """
    return [read() for read in readers(path).values()]


def readers(given: str | os.PathLike[str]) -> dict[int | None, Callable[[], DumpedVar]]:
    """What reads each var, by its id. A lone file goes by `None`."""
    if not isinstance(given, str | os.PathLike):
        raise ArgumentError(f"A dump is given by the path of its folder or of one file, not {given!r}")
    path = Path(given)
    with naming_os_errors(path):
        if not path.is_dir():
            return {None: partial(read_file, path)}
        names = os.listdir(path)
    if (index := read_index(path)) is not None:
        if not index.is_complete:
            raise DumpError(f"The dump in {path} is incomplete: it is being written, or its writer was interrupted")
        return {entry.id: partial(_read_entry, path, entry) for entry in index.entries}
    files = sorted((int(found[1], 16), found[0]) for found in map(FILE_NAME.fullmatch, names) if found)
    if not files:
        raise DumpError(f"{path} holds no dump: it has neither an {INDEX} nor files named by six hex digits")
    return {number: partial(read_file, path / name) for number, name in files}


def _read_entry(folder: Path, entry: Entry) -> DumpedVar:
    value = np.empty(entry.shape, entry.dtype) if entry.file is None else read_file(folder / entry.file).value
    if value.dtype != entry.dtype or value.shape not in (entry.shape, entry.shape or (1,)):
        raise DumpError(
            f"{folder / str(entry.file)} holds {value.dtype} {value.shape}, but the index lists {entry.name!r} as "
            f"{entry.dtype} {entry.shape}"
        )
    return DumpedVar(entry.id, entry.name, value.reshape(entry.shape))
