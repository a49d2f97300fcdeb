"""Whatever is wrong with the cache costs a compilation and nothing else."""

import errno
import importlib.metadata
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
import pytest

import nbgraph as ng
from nbgraph.backends import cache

CODE = bytes(range(256))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NBGRAPH_CACHE_DIR", str(tmp_path / "not" / "yet" / "made"))
    return cache.folder()


def fetch(key="kernel"):
    """Checks the content, and says whether it was compiled or loaded."""
    before = cache.counts.copy()
    assert cache.cached(key, lambda: CODE + key.encode()) == CODE + key.encode()
    (how,) = (cache.counts - before).elements()
    return how


def files(folder):
    """Entries and drafts."""
    return [path for path in folder.rglob("*") if path.name not in (cache._WORKPLACE, "tally")]


def test_each_key_is_compiled_once(folder):
    assert [fetch("a"), fetch("b"), fetch("a"), fetch("b")] == ["compiled", "compiled", "loaded", "loaded"]
    assert len(files(folder)) == 2


def test_a_second_process_loads_what_the_first_compiled():
    script = "from nbgraph.backends import cache; cache.cached('kernel', bytes); print(*cache.counts)"
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True).strip() for _ in range(2)]
    assert runs == ["compiled", "loaded"]


DAMAGES = {
    "emptied": lambda entry: b"",
    "cut in the checksum": lambda entry: entry[:10],
    "cut after the checksum": lambda entry: entry[:32],
    "one byte short": lambda entry: entry[:-1],
    "one byte long": lambda entry: entry + b"\0",
    "zeroed": lambda entry: bytes(len(entry)),
    "a bit of the checksum": lambda entry: bytes([entry[0] ^ 1]) + entry[1:],
    "a bit of the content": lambda entry: entry[:-1] + bytes([entry[-1] ^ 1]),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_compiled_again_and_mended(folder, damage):
    fetch()
    (entry,) = files(folder)
    entry.write_bytes(DAMAGES[damage](entry.read_bytes()))
    assert [fetch(), fetch()] == ["compiled", "loaded"]


def test_a_sound_entry_under_another_name_is_not_served(folder):
    fetch("a"), fetch("b")
    first, second = files(folder)
    first.replace(second)
    assert [fetch("a"), fetch("b")] == ["compiled", "compiled"]


def test_another_version_of_the_compiler_does_not_meet_the_entry(monkeypatch):
    fetch()
    monkeypatch.setattr(cache, "_compiler_digest", lambda: b"another version")
    assert fetch() == "compiled"


def test_the_version_of_numba_is_found_without_importing_it():
    assert any(importlib.metadata.version("numba") in path.read_text() for path in cache._version_files("numba"))


def test_a_folder_that_cannot_be_made_costs_only_compilations(tmp_path):
    # A file in the way stops root too, where permissions would not.
    (tmp_path / "not").touch()
    assert [fetch(), fetch()] == ["compiled", "compiled"]


def test_a_folder_in_the_place_of_an_entry_costs_only_compilations(folder):
    fetch()
    (entry,) = files(folder)
    entry.unlink()
    entry.mkdir()
    assert [fetch(), fetch()] == ["compiled", "compiled"]
    assert files(folder) == [entry]


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS, errno.ENOSPC], ids=errno.errorcode.get)
def test_a_write_that_fails_halfway_leaves_nothing_and_old_entries_still_load(folder, monkeypatch, code):
    fetch("old")
    write_bytes = Path.write_bytes

    def fail(path, entry):
        write_bytes(path, entry[:40])
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert [fetch("new"), fetch("new"), fetch("old")] == ["compiled", "compiled", "loaded"]
    assert len(files(folder)) == 1


def test_a_user_with_no_home_folder_costs_only_compilations(monkeypatch):
    def fail(name):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("NBGRAPH_CACHE_DIR")
    monkeypatch.setattr(platformdirs, "user_cache_path", fail)
    assert [fetch(), fetch()] == ["compiled", "compiled"]


def test_a_failed_compilation_is_raised_and_not_kept():
    def fail():
        raise OSError("the compiler failed")

    with pytest.raises(OSError, match="the compiler failed"):
        cache.cached("kernel", fail)
    assert fetch() == "compiled"


def test_writers_that_race_all_get_the_whole_content(folder):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cache.cached("kernel", lambda: CODE * 1000), range(16))) == {CODE * 1000}
    assert len(files(folder)) == 1


def age(folder, hours):
    for path in folder.rglob("*"):
        os.utime(path, (0, path.stat().st_mtime - 3600 * hours))


def test_the_entries_that_were_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setenv("NBGRAPH_CACHE_MEGABYTES", "1")
    for number in range(30):
        cache.store(f"kernel {number}", bytes(99_000))
        assert cache.load("kernel 0") is not None
        assert sum(path.stat().st_size for path in files(folder)) <= 10**6
        age(folder, hours=2)
    kept = [number for number in range(1, 30) if cache.load(f"kernel {number}") is not None]
    assert kept == list(range(kept[0], 30)) and len(kept) >= 7


def test_a_lower_limit_takes_in_a_folder_with_no_tally_and_spares_others_files(folder, monkeypatch):
    for number in range(5):
        cache.store(f"kernel {number}", bytes(400_000))
    (folder / cache._WORKPLACE / "tally").unlink()
    (foreign := folder / f"{'0' * 64}.bin").write_bytes(bytes(2 * 10**6))
    age(folder, hours=2)
    monkeypatch.setenv("NBGRAPH_CACHE_MEGABYTES", "1")
    assert [fetch(), fetch()] == ["compiled", "loaded"]
    assert len(files(folder)) == 4 and foreign.exists()


def test_the_folder_is_listed_only_to_make_room_and_a_recent_entry_is_only_read(monkeypatch):
    fetch("first")
    monkeypatch.setattr(cache, "entries", pytest.fail)
    monkeypatch.setattr(os, "utime", pytest.fail)
    assert [fetch("second"), fetch("first")] == ["compiled", "loaded"]


def test_an_old_entry_loads_from_a_folder_that_cannot_be_written(folder, monkeypatch):
    def refuse(path):
        raise OSError(errno.EROFS, "Read-only file system")

    fetch()
    age(folder, hours=2)
    monkeypatch.setattr(os, "utime", refuse)
    assert fetch() == "loaded"


def test_a_limit_of_zero_keeps_nothing(folder, monkeypatch):
    monkeypatch.setenv("NBGRAPH_CACHE_MEGABYTES", "0")
    assert [fetch(), fetch()] == ["compiled", "compiled"]
    assert not folder.exists()


@pytest.mark.parametrize("text", ["-1", "1.5", "1G"])
def test_an_invalid_limit_is_refused(monkeypatch, text):
    monkeypatch.setenv("NBGRAPH_CACHE_MEGABYTES", text)
    with pytest.raises(ng.OptionError, match=f"NBGRAPH_CACHE_MEGABYTES.*{text}"):
        fetch()


def test_only_a_draft_that_nobody_can_still_be_writing_is_swept(folder):
    fetch("first")
    old, new = (folder / cache._WORKPLACE / name for name in ("old.draft", "new.draft"))
    old.touch(), new.touch()
    os.utime(old, (0, time.time() - 7200))
    fetch("second")
    assert (old.exists(), new.exists()) == (False, True)
