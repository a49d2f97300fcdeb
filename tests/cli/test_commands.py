"""`inspect`, `bench`, `cache` and `info`, and words that make no command."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.backends import cache
from nbgraph.backends.cpu.target import host_target
from nbgraph.cli import models


def test_inspect_shows_the_ports_the_steps_and_the_page(nbgraph):
    ports, plan = nbgraph("inspect trace.ng --html plan.html").split("\n\n")
    assert ports.splitlines()[1:4] == [
        "input   y: float32[2, 3]",
        "output  less: float32[2, 3]",
        "output  sums.0: float32[]",
    ]
    function = ng.load("trace.ng")
    assert (plan, Path("plan.html").read_text()) == (function.explain() + "\n", function.to_html())


@pytest.mark.parametrize(
    ("words", "rows"),
    [
        ("pair.onnx --shape N=5", 5),
        ("pair.onnx --shape x=7x3", 7),
        ("pair.onnx y.npy", 2),
        ("graph.ng --shape x=0,3 --shape y=0x3", 0),
    ],
)
def test_extents_come_from_flags_and_files(nbgraph, words, rows):
    document = json.loads(nbgraph(f"inspect {words} --json"))
    assert document["inputs"][1] == {"name": "y", "dtype": "float32", "shape": [rows, 3]}
    assert document["outputs"][0]["shape"] == [rows, 3]
    assert set(document) == {"inputs", "outputs", "sequence", "vars", "plan"}


def test_without_extents_inspect_shows_what_is_declared_and_how_to_give_them(nbgraph):
    text = nbgraph("inspect pair.onnx")
    assert "output  more: float32[N, 3]" in text
    assert text.endswith("--shape N=1\n")
    assert nbgraph("inspect graph.ng").endswith("--shape x=1x3\n")
    assert json.loads(nbgraph("inspect pair.onnx --json"))["inputs"][0]["shape"] == ["N", 3]


def test_extents_that_do_not_serve_are_refused(nbgraph):
    ng.jit(lambda x, at: x[at + 9]).compile(np.ones(3), np.array([-9])).save("pick.ng")
    refusals = {
        "inspect pair.onnx --html plan.html": "--shape N=1",
        "bench pair.onnx": "--shape N=1",
        "inspect graph.ng x.npy": "--shape y=1x3",
        "inspect pair.onnx --shape M=1": "no dimension 'M'",
        "inspect pair.onnx --shape N=1x2": "One number must be given for 'N'",
        "inspect pair.onnx x.npy --shape N=4": "Different extents are given for 'N'",
        "inspect pair.onnx x.npy --shape x=2x3": "Both a file and a shape",
        "inspect pair.onnx --shape x=2x4": "must have the extent 3",
        f"inspect pair.onnx --shape N={10**30}": "no room for 'x'",
        "bench pick.ng": "made up, so give files for them. (at test_commands.py:",
    }
    assert [words for words, part in refusals.items() if part not in nbgraph.fails(words)] == []


@pytest.mark.parametrize("words", ["trace.ng", "pair.onnx --shape N=4", "graph.ng both.npz"])
def test_bench_calls_the_model_as_often_as_it_says(nbgraph, monkeypatch, words):
    calls, load = [], models.load

    def counting(*arguments):
        model = load(*arguments)

        def function(**arrays):
            calls.append(None)
            return model.function(**arrays)

        function.compile = lambda **arrays: model.executable(arrays)
        return model._replace(function=function)

    monkeypatch.setattr(models, "load", counting)
    rows = dict(re.split("  +", line) for line in nbgraph(f"bench {words} --seconds 0.01").splitlines())
    assert list(rows) == ["loading", "first call", "a call", "calls", "threads", "arena"]
    assert int(rows["calls"].replace(",", "")) == len(calls) - 3  # the first, and two that size a batch


def test_clearing_the_cache_removes_only_its_entries(nbgraph, monkeypatch, tmp_path):
    monkeypatch.setenv("NBGRAPH_CACHE_DIR", str(folder := tmp_path / "[cache]"))
    assert nbgraph("cache") == f"0 entries of 0 bytes in {folder}\nthe limit is 500,000,000 bytes\n"
    monkeypatch.setenv("NBGRAPH_CACHE_MEGABYTES", "2")
    cache.store("one", b"a" * 1000), cache.store("two", b"")
    others = {folder / "notes.txt", folder / "weights.bin", folder / f"{'0' * 64}.bin"}
    for path in others:
        path.write_bytes(b"somebody else's" * 9)
    (inner := folder / f"{'1' * 64}.bin").mkdir()
    assert nbgraph("cache size") == f"2 entries of 1,064 bytes in {folder}\nthe limit is 2,000,000 bytes\n"
    assert nbgraph("cache clear") == f"removed 2 entries of 1,064 bytes from {folder}\n"
    assert set(folder.iterdir()) == {*others, inner}


def test_info_names_the_versions_and_the_hardware(nbgraph, monkeypatch):
    monkeypatch.setenv("NBGRAPH_NUM_THREADS", "1")
    rows = dict(re.split("  +", line, maxsplit=1) for line in nbgraph("info").splitlines())
    assert (rows["numpy"], rows["cache"]) == (np.__version__, str(cache.folder()))
    assert rows["vectors"].startswith(f"{8 * host_target().vector_bytes} bits")
    assert rows["threads"].startswith("1,")
    assert rows["GPU"].startswith(("none: ", "cuda:"))
    monkeypatch.setenv("NBGRAPH_NUM_THREADS", "many")
    assert "NBGRAPH_NUM_THREADS must be" in nbgraph.fails("info")


def test_words_that_make_no_command_are_one_line(nbgraph):
    misuses = {
        "": "required: {run,inspect,bench,cache,info,fuzz}",
        "walk": "invalid choice: 'walk'",
        "run": "required: MODEL. See: nbgraph run --help",
        "run graph.ng --out a.npz": "unrecognized arguments: --out",
        "run graph.ng -o a.csv": "must end in .npz or .npy",
        "run graph.ng -o absent/a.npz": "no folder 'absent'",
        "inspect graph.ng --html .": "is a folder",
        "inspect graph.ng --shape x=-1": "is not like",
        "bench graph.ng --seconds nan": "is not a number",
        "cache wipe": "invalid choice: 'wipe'",
        "info more": "unrecognized arguments: more",
    }
    assert [words for words, part in misuses.items() if part not in nbgraph.fails(words, 2)] == []
