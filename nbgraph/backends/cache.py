"""Machine code on disk, so that a second process compiles nothing.

An entry is the SHA-256 of its name and content, then the content. One that fails that check is compiled again,
and a folder that cannot be read or written only costs the compilation.

Processes share the folder with no lock. To keep it within its limit without listing it, each writer first adds its
entry to the *tally*, a file whose length is the kibibytes in use. Whoever takes that past the limit counts afresh.
"""

import collections
import contextlib
import functools
import hashlib
import importlib.util
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import llvmlite
import platformdirs

from nbgraph.errors import OptionError

_DIGEST_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parent.parent
_WORKPLACE = f".nbgraph-{os.getuid()}"  # for the tally and for drafts. Root's would keep the folder's owner out
_TALLY_UNIT = 1024
_DEFAULT_MEGABYTES = 500
_SHARE_KEPT = 7 / 8  # of the limit, so that making room is rare
_HOUR = 3600  # a use is noted, and a draft given up, only after so many seconds

counts: collections.Counter[str] = collections.Counter()
"""How many entries this process has `"compiled"` and `"loaded"`."""


def folder() -> Path:
    """Where entries are kept. Raises `RuntimeError` if none is named and the user has no home folder."""
    return Path(os.environ.get("NBGRAPH_CACHE_DIR") or platformdirs.user_cache_path("nbgraph"))


def limit() -> int:
    """The most bytes that the entries may have together."""
    text = os.environ.get("NBGRAPH_CACHE_MEGABYTES") or str(_DEFAULT_MEGABYTES)
    if not text.strip().isdecimal():
        raise OptionError(f"NBGRAPH_CACHE_MEGABYTES must be a whole number of 0 or more, not {text!r}")
    return int(text) * 10**6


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


class Entry(NamedTuple):
    used: float  # when, to within an hour
    path: Path
    nbytes: int


def _read(path: Path) -> tuple[Entry, bytes] | None:
    with path.open("rb", buffering=0) as file:
        status, whole = os.fstat(file.fileno()), file.read()
    checksum, content = whole[:_DIGEST_BYTES], whole[_DIGEST_BYTES:]
    return (Entry(status.st_mtime, path, len(whole)), content) if checksum == _checksum(path.stem, content) else None


def _write(path: Path, whole: bytes, most: int) -> None:
    """A reader sees the whole entry or none of it."""
    (workplace := path.parent / _WORKPLACE).mkdir(parents=True, exist_ok=True)
    _sweep(workplace)
    _make_room(workplace / "tally", len(whole), most)
    draft = workplace / f"{os.urandom(8).hex()}.draft"
    try:
        draft.write_bytes(whole)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _sweep(workplace: Path) -> None:
    """Removes what killed writers have left."""
    for draft in workplace.glob("*.draft"):
        with contextlib.suppress(OSError):
            if draft.stat().st_mtime < time.time() - _HOUR:
                draft.unlink()


def _units(nbytes: int) -> int:
    return -(-nbytes // _TALLY_UNIT)


def _make_room(tally: Path, nbytes: int, most: int) -> None:
    """The entries that were used longest ago go. A new tally knows nothing of those that were there before it."""
    with tally.open("ab", buffering=0) as file:
        file.write(bytes(needed := _units(nbytes)))
        if needed < file.tell() <= most // _TALLY_UNIT:
            return
        newest_first = sorted(entries(), reverse=True)
        kept = needed + sum(_units(entry.nbytes) for entry in newest_first)
        while newest_first and kept * _TALLY_UNIT > _SHARE_KEPT * most:
            oldest = newest_first.pop()
            oldest.path.unlink(missing_ok=True)
            kept -= _units(oldest.nbytes)
        file.truncate(kept)


def _name(key: str) -> str:
    return hashlib.sha256(_compiler_digest() + key.encode()).hexdigest()


def load(key: str) -> bytes | None:
    """`key` must spell everything that the content depends on, apart from nbgraph's own source."""
    with contextlib.suppress(OSError, RuntimeError):
        if found := _read(folder() / f"{_name(key)}.bin"):
            entry, content = found
            if entry.used < time.time() - _HOUR:
                with contextlib.suppress(OSError):  # a folder that cannot be written still serves
                    os.utime(entry.path)
            counts["loaded"] += 1
            return content
    return None


def store(key: str, content: bytes) -> bytes:
    """Keeps what has just been compiled, and gives it back."""
    name, most = _name(key), limit()
    counts["compiled"] += 1
    if len(whole := _checksum(name, content) + content) <= most:
        with contextlib.suppress(OSError, RuntimeError):
            _write(folder() / f"{name}.bin", whole, most)
    return content


def cached(key: str, compile_: Callable[[], bytes]) -> bytes:
    """What `compile_` returns, or once returned for this key."""
    content = load(key)
    return store(key, compile_()) if content is None else content


def entries() -> Iterator[Entry]:
    """Of every release. The folder may be one that others use too, so a file counts only if it passes our check."""
    for path in folder().glob("[0-9a-f]" * 2 * _DIGEST_BYTES + ".bin"):
        with contextlib.suppress(FileNotFoundError, PermissionError):  # another process has removed it, or owns it
            if path.is_file() and (found := _read(path)):
                yield found[0]


def clear() -> Iterator[Entry]:
    """Removes all that is ours, and tells of each entry."""
    for entry in entries():
        entry.path.unlink(missing_ok=True)
        yield entry
    shutil.rmtree(folder() / _WORKPLACE, ignore_errors=True)
