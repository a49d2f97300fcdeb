"""The container: a zip, with no compression, of one JSON document and numbered `.npy` files."""

import contextlib
import io
import json
import math
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from nbgraph.errors import ArgumentError, FormatError
from nbgraph.primitives.base import DTYPES

VERSION = 1

_DOCUMENT = "program.json"


def _block_name(number: int) -> str:
    return f"arrays/{number}.npy"


def write(file: IO[bytes], function: Any, blocks: Sequence[np.ndarray]) -> None:
    """Members bear no date, so one function always gives the same bytes."""
    document = {"format": "nbgraph", "version": VERSION, "function": function}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, separators=(",", ":")))
        for number, block in enumerate(blocks):
            with archive.open(zipfile.ZipInfo(_block_name(number)), "w", force_zip64=True) as member:
                npy.write_array(member, block, (1, 0), allow_pickle=False)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of this one once it is whole and on the disk. A link to it stays a link."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ArgumentError(f"save: {os.fspath(path)!r} is a folder or a device. Name a file.")
    with tempfile.TemporaryDirectory(dir=target.parent.resolve(strict=True)) as scratch:
        with (draft := Path(scratch, "draft")).open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def read(file: IO[bytes], origin: str) -> tuple[Any, list[np.ndarray]]:
    """The function's part of the document, and the blocks. Together they take no more memory than a few such files."""
    length = file.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            _check_sizes(archive.infolist(), length, origin)
            function = _function_in(json.loads(archive.read(_DOCUMENT)), origin)
            return function, [_block(archive, _block_name(number)) for number in range(len(archive.infolist()) - 1)]
    except FormatError:
        raise
    except RecursionError:
        raise FormatError(f"{origin} is corrupt: its JSON is nested too deeply.") from None
    except MemoryError:
        raise
    except Exception as error:  # zipfile, json and NumPy have a dozen kinds among them
        raise FormatError(
            f"{origin} is truncated or corrupt, or is no function that nbgraph has saved: {error}. "
            "Copy or save it again."
        ) from error


def _check_sizes(members: Sequence[zipfile.ZipInfo], length: int, origin: str) -> None:
    if _DOCUMENT not in (member.filename for member in members):
        raise ValueError(f"it has no {_DOCUMENT}")
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise FormatError(f"{origin} is compressed, so its sizes cannot be checked. Pack it again with zip -0 -D.")
    declared = sum(max(member.file_size, member.compress_size) for member in members)
    if declared > length:
        raise ValueError(f"its members declare {declared:,} bytes, and it has {length:,}")


def _function_in(document: Any, origin: str) -> Any:
    if type(document) is not dict or document.get("format") != "nbgraph":
        raise ValueError(f"its {_DOCUMENT} is of another format")
    if type(version := document.get("version")) is not int or version < 1:
        raise ValueError("it has no version")
    if version > VERSION:
        raise FormatError(
            f"{origin} has the newer format version {version}, and this release of nbgraph reads up to {VERSION}. "
            "Upgrade nbgraph."
        )
    return document.get("function")


def _block(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not of version 1.0")
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype not in DTYPES:
            raise ValueError(f"{name} has the dtype {dtype}")
        declared, present = math.prod(shape) * dtype.itemsize, archive.getinfo(name).file_size - member.tell()
        if declared != present:
            raise ValueError(f"{name} declares {declared:,} bytes, and has {present:,}")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
