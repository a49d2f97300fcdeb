"""No file gives anything but an error of nbgraph's or a function that stays in its memory."""

import contextlib
import copy
import io
import json
import pickle
import random
import struct
import tracemalloc
import zipfile
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

import nbgraph as ng
from nbgraph.primitives import Window
from nbgraph.saving import guard
from nbgraph.testing.interpreter import interpreting_nests
from tests.saving.files import document_of, edited, members_of, write
from tests.saving.samples import FOLDER, SAMPLES

ROUNDS = settings().max_examples
STATE = members_of(FOLDER / "state.nbg")


def with_header(**changes):
    return STATE | {"program.json": json.dumps(json.loads(STATE["program.json"]) | changes)}


def npy(header, data=b""):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"fortran_order": False, **header})
    return STATE | {"arrays/0.npy": file.getvalue() + data}


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"weights.npy": b""}, "has no program.json"),
        (with_header(version=2), "newer format version 2.*Upgrade"),
        (with_header(version="1"), "no version"),
        (with_header(format="other"), "another format"),
        (with_header(function=[]), "expected an object"),
        (STATE | {"program.json": "[" * 100_000}, "nested too deeply"),
        (STATE | {"program.json": STATE["program.json"][:-9]}, "truncated or corrupt"),
        ({"program.json": STATE["program.json"]}, "the number of an array"),
        (npy({"descr": "<f4", "shape": (1 << 28,)}), "declares 1,073,741,824 bytes, and has 0"),
        (npy({"descr": "<f4", "shape": (2,)}, bytes(8)), "outside a buffer of 8"),
        (npy({"descr": "|O", "shape": (1,)}, pickle.dumps(0)), "dtype object"),
    ],
    ids=lambda words: words if isinstance(words, str) else "",
)
def test_a_bad_container_is_refused_before_anything_is_allocated(members, words, tmp_path):
    path = write(tmp_path / "bad.nbg", members)
    tracemalloc.start()
    try:
        with pytest.raises(ng.FormatError, match=f"bad.nbg.*{words}"):
            ng.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


def test_sizes_in_the_zip_are_checked_against_the_file(tmp_path):
    with pytest.raises(ng.FormatError, match="is compressed"):
        ng.load(write(tmp_path / "f", STATE, compression=zipfile.ZIP_DEFLATED))
    contents = bytearray(write(tmp_path / "f", STATE).read_bytes())
    struct.pack_into("<II", contents, contents.rindex(b"PK\x01\x02") + 20, 1 << 31, 1 << 31)
    (tmp_path / "f").write_bytes(contents)
    with pytest.raises(ng.FormatError, match="members declare 2,147"):
        ng.load(tmp_path / "f")


def test_a_truncated_or_damaged_file_is_refused_or_is_the_same_function(tmp_path):
    whole, path, draw = (FOLDER / "state.nbg").read_bytes(), tmp_path / "f", random.Random(0)
    for length in (0, 1, *draw.sample(range(len(whole)), 30), len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ng.FormatError, match="truncated or corrupt"):
            ng.load(path)
    sample, refused = SAMPLES["state"], 0
    for _ in range(3 * ROUNDS):
        damaged = bytearray(whole)
        damaged[draw.choice([draw.randrange(len(whole)), draw.randrange(-400, 60)])] ^= draw.randrange(1, 256)
        path.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(ng.load(path)(*sample.arguments()), sample.plain(*sample.arguments()))
        except ng.FormatError:
            refused += 1
    assert refused > 2 * ROUNDS


def first(function, kind):
    return next(node for node in function["nodes"] if node["operation"]["kind"] == kind)


def changing(kind, /, **fields):
    return lambda function: first(function, kind)["operation"].update(fields)


def _cyclic(function):
    node = first(function, "matmul")
    node["operands"][0] = [function["nodes"].index(node), 0]


def _nested_branches(depth):
    def change(function):
        """Both bodies of each branch are the branch before it."""
        nodes = function["nodes"]
        word, value = len(nodes), [len(nodes), 0]
        nodes.append({"operation": {"kind": "input", "type": {"shape": [], "dtype": "int64"}}, "note": 0})
        for _ in range(depth):
            body = {"inputs": [word], "outputs": [value]}
            plain = {"inputs": [word], "outputs": [[word, 0]]}
            branch = {"kind": "cond", "bodies": [body, body if depth < 24 else plain], "carries": 0}
            nodes.append({"operation": branch, "operands": [[word, 0]], "note": 0})
            value = [len(nodes) - 1, 0]

    return change


def _deep_tree(function):
    result = function["call"]["result"]
    for _ in range(100):
        result["tree"] = {"kind": "list", "items": [result["tree"]]}


