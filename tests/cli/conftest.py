"""A folder with models and arrays in it, and the command as a function."""

import shlex
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import nbgraph as ng
from nbgraph.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    def __init__(self, capsys):
        self._capsys = capsys

    def outcome(self, words):
        return Outcome(main(shlex.split(words) if isinstance(words, str) else words), *self._capsys.readouterr())

    def __call__(self, words):
        status, out, err = self.outcome(words)
        assert (status, err) == (0, "")
        return out

    def fails(self, words, status=1):
        """The one line that it says."""
        outcome = self.outcome(words)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (status, "", 1), outcome
        assert outcome.err.startswith("nbgraph: ")
        assert "A fault in nbgraph" not in outcome.err
        return outcome.err


@pytest.fixture
def nbgraph(capsys, tmp_path, monkeypatch):
    """All three models give `x - y` first."""
    monkeypatch.chdir(tmp_path)
    x, y = np.arange(6, dtype="float32").reshape(2, 3), np.ones((2, 3), "float32")
    np.save("x.npy", x), np.save("y.npy", y), np.savez_compressed("both.npz", y=y, x=x)

    graph = ng.Graph()
    graph.compile(graph.input("x", (None, 3), "float32") - graph.input("y", (None, 3), "float32")).save("graph.ng")
    ng.jit(lambda x, y: {"less": x - y, "sums": (x.sum(), None, y.sum())}).compile(x, y).save("trace.ng")
    text = """<ir_version: 8, opset_import: ["": 17]>
    pair (float[N, 3] x, float[N, 3] y) => (float[N, 3] less, float[N, 3] more) { less = Sub(x, y) more = Add(x, y) }"""
    onnx.save(onnx.parser.parse_model(text), "pair.onnx")
    return Command(capsys)
