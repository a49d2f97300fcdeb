import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.plugins import TextIODump
from tests.graphs import S1, noise
from tests.plugins.functions import X, doubling, expected, in_two_stages, three_calls, watched

GOLDEN = [Path(__file__).parent / "golden" / name for name in ("stepped.txt", "recorded.txt", "frozen.txt")]


@pytest.fixture
def stream():
    return io.StringIO()


@pytest.fixture
def dump(stream):
    return TextIODump(stream, print_addr=False)


@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_the_text_equals_the_golden_file(tmp_path, record_level):
    with TextIODump(tmp_path / "dump.txt", print_addr=False) as dump:
        three_calls(watched(dump, record_level))
    assert (tmp_path / "dump.txt").read_text() == GOLDEN[record_level].read_text()


def test_a_stepped_function_goes_on_to_another_shape(dump, stream):
    function = watched(dump)
    function(X)
    np.testing.assert_array_equal(function(noise(5, 4)), expected(noise(5, 4)))
    assert "name=y layout={5(4),4(1) Float32}" in stream.getvalue()


@pytest.mark.parametrize("record_level", [1, 2])
def test_a_recorded_function_refuses_another_shape_and_keeps_its_values(dump, stream, record_level):
    function = watched(dump, record_level)
    three_calls(function)
    with pytest.raises(ng.ShapeError, match=r"\(2, 3\).*\(5, 4\)"):
        function(noise(5, 4))
    dump.close()
    assert stream.getvalue() == GOLDEN[record_level].read_text()
    np.testing.assert_array_equal(function(X), expected(X))


def test_a_refused_call_updates_nothing(dump):
    graph, total = ng.Graph(), np.zeros((), np.float32)
    update = ng.ops.add_update(graph.shared(total), graph.input("x", (None,), "float32").sum())
    function = graph.compile([], effects=[update], plugins=[dump, ng.plugins.Profiler()])
    function(np.ones(2, np.float32))
    with pytest.raises(ng.ShapeError):
        function(np.ones(3, np.float32))
    assert total == 2


def test_a_jitted_function_keeps_one_shape_until_the_dump_is_closed(dump):
    function = ng.jit(lambda x: x + 1, plugins=[dump])
    function(X)
    with pytest.raises(ng.ShapeError, match=r"\(2, 3\).*\(3,\)"):
        function(X[0])
    dump.close()
    np.testing.assert_array_equal(function(X[0]), X[0] + 1)


@pytest.mark.parametrize("record_level", [0, 1, 2])
def test_a_closed_dump_writes_nothing_and_leaves_the_stream_open(dump, stream, record_level):
    function = watched(dump, record_level)
    function(X)
    dump.close()
    text = stream.getvalue()
    function(X)
    dump.flush()
    dump.close()
    assert stream.getvalue() == text


def test_flush_writes_the_latest_values(dump, stream):
    function = watched(dump, 1)
    for x, first in [(X, "[1.5, -2,"), (-X, "[-1.5, 2,")]:
        function(x)
        dump.flush()
        assert f"var1: name=x {first}" in stream.getvalue().rpartition("==== recorded values\n")[2]
    assert stream.getvalue().count("==== begin lazy value recording") == 1


def test_functions_of_different_shapes_share_a_dump(dump, stream):
    doubling(dump, X, "first", record_level=1)
    doubling(dump, X[0], "second", record_level=1)
    dump.close()
    _, first, second = stream.getvalue().split("==== recorded values")
    assert "name=first [3, -4, 6, -8, 10, ...]" in first
    assert "name=second [3, -4, 6]" in second


def test_shapes_that_follow_from_data_may_change(dump, stream):
    call = in_two_stages(dump)
    call(2)
    call(3)
    dump.close()
    (values,) = stream.getvalue().split("==== recorded values")[1:]
    assert "name=early [2]" in values
    assert "name=late [2, 2, 2]" in values


def test_dependencies_show_their_values_from_before_the_step(dump, stream):
    graph = ng.Graph()
    update = ng.ops.add_update(graph.shared(np.ones(2, np.float32)), graph.input("x", (2,), "float32"))
    graph.compile([], effects=[update], record_level=0, plugins=[dump])(np.full(2, 3, np.float32))
    assert re.search(r"\[i0\]var1: \[1, 1\] s\n.*\n val: \[4, 4\]min=4", stream.getvalue())


