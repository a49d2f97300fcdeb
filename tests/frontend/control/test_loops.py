"""`scan` and `while_loop` in a trace do what they do on plain arrays."""

import collections
import math
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import nbgraph as ng
from nbgraph.graph import nodes_of
from nbgraph.primitives import Input
from tests.compare import assert_compiles, assert_same_trees, assert_traces, noise, traced

State = collections.namedtuple("State", "position speed")
TABLE = noise(3, seed=7)


def running_sum(xs):
    return ng.scan(lambda total, x: (total + x, total), xs[0] * 0, xs)


def backwards(xs):
    return ng.scan(lambda total, x: (total * 0.5 + x, total), xs[0], xs, reverse=True)


def trees(xs):
    def step(carry, x):
        state = State(carry["state"].position + carry["state"].speed, carry["state"].speed * x["factor"])
        return {"mode": carry["mode"], "none": None, "state": state}, [state.speed, None, {"sum": x["row"].sum()}]

    carry = {"state": State(xs[0], xs[1]), "none": None, "mode": "fast"}
    last, ys = ng.scan(step, carry, {"row": xs, "factor": xs[:, 0], "nothing": None})
    assert (last["mode"], last["none"], ys[1]) == ("fast", None, None)
    return last["state"], ys[0], ys[2]


def without_xs(xs):
    return ng.scan(lambda x, _: (x * TABLE + xs[1], None), xs[0], length=4)[0]


def only_the_closure_is_traced(xs):
    return ng.scan(lambda total, x: (total + xs[0, 0] * x, total), 0.0, TABLE)


def with_no_carry(xs):
    return ng.scan(lambda _, x: (None, (x.max(), 1, 2.5, True, TABLE)), None, xs)[1]


def shifting(xs):
    return ng.scan(lambda pair, x: ((pair[1], pair[0] + x), pair[0]), (xs[0], xs[1]), xs)


def remembering_the_row(xs):
    return ng.scan(lambda previous, x: (x, x - previous), xs[0], xs)


def over_a_range(xs):
    return ng.scan(lambda total, i: (total + xs[i] * i, i), xs[0], range(4, 0, -2))


def array_becomes_scalar(xs):
    return ng.scan(lambda pair, x: ((pair[1], pair[1] + x[0]), None), (xs[0, 0, ...], xs[0, 1, ...]), xs)[0]


def nested(xs):
    def outer(total, row):
        inner, ys = ng.scan(lambda t, x: (t * x + total[0] + xs[1, 1], t), row[0], row)
        return total + inner, ys

    return ng.scan(outer, xs[0], xs)


def halving(xs):
    return ng.while_loop(lambda c: abs(c[0]).max() > 0.01, lambda c: (c[0] / 2, c[1] + 1), (xs, 0))


def never(xs):
    return ng.while_loop(lambda x: x[0] > 99, lambda x: x + 1, xs[0] * 1)


def counting(xs):
    return ng.while_loop(lambda c: c[0] < len(xs), lambda c: (c[0] + 1, c[1] + xs[c[0]]), (0, xs[0]))


def with_a_test_that_is_no_bool(xs):
    return ng.while_loop(lambda c: c[0], lambda c: (c[0] - 0.5, c[1] * 2), (xs[0, :1] * 0 + 2, xs[1]))


def all_three(xs):
    def shrink(x):
        return ng.cond(x.sum() > 0, lambda: x * 0.5, lambda: x * -0.25)

    return ng.scan(lambda c, x: (ng.while_loop(lambda v: abs(v).sum() > 1, shrink, c + x), c), xs[0], xs)


