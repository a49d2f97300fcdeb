"""Order, streams and Python among the steps."""

import signal
import threading
import time
from functools import partial

import numba
import numpy as np
import pytest

import nbgraph as ng
from nbgraph import ops
from tests.graphs import S1, Seen, noise

RECORD_LEVELS = [0, 1, 2]


def test_an_input_callback_is_adopted_without_a_copy():
    graph, arrays = ng.Graph(), [noise(2, 3), noise(2, 3, seed=1), noise(3, 2).T]
    value, token = ops.input_callback(graph, lambda: arrays[0], (2, 3), "float32")
    function = graph.compile(ops.virtual_dep(value + 1, token))
    while arrays:
        np.testing.assert_array_equal(function(), arrays[0] + 1)
        assert (function.address(value) == arrays[0].ctypes.data) == arrays.pop(0).flags.c_contiguous
    assert function.storage(value) == "dynamic"


@pytest.mark.parametrize(
    ("returned", "error", "words"),
    [
        (noise(3, 2), ng.ShapeError, r"\(3, 2\) and \(2, 3\)"),
        (np.ones((2, 3)), ng.DTypeError, "float64"),
        (None, ng.DTypeError, "NoneType"),
    ],
)
def test_a_callback_that_returns_another_type_is_refused(returned, error, words):
    graph, arrays = ng.Graph(), [noise(2, 3), returned]
    function = graph.compile(ops.input_callback(graph, arrays.pop, (2, 3), "float32")[0])
    with pytest.raises(error, match=rf"(?s)input_callback.*{words}.*arrays\.pop"):
        function()
    np.testing.assert_array_equal(function(), noise(2, 3))


@pytest.mark.parametrize("borrow", [False, True])
def test_a_virtual_dependency_alone_fires_its_callback(borrow):
    graph, got = ng.Graph(), []
    x = graph.input("x", 4, "float32")
    y = x * 2
    token = ops.output_callback(lambda array: got.append(array.copy() if borrow else array), y, borrow=borrow)
    function = graph.compile(ops.virtual_dep(x, token))
    for seed in range(2):
        np.testing.assert_array_equal(function(noise(4, seed=seed)), noise(4, seed=seed))
    np.testing.assert_array_equal(got, [2 * noise(4), 2 * noise(4, seed=1)])
    assert function.storage(y) == ("static" if borrow else "dynamic")


def test_a_kept_shared_value_does_not_change_afterwards():
    graph, kept = ng.Graph(), []
    w = graph.shared(np.zeros(1))
    function = graph.compile([], effects=[ops.add_update(w, 1), ops.output_callback(kept.append, w)])
    function(), function()
    assert np.ravel(kept).tolist() == [0, 1]


def test_a_shape_comes_from_static_inference_and_its_producer_does_not_run():
    graph, got, ran = ng.Graph(), [], []
    x = ops.inject_callback(graph.input("x", (None, 3), "float32"), ran.append)
    graph.compile([], effects=[ops.output_callback(got.append, ops.shape_of(x), prefer_host=True)])(noise(2, 3))
    assert (type(got[0]), got[0].tolist(), ran) == (np.ndarray, [2, 3], [])


def test_a_nop_callback_fires_after_inputs_of_any_dtype_and_stream():
    graph, log = ng.Graph(), []
    x = graph.input("x", 3, "float32")
    slow = ops.inject_callback(ops.sleep(ops.copy(x, S1), 0.02).astype("int8"), lambda _: log.append("slow"))
    quick = ops.inject_callback(x > 0, lambda _: log.append("quick"))
    graph.compile([], effects=[ops.nop_callback(lambda: log.append("both"), [quick, slow])])(noise(3))
    assert sorted(log[:2]) == ["quick", "slow"] and log[2:] == ["both"]


