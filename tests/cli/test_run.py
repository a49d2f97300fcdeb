"""`nbgraph run`, on files as users have them."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.lib import format as npy

import nbgraph as ng

X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("graph.ng", {"output0": X - 1}),
        ("trace.ng", {"less": X - 1, "sums.0": 15, "sums.2": 6}),
        ("pair.onnx", {"less": X - 1, "more": X + 1}),
    ],
)
def test_each_kind_of_model_writes_its_outputs_by_name(nbgraph, model, expected):
    os.rename(model, "model")
    listed = nbgraph("run model both.npz -o out.npz")
    with np.load("out.npz") as found:
        np.testing.assert_equal(dict(found), expected)
    assert [line.partition(":")[0] for line in listed.splitlines()] == list(expected)


@pytest.mark.parametrize(
    "words",
    [
        "y.npy x.npy",
        "a.npy b.npy",
        "y=b.npy a.npy",
        "y.npy --device cpu x=lr=1.npy",
        "lr=1.npy one.npz",
        "y=one.npz x.npy",
    ],
)
def test_files_find_their_inputs(nbgraph, words):
    np.save("a.npy", np.asfortranarray(X)), np.save("b.npy", np.ones((2, 3), ">f4")), np.save("lr=1.npy", X)
    np.savez("one.npz", y=np.ones((2, 3), "float32"))
    nbgraph(f"run graph.ng {words} -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), X - 1, strict=True)


def test_an_input_may_come_through_a_pipe(nbgraph):
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb") as pipe:
        pipe.write(Path("x.npy").read_bytes())
        pipe.close()
        assert nbgraph(f"run graph.ng /dev/fd/{reading} y.npy") == f"output0: float32[2, 3]\n{X - 1}\n"


def test_a_python_number_is_an_array_of_no_axes(nbgraph):
    ng.jit(lambda x, rate: x * rate).compile(X, 0.5).save("scale.ng")
    np.save("rate.npy", 2.0)
    assert str(X * 2) in nbgraph("run scale.ng x.npy rate.npy")


NAMES = ["../../up", "/etc/rooted", "a/../../b", "C:/drive", "back\\slash", "line\n\x1b[2J", "%2Fetc%2Frooted", "file"]


def test_names_from_a_model_stay_text_and_lead_no_file_elsewhere(nbgraph):
    def model(inputs, outputs):
        nodes = [onnx.helper.make_node("Neg", [a], [b]) for a, b in zip(inputs * len(outputs), outputs, strict=False)]
        ports = ([onnx.helper.make_tensor_value_info(x, 1, [2, 3]) for x in names] for names in (inputs, outputs))
        graph = onnx.helper.make_graph(nodes, "names", *ports)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])

    names = [*NAMES, "gpu_0/softmax:0"]
    onnx.save(model(["x"], names), "first.onnx")
    before = set(os.listdir())
    listed = nbgraph("run first.onnx x.npy -o out.npz")
    assert set(os.listdir()) - before == {"out.npz"}
    assert len(listed.splitlines()) == len(names)
    assert "\x1b" not in listed + nbgraph("inspect first.onnx")
    with zipfile.ZipFile("out.npz") as archive:
        *escaped, plain = archive.namelist()
    assert (len(set(escaped)), plain) == (len(NAMES), "gpu_0/softmax:0.npy")
    assert not set("/\\\n") & set("".join(escaped))

    onnx.save(model(names, [f"back{at}" for at in range(len(names))]), "second.onnx")
    assert nbgraph("run second.onnx out.npz").count("[3. 4. 5.]") == len(names)


def header(shape):
    npy.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def write_bad_files():
    whole = Path("x.npy").read_bytes()
    contents = {"empty": b"", "short.npy": whole[:-1], "head.npy": whole[:20], "text.npy": b"1,2,3\n" * 9}
    contents |= {
        "huge.npy": header((2**40,)),
        "negative.npy": header((-1, 3)),
        "short.npz": Path("both.npz").read_bytes()[:-30],
    }
    contents |= {"short.ng": Path("graph.ng").read_bytes()[:-30], "short.onnx": Path("pair.onnx").read_bytes()[:-30]}
    for name, content in contents.items():
        Path(name).write_bytes(content)
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("x.npy", header((2**40,)))
    with zipfile.ZipFile("lying.npz", "w") as archive:
        archive.writestr("x.npy", header((2**40,)))
        archive.filelist[0].file_size = 2**43
    np.save("objects.npy", np.array([{}, 1])), np.savez("objects.npz", x=np.array([{}, 1])), np.savez("more.npz", z=X)
    np.save("half.npy", X.astype("f2")), np.save("double.npy", X.astype("f8")), np.save("wide.npy", X.T)


REFUSALS = {
    "absent.ng both.npz": "absent.ng: No such file",
    ". both.npz": "Is a directory",
    "short.ng both.npz": "truncated or corrupt",
    "short.onnx both.npz": "truncated",
    "both.npz graph.ng": "no function that nbgraph has saved",
    "graph.ng absent.npy y.npy": "absent.npy: No such file",
    **dict.fromkeys(
        (
            f"graph.ng {name} y.npy"
            for name in ("empty", "short.npy", "head.npy", "text.npy", "negative.npy", "short.npz")
        ),
        "truncated or corrupt",
    ),
    "graph.ng huge.npy y.npy": "declares 4,398,046,511,104 bytes, and has 0",
    "graph.ng huge.npz y.npy": "declares 4,398,046,511,104 bytes, and has 0",
    "graph.ng lying.npz y.npy": "its members declare more",
    "graph.ng objects.npy y.npy": "'objects.npy' holds Python objects",
    "graph.ng objects.npz y.npy": "'x' in 'objects.npz' holds Python objects",
    "graph.ng half.npy y.npy": "holds float16",
    "graph.ng x.npy": "No array is given for 'y'. The model takes 'x': float32[?, 3], 'y': float32[?, 3].",
    "pair.onnx both.npz more.npz": "no input 'z'. The model takes 'x': float32[N, 3], 'y'",
    "graph.ng z=x.npy y.npy": "no input 'z'",
    "graph.ng both.npz x.npy": "Two arrays are given for 'x'",
    "graph.ng both.npz wide.npy": "No input is left for 'wide.npy'",
    "graph.ng x=both.npz": "the file holds ['y', 'x']",
    **{f"{model} double.npy y.npy": "float32" for model in ("graph.ng", "trace.ng", "pair.onnx")},
    **{f"{model} wide.npy y.npy": "(3, 2)" for model in ("graph.ng", "trace.ng", "pair.onnx")},
    "pair.onnx both.npz": "the outputs are ['less', 'more']. Name a .npz",
    "graph.ng both.npz --device tpu": "no device 'tpu'",
}


def test_bad_input_is_one_line_and_leaves_the_old_output(nbgraph):
    write_bad_files()
    Path("out.npy").write_text("old")
    before = set(os.listdir())
    said = {words: nbgraph.fails(f"run {words} -o out.npy") for words in REFUSALS}
    assert {words: line for words, line in said.items() if REFUSALS[words] not in line or ".py:" in line} == {}
    assert (Path("out.npy").read_text(), set(os.listdir())) == ("old", before)


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 1)])
def test_a_write_that_stops_halfway_leaves_the_old_output(nbgraph, monkeypatch, error, status):
    def stop(file, *_, **__):
        file.write(b"half")
        raise error

    Path("out.npz").write_text("old")
    before = set(os.listdir())
    monkeypatch.setattr(npy, "write_array", stop)
    nbgraph.fails("run pair.onnx both.npz -o out.npz", status)
    assert (Path("out.npz").read_text(), set(os.listdir())) == ("old", before)
