"""Arrays in `.npy` and `.npz` files. Nothing is unpickled, and nothing is allocated that the file could not fill."""

import contextlib
import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib import format as npy

from nbgraph.errors import ArgumentError, DTypeError, Error, FormatError
from nbgraph.primitives.base import DTYPES
from nbgraph.saving.archive import replacing

ZIP_MAGIC = b"PK"

_MOST_GROWTH = 1032  # of deflate, which is what `np.savez_compressed` uses


def read(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    """By what the file holds, whatever it is called."""
    with path.open("rb") as opened, _naming_corruption(path):
        file = opened if opened.seekable() else io.BytesIO(opened.read())
        is_zip, length = file.read(len(ZIP_MAGIC)) == ZIP_MAGIC, file.seek(0, io.SEEK_END)
        if not is_zip:
            return _array(file, length, repr(str(path)))
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_GROWTH * length:
                raise ValueError(f"its members declare more than {length:,} bytes can hold")
            return {
                name: _array(archive.open(member), member.file_size, f"{name!r} in {str(path)!r}")
                for member in archive.infolist()
                for name in [member.filename.removesuffix(".npy")]
            }


@contextlib.contextmanager
def _naming_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy have a dozen kinds among them
        raise FormatError(f"{str(path)!r} is truncated or corrupt, or is no .npy or .npz file: {error}.") from error


def _array(file: IO[bytes], length: int, origin: str) -> np.ndarray:
    file.seek(0)
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise DTypeError(f"{origin} holds Python objects, which only unpickling could read. Save an array of numbers.")
    if (native := dtype.newbyteorder("=")) not in DTYPES:
        raise DTypeError(f"{origin} holds {dtype}. Save it as bool, an integer type, float32 or float64.")
    if (declared := math.prod(shape) * dtype.itemsize) > length - file.tell():
        raise ValueError(f"an array declares {declared:,} bytes, and has {length - file.tell():,}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False).astype(native, copy=False)


def write(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """The old file stays until the new one is whole."""
    is_one = path.suffix.lower() == ".npy"
    if not arrays:
        raise ArgumentError("The model gives no output to write.")
    if is_one and len(arrays) > 1:
        raise ArgumentError(f"A .npy file holds one array, and the outputs are {list(arrays)}. Name a .npz file.")
    with replacing(path) as file:
        if is_one:
            return npy.write_array(file, next(iter(arrays.values())), allow_pickle=False)
        with zipfile.ZipFile(file, "w") as archive:  # `np.savez` takes names as keywords, beside its own
            for name, array in arrays.items():
                with archive.open(f"{member_name(name)}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)


def member_name(name: str) -> str:
    """The name itself, unless whoever unpacks the file could be led out of their folder by it."""
    leads_out = re.search(r"^(.:)?/|(^|/)\.\.(/|$)|\\", name)
    is_plain = name.isprintable() and unquote(name) == name and not leads_out
    return name if is_plain else quote(name, safe="", errors="surrogatepass")
