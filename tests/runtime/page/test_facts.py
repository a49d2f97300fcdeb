"""What a page says of a plan, which takes no browser."""

import html
import itertools
import re

import numpy as np
import pytest

import nbgraph as ng
from tests.graphs import S1, noise
from tests.runtime.page.functions import HOSTILE, chain, facts, hostile, loops, padded, products, stages, streams


@pytest.mark.parametrize("make", [products, lambda: chain(60), loops, padded, stages, streams])
def test_the_tiles_are_the_plan(make):
    function = make()
    stage = max(facts(function)["stages"], key=lambda stage: stage["arena"])
    tiles = [tile for tile in stage["tiles"] if tile["role"] != "body"]
    assert max(tile["offset"] + tile["nbytes"] for tile in stage["tiles"]) == function.plan.arena_bytes
    if make is not streams:  # whose peaks are added up, since they keep no common time
        assert max(stage["live"]) == function.plan.lower_bound_bytes
    for a, b in itertools.combinations(tiles, 2):
        at_once = max(a["start"], b["start"]) < min(a["end"], b["end"])
        assert not at_once or max(a["offset"], b["offset"]) >= min(x["offset"] + x["nbytes"] for x in (a, b))
    for at, row in enumerate(stage["rows"]):
        for tile in (stage["tiles"][entry] for entry in row["reads"] + row["writes"] if isinstance(entry, int)):
            assert tile["start"] <= at <= tile["end"]


def test_a_step_lists_its_fused_operators_by_source_line():
    (stage,) = facts(products())["stages"]
    assert [(row["reads"], row["writes"]) for row in stage["rows"]] == [
        (["input 0"], [0]),
        ([0, "input 0"], [1]),
        ([1, 0], ["result 0 float32[8, 8]"]),
    ]
    ((operators, place, text),) = stage["rows"][1]["lines"]
    assert operators == [["matmul", 1], ["TANH", 1], ["ADD", 1]]
    assert (place.partition(":")[0], text) == ("functions.py", "second = np.tanh(first @ x) + 1")


def test_a_value_that_overwrites_another_takes_over_its_bytes():
    first, second = facts(ng.jit(lambda x: -np.exp(-x), opt_level=0).compile(noise(64)))["stages"][0]["tiles"]
    assert (first["role"], second["role"]) == ("value", "in place")
    assert (first["offset"], first["end"]) == (second["offset"], second["start"])


def test_the_values_of_a_body_lie_inside_its_arena():
    (stage,) = facts(loops())["stages"]
    bodies = [tile for tile in stage["tiles"] if tile["role"] == "body"]
    assert any(re.fullmatch(r"\d+\.\d+\.else\.0", row["label"]) for row in stage["rows"])
    assert {tile["depth"] for tile in stage["tiles"]} == {0, 1, 2}
    for tile in (tile for tile in stage["tiles"] if tile["depth"]):
        (body,) = (x for x in bodies if x["depth"] == tile["depth"] - 1)
        assert body["start"] < tile["start"] < tile["end"] <= body["end"]
        assert body["offset"] <= tile["offset"] <= body["offset"] + body["nbytes"] - tile["nbytes"]


def test_each_stream_has_its_part():
    names, lows, highs = zip(*facts(streams())["stages"][0]["parts"], strict=True)
    assert (names, sorted(lows), sorted(highs)) == (("cpu", S1), [0, 256], [256, 512])


def test_the_times_are_those_of_the_plan_on_show():
    def calls(array):
        return [row["timing"] and row["timing"][0] for row in facts(function.compile(array))["stages"][0]["rows"]]

    profiler = ng.plugins.Profiler()
    function = ng.jit(lambda x: (x @ x) @ x, plugins=[profiler])
    for array in (noise(8, 8), noise(20, 20), noise(8, 8)):
        function(array)
    assert [calls(noise(size, size)) for size in (8, 20, 24)] == [[2, 2], [1, 1], [None, None]]
    profiler.clear()
    assert calls(noise(8, 8)) == [None, None]


def test_every_stage_has_its_times():
    function = stages(plugins=[ng.plugins.Profiler()])
    found = facts(function)["stages"]
    assert len(found) == 2
    assert [row["name"] for stage in found for row in stage["rows"]] == [step.name for step in function.sequence]
    assert all(any(row["timing"] for row in stage["rows"]) for stage in found)


def test_the_page_is_written_where_it_is_asked_for(tmp_path):
    text = hostile().to_html(tmp_path / "plan.html")
    assert (tmp_path / "plan.html").read_bytes() == text.encode("ascii")
    assert not re.search(r"https?:|<img|<link|<b ", text)
    assert facts(hostile())["stages"][0]["tiles"][0]["name"] == HOSTILE


def test_a_notebook_gets_the_page_in_a_frame_once_there_is_a_plan():
    graph = ng.Graph()
    function = graph.compile(graph.input("x", (None,), "float64") + 1)
    assert function._repr_html_() is None
    with pytest.raises(ng.GraphError, match="unknown extent"):
        function.to_html()
    function(np.ones(3))
    inner = re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<>]*)"></iframe>', function._repr_html_())[1]
    assert html.unescape(inner) == function.to_html()
