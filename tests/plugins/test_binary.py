import json
import struct

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.plugins import BinaryIODump, DumpError, compare_dumps, read_dump
from tests.graphs import noise
from tests.plugins.functions import X, doubling, expected, in_two_stages, three_calls, watched

both_formats = pytest.mark.parametrize("format", ["npy", "megengine"])


def values_in(folder):
    return {var.name: var.value for var in read_dump(folder)}


@both_formats
@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_the_folder_holds_every_var_of_the_latest_call(tmp_path, format, record_level):
    three_calls(watched(BinaryIODump(tmp_path, format), record_level))
    row = np.broadcast_to(X[0], X.shape)
    for var, value in zip(read_dump(tmp_path), [X, np.maximum(X, 0), X[:1], row, row + 2, expected(X)], strict=True):
        np.testing.assert_array_equal(var.value, value, strict=True)


@both_formats
@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_only_a_stepped_function_goes_on_to_another_shape(tmp_path, format, record_level):
    function = watched(BinaryIODump(tmp_path, format), record_level)
    function(X)
    if record_level == 0:
        function(noise(5, 4))
    else:
        with pytest.raises(ng.ShapeError, match=r"\(2, 3\).*\(5, 4\)"):
            function(noise(5, 4))
    np.testing.assert_array_equal(values_in(tmp_path)["y"], expected(X if record_level else noise(5, 4)))


def test_a_closed_dump_writes_nothing(tmp_path):
    with BinaryIODump(tmp_path) as dump:
        function = watched(dump)
        function(X)
    function(-X)
    np.testing.assert_array_equal(values_in(tmp_path)["x"], X)


def test_the_files_are_what_other_tools_read(tmp_path):
    doubling(BinaryIODump(tmp_path / "a"), X)
    np.testing.assert_array_equal(np.load(tmp_path / "a" / "000001.npy"), X)
    assert json.loads((tmp_path / "a" / "index.json").read_text())["version"] == 1
    doubling(BinaryIODump(tmp_path / "b", "megengine"), np.asfortranarray(X))
    header = struct.pack("<10I", 1, 0, 7, 2, 3, 0, 0, 0, 0, 0)
    assert (tmp_path / "b" / "000001").read_bytes() == header + b"x" + X.tobytes()


@both_formats
@pytest.mark.parametrize("array", [np.array(3, np.int16), np.zeros((2, 0), np.uint8), np.array([True, False])])
def test_scalars_empty_arrays_and_bools_come_back_as_they_were(tmp_path, format, array):
    doubling(BinaryIODump(tmp_path, format), array)
    np.testing.assert_array_equal(values_in(tmp_path)["x"], array, strict=True)


def test_megengines_format_refuses_what_it_cannot_hold(tmp_path):
    dump = BinaryIODump(tmp_path, "megengine")
    with pytest.raises(ng.DTypeError, match="'x' is float64"):
        doubling(dump, np.ones(2))
    with pytest.raises(ng.ShapeError, match="at most 7 axes"):
        doubling(dump, np.ones((1,) * 8, np.float32))
    assert not list(tmp_path.iterdir())


@both_formats
def test_a_name_is_only_text(tmp_path, format):
    name = '../"escaped"\n\\é'
    doubling(BinaryIODump(tmp_path / "dump", format), X, name)
    assert [path.name for path in tmp_path.iterdir()] == ["dump"]
    assert list(values_in(tmp_path / "dump")) == ["x", name]


@both_formats
def test_a_new_dump_removes_the_old_one_and_nothing_else(tmp_path, format):
    watched(BinaryIODump(tmp_path))(X)
    mine = [tmp_path / name for name in ("notes.txt", "0000ff.npy", "0000fe")]
    for path in mine:
        path.write_text("mine")
    doubling(BinaryIODump(tmp_path, format), X)
    assert list(values_in(tmp_path)) == ["x", "y"]
    assert len(list(tmp_path.iterdir())) == 3 + len(mine)
    assert all(path.read_text() == "mine" for path in mine)


@pytest.mark.parametrize("name", ["index.json", "000001.npy"])
def test_a_users_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(DumpError, match=name):
        doubling(BinaryIODump(tmp_path), X)
    assert (tmp_path / name).read_text() == "{}"


def test_an_interrupted_dump_is_refused_until_the_next_call(tmp_path, monkeypatch):
    function = watched(BinaryIODump(tmp_path))
    function(X)

    def full(*arguments, **keywords):
        raise OSError("No space left")

    with monkeypatch.context() as patch, pytest.raises(DumpError, match="No space left"):
        patch.setattr(np, "save", full)
        function(-X)
    with pytest.raises(DumpError, match="incomplete"):
        read_dump(tmp_path)
    function(-X)
    np.testing.assert_array_equal(values_in(tmp_path)["x"], -X)


def test_a_failed_call_leaves_what_it_computed(tmp_path):
    with pytest.raises(ng.CheckError):
        ng.jit(lambda x: np.sqrt(x) + 1, opt_level=0, plugins=[BinaryIODump(tmp_path), ng.plugins.RangeChecker()])(X)
    assert [np.isnan(var.value).any() for var in read_dump(tmp_path)] == [False, True]


def test_all_stages_of_a_call_make_one_dump(tmp_path):
    call = in_two_stages(BinaryIODump(tmp_path))
    call(2)
    call(3)
    values = values_in(tmp_path)
    assert (values["early"], values["late"].tolist()) == (2, [2, 2, 2])


def test_dumps_of_two_opt_levels_agree_on_the_vars_that_both_have(tmp_path):
    def network(x, w):
        pooled = ng.ops.avg_pool2d(ng.ops.conv2d(x * 2, w, padding=1), 3, padding=1)
        return (pooled + pooled.mean(axis=1, keepdims=True)).T, (x + 1)[:, ::-1]

    for level in (0, 2):
        function = ng.jit(network, opt_level=level, plugins=[BinaryIODump(tmp_path / str(level))])
        function(noise(1, 2, 6, 6), noise(2, 2, 3, 3))
    assert compare_dumps(tmp_path / "0", tmp_path / "2", atol=1e-5, ignore_missing=True) is None
    assert "only in" in compare_dumps(tmp_path / "0", tmp_path / "2", atol=1e-5).reason


def test_unusable_arguments_are_refused(tmp_path):
    with pytest.raises(ng.OptionError, match="'npz'"):
        BinaryIODump(tmp_path, "npz")
    (tmp_path / "file").touch()
    with pytest.raises(DumpError, match="file"):
        BinaryIODump(tmp_path / "file")