def test_two_streams_run_at_the_same_time():
    graph, barrier = ng.Graph(), threading.Barrier(2, timeout=60)
    x = graph.input("x", 3, "float32")
    both = [
        ops.sleep(ops.inject_callback(ops.copy(x, device), lambda _: barrier.wait()), 0.001) for device in ("cpu", S1)
    ]
    np.testing.assert_array_equal(graph.compile(both[0] + both[1])(noise(3)), 2 * noise(3))


@pytest.mark.parametrize("record_level", RECORD_LEVELS)
@pytest.mark.parametrize("opt_level", [0, 2])
def test_the_lowest_priority_goes_first_on_every_call(record_level, opt_level):
    graph, log, priorities = ng.Graph(), [], [3, -1, 7, 0]
    x = graph.input("x", 3, "float32")
    tokens = [ops.nop_callback(lambda priority=priority: log.append(priority), [x]) for priority in priorities]
    for token, priority in zip(tokens, priorities, strict=True):
        token.priority = priority
    function = graph.compile([], effects=tokens, record_level=record_level, opt_level=opt_level)
    function(noise(3)), function(noise(3))
    assert log == sorted(priorities) * 2


def test_submitted_calls_run_in_order_in_the_background():
    graph, gate = ng.Graph(), threading.Event()
    w, x = graph.shared(np.zeros(1)), graph.input("x", 1, "float64")
    function = graph.compile(ops.add_update(w, ops.inject_callback(x, lambda _: gate.wait(60)), alpha=10))
    futures = [function.submit([digit]) for digit in (1, 2, 3)]
    assert not futures[0].done()
    gate.set()
    assert [future.result()[0] for future in futures] == [1, 12, 123]
    assert isinstance(function.submit().exception(), ng.ArgumentError)
    assert ng.jit(np.negative).submit(np.ones(1)).result() == -1


def test_a_host_call_runs_on_every_call_with_nested_arguments_and_results():
    log = []

    def ranked(pair, label, scale):
        log.append((label, scale))
        return {"sorted": np.sort(pair[0]) * scale, "first": pair[1].argmax()}

    def function(x, scale):
        ng.host_call(log.append, (), "unused")
        found = ng.host_call(ranked, {"sorted": x, "first": np.int64(0)}, (x + 1, x), "text", scale)
        return found["sorted"] - 1, found["first"]

    compiled = ng.jit(function)
    for seed, scale in [(0, 2.0), (1, 3.0)]:
        want = function(noise(9, seed=seed), scale)
        log.clear()
        got = compiled(noise(9, seed=seed), scale)
        np.testing.assert_array_equal(got[0], want[0], strict=True)
        assert (got[1], type(got[1]), log) == (want[1], np.int64, ["unused", ("text", scale)])
    assert [step.kind for step in compiled.compile(noise(9), 1.0).sequence].count("host") == 2


def test_a_host_call_is_held_to_its_promise():
    with pytest.raises(ng.ShapeError, match=r"\(2,\) and \(3,\)"):
        ng.jit(lambda x: ng.host_call(np.diff, x, x))(noise(3))
    with pytest.raises(ng.ShapeError, match="like is a tuple of 2"):
        ng.jit(lambda x: ng.host_call(np.sort, (x, x), x))(noise(3))


@numba.njit
def running_total(x, out, room):
    room[:] = 0
    total = np.float32(0)
    for i in range(len(x)):
        total += x[i]
        out[i] = total


@pytest.mark.parametrize("kernel", [running_total, running_total.py_func])
@pytest.mark.parametrize("room", [0, 100])
def test_a_users_operator_gets_a_workspace_and_overwrites_its_input(kernel, room):
    scan = ng.Operator(kernel, lambda x: x, workspace=lambda x: room * x.shape[0], overwrites=0)
    graph, seen = ng.Graph(), Seen()
    x = graph.input("x", (None,), "float32", copy=True)
    y = scan(x)
    function = graph.compile([seen.lend(y)], check_first_run=True)
    function(noise(16))
    for got in (seen[y], scan(noise(16)), ng.jit(scan)(noise(16))):
        np.testing.assert_array_equal(got, np.cumsum(noise(16)))
    assert function.address(y) == function.address(x)
    assert (function.plan.arena_bytes, y.opr.name) == (64 + 16 * room, "running_total")


