import json
import struct

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.plugins import BinaryIODump, DumpError, compare_dumps, read_dump
from tests.plugins.functions import X, doubling, watched

CODES = {"float32": 0, "uint8": 1, "int8": 2, "int16": 3, "int32": 4, "bool": 12, "uint16": 13}


def megengine_file(array, name=b"x", code=None):
    code, padding = CODES[array.dtype.name] if code is None else code, [0] * (7 - array.ndim)
    return struct.pack("<10I", len(name), code, 7, *array.shape, *padding) + name + array.tobytes()


@pytest.mark.parametrize("dtype", CODES)
def test_megengines_files_are_read(tmp_path, dtype):
    array = np.abs(X).astype(dtype)
    (tmp_path / "00001d").write_bytes(megengine_file(array, b"var={id:29}"))
    (var,) = read_dump(tmp_path / "00001d")
    assert (var.id, var.name) == (29, "var={id:29}")
    np.testing.assert_array_equal(var.value, array, strict=True)


def test_a_folder_with_no_index_is_read_by_id(tmp_path):
    for name in ("000013", "00000f", "notes"):
        (tmp_path / name).write_bytes(megengine_file(X))
    assert [var.id for var in read_dump(tmp_path)] == [15, 19]


@pytest.mark.parametrize(("format", "name"), [("npy", "000001.npy"), ("megengine", "000001")])
def test_a_file_cut_anywhere_is_called_truncated(tmp_path, format, name):
    doubling(BinaryIODump(tmp_path, format), X)
    whole = (tmp_path / name).read_bytes()
    for length in range(len(whole)):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(DumpError, match=f"{name} is truncated"):
            read_dump(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Some text that is long enough to fill a header.", "is no dump"),
        (megengine_file(X, code=9), "dtype code 9"),
        (megengine_file(X) + b"more", "too long"),
    ],
)
def test_a_foreign_file_is_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(DumpError, match=cause):
        read_dump(tmp_path / "file")


def test_a_pickle_is_not_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(DumpError, match="allow_pickle=False"):
        read_dump(tmp_path / "objects.npy")


def test_a_missing_dump_is_named(tmp_path):
    with pytest.raises(DumpError, match="holds no dump"):
        read_dump(tmp_path)
    with pytest.raises(DumpError, match="missing"):
        read_dump(tmp_path / "missing")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index: index.update(version=2), "format version 2"),
        (lambda index: index.pop("vars"), "damaged"),
        (lambda index: index["vars"][0].update(file="../000001.npy"), "not the name of a var's file"),
        (lambda index: index["vars"][0].update(file="0000aa.npy"), "0000aa.npy"),
        (lambda index: index["vars"][0].update(shape=[6]), r"the index lists 'x' as float32 \(6,\)"),
    ],
)
def test_an_index_that_does_not_fit_is_refused(tmp_path, change, cause):
    doubling(BinaryIODump(tmp_path), X)
    index = json.loads((tmp_path / "index.json").read_text())
    change(index)
    (tmp_path / "index.json").write_text(json.dumps(index))
    with pytest.raises(DumpError, match=cause):
        read_dump(tmp_path)


def test_the_first_var_that_differs_is_named(tmp_path):
    a, b, changed = tmp_path / "a", tmp_path / "b", X.copy()
    watched(BinaryIODump(a))(X)
    function = watched(BinaryIODump(b, "megengine"))
    function(X)
    assert compare_dumps(a, b) is None
    changed[0, 2] = 3.001
    function(changed)
    difference = compare_dumps(a, b)
    assert str(difference) == "var1 'x' differs: 3.0 against 3.001 at index (0, 2), in 1 of 6 elements"
    assert difference.index == (0, 2)
    assert compare_dumps(a, b, atol=0.002).name == "y"
    assert compare_dumps(a, b, rtol=1e-3) is None


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        ([np.nan, np.inf], [np.nan, np.inf], None),
        (np.nan, 1.0, "nan against 1.0 at index ()"),
        ([2**62], [2**62 + 1], "at index (0,)"),
        ([1.0], [[1.0]], "float64 (1,) against float64 (1, 1)"),
        ([1.0], [True], "float64 (1,) against bool (1,)"),
    ],
)
def test_two_files_are_compared_exactly(tmp_path, x, y, reason):
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    difference = compare_dumps(tmp_path / "x.npy", tmp_path / "y.npy")
    assert difference is None if reason is None else reason in difference.reason


def test_a_comparison_of_nothing_is_refused(tmp_path):
    doubling(BinaryIODump(tmp_path), X)
    with pytest.raises(DumpError, match="no var in common"):
        compare_dumps(tmp_path, tmp_path / "000001.npy", ignore_missing=True)
    with pytest.raises(ng.OptionError, match="rtol"):
        compare_dumps(tmp_path, tmp_path, rtol=-1)
