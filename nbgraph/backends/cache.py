"""Machine code on disk, so that a second process compiles nothing.

An entry is the SHA-256 of its name and content, then the content. One that fails that check is compiled again,
and a folder that cannot be read or written only costs the compilation.
"""

import collections
import contextlib
import functools
import hashlib
import importlib.util
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import llvmlite
import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parent.parent

counts: collections.Counter[str] = collections.Counter()
"""How many entries this process has `"compiled"` and `"loaded"`."""


def folder() -> Path:
    """Where entries are kept. Raises `RuntimeError` if none is named and the user has no home folder."""
    return Path(os.environ.get("NBGRAPH_CACHE_DIR") or platformdirs.user_cache_path("nbgraph"))


@functools.cache
def _compiler_digest() -> bytes:
    """Changes whenever the code that generates code does, so no edit or upgrade meets a stale entry."""
    digest = hashlib.sha256()
    sources = sorted([*_PACKAGE.glob("backends/**/*.py"), *_PACKAGE.glob("loops/**/*.py")])
    for path in (*sources, *_version_files("numba")):
        digest.update(path.read_bytes())
    digest.update(llvmlite.__version__.encode())
    return digest.digest()


def _version_files(package: str) -> list[Path]:
    """Importing Numba, or even `importlib.metadata`, would cost more than a warm first call."""
    found = importlib.util.find_spec(package)
    folders = (found and found.submodule_search_locations) or ()
    return [path for folder in folders for path in Path(folder).glob("*version*.py")]


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _read(path: Path) -> bytes | None:
    entry = path.read_bytes()
    checksum, content = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return content if checksum == _checksum(path.stem, content) else None


def _write(path: Path, entry: bytes) -> None:
    """A reader sees the whole entry or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(entry)
        draft.replace(path)


def _name(key: str) -> str:
    return hashlib.sha256(_compiler_digest() + key.encode()).hexdigest()


def load(key: str) -> bytes | None:
    """`key` must spell everything that the content depends on, apart from nbgraph's own source."""
    with contextlib.suppress(OSError, RuntimeError):
        if (content := _read(folder() / f"{_name(key)}.bin")) is not None:
            counts["loaded"] += 1
            return content
    return None


def store(key: str, content: bytes) -> bytes:
    """Keeps what has just been compiled, and gives it back."""
    name = _name(key)
    counts["compiled"] += 1
    with contextlib.suppress(OSError, RuntimeError):
        _write(folder() / f"{name}.bin", _checksum(name, content) + content)
    return content


def cached(key: str, compile_: Callable[[], bytes]) -> bytes:
    """What `compile_` returns, or once returned for this key."""
    content = load(key)
    return store(key, compile_()) if content is None else content


class Entry(NamedTuple):
    path: Path
    nbytes: int


def entries() -> Iterator[Entry]:
    """Of every release. The folder may be one that others use too, so a file counts only if it passes our check."""
    for path in folder().glob("[0-9a-f]" * 2 * _DIGEST_BYTES + ".bin"):
        with contextlib.suppress(FileNotFoundError):  # another process has cleared it
            if path.is_file() and (content := _read(path)) is not None:
                yield Entry(path, _DIGEST_BYTES + len(content))