def test_a_users_operator_does_not_overwrite_what_is_still_needed():
    graph = ng.Graph()
    x = graph.input("x", 16, "float32", copy=True)
    y = ng.Operator(running_total, lambda x: x, workspace=lambda x: 0, overwrites=0)(x)
    np.testing.assert_array_equal(graph.compile(y - x)(noise(16)), np.cumsum(noise(16)) - noise(16))


def test_a_users_operator_can_adopt_its_input_beside_other_results():
    def extremes(x, low, high):
        low[...], high[...] = x.min(), x.max()

    graph = ng.Graph()
    x = graph.input("x", 5, "float32", copy=True)
    same, low, high = ng.Operator(extremes, lambda x: [((), x.dtype)] * 2, adopts=0)(x)
    function = graph.compile((same - low) / (high - low))
    np.testing.assert_array_equal(function(noise(5)), (noise(5) - noise(5).min()) / np.ptp(noise(5)))
    assert (function.address(same), function.storage(x)) == (function.address(x), "dynamic")


@pytest.mark.parametrize("copy", [False, True])
def test_checking_the_first_run_names_an_operator_that_writes_to_its_input(copy):
    def careless(x, out):
        x += 1
        out[...] = x

    graph = ng.Graph()
    y = ng.Operator(careless, lambda x: x)(graph.input("victim", 5, "float32", copy=copy))
    with pytest.raises(ng.CheckError, match=r"(?s)'careless' wrote to its input 'victim'.*ng\.Operator\(careless"):
        graph.compile(y * 2, check_first_run=True)(noise(5))


def test_ctrl_c_returns_only_once_every_stream_has_stopped():
    graph, first_is_done, log = ng.Graph(), threading.Event(), []

    def slow(_):
        first_is_done.wait(60)
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.2)
        log.append("stopped")

    x = graph.input("x", 3, "float32")
    tokens = [ops.nop_callback(fn=first_is_done.set, after=[x]), ops.output_callback(slow, x, device=S1)]
    with pytest.raises(KeyboardInterrupt):
        graph.compile([], effects=tokens)(noise(3))
    assert log == ["stopped"]


def test_the_priority_of_an_injected_callback_is_that_of_its_var():
    graph, log = ng.Graph(), []
    x = graph.input("x", 3, "float32")
    a, b = (ops.inject_callback(x, fn=lambda _, name=name: log.append(name)) for name in "ab")
    a.priority, b.priority = 100, -100
    graph.compile(a + b)(noise(3))
    assert log == ["b", "a"]


def test_waiting_for_a_shape_keeps_the_order_of_priorities():
    graph, log = ng.Graph(), []
    x = graph.input("x", 9, "float32")
    count = ops.inject_callback((x > 0).sum(), lambda _: log.append(0))
    tokens = {p: ops.nop_callback(partial(log.append, p), [after]) for p, after in {9: x, 1: x[:count], -9: x}.items()}
    for priority, token in tokens.items():
        token.priority = priority
    graph.compile([], effects=list(tokens.values()))(noise(9))
    assert log == [-9, 0, 1, 9]


def test_a_kernel_that_returns_its_result_is_refused():
    with pytest.raises(ng.ArgumentError, match="must fill its outputs"):
        ng.Operator(lambda x, out: x * 2, lambda x: x)(noise(3))


def test_an_operator_gives_a_scalar_for_no_axes_under_jit_as_on_plain_arrays():
    negative = ng.Operator(lambda x, out: np.negative(x, out=out), lambda x: x)
    assert type(ng.jit(negative)(np.array(2.0))) is type(negative(np.array(2.0))) is np.float64
