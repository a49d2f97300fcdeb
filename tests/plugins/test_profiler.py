import json

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.plugins import Profiler
from tests.graphs import S1
from tests.plugins.functions import X, doubling, watched


def rows(profiler):
    return [line.split(maxsplit=6) for line in str(profiler).splitlines()[1:]]


def trace(profiler, folder):
    profiler.write_trace(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_the_table_has_a_row_for_each_step_that_runs_something(capsys, record_level):
    profiler = Profiler()
    function = watched(profiler, record_level)
    function(X)
    function(X if record_level == 2 else X.T)
    profiler.print_table()
    assert capsys.readouterr().out == f"{profiler}\n"
    _, names, calls, totals, _, shares, lines = zip(*rows(profiler), strict=True)
    assert sorted(names) == ["ADD", "MULTIPLY", "RELU", "copy_input"]
    assert set(calls) == {"2"}
    assert list(totals) == sorted(totals, key=float, reverse=True)
    assert sum(float(share[:-1]) for share in shares) == pytest.approx(100, abs=0.3)
    assert "y = ng.ops.relu(x)" in lines[names.index("RELU")]


def test_functions_that_share_it_have_rows_of_their_own():
    profiler = Profiler()
    doubling(profiler, X)
    doubling(profiler, X)
    assert [row[1:3] for row in rows(profiler)] == [["ADD", "1"]] * 2


def test_the_trace_has_a_track_for_each_stream(tmp_path):
    graph, profiler = ng.Graph(), Profiler()
    x = graph.input("x", (2, 3), "float32")
    graph.compile([x + 1, np.abs(ng.ops.copy(x, S1))], plugins=[profiler])(X)
    events = trace(profiler, tmp_path)
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = [event for event in events if event["ph"] == "X"]
    assert {tracks[span["tid"]]: span["name"][:3] for span in spans} == {"cpu": "ADD", S1: "ABS"}
    assert all(span["ts"] >= 0 and span["dur"] >= 0 for span in spans)


def test_the_trace_is_bounded_and_the_table_is_not(tmp_path):
    profiler = Profiler(max_events=2)
    function = ng.jit(np.negative, plugins=[profiler])
    for _ in range(5):
        function(X)
    assert [event["ph"] for event in trace(profiler, tmp_path)].count("X") == 2
    assert rows(profiler)[0][2] == "5"
    profiler.clear()
    assert rows(profiler) == trace(profiler, tmp_path) == []


def test_a_loop_is_timed_as_one_step():
    profiler = Profiler()
    function = ng.jit(lambda x: ng.scan(lambda y, _: (y * 2, None), x, length=3)[0], plugins=[profiler]).compile(X)
    function(X)
    assert [row[2] for row in rows(profiler) if function.sequence[int(row[0])].kind == "loop"] == ["1"]