def _view_beyond(function):
    next(x for x in function["call"]["result"]["leaves"] if "layout" in x)["layout"]["offset"] = 4096


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("arrays", _cyclic, "a graph has no cycles"),
        ("arrays", changing("matmul", kind="system"), r"at /nodes/\d+/operation: 'system' is no operation"),
        ("arrays", changing("matmul", colour=1), "'colour' is no field"),
        ("arrays", changing("reduce", axes=[5]), "axes of the operand"),
        ("arrays", changing("iota", length=True), "expected an integer"),
        ("arrays", changing("iota", length=1 << 55), "a size that memory can have"),
        ("arrays", changing("window", start=17), "reaches outside its operand"),
        ("arrays", changing("window", steps=[-1]), "reaches outside its operand"),
        ("arrays", changing("take", indices=2), "another number of operands"),
        ("arrays", changing("conv2d", sliding={"stride": [0, 1], "padding": [0, 0], "dilation": [1, 1]}), "from 1 to"),
        ("arrays", _deep_tree, "nested more than 24 deep"),
        ("routines", changing("routine", function="load"), "'load' is no routine"),
        ("checks", changing("check", error="SystemExit"), "is no error"),
        ("control", changing("while", carries=1), "an int64 as the last carry"),
        (
            "control",
            lambda f: first(f, "scan")["operation"]["bodies"][0]["inputs"].reverse() or f["graph"]["inputs"].pop(),
            "declared",
        ),
        ("control", _nested_branches(23), "not repeated without end"),
        ("control", _nested_branches(25), "nested at most 24 deep"),
        ("writes", lambda f: first(f, "span")["operation"]["layout"].update(offset=-8), "a span inside its argument"),
        ("writes", lambda f: first(f, "put")["operation"]["view"].update(start=99), "reaches outside its operand"),
        ("writes", lambda f: f["call"].pop("groups"), "a span inside its argument"),
        ("writes", lambda f: f["call"]["written"].pop(), "write only to what it may change"),
        ("writes", _view_beyond, "inside the array that it is a view of"),
        ("numbers", lambda f: f["call"]["arithmetic"]["steps"][0].__setitem__(0, "eval"), "'eval' is no function"),
    ],
    ids=lambda words: words if isinstance(words, str) else "",
)
def test_a_document_that_no_front_end_would_make_is_refused(name, change, words, tmp_path):
    with edited(path := write(tmp_path / "bad.nbg", members_of(FOLDER / f"{name}.nbg"))) as function:
        change(function)
    with interpreting_nests(), pytest.raises(ng.FormatError, match=words):
        ng.load(path)


@pytest.mark.parametrize("is_graph_checked", [True, False])
def test_a_view_that_only_a_call_puts_outside_is_refused_by_either_proof(is_graph_checked, tmp_path):
    graph = ng.Graph()
    graph.compile(graph.input("x", (None,), "float64")[::-1] * 2).save(path := tmp_path / "f")
    with edited(path) as function:
        first(function, "index")["operation"] = {"kind": "window", "shape": [4], "steps": [1], "start": 0}
    with contextlib.nullcontext() if is_graph_checked else mock.patch.object(guard, "check_node"):
        loaded = ng.load(path)
        np.testing.assert_array_equal(loaded(np.ones(5)), [2] * 4)
        with pytest.raises(ng.Error, match="outside its operand" if is_graph_checked else "stay inside its buffers"):
            loaded(np.ones(3))


def test_a_window_of_a_constant_is_checked_before_it_is_folded():
    with pytest.raises(ng.LayoutError, match="reaches outside"):
        Window((4,), (1,)).evaluate(np.ones(3))


def test_a_view_that_moves_with_the_data_stays_in_its_array(tmp_path):
    ng.jit(lambda x, at: x[at]).compile(np.ones((3, 2)), 1).save(path := tmp_path / "f")
    with edited(path) as function:
        function["call"]["result"]["leaves"][0]["shift"][1] *= 2
    with pytest.raises(ng.LayoutError, match="lies outside"):
        ng.load(path)(np.ones((3, 2)), 2)


def places_in(data):
    for key, part in data.items() if isinstance(data, dict) else enumerate(data):
        if key != "notes":
            yield data, key
            yield from places_in(part) if isinstance(part, dict | list) else ()


def mutate(function, donors, draw):
    """Mostly to what looks right, so that it gets past the reader."""
    holder, key = draw.choice(list(places_in(function)))
    old = holder[key]
    if draw.random() < 0.1:
        holder[key] = draw.choice([None, True, -1, 2.5, "", [], {}, [old], 1 << 64])
    elif type(old) is int:
        holder[key] = draw.choice([old + 1, old - 1, old - 2, 0, 1, -old, 2 * old, old + 8, 1 << 55])
    elif type(old) is bool:
        holder[key] = not old
    elif type(old) is list and old and draw.random() < 0.7:
        holder[key] = draw.choice([old[1:], old[:-1], old[::-1], old + old[-1:]])
    elif isinstance(holder, dict) and draw.random() < 0.9:
        holder[key] = copy.deepcopy(draw.choice(donors[key]))
    else:
        del holder[key]


def donors_by_field():
    donors = {}
    for holder, key in places_in(list(map(document_of, SAMPLES))):
        donors.setdefault(key, []).append(holder[key])
    return donors


@pytest.mark.parametrize("name", ["arrays", "writes", "gradient", "routines", "shapes"])
def test_a_mutated_document_gives_an_error_or_a_function_that_stays_in_its_memory(name, tmp_path):
    """The interpreter of nests fails on any access outside a buffer. Loops are left out, which might never end."""
    members, donors, draw, ran = members_of(FOLDER / f"{name}.nbg"), donors_by_field(), random.Random(name), 0
    for _ in range(2 * ROUNDS):
        with edited(path := write(tmp_path / "f", members)) as function:
            mutate(function, donors, draw)
        with interpreting_nests(), contextlib.suppress(ng.Error):
            ng.load(path)(*SAMPLES[name].arguments())
            ran += 1
    assert 0 < ran < ROUNDS
