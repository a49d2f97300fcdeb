"""Whatever has become of a dump or of a file of arrays, its reader gives arrays or an error of nbgraph's.

The bytes and the documents of saved functions are damaged in `tests/saving/test_bad_files.py`. Here their arrays are.
"""

import contextlib
import io
import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import nbgraph as ng
from nbgraph.cli import arrays
from nbgraph.plugins import BinaryIODump, compare_dumps, read_dump
from tests.plugins.functions import X, doubling
from tests.plugins.test_reading import megengine_file
from tests.saving.files import members_of, write
from tests.saving.samples import FOLDER, SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")  # NumPy's, of odd headers

fewer = settings(max_examples=settings().max_examples // 3)

extents = st.sampled_from([0, 1, 2, 3, 6, -1, -6, 2**31, 2**32 - 1, 2**62, 2**64])
dtypes = st.sampled_from(
    ["<f4", ">f4", "<f8", "f2", "g", "b1", "O", "V0", "U3", "c8", "M8", "2f4", "f4,f4", "", "(", "T"]
)
values = st.recursive(
    st.one_of(extents, dtypes, st.none(), st.booleans(), st.floats(), st.text(max_size=3)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["names", "formats", "id"]), inner),
    max_leaves=4,
)
shapes = st.lists(extents, max_size=4).map(tuple) | st.just((1,) * 65)


def npy_file(descr="<f4", fortran_order=False, shape=(2, 3), size=24):
    header = repr({"descr": descr, "fortran_order": fortran_order, "shape": shape}).encode()
    return np.lib.format.magic(1, 0) + len(header).to_bytes(2, "little") + header + bytes(size)


def megengine_header(shape):
    return megengine_file(X)[:12] + np.array(shape, "<u4").tobytes()


@st.composite
def damaged(draw, whole):
    """Some runs of its bytes are replaced with others, mostly of the same length."""
    for _ in range(draw(st.integers(1, 3))):
        start, new = (
            draw(st.integers(0, len(whole))),
            draw(st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, b"{"])),
        )
        whole = whole[:start] + new + whole[start + draw(st.just(len(new)) | st.integers(0, 9)) :]
    return whole


def zipped():
    np.savez_compressed(file := io.BytesIO(), x=X)
    return file.getvalue()


npy_files = damaged(npy_file()) | st.builds(
    npy_file, dtypes | values, st.booleans() | values, shapes | values, st.sampled_from([0, 4, 24, 48])
)
megengine_files = damaged(megengine_file(X)) | st.builds(
    lambda shape, size: megengine_header(shape) + bytes(size),
    st.lists(st.sampled_from([0, 0, 1, 6, 2**32 - 1]), min_size=7, max_size=7),
    st.sampled_from([1, 25]),
)


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    doubling(BinaryIODump(folder := tmp_path_factory.mktemp("dump")), X)
    return folder


@contextlib.contextmanager
def replaced(path, contents):
    old = path.read_bytes()
    path.write_bytes(contents)
    try:
        yield
    finally:
        path.write_bytes(old)


def read_or_refuse(path):
    with contextlib.suppress(ng.plugins.DumpError):
        assert all(var.value.dtype.kind in "biuf" for var in read_dump(path))
        assert compare_dumps(path, path) is None


@fewer
@given(contents=npy_files | megengine_files)
@example(contents=megengine_header([0, 0, 0, 0, 0, 2**32 - 1, 2**32 - 1]) + b"x")
@example(contents=npy_file().replace(b"'shape'", b"[     ]"))
def test_a_damaged_file_of_a_dump(dump, contents):
    (lone := dump / "lone").write_bytes(contents)
    read_or_refuse(lone)
    with replaced(dump / "000001.npy", contents):
        read_or_refuse(dump)


@fewer
@given(changes=st.dictionaries(st.sampled_from(["id", "name", "shape", "dtype", "file"]), values | shapes, max_size=3))
def test_a_damaged_entry_of_an_index(dump, changes):
    index = json.loads((dump / "index.json").read_text())
    index["vars"][0] |= changes
    with replaced(dump / "index.json", json.dumps(index).encode()):
        read_or_refuse(dump)


@fewer
@given(contents=npy_files | damaged(zipped()))
def test_a_damaged_input_of_the_command_line(dump, contents):
    (path := dump / "input").write_bytes(contents)
    with contextlib.suppress(ng.FormatError, ng.DTypeError):
        found = arrays.read(path)
        assert all(x.dtype.isnative for x in (found.values() if isinstance(found, dict) else [found]))


@fewer
@given(contents=npy_files, name=st.sampled_from(["arrays", "state"]))
def test_a_damaged_array_of_a_saved_function(dump, contents, name):
    path = write(dump / "saved", members_of(FOLDER / f"{name}.nbg") | {"arrays/0.npy": contents})
    with contextlib.suppress(ng.Error):
        ng.load(path)(*SAMPLES[name].arguments())