def test_tokens_orders_shapes_and_dynamic_storage_are_marked(dump, stream):
    graph = ng.Graph()
    x = graph.input("x", (None, 3), "float32")
    token = ng.ops.output_callback(lambda array: None, x + 1)
    y = ng.host_call(np.negative, x, ng.ops.virtual_dep(x, token))
    graph.compile(y, opt_level=0, record_level=0, plugins=[dump])(X)
    for piece in [" val: <token> s", ": <dev comp order> s", ": <shape dep[s]> {2,3} s", "-3, 6, ...] d"]:
        assert f"{piece}\n" in stream.getvalue()


@pytest.mark.parametrize(
    ("array", "layout", "value"),
    [
        (np.array(1.23456), "{Float64}", "[1.235]min=1.23 max=1.23 mean=1.23 l2=1.23 sd=N/A"),
        (np.zeros(0, np.int8), "{0(1) Int8}", "[]"),
        (np.array([True, False]), "{2(1) Bool}", "[1, 0]min=0 max=1 mean=0.5 l2=0.707 sd=0.707"),
        (np.array([np.nan, 1]), "{2(1) Float64}", "[nan, 1]min=nan max=nan mean=nan l2=nan sd=nan"),
        (np.array([-np.inf, 1]), "{2(1) Float64}", "[-inf, 1]min=-inf max=1 mean=-inf l2=inf sd=nan"),
        (np.full(2, 1e300), "{2(1) Float64}", "[1e+300, 1e+300]min=1e+300 max=1e+300 mean=1e+300 l2=1e+300 sd=0"),
        (np.arange(3, dtype=np.uint8)[::-2], "{2(-2) Uint8}", "[2, 0]min=0 max=2 mean=1 l2=1.41 sd=1.41"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_unusual_arrays_are_written_plainly(dump, stream, array, layout, value):
    doubling(dump, array)
    assert stream.getvalue().startswith(
        f"var1 produced: name=x layout={layout} owner_opr=input{{Input}} opr0\n deps:\n val: {value} s\n"
    )


def test_a_fused_step_shows_its_operators_and_its_inputs(dump, stream):
    ng.jit(lambda x: (np.abs(x) + x).T.ravel(), plugins=[dump])(X)
    dump.close()
    structure, values = stream.getvalue().split("==== recorded values")
    assert "layout={2,3 Float32} owner_opr=ADD{Elemwise}" in structure
    assert " val: <fused away> s" in structure
    assert re.search(r"\[i0\]var1: name=\w+ \[1.5, -2, 3, -4, 5, ...\]min=-4", values)
    assert "[3, 0, 0, 10, 6, ...]min=0" in values


def test_an_operator_of_several_steps_is_shown_once_it_is_done(dump, stream):
    function = ng.jit(lambda x: ng.ops.avg_pool2d(x, 3, padding=1), opt_level=0, record_level=0, plugins=[dump])
    result = function(noise(1, 1, 6, 6))
    (entry,) = (each for each in stream.getvalue().split("produced:") if "{AvgPool2d}" in each)
    assert f" val: [{result.flat[0]:.4g}," in entry
    assert "<fused away>" not in entry


def test_addresses_follow_the_storage_letter(stream):
    result = doubling(TextIODump(stream, max_size=1), X)
    assert f"[i0]var1: [1.5, ...] s @{X.ctypes.data:#x}\n" in stream.getvalue()
    assert stream.getvalue().endswith(f" s @{result.ctypes.data:#x}\n")


def test_a_name_cannot_break_a_line(tmp_path):
    with TextIODump(tmp_path / "dump.txt") as dump:
        doubling(dump, X, "a\nb\u2028\ud800é", record_level=1)
    assert (tmp_path / "dump.txt").read_text("utf-8").count(r"name=a\nb\u2028\ud800é ") == 2


def test_streams_and_concurrent_calls_write_whole_entries(dump, stream):
    graph = ng.Graph()
    x = graph.input("x", (1,), "float32")
    function = graph.compile([-x, -ng.ops.copy(x, S1)], opt_level=0, record_level=0, plugins=[dump])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(function, np.arange(1, 21, dtype=np.float32)[:, None]))
    entry = r"NEGATIVE\{Elemwise\} opr\d+\n deps:\n  \[i0\]var\d+: \[(\d+)\] [sd]\n val: \[-\1\]"
    assert len(re.findall(entry, stream.getvalue())) == 40


def test_unusable_arguments_are_refused(tmp_path, stream):
    with pytest.raises(ng.OptionError, match="max_size"):
        TextIODump(stream, max_size=-1)
    with pytest.raises(ng.ArgumentError, match="text stream"):
        TextIODump(io.BytesIO())
    with pytest.raises(ng.plugins.DumpError, match="missing"):
        TextIODump(tmp_path / "missing" / "dump.txt")