PROGRAMS = [
    *(running_sum, backwards, trees, without_xs, only_the_closure_is_traced, with_no_carry, shifting),
    *(remembering_the_row, over_a_range, array_becomes_scalar, nested),
    *(halving, never, counting, with_a_test_that_is_no_bool, all_three),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_loop_gives_what_plain_python_does(program, dtype):
    if program is without_xs:
        dtype = TABLE.dtype
    assert_traces(program, noise(5, 3, dtype=dtype))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_compiled_loop_gives_what_plain_python_does(program):
    x = noise(5, 3)
    assert_same_trees(ng.jit(program)(x), program(x), exact=False)


@pytest.mark.parametrize("record_level", [0, 1, 2])
@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_nested_control_flow_runs_at_every_level(opt_level, record_level):
    compiled = ng.jit(all_three, opt_level=opt_level, record_level=record_level)
    for seed in range(3):
        x = noise(5, 3, seed=seed)
        assert_same_trees(compiled(x), all_three(x))


def test_the_plain_loops_are_the_obvious_ones():
    last, ys = ng.scan(lambda total, x: (total + x, total), 10, np.array([1, 2, 3]), reverse=True)
    assert (last, ys.tolist()) == (16, [15, 13, 10])
    assert ng.while_loop(lambda n: n < 100, lambda n: n * 3, 1) == 243
    assert ng.scan(lambda text, _: (text + "a", None), "", length=3) == ("aaa", None)


def test_a_plain_y_is_copied_when_it_is_returned():
    _, ys = ng.scan(lambda carry, _: (np.add(carry, 1, out=carry), carry), np.zeros(2), length=3)
    assert ys.tolist() == [[1, 1], [2, 2], [3, 3]]


@pytest.mark.parametrize("run", [lambda function: function, ng.jit], ids=["plain", "compiled"])
def test_no_steps_give_the_carry_itself_and_empty_ys(run):
    def program(carry, xs):
        return ng.scan(lambda c, x: (c + x, {"outer": c[:, None] * x, "positive": x[0] > 0}), carry, xs)

    carry = noise(3, dtype=np.float32)
    last, ys = run(program)(carry, noise(0, 3, dtype=np.float32))
    assert last is carry
    assert_same_trees(ys, {"outer": np.empty((0, 3, 3), np.float32), "positive": np.empty(0, bool)})


def test_no_steps_of_a_plain_step_that_cannot_be_traced_give_no_ys():
    assert ng.scan(lambda c, x: (c + float(x), x), 1.0, np.empty(0)) == (1.0, None)


def test_the_result_has_the_axis_order_that_the_step_gives_it():
    def program(weights):
        return ng.scan(lambda c, _: (weights * c[0, 0], c), weights.copy("C"), length=3)

    assert_compiles(program, noise(3, 4).T)


def test_the_body_is_traced_once_and_holds_only_its_own_work():
    runs = []

    def program(x, scale):
        outside = np.exp(x)
        return ng.scan(lambda c, _: (runs.append(1) or c * scale + outside + TABLE, None), x, length=10**9)[0]

    _, result = traced(program, noise(3), 0.5)
    (body,) = result._value.node.operation.bodies
    nodes = nodes_of(body.roots)
    assert len(runs) == 1
    assert {node for node in nodes if isinstance(node.operation, Input)} == set(body.inputs)
    assert (len(body.inputs), [node.operation.name for node in nodes].count("EXP")) == (4, 0)


def test_a_python_int_as_the_length_is_specialised_on():
    compiled = ng.jit(lambda x, n: ng.scan(lambda c, _: (c * 2, c), x, length=n - 1))
    assert [compiled(np.ones(2), n)[1].shape for n in (3, 5, 1)] == [(2, 2), (4, 2), (0, 2)]


def test_a_python_int_as_the_bound_of_a_while_loop_is_not():
    traces = []

    @ng.jit
    def power(x, n):
        traces.append(1)
        return ng.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, c[1] * x), (0, x))[1]

    assert [power(np.float64(2), n) for n in (3, 0, 9)] == [16, 2, 1024]
    assert len(traces) == 1


def test_a_jitted_function_can_be_a_step():
    step = ng.jit(lambda total, x: (total + x, total))
    assert_compiles(lambda xs: ng.scan(step, xs[0], xs), noise(4, 3))


@pytest.mark.parametrize("record_level", [0, 1])
def test_host_calls_in_bodies_run_in_order_on_every_turn(record_level):
    log = []

    def note(*things):
        ng.host_call(lambda *given: log.append(given), (), *things)

    def program(xs):
        def step(i, x):
            note("step", i)
            ng.cond(x > 0, lambda: note("positive", x), lambda: None)
            return i + 1, ng.host_call(math.exp, 0.0, x)

        note("before")
        ys = ng.scan(step, 0, xs)[1]
        ng.while_loop(lambda n: n < 2, lambda n: note("while", n) or n + 1, 0)
        note("after")
        return ys

    xs, compiled = np.array([1.0, -1.0, 2.0]), ng.jit(program, record_level=record_level)
    want, expected = program(xs), log * 2
    log.clear()
    compiled(xs)
    assert_same_trees(compiled(xs), want)
    assert repr(log) == repr(expected)


def test_an_index_that_leaves_its_range_stops_the_loop_and_the_next_call_works():
    compiled = ng.jit(lambda x: ng.while_loop(lambda i: x[i] > 0, lambda i: i + 1, 0))
    with pytest.raises(IndexError):
        compiled(np.ones(4))
    assert compiled(np.array([1.0, 1.0, 0.0, 1.0])) == 2


ENDLESS = """
import signal
import numpy as np
import nbgraph as ng

def endless(x):
    x = ng.ops.copy(x + 0, {device!r})
    return ng.while_loop(lambda x: x.sum() > 0, lambda x: x * 1.0, x)

spin = ng.jit(endless)
spin(-np.ones(3))
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    print("spinning", flush=True)
    spin(np.ones(3))
except KeyboardInterrupt:
    print("stopped", spin(-np.ones(3)))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@pytest.mark.parametrize("device", ["cpu", "cpu:0:1"])
def test_ctrl_c_stops_an_endless_loop(device):
    root = Path(ng.__file__).parent.parent
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS.format(device=device)], cwd=root, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "spinning\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "stopped [-1. -1. -1.]\n"
        finally:
            child.kill()
