"""The file of one var, in NumPy's format or in MegEngine's."""

import contextlib
import math
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nbgraph.errors import DTypeError, Error, ShapeError
from nbgraph.schedule import VarRecord

FILE_NAME = re.compile(r"([0-9a-f]{6,})(\.npy)?")
"""A var's id, and never its name, which may be any text."""

_RANK = 7
_HEADER = struct.Struct(f"<3I{_RANK}I")  # the name's length, the dtype's code, the greatest rank, the shape
_CODES = {"float32": 0, "uint8": 1, "int8": 2, "int16": 3, "int32": 4, "bool": 12, "uint16": 13}
_DTYPES = {code: np.dtype(name) for name, code in _CODES.items()}


class DumpError(Error, ValueError):
    """A dump cannot be read or written: a file is missing, truncated, or not a dump's."""


class DumpedVar(NamedTuple):
    """`id` is `None` for a lone file that is not named by one."""

    id: int | None
    name: str
    value: np.ndarray


@contextlib.contextmanager
def naming_os_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DumpError(f"Cannot use {error.filename or path}: {error.strerror or error}") from error


def require_megengine_type(var: VarRecord) -> None:
    shape, dtype = var.type.shape, var.type.dtype
    if dtype.name not in _CODES:
        raise DTypeError(
            f"BinaryIODump: {var.name!r} is {dtype}, but MegEngine's format has only {', '.join(_CODES)}. "
            'Use format="npy".'
        )
    if len(shape) > _RANK or max(var.type.extents, default=0) >= 2**32:
        raise ShapeError(
            f"BinaryIODump: {var.name!r} has the shape {shape}, but MegEngine's format has at most {_RANK} axes, each "
            'shorter than 2**32. Use format="npy".'
        )


def write_file(path: Path, var: DumpedVar) -> None:
    """The path's suffix chooses the format. An old file is unlinked first, so that no write follows a link."""
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        if path.suffix == ".npy":
            np.save(file, var.value, allow_pickle=False)
            return
        name, shape, dtype = var.name.encode(errors="backslashreplace"), var.value.shape or (1,), var.value.dtype
        file.write(_HEADER.pack(len(name), _CODES[dtype.name], _RANK, *shape, *[0] * (_RANK - len(shape))) + name)
        file.write(np.ascontiguousarray(var.value, dtype.newbyteorder("<")).data)


def read_file(path: Path) -> DumpedVar:
    """A `.npy` file holds no name, so its own stands in."""
    named = FILE_NAME.fullmatch(path.name)
    with naming_os_errors(path), path.open("rb") as file:
        is_npy = file.peek().startswith(np.lib.format.MAGIC_PREFIX) or path.suffix == ".npy"
        name, value = (path.stem, _read_npy(path, file)) if is_npy else _read_megengine(path, file)
    return DumpedVar(int(named[1], 16) if named else None, name, value)


def _read_npy(path: Path, file: BinaryIO) -> np.ndarray:
    try:
        value = np.lib.format.read_array(file, allow_pickle=False)
    except Exception as error:  # NumPy has a dozen kinds for a bad header
        raise DumpError(f"{path} is truncated, or no .npy file of numbers: {error}") from error
    if value.dtype.kind not in "biuf":
        raise DumpError(f"{path} is no dump of a var: its dtype is {value.dtype}")
    return value


def _read_megengine(path: Path, file: BinaryIO) -> tuple[str, np.ndarray]:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise DumpError(f"{path} is truncated, or no dump: it has {len(header)} bytes, and a header {_HEADER.size}")
    length, code, rank, *padded = _HEADER.unpack(header)
    if rank != _RANK:
        raise DumpError(f"{path} is no dump of a var: it begins neither as a .npy file nor as one of MegEngine's")
    if code not in _DTYPES:
        known = ", ".join(f"{number} ({name})" for name, number in _CODES.items())
        raise DumpError(f"{path} has the dtype code {code}, which is none of {known}")
    shape, dtype = tuple(np.trim_zeros(padded, "b")) or (0,), _DTYPES[code]
    if 0 in shape[:-1]:
        raise DumpError(f"{path} is no dump of a var: its shape goes on after a 0, which ends it: {shape}")
    expected, size = _HEADER.size + length + math.prod(shape) * dtype.itemsize, os.fstat(file.fileno()).st_size
    if size != expected:
        raise DumpError(
            f"{path} is {'truncated' if size < expected else 'too long'}: its header gives {dtype} {shape} and a name "
            f"of {length:,} bytes, {expected:,} bytes in all, but it has {size:,}"
        )
    name = file.read(length).decode(errors="replace")
    return name, np.frombuffer(file.read(), dtype.newbyteorder("<")).astype(dtype).reshape(shape)
